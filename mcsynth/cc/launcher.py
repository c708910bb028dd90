"""Running a compiler with a stand-in for its assembler.

Compilers look for `as` in the folders given by `-B`, also when they compile at link time. All else
about the command stays as it is, so its messages, status and side files are the compiler's own.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import math
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NoReturn

from ..errors import InputError
from ..files import cache_folder, printable, write_atomically
from .request import (
    OTHER_TARGET,
    VARIABLE,
    Request,
    end_quietly_on_interrupt,
    expanded,
    optimization_level,
    warn,
    warn_once,
)

_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")
# With these, the compiler assembles nothing.
_NO_CODE = re.compile(r"-(E|M|MM|S|###|fsyntax-only|emit-llvm|dump(machine|specs|\w*version))")
_QUERY = re.compile(r"--(version|help.*|target-help)|--?print-.*|-Wl,(--version|-v)")
# What Autoconf, CMake and Meson compile to learn about the compiler.
_PROBE = re.compile(r"(^|/)(conftest\.|CMake(Tmp|Scratch)/|CMakeC\w*CompilerId|meson-private/)")
_SOURCE = re.compile(r"[^-].*\.(c|i|cc|cp|cxx|cpp|CPP|c\+\+|C|ii)|-x.*")
_HANDWRITTEN = (".s", ".S", ".sx")
_ELF_TARGET = re.compile(r"^Target: (\w+)-.*(?:linux|bsd|elf)(?!.*ilp32)", re.MULTILINE)
_X86 = re.compile(r"x86_64|i.86")
# clang then writes text, but keeps all that its own assembler can do.
_CLANG_TO_TEXT = ("-fno-integrated-as", "-fbinutils-version=none")


def parser() -> argparse.ArgumentParser:
    about = "Run a C or C++ compiler, and improve its assembly on the way to the assembler."
    found = argparse.ArgumentParser("mcsynth cc", description=about, allow_abbrev=False)
    add = found.add_argument
    add("--cost", choices=("size", "speed", "length"), help="By default, size under -Os and -Oz.")
    add("--timeout", type=_seconds, metavar="SECONDS", help="Also search this long in each file.")
    add("--cpu", help="The processor to model for speed.")
    add("--features", metavar="LIST", help="Optional instructions that may be emitted.")
    add("--rules", action="append", type=_pack, metavar="PACK", help="Try these rules too.")
    add("--keep-layout", action="store_true", help="Share no tails and no unwind entries.")
    add("--whole-functions", action="store_true", help="Also optimize functions whole; slower.")
    add("--no-cache", action="store_true", help="Keep nothing in the cache folder.")
    waiting = "Let a worker wait this long for the next file; 5 by default, and 0 for no worker."
    add("--linger", type=_seconds, default=5, metavar="SECONDS", help=waiting)
    add("command", nargs=argparse.REMAINDER, metavar="COMPILER ARGS...")
    return found


def launch(arguments: list[str]) -> NoReturn:
    """End the process as the compiler does."""
    options = vars(parser().parse_args(arguments))
    end_quietly_on_interrupt()
    if not (command := options.pop("command")):
        parser().error("the compiler is missing")
    try:
        _launch(command, options)
    except OSError as error:
        print(printable(f"mcsynth: error: {command[0]}: {error.strerror}"), file=sys.stderr)
        sys.exit(127)


def _launch(command: list[str], options: dict[str, object]) -> NoReturn:
    count = 2 if Path(command[0]).name in _LAUNCHERS else 1
    driver, words = command[:count], expanded(command[count:])
    if not _may_assemble(words):
        _become(command)
    targets = [word for word in words if re.match(r"--target=|-B.|-m(32|64|x32|big-endian)$", word)]
    targets += [x for pair in pairwise(words) if pair[0] in ("-B", "-target") for x in pair]
    version = _output_of(driver[-1], *targets, "--version")
    is_clang = "clang version" in version
    if is_clang and not any(map(_SOURCE.fullmatch, words)):
        _become(command)
    if is_clang and (reason := _why_clang_is_opaque(version, words)):
        warn_once(reason)
        _become(command)
    if is_clang and "-fno-integrated-as" not in words:
        # Its text does not name the extensions that it uses.
        extensions = [word for word in words if word.startswith(("-march=", "-mcpu="))]
        assembler = [
            driver[-1],
            *targets,
            *extensions,
            "-Qunused-arguments",
            "-c",
            "-x",
            "assembler",
        ]
    else:
        assembler = [_output_of(driver[-1], *targets, "-print-prog-name=as").strip() or "as"]
    given = {name: options.pop(name) for name in ("cost", "timeout", "no_cache", "linger")}
    chosen = {name: value for name, value in options.items() if value}
    level = optimization_level(words)
    request = Request(assembler, len(assembler) > 1, level, **given, options=chosen)  # type: ignore[arg-type]
    os.environ[VARIABLE] = json.dumps(request)
    with _stand_in(request) as (folder, is_kept):
        hook = [*driver, f"-B{folder}/"]
        if request.is_clang:
            status = _run_clang(command, hook, command[count:])
        elif is_kept:  # a signal for this process then reaches the compiler
            _become([*hook, *command[count:]])
        else:  # Make's jobserver is an inherited file
            status = subprocess.call([*hook, *command[count:]], close_fds=False)
    if status < 0:
        os.kill(os.getpid(), -status)
    sys.exit(status)


def _become(command: list[str]) -> NoReturn:
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores these, and that is inherited
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command[0], command)


def _run_clang(command: list[str], hook: list[str], arguments: list[str]) -> int:
    """Run clang with a separate assembler. If that fails, the command itself has the last word."""
    colour = ["-fcolor-diagnostics"] * sys.stderr.isatty()
    # objcopy, which then splits off the debug information, would spoil the table of addresses.
    table = ["-faddrsig"] * (not any(each.startswith("-gsplit-dwarf") for each in arguments))
    extended = [*hook, *_CLANG_TO_TEXT, *table, *colour, *arguments]
    done = subprocess.run(extended, stderr=subprocess.PIPE, close_fds=False)
    if not done.returncode:
        sys.stderr.buffer.write(done.stderr)
        return 0
    if not (status := subprocess.call(command, close_fds=False)):
        warn("clang cannot assemble its own text for this file, so the file is left as it is")
    return status


def _may_assemble(words: list[str]) -> bool:
    """Whether the command may compile the user's C or C++, now or at link time."""
    if any(_NO_CODE.fullmatch(word) or _QUERY.fullmatch(word) for word in words):
        return False
    names = [word for word in words if not word.startswith("-")]
    if "-" in words or any(name.endswith(_HANDWRITTEN) for name in names):
        return False
    return bool(names) and not any(_PROBE.search(os.path.abspath(name)) for name in names)


def _why_clang_is_opaque(version: str, words: list[str]) -> str | None:
    choices = [word for word in words if re.fullmatch(r"-f(no-)?lto(=.*)?", word)]
    if choices and choices[-1] != "-fno-lto":
        return "clang's -flto makes its code inside the linker, so that code is left as it is"
    found = _ELF_TARGET.search(version)
    is_known = found and (_X86.fullmatch(found[1]) or _is_installed(found[1]))
    return None if is_known and "-mx32" not in words else OTHER_TARGET


def _is_installed(target: str) -> bool:
    from importlib.metadata import entry_points

    return target in entry_points(group="mcsynth.isa").names


@contextmanager
def _stand_in(request: Request) -> Iterator[tuple[Path, bool]]:
    """Yield a folder that holds our `as`, and whether it outlasts this process.

    Its name stands for all that changes the result, since ccache keys its entries on the command.
    """
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m {__package__}.assembler "$@"\n'
    installed = Path(__file__).stat().st_mtime_ns
    packs = [_digest(name) for name in request.options.get("rules", ())]  # type: ignore[attr-defined]
    key = json.dumps([script, installed, request.cost, request.timeout, request.options, packs])
    with ExitStack() as stack:
        folder = kept = None if request.no_cache else _kept_folder(key)
        if not folder:
            from tempfile import TemporaryDirectory

            folder = Path(stack.enter_context(TemporaryDirectory()))
        if not (folder / "as").exists():
            write_atomically(folder / "as", script.encode(), mode=0o700)
        yield folder, bool(kept)


def _kept_folder(key: str) -> Path | None:
    try:
        folder = cache_folder() / "cc" / hashlib.sha256(key.encode()).hexdigest()[:16]
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except (OSError, InputError):
        return None
    return folder if os.access(folder, os.W_OK) else None


def _output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


def _pack(name: str) -> str:
    if not os.path.isfile(name):
        raise argparse.ArgumentTypeError(f"there is no file {printable(name)}")
    return os.path.abspath(name)


def _digest(name: str) -> str:
    with open(name, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _seconds(text: str) -> float:
    if not 0 <= (seconds := float(text)) < math.inf:
        raise ValueError(text)
    return seconds
