"""The stand-in for `as`. The real assembler runs first, so the build always has an object."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from ..errors import InputError
from ..files import write_atomically
from .request import (
    OTHER_TARGET,
    VARIABLE,
    Compilation,
    Improvement,
    Request,
    end_quietly_on_interrupt,
    expanded,
    warn,
    warn_once,
)
from .worker import improved_by_worker

_WITH_VALUE = ("-o", "-I", "--defsym", "--debug-prefix-map")
_DEPENDENCIES = ("--MD", "-MD")  # a later run would name its scratch file there
# clang gives its own assembler the target in other words.
_OF_TARGET = ("--32", "--64", "-EL", "-march=", "-mcpu=")


def main(arguments: list[str]) -> int:
    request = Request(*json.loads(os.environ[VARIABLE]))
    options, inputs, output = _parsed(expanded(arguments))
    if request.is_clang:  # the text holds its own debug information
        passed = (each for each in options if not each.startswith(("-g", *_OF_TARGET)))
        options = [word for each in passed for word in ("-Xassembler", each)]
        arguments = [*options, "-o", output, *(inputs or "-")]
    piped = None if inputs else sys.stdin.buffer.read()
    if status := subprocess.run([*request.assembler, *arguments], input=piped).returncode:
        return status
    if len(inputs) > 1 or not all(map(os.path.isfile, [output, *inputs])):
        return 0
    text = Path(inputs[0]).read_bytes() if piped is None else piped
    if b"\t.ident\t" not in text and b"\t.file\t" not in text:  # no compiler wrote it
        return 0
    if b"\t.section\t.gnu.lto_" in text and b"__gnu_lto_slim" in text:  # its code comes later
        return 0
    job = Compilation(request, [*request.assembler, *options], text, output)
    if request.linger and request.timeout is None:
        outcome = improved_by_worker(job, request.linger)
    else:
        from .improver import improved

        outcome = improved(job)
    _deliver(outcome, output)
    return 0


def _deliver(outcome: Improvement, output: str) -> None:
    if outcome.data:
        try:
            write_atomically(Path(output), outcome.data)
        except InputError as error:
            outcome = Improvement.failure(output, error.cause)
    if outcome.warning:
        (warn_once if outcome.warning == OTHER_TARGET else warn)(outcome.warning)


def _parsed(arguments: list[str]) -> tuple[list[str], list[str], str]:
    """Return the options for later runs, the input files and the output file."""
    options, inputs, output, words = list[str](), list[str](), "a.out", iter(arguments)
    for word in words:
        if word == "-o":
            output = next(words)
        elif word.partition("=")[0] in _DEPENDENCIES:
            if "=" not in word:
                next(words)
        elif word.startswith("-") and word != "-":
            options += [word, next(words)] if word in _WITH_VALUE else [word]
        elif word != "-":
            inputs.append(word)
    return options, inputs, output


if __name__ == "__main__":
    end_quietly_on_interrupt()
    status = main(sys.argv[1:])
    sys.stderr.flush()
    os._exit(status if status >= 0 else 1)  # freeing all objects would take longer than the rest
