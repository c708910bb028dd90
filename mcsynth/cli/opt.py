from typing import Annotated

import typer

from ..api import optimize
from .batch import search_each
from .options import (
    CodeDestination,
    CodeInputs,
    Context,
    Cost,
    Rules,
    SearchArguments,
    option,
)


def command(
    call: typer.Context,
    code: CodeInputs,
    context: Context,
    search: SearchArguments,
    destination: CodeDestination,
    cost: Cost = "speed",
    rules: Rules = None,
    generalize: Annotated[
        bool, option("--generalize", None, "Print the general rule, as an SMT-LIB proof.")
    ] = False,
) -> None:
    """Find cheaper code that does the same, or keep the code if there is none."""
    options = {"cost": cost, "rules": rules, "generalize": generalize, **vars(context)}
    search_each(optimize, code.sources(call.obj), search, destination, **options)
