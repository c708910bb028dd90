"""The options and the output that `specialize` and `slice` share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from ..api import Result, Source
from .batch import run_each
from .formats import code_formatter
from .options import (
    Abi,
    CodeDestination,
    Cost,
    Cpu,
    Features,
    Isa,
    Jobs,
    LiveOut,
    March,
    NoCache,
    Scratch,
    Timeout,
)


@dataclass
class Rebuilding:
    isa: Isa = None
    scratch: Scratch = None
    live_out: LiveOut = None
    abi: Abi = None
    cost: Cost = "speed"
    features: Features = None
    march: March = None
    cpu: Cpu = None
    timeout: Timeout = None
    jobs: Jobs = 1
    no_cache: NoCache = False


def rebuild_each(
    call: Callable[..., Result], sources: list[Source], destination: CodeDestination, **options: Any
) -> NoReturn:
    formatter = code_formatter(destination, several=len(sources) > 1)
    jobs = options["jobs"]
    options["jobs"] = max(1, jobs // len(sources))
    run_each(partial(call, **options), sources, formatter, destination, jobs)
