from functools import partial

import typer

from .. import api
from ..errors import InputError
from .batch import run_each
from .options import CodeInputs, Context, Destination, Features, Jobs, NoCache, Timeout, with_groups


def register(app: typer.Typer) -> None:
    app.command()(with_groups(lift))


def lift(
    call: typer.Context,
    code: CodeInputs,
    context: Context,
    destination: Destination,
    features: Features = None,
    timeout: Timeout = None,
    jobs: Jobs = 1,
    no_cache: NoCache = False,
) -> None:
    """Write the spec of some code, for synth and verify to read."""
    sources = code.sources(call.obj)
    if len(sources) > 1 and not destination.json:
        raise InputError("a file holds one spec; to lift several inputs at once, use --json")
    run_each(partial(api.lift, **vars(context)), sources, _spec_text, destination, jobs)


def _spec_text(result: api.Result) -> bytes | None:
    return result.spec.encode() if isinstance(result, api.Lifted) else None
