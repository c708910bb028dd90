"""Where a spec or code comes from: a file, text, bytes or a z3py expression."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import PurePath
from typing import Protocol

from ..errors import InputError
from ..files import reporting
from .results import Lifted

MOST_BYTES = 256 << 20
_CODE_SUFFIXES = {".s", ".asm", ".hex", ".bin", ".txt", ".lst"}


class Z3Expression(Protocol):
    def sexpr(self) -> str: ...


@dataclass(frozen=True)
class Source:
    """The file `name`, unless `data` is given. `function` picks one function of a binary."""

    name: str
    data: bytes | None = None
    function: str | None = None

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.lower()

    @property
    def title(self) -> str:
        return f"{self.name}:{self.function}" if self.function else self.name

    def loaded(self) -> Source:
        """The same with its data, since a pipe can be read only once."""
        return Source(self.name, self.read(), self.function)

    def read(self) -> bytes:
        if self.data is not None:
            return self.data
        with reporting("read", self.name), open(self.name, "rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise InputError(f"it is larger than {MOST_BYTES >> 20} MiB", self.name)
        return data

    def text(self) -> str:
        return self.read().decode("utf-8-sig", errors="replace")

    def holds_spec(self) -> bool:
        if self.suffix in _CODE_SUFFIXES - {".txt"} or self.function:
            return False
        return self.suffix == ".smt2" or bool(_OPENS_SPEC.match(self.text()))


_OPENS_SPEC = re.compile(r"(?:\s|;.*+)*+\(\s*[a-z-]+[\s)(]")

SpecLike = Source | Lifted | os.PathLike[str] | str | Z3Expression
CodeLike = Source | os.PathLike[str] | str | bytes


def as_source(given: SpecLike | CodeLike, function: str | None = None) -> Source:
    """A string names a file if it is one line that ends in a suffix such as .smt2 or .s."""
    if isinstance(given, Source):
        return given
    if isinstance(given, Lifted):
        return Source(f"<lifted {given.input}>", given.spec.encode())
    if isinstance(given, bytes):
        return Source("<bytes>.bin", given, function)
    if isinstance(given, os.PathLike):
        return Source(os.fspath(given), None, function)
    if not isinstance(given, str):
        return Source("<z3>", f"(assert {term_text(given)})".encode())
    is_path = "\n" not in given and Source(given).suffix in {*_CODE_SUFFIXES, ".smt2"}
    if is_path or (function and os.path.isfile(given)):
        return Source(given, None, function)
    return Source("<text>", given.encode(errors="replace"), function)


def term_text(term: str | Z3Expression) -> str:
    if isinstance(term, str):
        return term
    if not hasattr(term, "sexpr"):
        raise InputError(f"expected SMT-LIB text or a z3py expression, not {term!r}")
    return term.sexpr()
