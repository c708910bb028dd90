"""Jobs on local processes.

Python's own pools lose all jobs when one worker dies, run the user's script again in each worker,
and print tracebacks on Ctrl-C.
"""

import gc
import logging
import os
import signal
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from ..budget import Budget
from ..children import Python, serving
from ..interrupts import Terminated, listen, uninterrupted
from .executor import INTERRUPTED, Done, Lost
from .workers import Workers

log = logging.getLogger("mcsynth")


class Processes(Workers):
    def __init__(self, jobs: int, budget: Budget) -> None:
        super().__init__(budget)
        self.capacity = jobs
        self._idle: list[Python] = []
        self._busy: dict[Python, Future[Any]] = {}
        self._said: list[list[str]] = []

    def _submit(self, job: Callable[[], Done]) -> Future[Done]:
        worker = self._idle.pop() if self._idle else _start_worker()
        future = self._busy[worker] = Future()
        with suppress(OSError):  # it is dead, which the wait will show
            worker.connection.send(job)
        return future

    def _wait(self, running: list[Future[Any]], seconds: float) -> None:
        ready = wait([worker.connection for worker in self._busy], seconds)
        with uninterrupted():
            for worker in [each for each in self._busy if each.connection in ready]:
                self._hear(worker)

    def _hear(self, worker: Python) -> None:
        try:
            message = worker.connection.recv()
        except (EOFError, OSError):
            worker.end()
            self._busy.pop(worker).set_result(INTERRUPTED if self.interrupted else Lost())
            return
        match message:
            case "remark", level, lines if lines not in self._said:  # one speaks for all
                self._said.append(lines)
                for line in lines:
                    log.log(level, "%s", line)
            case "result", result:
                self._busy.pop(worker).set_result(result)
                self._idle.append(worker)
            case "error", error:
                raise error

    def _wind_up(self) -> bool:
        for worker in self._busy:
            worker.process.send_signal(signal.SIGINT)
        return True

    def close(self) -> None:
        for worker in (*self._idle, *self._busy):
            worker.end()


def _start_worker() -> Python:
    """Start a worker with Ctrl-C blocked. It unblocks that once it can handle it."""
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return Python(serving(__name__))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def serve(parent: Connection) -> None:
    """Run the parent's jobs in a worker process, until the connection closes."""

    def tell(*message: object) -> None:
        with uninterrupted():
            parent.send(message)

    class Remarks(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            text = self.format(record)
            tell("remark", record.levelno, text.split("\n") if record.exc_info else [text])

    gc.set_threshold(100_000)  # imports make many objects and no garbage
    log.addHandler(Remarks())
    log.setLevel(logging.INFO)
    with suppress(KeyboardInterrupt, Terminated, EOFError, OSError):
        listen()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        while True:
            try:
                tell("result", parent.recv()())
            except Exception as error:
                error.add_note(traceback.format_exc())
                tell("error", error)
    os._exit(0)
