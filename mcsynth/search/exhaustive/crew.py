"""Threads that run slices of the kernel side by side. No Python code runs on them."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property


class Crew:
    def __init__(self, jobs: int) -> None:
        self.size = min(jobs, os.cpu_count() or 1)

    def run(self, loop: Callable[..., None], calls: Sequence[tuple[object, ...]]) -> None:
        """Call a compiled loop with each tuple of arguments, the first on this thread."""
        others = [self._pool.submit(loop, *arguments) for arguments in calls[1:]]
        loop(*calls[0])
        for other in others:
            other.result()

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.size - 1)
