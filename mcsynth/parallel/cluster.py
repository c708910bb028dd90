"""Jobs on a Dask cluster."""

import logging
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from ..budget import Budget
from ..errors import InputError
from .executor import Done, Lost
from .workers import Workers

log = logging.getLogger("mcsynth")

_SECONDS_TO_CONNECT, _SECONDS_BETWEEN_CHECKS = 10, 0.5


class Cluster(Workers):
    def __init__(self, address: str, budget: Budget) -> None:
        super().__init__(budget)
        try:
            import distributed
        except ImportError:
            raise InputError("--scheduler needs Dask: pip install 'mcsynth[dask]'") from None
        # It logs a lost scheduler with tracebacks, and `_disconnect` says that in one line.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        seconds = min(_SECONDS_TO_CONNECT, max(budget.seconds_left, 1))
        try:
            self._client = distributed.Client(address, timeout=seconds, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers there: {error}", address) from None
        self._address, self._death = address, distributed.KilledWorker
        self._pool = self._client.get_executor(pure=False)
        if not (workers := len(self._client.nthreads())):
            self._client.close()
            raise InputError("the Dask cluster has no workers", address)
        self.capacity = 2 * workers  # one job is on its way while another runs

    def _submit(self, job: Callable[[], Done]) -> Future[Done]:
        future: Future[Done] = Future()
        try:
            future = self._pool.submit(job)
        except Exception as error:
            future.set_exception(error)
        return future

    def _wait(self, running: list[Future[Any]], seconds: float) -> None:
        # Dask never ends a job that was submitted while its connection was down.
        wait(running, min(seconds, _SECONDS_BETWEEN_CHECKS), FIRST_COMPLETED)
        if self._client.status != "running":
            self._disconnect()

    def _wind_up(self) -> bool:
        return False

    def _result(self, future: Future[Done]) -> Done | Lost:
        if future.done() and not future.cancelled():
            if not future.exception():
                return future.result()
            if self._client.status == "running":
                return Lost() if isinstance(future.exception(), self._death) else future.result()
        self._disconnect()
        return Lost("the Dask scheduler was lost")

    def _disconnect(self) -> None:
        if not self.disconnected:
            message = "warning: lost the Dask scheduler at %s, so the search ends early"
            log.warning(message, self._address)
        self.disconnected = True

    def close(self) -> None:
        self._pool.shutdown(wait=False)
        self._client.close()
