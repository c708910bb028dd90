"""Options that several commands share, in groups.

A command takes a group as one parameter, and `with_groups` spreads it into options. The fields
of `Context` and `SearchArguments` are the Python API's keywords, so `**vars(group)` passes them on.
"""

import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..api import Source
from ..errors import InputError
from .terminal import read_input

CostName = Literal["length", "size", "speed"]
FormatName = Literal["intel", "att", "hex", "bin", "c"]


def option(names: str, metavar: str | None, help: str, **more: Any) -> Any:
    return typer.Option(*names.split(), metavar=metavar, help=help, **more)


def output_option(names: str, metavar: str, help: str) -> Any:
    return option(names, metavar, help, parser=_output_path)


def _output_path(name: str) -> Path:
    return Path("/dev/stdout" if name == "-" else name)


Isa = Annotated[
    str | None, option("--isa", "NAME", "The target; by default, what the input shows.")
]
Jobs = Annotated[int, option("--jobs -j", "N", "Use this many cores.", min=1)]
ALL_CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
Json = Annotated[bool, option("--json", None, "Print one JSON object a line.")]
Cost = Annotated[CostName, option("--cost", None, "Count instructions, bytes or cycles.")]
Timeout = Annotated[
    float | None,
    option("--timeout", "SECONDS", "Work this long on each input, then give the best.", min=0),
]
Features = Annotated[
    list[str] | None, option("--features", "LIST", "Optional instructions that may be emitted.")
]
March = Annotated[
    str | None, option("--march", "NAME", "The features of x86-64, x86-64-v2, x86-64-v3 or native.")
]
Cpu = Annotated[
    str | None, option("--cpu", "NAME", "The core whose cycles count, such as znver4, or native.")
]
Scratch = Annotated[
    list[str] | None, option("--scratch", "LIST", "Registers and flags that may be clobbered.")
]
LiveOut = Annotated[
    list[str] | None, option("--live-out", "LIST", "All that may not be clobbered.")
]
Abi = Annotated[
    str | None, option("--abi", "NAME", "Clobber what a function may: cdecl, sysv, win64, aapcs64.")
]
NoCache = Annotated[bool, option("--no-cache", None, "Use no results of earlier runs.")]
Rules = Annotated[
    list[str] | None, option("--rules", "PACK", "Try these rules beside the built-in ones.")
]


@dataclass
class Context:
    """What the code may rely on and what it may clobber."""

    isa: Isa = None
    scratch: Scratch = None
    live_out: LiveOut = None
    abi: Abi = None
    returns: Annotated[
        list[str] | None, option("--returns", "LIST", "Exactly a function's result, or none.")
    ] = None
    callee: Annotated[
        list[str] | None,
        option("--callee", "NAME=LIST", "A callee's argument registers, and its stack bytes."),
    ] = None
    pre: Annotated[list[str] | None, option("--assume", "TERM", "A precondition, in SMT-LIB.")] = (
        None
    )
    stack_scratch: Annotated[
        int, option("--stack-scratch", "N", "Bytes below the stack for temporaries.", min=0)
    ] = 0


@dataclass
class SearchArguments:
    """What to look for, and how hard."""

    features: Features = None
    march: March = None
    cpu: Cpu = None
    max_cost: Annotated[
        float | None, option("--max-cost", "N", "Stop at a program this cheap, or fail.", min=0)
    ] = None
    max_bytes: Annotated[
        int | None, option("--max-bytes", "N", "The code must fit this many bytes.", min=0)
    ] = None
    pad: Annotated[bool, option("--pad", None, "Fill up to --max-bytes with no-ops.")] = False
    no_pool: Annotated[
        bool, option("--no-pool", None, "Load no new vector constants from memory.")
    ] = False
    count: Annotated[int, option("--count", "N", "Give N different programs.", min=1)] = 1
    timeout: Timeout = None
    jobs: Jobs = 1
    no_cache: NoCache = False


@dataclass
class Destination:
    json: Json = False
    file: Annotated[
        Path | None, output_option("--output -o", "FILE", "Write here, not to standard output.")
    ] = None


@dataclass
class CodeDestination(Destination):
    format: Annotated[
        FormatName | None,
        option("--format", None, "By default intel, or what the suffix of -o implies."),
    ] = None


@dataclass
class CodeInputs:
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[CODE]...",
            help="Assembly, a listing, a .hex or .bin file, a binary, or - for standard input.",
        ),
    ] = None
    texts: Annotated[
        list[str] | None, option("-e", "CODE", "Code given in place, with ; between instructions.")
    ] = None
    function: Annotated[
        str | None, option("--function", "NAME", "The function to take from each file.")
    ] = None

    def sources(self, command_line: list[str]) -> list[Source]:
        """Return the inputs in the order of the command line, which Typer loses for -e."""
        if (self.files or []).count("-") > 1:
            raise InputError("standard input can be read only once")
        given = [(name, file_source(name, self.function)) for name in self.files or ()]
        for number, text in enumerate(self.texts or (), 1):
            name = "-e" if len(self.texts or ()) == 1 else f"-e {number}"
            given.append((text, Source(name, text.encode(errors="replace"))))
        if not given:
            raise InputError("no code is given: name a file, or use -e, or - for standard input")
        unused = list(enumerate(command_line))[1:]

        def position(pair: tuple[str, Source]) -> int:
            found = next((word for word in unused if word[1] in (pair[0], f"-e{pair[0]}")), None)
            return unused.pop(unused.index(found))[0] if found else len(command_line)

        return [source for _, source in sorted(given, key=position)]


def file_source(name: str, function: str | None = None) -> Source:
    return Source(name, read_input() if name == "-" else None, function)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command` as Typer should see it: each dataclass parameter replaced by its fields."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            fields = inspect.signature(group).parameters
            groups[name] = group, fields
            parameters += fields.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def spread(**values: Any) -> None:
        for name, (group, fields) in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields})
        command(**values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    spread.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return spread
