from functools import partial
from typing import Annotated

import typer

from .. import api
from .batch import run_each
from .options import Destination, file_source
from .whole_files import FileSearch, table


def command(
    binaries: Annotated[list[str], typer.Argument(metavar="BINARY...", help="ELF or PE files.")],
    search: FileSearch,
    destination: Destination,
) -> None:
    """Report the places in a binary where cheaper code is proved to do the same."""
    work, profile = partial(api.scan, **vars(search)), [search.profile] if search.profile else []
    run_each(work, [*map(file_source, binaries)], table, destination, also_read=profile)
