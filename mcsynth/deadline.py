"""Holding a time-out even where one step, on a very large input, outlasts it."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from .budget import Budget

_GRACE = 0.25  # seconds, in which work that watches its budget ends by itself
_TICK = 0.02


class _Overdue(BaseException):
    pass


@contextmanager
def cut_off(budget: Budget) -> Iterator[None]:
    """The block is left, wherever it is, soon after the budget's time has run out.

    What outlives the block, such as a cache, must therefore be right after every statement.
    This needs a signal, so in other threads than the main one the block runs to its end.
    Of nested blocks only the outermost with a time limit is watched.
    """
    is_main = threading.current_thread() is threading.main_thread()
    is_free = signal.getsignal(signal.SIGVTALRM) is signal.SIG_DFL
    if not (is_main and is_free and budget.seconds_left < float("inf")):
        yield
        return
    owner = sys._getframe(2)

    def tick(_: int, frame: FrameType | None) -> None:
        if budget.seconds_left < -_GRACE and _is_all_ours(frame, owner):
            raise _Overdue

    signal.signal(signal.SIGVTALRM, tick)
    signal.setitimer(signal.ITIMER_VIRTUAL, _TICK, _TICK)
    try:
        yield
    except _Overdue:
        pass
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, signal.SIG_IGN)  # drops a tick that would now be fatal
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL)


def _is_all_ours(frame: FrameType | None, owner: FrameType) -> bool:
    """An import, a library or a user's function that is cut short may be left broken."""
    while frame and frame is not owner:
        name = frame.f_globals.get("__name__", "")
        if name == __name__ or not (name.startswith("mcsynth.") or name == "functools"):
            return False
        frame = frame.f_back
    return frame is owner
