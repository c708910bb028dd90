"""Independent jobs: in this process, on local processes, or on a Dask cluster."""

from __future__ import annotations

import faulthandler
import logging
import math
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from .errors import InputError

Item = TypeVar("Item")
Done = TypeVar("Done")

_SECONDS_TO_CONNECT = 10
_one_job_a_process = threading.Lock()


@dataclass(frozen=True)
class Lost:
    """Stands for the result of a job whose worker died, or was ended because it hung."""

    message: str = "its worker process died; if memory ran out, use fewer jobs"


class Executor:
    """Runs jobs one after another in this process. Its subclasses have workers."""

    capacity = 1  # how many jobs run at once
    interrupted = False

    def map(
        self,
        work: Callable[[Item], Done],
        items: Iterable[Item],
        *,
        patience: float = math.inf,
        was_interrupted: Callable[[Done], bool] = lambda _: False,
    ) -> Iterator[Done | Lost]:
        """The results in order. An item is taken only when a worker is free for it.

        A worker that spends more than `patience` seconds on a job is ended. After Ctrl-C running
        jobs wind up, and no other starts. Work that catches Ctrl-C itself, to keep what it has,
        shows so through `was_interrupted`.
        """
        try:
            for done in map(work, () if self.interrupted else items):
                yield done
                if was_interrupted(done):
                    raise KeyboardInterrupt
        except KeyboardInterrupt:
            self.interrupted = True

    def close(self) -> None:
        pass


@contextmanager
def open_executor(jobs: int = 1, scheduler: str | None = None) -> Iterator[Executor]:
    """`scheduler` is the address of a Dask cluster to use in place of `jobs` local processes."""
    executor = _Cluster(scheduler) if scheduler else _Processes(jobs) if jobs > 1 else Executor()
    try:
        yield executor
    finally:
        executor.close()


class _Workers(Executor):
    _deaths: tuple[type[BaseException], ...]

    def map(
        self,
        work: Callable[[Item], Done],
        items: Iterable[Item],
        *,
        patience: float = math.inf,
        was_interrupted: Callable[[Done], bool] = lambda _: False,
    ) -> Iterator[Done | Lost]:
        waiting = iter(items)
        started: deque[Future[Done]] = deque()
        running: set[Future[Done]] = set()
        while True:
            try:
                for item in islice(
                    waiting, 0 if self.interrupted else self.capacity - len(running)
                ):
                    started.append(self._submit(_watched, work, item, patience))
                    running.add(started[-1])
                if not started:
                    return
                running = wait(running, return_when=FIRST_COMPLETED).not_done
            except KeyboardInterrupt:
                self.interrupted = True
                if not self._wind_up():
                    return
            while started and started[0].done():
                first = started.popleft()
                error = first.exception()
                if isinstance(error, KeyboardInterrupt):
                    return
                yield Lost() if isinstance(error, self._deaths) else first.result()

    def _submit(self, job: Callable[..., Done], *arguments: Any) -> Future[Done]:
        raise NotImplementedError

    def _wind_up(self) -> bool:
        """Ask the running jobs to finish at once; whether they are worth waiting for."""
        return False


class _Process:
    """A pool of its own for each worker, since a pool loses all its jobs when one worker dies."""

    def __init__(self) -> None:
        # Not forked: a worker must not share its parent's solver process.
        context, others = multiprocessing.get_context("spawn"), multiprocessing.active_children()
        level = logging.getLogger("mcsynth").level
        self.pool = ProcessPoolExecutor(1, context, _start_worker, (level,))
        self.last: Future[Any] = self.pool.submit(int)
        [self._process] = set(multiprocessing.active_children()) - set(others)

    def interrupt(self) -> None:
        if self._process.pid and self._process.is_alive():
            os.kill(self._process.pid, signal.SIGINT)

    def end(self) -> None:
        """With the solver that it may have started."""
        assert self._process.pid
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self.pool.shutdown()


class _Processes(_Workers):
    _deaths = (BrokenExecutor,)

    def __init__(self, jobs: int) -> None:
        self.capacity = jobs
        self._processes: list[_Process] = []

    def _submit(self, job: Callable[..., Done], *arguments: Any) -> Future[Done]:
        process = next((each for each in self._processes if each.last.done()), None)
        if not process:
            self._processes.append(process := _Process())
        try:
            process.last = process.pool.submit(_interruptibly, job, *arguments)
        except BrokenExecutor:
            self._processes.remove(process)
            process.end()
            return self._submit(job, *arguments)
        return process.last

    def _wind_up(self) -> bool:
        for process in self._processes:
            process.interrupt()
        return True

    def close(self) -> None:
        for process in self._processes:
            process.end()


class _Cluster(_Workers):
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install 'mcsynth[dask]'") from None
        try:
            self._client = distributed.Client(
                address, timeout=_SECONDS_TO_CONNECT, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers there: {error}", address) from None
        self._deaths = (distributed.KilledWorker,)
        self._pool = self._client.get_executor(pure=False)
        if not (workers := len(self._client.nthreads())):
            self._client.close()
            raise InputError("the Dask cluster has no workers", address)
        self.capacity = 2 * workers  # one job is on its way while another runs

    def _submit(self, job: Callable[..., Done], *arguments: Any) -> Future[Done]:
        future: Future[Done] = self._pool.submit(job, *arguments)
        return future

    def close(self) -> None:
        self._pool.shutdown(wait=False)
        self._client.close()


def _start_worker(log_level: int) -> None:
    os.setpgrp()  # Ctrl-C then comes once, from the parent, and not from the terminal too
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mcsynth").setLevel(log_level)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.killpg(0, signal.SIGKILL)


def _interruptibly(job: Callable[..., Done], *arguments: Any) -> Done:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return job(*arguments)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _watched(work: Callable[[Item], Done], item: Item, patience: float) -> Done:
    """Terms are not safe for threads. The watchdog fires even while a library holds the GIL."""
    with _one_job_a_process, open(os.devnull, "w") as nowhere:
        if patience < math.inf:
            faulthandler.dump_traceback_later(patience, exit=True, file=nowhere)
        try:
            return work(item)
        finally:
            faulthandler.cancel_dump_traceback_later()
