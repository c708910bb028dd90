"""The command line: a thin module for each command."""

import atexit
import gc
import logging
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from ..errors import InputError
from ..files import printable
from .terminal import log_to_terminal

# Each is a module of this package with a function `register(app)`.
COMMANDS = (
    "synth",
    "opt",
    "verify",
    "lift",
    "scan",
    "rewrite",
    "check",
    "patch",
    "specialize",
    "slice",
    "corpus",
    "warm-up",
)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # NumPy would start a thread for each core, for linear algebra that is never used.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    atexit.register(_skip_last_collection)
    log_to_terminal()
    try:
        _app(arguments)(arguments, prog_name="mcsynth", obj=arguments)
    except InputError as error:
        logging.getLogger("mcsynth").error("error: %s", printable(str(error)))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def _skip_last_collection() -> None:
    """It takes a quarter of a short run. LIEF needs it, or reports its objects as leaked."""
    if "lief" not in sys.modules:
        gc.freeze()


def _app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_top,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    # Only the command that runs is imported.
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        import_module(f".{name}".replace("-", "_"), __name__).register(app)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"mcsynth {version('mcsynth')}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Synthesize the cheapest machine code that is proved to meet a specification."""
