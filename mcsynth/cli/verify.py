from functools import partial
from typing import Any

import typer

from .. import api
from ..errors import InputError
from .batch import run_each
from .formats import verdict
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
    """May code stand for the first input, a spec or code? If not, show a counterexample.

    The first input may be a spec's file; each later one is code to check against it.
    """
    reference, *candidates = code.sources(call.obj)
    if not candidates:
        raise InputError("verify needs two inputs: a spec or code, then the code to check")
    first = reference.loaded() if len(candidates) > 1 else reference
    jobs_each = max(1, jobs // len(candidates))
    options: dict[str, Any] = vars(context) | {"features": features, "march": march}
    work = partial(api.verify, first, timeout=timeout, jobs=jobs_each, **options)
    run_each(work, candidates, verdict, destination, jobs, also_read=code.files or ())
