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
    known: Annotated[
        list[str] | None,
        option("--known", "PLACE=VALUE", "A register, or memory in brackets, and its value."),
    ] = None,
    read_only: Annotated[
        list[str] | None, option("--read-only", "LIST", "Variables that keep their first contents.")
    ] = None,
    unroll: Annotated[
        int, option("--unroll", "N", "A known loop with more rounds stays a loop.", min=0)
    ] = routines.DEFAULT_UNROLL,
) -> None:
    """Make code for the case that some of its inputs are known."""
    options = {"known": known or (), "read_only": read_only or (), "unroll": unroll}
    sources = code.sources(call.obj)
    rebuild_each(routines.specialize, sources, destination, **options, **vars(rebuilding))
