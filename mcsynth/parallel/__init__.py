"""Independent jobs: in this process, on local processes, or on a Dask cluster."""

from contextlib import AbstractContextManager, closing

from ..budget import Budget
from .executor import INTERRUPTED, Executor, Lost

__all__ = ["INTERRUPTED", "Executor", "Lost", "open_executor"]


def open_executor(
    jobs: int = 1, scheduler: str | None = None, budget: Budget | None = None
) -> AbstractContextManager[Executor]:
    """Return `jobs` local workers, or those of the Dask cluster at the address `scheduler`.

    Jobs that outlast the `budget` give no result. Workers import the work by its name, so it
    cannot be a function of `__main__`.
    """
    budget = budget or Budget()
    if scheduler:
        from .cluster import Cluster

        return closing(Cluster(scheduler, budget))
    if jobs > 1:
        from .processes import Processes

        return closing(Processes(jobs, budget))
    return closing(Executor(budget))
