"""Independent jobs: in this process, on local processes, or on a Dask cluster."""

from contextlib import AbstractContextManager, closing

from .executor import INTERRUPTED, Executor, Lost

__all__ = ["INTERRUPTED", "Executor", "Lost", "open_executor"]


def open_executor(jobs: int = 1, scheduler: str | None = None) -> AbstractContextManager[Executor]:
    """`scheduler` is the address of a Dask cluster to use in place of `jobs` local processes.

    Workers import the work by its name, so it cannot be a function of `__main__`.
    """
    if scheduler:
        from .cluster import Cluster

        return closing(Cluster(scheduler))
    if jobs > 1:
        from .processes import Processes

        return closing(Processes(jobs))
    return closing(Executor())
