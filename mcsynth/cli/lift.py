from functools import partial
from typing import Any

import typer

from .. import api
from ..budget import Budget
from ..deadline import cut_off
from ..errors import InputError
from .batch import run_each
from .options import CodeInputs, Context, Destination, Features, Jobs, March, NoCache, Timeout


def command(
    call: typer.Context,
    code: CodeInputs,
    context: Context,
    destination: Destination,
    features: Features = None,
    march: March = None,
    timeout: Timeout = None,
    jobs: Jobs = 1,
    no_cache: NoCache = False,
) -> None:
    """Write the spec of some code, for synth and verify to read."""
    sources = code.sources(call.obj)
    if len(sources) > 1 and not destination.json:
        raise InputError("a file holds one spec; to lift several inputs at once, use --json")
    run_each(
        partial(_lift, vars(context) | {"features": features, "march": march}, timeout),
        sources,
        _spec_text,
        destination,
        jobs,
    )


def _lift(options: dict[str, Any], timeout: float | None, source: api.Source) -> api.Result:
    with cut_off(Budget() if timeout is None else Budget(seconds=timeout)):
        return api.lift(source, **options)
    return api.Result(
        source.title, "undecided", message="the time ran out; give a longer --timeout"
    )


def _spec_text(result: api.Result) -> bytes | None:
    return result.spec.encode() if isinstance(result, api.Lifted) else None
