"""Holding a time-out even where one step, on a very large input, outlasts it."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NamedTuple

from .budget import Budget

_GRACE = 0.25  # seconds, in which work that watches its budget ends by itself
_TICK = 0.02


class _Watched(NamedTuple):
    budget: Budget
    owner: FrameType
    safe_until: float  # in CPU time


class _Overdue(BaseException):
    """Its argument is the block to leave."""


_blocks: list[_Watched] = []  # the outermost first


@contextmanager
def cut_off(budget: Budget, least_cpu_seconds: float = 0) -> Iterator[None]:
    """The block is left, wherever it is, soon after the budget's time has run out.

    What outlives the block, such as a cache, must therefore be right after every statement.
    This needs a signal, so in other threads than the main one the block runs to its end.
    Blocks may nest. Each first gets `least_cpu_seconds`, however busy the machine is.
    """
    is_main = threading.current_thread() is threading.main_thread()
    is_free = signal.getsignal(signal.SIGVTALRM) in (signal.SIG_DFL, _tick)
    if not (is_main and is_free and budget.seconds_left < float("inf")):
        yield
        return
    block = _Watched(budget, sys._getframe(2), time.process_time() + least_cpu_seconds)
    depth = len(_blocks)
    try:
        _blocks.append(block)
        if not depth:
            signal.signal(signal.SIGVTALRM, _tick)
            signal.setitimer(signal.ITIMER_VIRTUAL, _TICK, _TICK)
        yield
    except _Overdue as overdue:
        if overdue.args[0] is not block:
            raise
    finally:
        del _blocks[depth:]
        if not depth:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, signal.SIG_IGN)  # drops a tick that would now be fatal
            signal.signal(signal.SIGVTALRM, signal.SIG_DFL)


def leave_if_overdue() -> None:
    """Cut a block off now if it is late. Waiting for a child takes no CPU time, so has no ticks."""
    if threading.current_thread() is threading.main_thread():
        _tick(0, sys._getframe(1))


def _tick(_: int, frame: FrameType | None) -> None:
    for block in _blocks:
        is_late = block.budget.seconds_left < -_GRACE and time.process_time() >= block.safe_until
        if is_late and _is_all_ours(frame, block.owner):
            raise _Overdue(block)


def _is_all_ours(frame: FrameType | None, owner: FrameType) -> bool:
    """An import, a library or a user's function that is cut short may be left broken."""
    while frame and frame is not owner:
        name = frame.f_globals.get("__name__", "")
        if name == __name__ or not (name.startswith("mcsynth.") or name == "functools"):
            return False
        frame = frame.f_back
    return frame is owner
