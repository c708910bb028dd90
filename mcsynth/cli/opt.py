import typer

from ..api import optimize
from .batch import search_each
from .options import CodeDestination, CodeInputs, Context, Cost, Search, with_groups


def register(app: typer.Typer) -> None:
    app.command()(with_groups(opt))


def opt(
    call: typer.Context,
    code: CodeInputs,
    context: Context,
    search: Search,
    destination: CodeDestination,
    cost: Cost = "speed",
) -> None:
    """Find cheaper code that does the same, or keep the code if there is none."""
    search_each(optimize, code.sources(call.obj), search, destination, cost=cost, **vars(context))
