"""The options of a search, and the checks that every function makes of its keywords."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from numbers import Integral, Real
from typing import Any

from ..budget import Budget
from ..deadline import cut_off
from ..errors import InputError, suggestion
from ..machine import Program
from ..machine.core import NATIVE
from .context import ContextOptions
from .features import features_of as features_of
from .packs import PackFiles

CostLike = str | Callable[[Program], float]


UNREAD = "the time ran out before the input was read; give a longer --timeout"

_SECONDS_TO_LOAD, _LEAST_CPU_SECONDS = 0.3, 1.0
_LEAST = {"max_cost": 0, "max_bytes": 0, "count": 1, "timeout": 0, "jobs": 1, "stack_scratch": 0}
_LEAST |= {"parts": 0, "sample": 1}
_MOST_PADDING = 1 << 20


class SearchOptions(ContextOptions, total=False):
    cpu: str | None
    max_cost: float | None
    max_bytes: int | None
    pad: bool
    no_pool: bool
    branches: bool
    count: int
    timeout: float | None
    jobs: int
    no_cache: bool
    rules: PackFiles | None


def validate(options: Mapping[str, Any], kind: type) -> None:
    for name, value in options.items():
        if name not in kind.__annotations__:
            hint = suggestion("pre" if name == "assume" else name, kind.__annotations__)
            raise TypeError(f"unexpected keyword {name!r}{hint}")
        if name in _LEAST and value is not None:
            _require_number(name, value)
    if options.get("pad") and options.get("max_bytes") is None:
        raise InputError("--pad needs --max-bytes, the size to fill")
    if options.get("pad") and options["max_bytes"] > _MOST_PADDING:
        raise InputError(f"--pad fills at most {_MOST_PADDING} bytes")


def _require_number(name: str, value: Any) -> None:
    is_whole = name not in ("max_cost", "timeout")
    if not (isinstance(value, Integral if is_whole else Real) and float(value) >= _LEAST[name]):
        number = "a whole number" if is_whole else "a number"
        raise InputError(f"{name} must be {number} of at least {_LEAST[name]}, not {value!r}")


def checked_cost(cost: CostLike) -> CostLike:
    """Wrap a cost function so that a result that is no number raises `TypeError`."""
    if not callable(cost):
        return str(cost)

    def checked(program: Program) -> float:
        value = cost(program)
        if not isinstance(value, Real) or math.isnan(value):
            raise TypeError(f"the cost function must return a number, not {value!r}")
        return value

    return checked


def time_left(timeout: float | None, start: float) -> float | None:
    """Return what is left of a time-out. Loading the target is free, but reading counts."""
    return timeout and max(0, timeout - max(0, since(start) - _SECONDS_TO_LOAD))


def until(timeout: float | None, start: float, extra: float = 0) -> AbstractContextManager[None]:
    """Leave the block once the time-out and `extra` seconds have passed.

    A time-out of 0 only leaves out the search. Ordinary inputs are read under any time-out.
    """
    seconds = (time_left(timeout, start) or 0) + extra if timeout else math.inf
    return cut_off(Budget(seconds=seconds), _LEAST_CPU_SECONDS)


def since(start: float) -> float:
    return time.perf_counter() - start


def is_native(options: SearchOptions) -> bool:
    """Whether the finalists are to be timed on this processor."""
    return (options.get("cpu") or "").lower() == NATIVE
