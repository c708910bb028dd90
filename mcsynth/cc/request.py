"""What the launcher tells its stand-in for the assembler, and the remarks that both make."""

from __future__ import annotations

import os
import sys
from typing import NamedTuple

VARIABLE = "MCSYNTH_CC"  # of the environment; it holds a `Request` as JSON
OTHER_TARGET = "mcsynth cannot improve code for this target, so this code is left as it is"


class Request(NamedTuple):
    assembler: list[str]  # the command that the compiler would have run
    is_clang: bool  # that command is then clang's driver, and not GNU as
    level: str  # the last -O option, if there was one
    cost: str | None
    timeout: float | None
    no_cache: bool
    linger: float  # seconds for which a worker waits for another file
    options: dict[str, object]  # further keywords for `rewrite_file`


class Job(NamedTuple):
    """A compiler's assembly, which `command` has already made into the object `output`."""

    request: Request
    command: list[str]
    text: bytes
    output: str


class Outcome(NamedTuple):
    data: bytes = b""  # a better object, if there is one
    warning: str = ""

    @staticmethod
    def failure(output: str, cause: str) -> Outcome:
        return Outcome(warning=f"{output} is left as the compiler made it: {cause}")


def optimization_level(arguments: list[str]) -> str:
    return next((each for each in reversed(arguments) if each.startswith("-O")), "")


def warn(message: str) -> None:
    from ..files import printable

    print(f"mcsynth: warning: {printable(message)}", file=sys.stderr)


def warn_once(message: str) -> None:
    """Warn, unless another command of this terminal session has given the same warning."""
    from hashlib import sha256

    from ..errors import InputError
    from ..files import cache_folder

    try:
        said = cache_folder() / "cc" / f"said-{sha256(message.encode()).hexdigest()[:16]}"
        if said.exists() and said.read_text() == str(os.getsid(0)):
            return
        said.parent.mkdir(0o700, parents=True, exist_ok=True)
        said.write_text(str(os.getsid(0)))
    except (OSError, InputError):
        pass
    warn(message)
