from functools import partial
from typing import Annotated

import typer

from .. import api
from ..files import check_destinations
from .batch import run_each
from .options import Destination, file_source, with_groups
from .whole_files import FileSearch, table


def register(app: typer.Typer) -> None:
    app.command()(with_groups(scan))


def scan(
    binaries: Annotated[list[str], typer.Argument(metavar="BINARY...", help="ELF or PE files.")],
    search: FileSearch,
    destination: Destination,
) -> None:
    """Report the places in a binary where cheaper code is proved to do the same."""
    inputs = [*binaries, *filter(None, [search.profile])]
    check_destinations(inputs, [destination.file] if destination.file else [])
    run_each(partial(api.scan, **vars(search)), [*map(file_source, binaries)], table, destination)
