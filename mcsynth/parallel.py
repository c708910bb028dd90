"""Independent jobs on several processes."""

import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from .errors import InputError

Item = TypeVar("Item")
Done = TypeVar("Done")


def map_in_order(
    work: Callable[[Item], Done],
    items: Sequence[Item],
    jobs: int,
    was_interrupted: Callable[[Done], bool] = lambda _: False,
) -> Iterator[Done]:
    """`map`, except that Ctrl-C ends it early: running jobs wind up, and no other starts.

    Work that catches Ctrl-C itself, to keep what it has, shows so through `was_interrupted`.
    """
    with suppress(KeyboardInterrupt):
        if min(jobs, len(items)) > 1:
            yield from _on_workers(work, items, min(jobs, len(items)))
            return
        for done in map(work, items):
            yield done
            if was_interrupted(done):
                return


def _on_workers(work: Callable[[Item], Done], items: Sequence[Item], jobs: int) -> Iterator[Done]:
    waiting = iter(items)
    started: deque[Future[Done]] = deque()
    running: set[Future[Done]] = set()
    level = logging.getLogger("mcsynth").level
    # Not forked: a worker must not share its parent's solver process.
    context = multiprocessing.get_context("spawn")
    others = set(multiprocessing.active_children())

    def signal_workers(number: signal.Signals) -> None:
        for worker in set(multiprocessing.active_children()) - others:
            assert worker.pid
            os.kill(worker.pid, number)

    with ProcessPoolExecutor(jobs, context, _start_worker, (level,)) as pool:
        try:
            while True:
                for item in islice(waiting, jobs - len(running)):
                    started.append(pool.submit(_interruptibly, work, item))
                    running.add(started[-1])
                if not started:
                    return
                try:
                    running = wait(running, return_when=FIRST_COMPLETED).not_done
                except KeyboardInterrupt:
                    waiting = iter(())
                    signal_workers(signal.SIGINT)
                while started and started[0].done():
                    yield started.popleft().result()
        except BrokenExecutor:
            raise InputError("a worker process died; if memory ran out, use fewer jobs") from None
        finally:
            if started:
                signal_workers(signal.SIGTERM)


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


def _interruptibly(work: Callable[[Item], Done], item: Item) -> Done:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return work(item)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
