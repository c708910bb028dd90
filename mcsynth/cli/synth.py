from typing import Annotated

import typer

from ..api import synthesize
from .batch import search_each
from .options import (
    CodeDestination,
    Context,
    Cost,
    SearchArguments,
    file_source,
    option,
)


def command(
    specs: Annotated[
        list[str], typer.Argument(metavar="SPEC...", help="SMT-LIB files, or - for standard input.")
    ],
    context: Context,
    search: SearchArguments,
    destination: CodeDestination,
    cost: Cost = "length",
    branches: Annotated[
        bool, option("--branches", None, "Allow forward jumps, for guarded accesses and divisions.")
    ] = False,
) -> None:
    """Find the cheapest code that meets each spec."""
    sources = [file_source(name) for name in specs]
    search_each(
        synthesize, sources, search, destination, cost=cost, branches=branches, **vars(context)
    )
