"""What the launcher tells its stand-in for the assembler, and the steps that both take."""

from __future__ import annotations

import os
import shlex
import signal
import sys
from codecs import BOM_UTF8
from contextlib import suppress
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


class Compilation(NamedTuple):
    """A compiler's assembly, which `command` has already made into the object `output`."""

    request: Request
    command: list[str]
    text: bytes
    output: str


class Improvement(NamedTuple):
    data: bytes = b""  # a better object, if there is one
    warning: str = ""

    @staticmethod
    def failure(output: str, cause: str) -> Improvement:
        return Improvement(warning=f"{output} is left as the compiler made it: {cause}")


def end_quietly_on_interrupt() -> None:
    """Let Ctrl-C end the process as it ends a compiler, unless the build ignores it."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def expanded(words: list[str], within: tuple[str, ...] = ()) -> list[str]:
    """Put the words of each response file in the place of its `@name`."""
    result: list[str] = []
    for word in words:
        more = [word]
        if word.startswith("@") and word not in within and os.path.isfile(word[1:]):
            # The compiler reports a file that cannot be read.
            with suppress(OSError, ValueError), open(word[1:], "rb") as file:
                text = os.fsdecode(file.read().removeprefix(BOM_UTF8))
                more = expanded(shlex.split(text), (*within, word))
        result += more
    return result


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
