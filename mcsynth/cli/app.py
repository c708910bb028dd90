"""Choosing the command, and reporting whatever stops it as a whole."""

import logging
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from ..errors import explanation
from .options import with_groups
from .terminal import drop_output, log_to_terminal

# Each is a module of this package with a `command`: a function, or a Typer of several.
COMMANDS = (
    "synth",
    "opt",
    "verify",
    "lift",
    "scan",
    "rewrite",
    "check",
    "cc",
    "patch",
    "specialize",
    "slice",
    "rules",
    "corpus",
    "warm-up",
)


def run(arguments: list[str]) -> None:
    log_to_terminal()
    try:
        _app(arguments)(arguments, prog_name="mcsynth", obj=arguments)
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:  # Typer's answer to Ctrl-C
            raise KeyboardInterrupt from None
        raise
    except Exception as error:
        logging.getLogger("mcsynth").error("error: %s", explanation(error))
        drop_output()
        sys.exit(2)


def _app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_top,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    # Only the command that runs is imported.
    chosen = [name for name in arguments[:1] if name in COMMANDS]
    for name in chosen or (() if arguments == ["--version"] else COMMANDS):
        command = import_module(f".{name}".replace("-", "_"), __package__).command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(with_groups(command))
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
