"""Getting a kernel compiled, once, without making a search miss its time-out."""

from __future__ import annotations

import atexit
import fcntl
import gc
import logging
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import IO

from ..budget import Budget

_AMPLE_SECONDS = 120  # with this much time left, a search stops to compile
_PAUSE, _WORK_A_PAUSE = 0.002, 0.02  # so that other strategies get most of the time
_COMPILING = "Compiling the search kernels, which takes a while; later runs will reuse them."
_DOING_WITHOUT = (
    "The search kernels are not compiled yet. To keep to the time-out, the search does without "
    "them while they compile in the background, and may find less. `mcsynth warm-up` compiles them."
)


@dataclass(frozen=True)
class Kernel:
    """Modules of compiled functions, and a call that runs all of those.

    Both can be pickled. `word` tells apart the variants that are compiled from one source.
    """

    modules: tuple[str, ...]
    exercise: Callable[[], object] = field(compare=False)
    word: int = 0

    def is_ready(self, budget: Budget) -> bool:
        """Whether it may be called now. If time is short, it is compiled in the background."""
        if self in _compiler.loadable or _compiler.is_busy:
            return True
        if self._is_cached():
            _compiler.loadable.add(self)
        elif budget.seconds_left >= _AMPLE_SECONDS:
            _compiler.compile_here(self)
        else:
            _compiler.compile_elsewhere(self)
        return self in _compiler.loadable

    def wait(self, budget: Budget) -> Iterator[None]:
        """Pause, at the budget's expense, until it is ready."""
        while not self.is_ready(budget):
            time.sleep(_PAUSE)
            budget.spend(_WORK_A_PAUSE)
            yield

    def _markers(self) -> list[Path]:
        return [path for module in self.modules if (path := _marker(module, self.word))]

    def _is_cached(self) -> bool:
        markers = self._markers()
        return bool(markers) and all(path.exists() for path in markers)

    def _build(self) -> None:
        collects, _compiler.is_busy = gc.isenabled(), True
        gc.disable()  # the compiler makes a great many objects that last
        try:
            self.exercise()
        finally:
            _compiler.is_busy = False
            if collects:
                gc.enable()
        with suppress(OSError):
            for path in self._markers():
                path.touch()


def has_done_without() -> bool:
    """Whether this process has ever had to, so that its misses are not worth remembering."""
    return _compiler.has_refused


def beside_kernels(name: str) -> Path | None:
    """A file in the folder where compiled code is cached, if there is one. Loads Numba."""
    marker = _marker(f"{__package__}.kernel", 0)
    return marker and marker.with_name(name)


@cache
def _marker(module: str, word: int) -> Path | None:
    from .jit import marker  # loads Numba

    return marker(import_module(module).__name__, word)


class _Compiler:
    """A lock on a file keeps all processes that share a cache from compiling the same."""

    def __init__(self) -> None:
        self.loadable: set[Kernel] = set()
        self.is_busy = self.has_refused = False
        self._sent: set[Kernel] = set()
        self._child: subprocess.Popen[bytes] | None = None
        self._said: set[str] = set()

    def compile_here(self, kernel: Kernel) -> None:
        with _lock_file() as lock:
            self._announce(_COMPILING, _take(lock))
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not kernel._is_cached():
                kernel._build()
        self.loadable.add(kernel)

    def compile_elsewhere(self, kernel: Kernel) -> None:
        """Each function is cached as soon as it is done, so a child that is ended still helps."""
        self.has_refused = True
        if kernel in self._sent or (self._child and self._child.poll() is None):
            return
        with _lock_file() as lock:
            self._announce(_DOING_WITHOUT, taken := _take(lock))
            if not taken or not kernel._markers():
                return
            self.stop()
            self._sent.add(kernel)
            program = f"import sys; sys.path = sys.argv[1:]; import {__name__} as m; m._serve()"
            self._child = subprocess.Popen(
                [sys.executable, "-c", program, *sys.path],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock.fileno()],
            )
        assert self._child.stdin
        with suppress(OSError):
            self._child.stdin.write(pickle.dumps(kernel))

    def stop(self) -> None:
        if self._child:
            with self._child:
                self._child.kill()

    def _announce(self, message: str, has_lock: bool) -> None:
        # Of several workers, the one that compiles speaks for all.
        if message not in self._said and (has_lock or not multiprocessing.parent_process()):
            self._said.add(message)
            logging.getLogger("mcsynth").info(message)


def _lock_file() -> IO[bytes]:
    if path := beside_kernels("compiling.lock"):
        with suppress(OSError):
            return path.open("ab")
    return open(os.devnull, "ab")


def _take(lock: IO[bytes]) -> bool:
    """False only if another process has the lock: some file systems have no locks."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _serve() -> None:
    """The child's whole life. The pipe closes when its parent ends, in whatever way."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()
    kernel = pickle.load(sys.stdin.buffer)

    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    kernel._build()
    os._exit(0)


_compiler = _Compiler()
atexit.register(_compiler.stop)
