from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from .. import api
from .batch import run_each
from .options import Destination, Json, file_source, option, output_option
from .whole_files import FileSearch


def command(
    file: Annotated[str, typer.Argument(metavar="FILE", help="An assembly file or an ELF file.")],
    output: Annotated[Path, output_option("--output -o", "OUT", "Write the new file here.")],
    search: FileSearch,
    certificate: Annotated[
        Path | None,
        output_option("--certificate", "FILE", "List a binary's changes here, for check."),
    ] = None,
    keep_stack: Annotated[
        bool, option("--keep-stack", None, "In assembly, add no push and pop to save bytes.")
    ] = False,
    keep_layout: Annotated[
        bool, option("--keep-layout", None, "In assembly, share no tails and no unwind entries.")
    ] = False,
    whole_functions: Annotated[
        bool, option("--whole-functions", None, "In assembly, first optimize functions whole.")
    ] = False,
    json: Json = False,
) -> None:
    """Apply every improvement that is found and proved to a whole file."""
    options = {"certificate": certificate, "keep_stack": keep_stack, **vars(search)}
    options |= {"keep_layout": keep_layout, "whole_functions": whole_functions}
    work = partial(api.rewrite_file, output=output, **options)
    run_each(work, [file_source(file)], lambda _: None, Destination(json))
