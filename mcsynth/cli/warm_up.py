import logging
from typing import Annotated

import typer

from ..api.warm_up import warm_up
from .options import option


def command(
    isa: Annotated[str | None, option("--isa", "NAME", "For this target alone.")] = None,
) -> None:
    """Compile the search kernels now, so that no search has to."""
    if not warm_up(isa):
        raise typer.Exit(2)
    logging.getLogger("mcsynth").info("The search kernels are ready.")
