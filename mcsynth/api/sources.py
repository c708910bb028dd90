"""Where a spec or code comes from: a file, text, bytes or a z3py expression."""

from __future__ import annotations

import os
import re
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Protocol

from ..errors import InputError
from ..files import read_file
from ..formats.binary import is_binary, is_object
from .results import Lifted, Listing, Synthesized

_CODE_SUFFIXES = {".s", ".asm", ".hex", ".bin", ".txt", ".lst"}


class Z3Expression(Protocol):
    def sexpr(self) -> str: ...


@dataclass(frozen=True)
class Source:
    """An input: the file `name`, unless `data` is given. `function` picks a function of it."""

    name: str
    data: bytes | None = None
    function: str | None = None
    isa: str | None = None  # if known from elsewhere

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.lower()

    @property
    def title(self) -> str:
        return f"{self.name}:{self.function}" if self.function else self.name

    def loaded(self) -> Source:
        """Return the source with its data read, since a pipe can be read only once."""
        return replace(self, data=self.read())

    def read(self) -> bytes:
        return read_file(self.name) if self.data is None else self.data

    def text(self) -> str:
        return self.read().decode("utf-8-sig", errors="replace")

    def may_hold_function(self) -> bool:
        if not self.function or replace(self, function=None).holds_spec():
            return False
        name = rf"(?<![\w.$%]){re.escape(self.function)}(?![\w.$])"
        return is_binary(self.read()) or bool(re.search(name, self.text()))

    def is_complete_file(self) -> bool:
        """Whether the source is an object or a compiler's assembly, which say how to link."""
        data = self.read()
        return is_object(data) or (not is_binary(data) and bool(_DECLARES_FUNCTION.search(data)))

    def has_many_functions(self) -> bool:
        """Whether the source is a compiler's assembly of several functions, with none chosen."""
        return not self.function and len(_DECLARES_FUNCTION.findall(self.read())) > 1

    def holds_spec(self) -> bool:
        if self.suffix in _CODE_SUFFIXES - {".txt"} or self.function:
            return False
        return self.suffix == ".smt2" or bool(_OPENS_SPEC.match(self.text()))


_DECLARES_FUNCTION = re.compile(rb"(?<![^\r\n])[ \t]*+\.type[ \t][^\r\n]*[@%]function")
_OPENS_SPEC = re.compile(r"(?i)(?:\s|(?:[;#]|//|```)[^\r\n]*+)*+\(\s*+[a-z-]++[\s)(]")

SpecLike = Source | Lifted | os.PathLike[str] | str | Z3Expression | Sequence[Z3Expression]
CodeLike = Source | Synthesized | Listing | os.PathLike[str] | str | bytes | Sequence[str]


def as_source(given: SpecLike | CodeLike, function: str | None = None) -> Source:
    match given:
        case Source():
            return given
        case Lifted():
            return Source(f"<lifted {given.input}>", given.spec.encode())
        case Synthesized():
            if not given.answers:
                raise InputError(f"this result holds no code: {given.message}", given.input)
            return as_source(given.best)
        case Listing():
            return replace(as_source(given.source_lines()), isa=given.isa.name)
        case bytes() | bytearray():
            return Source("<bytes>.bin", bytes(given), function)
        case os.PathLike():
            return Source(os.fspath(given), None, function)
        case str() if _is_path(given) or (function and os.path.isfile(given)):
            return Source(given, None, function)
        case str():
            return Source("<text>", given.encode(errors="replace"), function)
        case [*lines] if all(isinstance(line, str) for line in lines):
            return as_source("".join(f"{line}\n" for line in lines))
    return Source("<z3>", z3_text(given).encode())


def _is_path(text: str) -> bool:
    """Whether a string names a file: it has a known suffix, or is one word with a slash."""
    if "\n" in text or "\0" in text or _OPENS_SPEC.match(text):
        return False
    has_suffix = Source(text).suffix in {*_CODE_SUFFIXES, ".smt2"}
    return has_suffix or bool(re.fullmatch(r"[\w.~-]*(/[\w.+-]+)+", text))


def z3_text(given: object) -> str:
    """Return z3py formulas, or a solver's assertions, as SMT-LIB with their declarations."""
    import z3

    formulas = given.assertions() if isinstance(given, z3.Solver) else given
    formulas = list(formulas) if isinstance(formulas, list | tuple | z3.AstVector) else [formulas]
    for formula in formulas:
        if not z3.is_bool(formula):
            raise InputError(f"expected a path, text or a z3py Bool, not {reprlib.repr(formula)}")
    solver = z3.SimpleSolver(formulas[0].ctx if formulas else None)
    solver.add(formulas)
    return str(solver.to_smt2())
