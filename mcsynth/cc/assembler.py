"""The stand-in for `as`. The real assembler runs first, so the build always has an object."""

from __future__ import annotations

import gc
import json
import os
import shlex
import subprocess
import sys
from io import StringIO
from pathlib import Path

from .request import OTHER_TARGET, VARIABLE, Request, optimization_level, warn, warn_once

_WITH_VALUE = ("-o", "-I", "--defsym", "--debug-prefix-map", "--MD")
# clang gives its own assembler the target in other words.
_OF_TARGET = ("--32", "--64", "-EL", "-march=", "-mcpu=")


def main(arguments: list[str]) -> int:
    request = Request(*json.loads(os.environ[VARIABLE]))
    options, inputs, output = _parsed(arguments)
    if request.is_clang:  # the text holds its own debug information
        passed = (each for each in options if not each.startswith(("-g", *_OF_TARGET)))
        options = [word for each in passed for word in ("-Xassembler", each)]
    command = [*request.assembler, *options]
    piped = None if inputs else sys.stdin.buffer.read()
    if status := subprocess.run([*command, "-o", output, *(inputs or "-")], input=piped).returncode:
        return status
    if len(inputs) > 1 or not os.path.isfile(output):
        return 0
    text = Path(inputs[0]).read_bytes() if piped is None else piped
    if b"\t.ident\t" not in text and b"\t.file\t" not in text:  # no compiler wrote it
        return 0
    if b"\t.section\t.gnu.lto_" in text and b"__gnu_lto_slim" in text:  # its code comes later
        return 0
    try:
        _improve(request, command, text, Path(output))
    except Exception as error:
        warn(f"{output} is left as the compiler made it: {getattr(error, 'cause', repr(error))}")
    return 0


def _parsed(arguments: list[str]) -> tuple[list[str], list[str], str]:
    """Return the options, the input files and the output file."""
    options, inputs, output, words = list[str](), list[str](), "a.out", iter(arguments)
    for word in words:
        if word == "-o":
            output = next(words)
        elif word.startswith("-") and word != "-":
            options += [word, next(words)] if word in _WITH_VALUE else [word]
        elif word.startswith("@"):
            more, files, _ = _parsed(shlex.split(Path(word[1:]).read_text()))
            options, inputs = options + more, inputs + files
        elif word != "-":
            inputs.append(word)
    return options, inputs, output


def _improve(request: Request, command: list[str], text: bytes, output: Path) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable() if request.timeout is None else gc.set_threshold(100_000)
    import logging

    from ..api.programs import improved_for_build
    from ..files import write_atomically
    from ..formats.system_assembler import run_assembler, target_of_object

    if not (target := target_of_object(output.read_bytes())) or not target.assemblers:
        warn_once(OTHER_TARGET)
        return
    said = StringIO()
    logging.getLogger("mcsynth").addHandler(logging.StreamHandler(said))
    # At link time gcc knows the level from the objects, even if the command names none.
    level = request.level or optimization_level(shlex.split(os.getenv("COLLECT_GCC_OPTIONS", "")))
    cost = request.cost or ("size" if level in ("-Os", "-Oz") else "speed")
    options = {"isa": target.name, "cost": cost, "timeout": request.timeout, **request.options}
    options["no_cache"] = request.no_cache or request.timeout is None
    with_labels = (*command, "-Wa,-L" if request.is_clang else "-L")
    keep_layout = bool(options.pop("keep_layout", False))
    new = improved_for_build(text, str(output), with_labels, options, keep_layout)  # type: ignore[arg-type]
    if new != text:
        write_atomically(output, run_assembler(tuple(command), new, str(output)))
    if said.getvalue():
        warn(said.getvalue().splitlines()[0])


if __name__ == "__main__":
    status = main(sys.argv[1:])
    sys.stderr.flush()
    os._exit(status if status >= 0 else 1)  # freeing all objects would take longer than the rest
