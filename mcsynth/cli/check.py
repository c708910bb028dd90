from functools import partial
from typing import Annotated

import typer

from .. import api
from .batch import run_each
from .formats import verdict
from .options import Destination, Jobs, NoCache, file_source, option
from .whole_files import Deadline


def command(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The binary that you trust.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its rewrite.")],
    certificate: Annotated[str, option("--certificate", "FILE", "What rewrite wrote with it.")],
    destination: Destination,
    timeout: Deadline = None,
    jobs: Jobs = 1,
    no_cache: NoCache = False,
) -> None:
    """Prove again each change of a rewritten binary, and that there is no other."""
    work = partial(api.check, old, certificate=certificate, timeout=timeout)
    run_each(work, [file_source(new)], verdict, destination, also_read=[old, certificate])
