"""Getting a kernel compiled, once, without making a search miss its time-out."""

from __future__ import annotations

import atexit
import fcntl
import gc
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from multiprocessing.connection import Connection
from subprocess import DEVNULL
from typing import IO

from ..budget import Budget
from ..caches import keep
from ..children import Python, serving
from .kernel_files import beside_kernels, recall_compiled

_NOWHERE_TO_KEEP = (
    "The search kernels cannot be kept on disk: set NUMBA_CACHE_DIR to a writable folder with room."
)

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
        if self.is_cached():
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

    def is_cached(self) -> bool:
        """Whether all of it is on disk, undamaged."""
        index = recall_compiled(self._index)
        return index is not None and all(map(recall_compiled, index.decode().split()))

    @cached_property
    def _index(self) -> str:
        from .jit import index_name  # loads Numba

        return index_name([import_module(each).__name__ for each in self.modules], self.word)

    def _build(self) -> None:
        from .jit import files_of

        collects, _compiler.is_busy = gc.isenabled(), True
        gc.disable()  # the compiler makes a great many objects that last
        try:
            self.exercise()
        finally:
            _compiler.is_busy = False
            if collects:
                gc.enable()
        if path := beside_kernels(self._index):
            keep(path, "\n".join(files_of(self.modules)).encode())


def has_done_without() -> bool:
    """Whether this process has searched without a kernel, so that a miss says little."""
    return _compiler.has_refused


class _Compiler:
    """A lock on a file keeps all processes that share a cache from compiling the same."""

    def __init__(self) -> None:
        self.loadable: set[Kernel] = set()
        self.is_busy = self.has_refused = False
        self._sent: set[Kernel] = set()
        self._child: Python | None = None
        self._said: set[str] = set()

    def compile_here(self, kernel: Kernel) -> None:
        self._announce(_COMPILING)
        with _lock_file() as lock:
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not kernel.is_cached():
                kernel._build()
        if not kernel.is_cached():
            self._announce(_NOWHERE_TO_KEEP)
        self.loadable.add(kernel)

    def compile_elsewhere(self, kernel: Kernel) -> None:
        """Each function is cached as soon as it is done, so a child that is ended still helps."""
        self.has_refused = True
        if self._child and self._child.process.poll() is None:
            return
        if kernel in self._sent or not beside_kernels(""):
            if not kernel.is_cached():
                self._announce(f"{_NOWHERE_TO_KEEP} Until then a short search may find less.")
            return
        self._announce(_DOING_WITHOUT)
        with _lock_file() as lock:
            if not _take(lock):
                return
            self.stop()
            self._sent.add(kernel)
            options = {"stdout": DEVNULL, "stderr": DEVNULL, "pass_fds": [lock.fileno()]}
            self._child = Python(serving(__name__), **options)
        with suppress(OSError):
            self._child.connection.send(kernel)

    def stop(self) -> None:
        if self._child:
            self._child.end()

    def _announce(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            logging.getLogger("mcsynth").info(message)


def _lock_file() -> IO[bytes]:
    if path := beside_kernels("compiling.lock"):
        with suppress(OSError):
            return path.open("ab")
    return open(os.devnull, "ab")


def _take(lock: IO[bytes]) -> bool:
    """Try to lock; false only if another process holds it, as some file systems have no locks."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def serve(parent: Connection) -> None:
    """Compile the kernel that the parent sends, and exit."""
    gc.disable()
    parent.recv()._build()
    os._exit(0)


_compiler = _Compiler()
atexit.register(_compiler.stop)
