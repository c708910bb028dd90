"""Ctrl-C and requests to end, raised only where they are neither lost nor do harm."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SECONDS_TO_RETRY = 0.01
# An import that is cut short leaves a broken module, and LLVM's callbacks cannot fail.
_FRAGILE_MODULES = ("importlib._bootstrap", "_frozen_importlib", "llvmlite.binding.executionengine")


class Terminated(BaseException):
    """Unlike Ctrl-C, it asks for no result."""

    def __init__(self, number: int) -> None:
        self.number = number


def listen() -> None:
    """Handle signals, in a process that is ours alone. Those ignored, as under nohup, stay so."""
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _raise)
    sys.unraisablehook = _recover


def stop_listening() -> None:
    """The work is done, and Python would complain of an exception as it ends."""
    signal.setitimer(signal.ITIMER_REAL, 0)
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off signals during a short step that must be done whole."""
    is_main = threading.current_thread() is threading.main_thread()
    held: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: held.append(number))
        for number in _SIGNALS
        if is_main and callable(signal.getsignal(number))
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for each in held:
            signal.raise_signal(each)


def _raise(number: int, frame: FrameType | None) -> None:
    while frame:
        if frame.f_globals.get("__name__") in _FRAGILE_MODULES:
            return _retry(number)
        frame = frame.f_back
    raise KeyboardInterrupt if number == signal.SIGINT else Terminated(number)


def _recover(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops what is raised in a finalizer, and one runs for each term that is freed."""
    match lost.exc_value:
        case KeyboardInterrupt():
            _retry(signal.SIGINT)
        case Terminated(number=number):
            _retry(number)
        case MemoryError():
            pass  # the next allocation reports it
        case _:
            sys.__unraisablehook__(lost)


def _retry(number: int) -> None:
    signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(number))
    signal.setitimer(signal.ITIMER_REAL, _SECONDS_TO_RETRY)
