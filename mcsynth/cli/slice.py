from typing import Annotated

import typer

from ..api import routines
from .options import CodeDestination, CodeInputs, option
from .routines import Rebuilding, rebuild_each


def command(
    call: typer.Context,
    code: CodeInputs,
    rebuilding: Rebuilding,
    destination: CodeDestination,
    to: Annotated[
        list[str] | None, option("--to", "LIST", "The results to keep: registers, flags, memory.")
    ] = None,
    source: Annotated[
        list[str] | None, option("--from", "LIST", "Keep the results that these inputs affect.")
    ] = None,
) -> None:
    """Cut code down to what some of its results need."""
    sources = code.sources(call.obj)
    rebuild_each(routines.slice, sources, destination, to=to, source=source, **vars(rebuilding))
