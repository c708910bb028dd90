"""Code in any form that users have it, and the target that it shows."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ..errors import InputError
from ..machine import DEFAULT_ISA, Code, Isa, Snippet, find_isa, targets
from ..machine.jumps import has_jumps
from ..program import is_binary, load_binary
from .hex_text import hex_bytes, looks_like_hex
from .sources import Source

_NAME = r"[A-Za-z_][\w.$]*"
_BYTES = re.compile(r"\.byte (0x[0-9a-f]{2}(?:, 0x[0-9a-f]{2})*)(?=\r?$)", re.MULTILINE)


@dataclass(frozen=True)
class GivenCode:
    name: str
    isa: Isa
    snippet: Snippet
    label: str = ""  # of a function
    given_bytes: Code | None = None
    lands: bool = False  # it opens with the target's landing mark, which is left out

    @property
    def code(self) -> Code:
        """Without the return. Given bytes stay as they are, even if shorter ones say the same."""
        codec, code = self.isa.codec, self.given_bytes
        if code is None or (self.snippet.returns and has_jumps(self.snippet.program)):
            return codec.encode(self.snippet.program)
        if not self.snippet.returns:
            return code
        *_, (last, _, _) = codec.sweep(code.data)
        return Code(code.data[:last], code.relocations)


def read_code(
    sources: Sequence[Source],
    isa: str | None,
    fits: Callable[[Isa], object],
    may_land: bool = False,
) -> list[GivenCode]:
    """All for one target: the one named, or the first for which they make sense.

    `fits` raises for a target that the other options rule out.
    """
    contents = [_content(source) for source in sources]
    shown = {name for _, name in contents if name} | ({find_isa(isa).name} if isa else set())
    if len(shown) > 1:
        cause = f"the input and the options name different targets: {' and '.join(sorted(shown))}"
        raise InputError(cause, sources[-1].name)
    texts = [content for content, _ in contents if isinstance(content, str)]
    likely = [*map(find_isa, shown)] or _likely_targets(texts, fits)
    errors, read = [], _read_after_landing if may_land else _read
    for target in likely if texts else likely[:1]:  # bytes mean something on every target
        try:
            pairs = zip(sources, contents, strict=True)
            return [read(source, content, target) for source, (content, _) in pairs]
        except InputError as error:
            errors.append(error)
    raise max(errors, key=lambda error: error.line or 0)


def _likely_targets(texts: list[str], fits: Callable[[Isa], object]) -> list[Isa]:
    """Of those that fit the options, the ones that the texts show, or else all."""
    known = [*map(find_isa, sorted(targets(), key=lambda name: (name != DEFAULT_ISA, name)))]
    shown = [*{isa: 0 for text in texts for isa in known if isa.codec.recognizes(text)}]
    errors = {}
    for isa in known:
        try:
            fits(isa)
        except InputError as error:
            errors[isa] = error
    fitting = [isa for isa in known if isa not in errors]
    if not fitting:
        raise errors[(shown or known)[0]]
    return [isa for isa in shown if isa in fitting] or fitting


def _content(source: Source) -> tuple[str | Code, str | None]:
    """Assembly text or bytes, and the target if a header names it."""
    source = source.loaded()
    if is_binary(source.read()):
        if not source.function:
            raise InputError("this is a binary: choose a function with --function", source.name)
        binary = load_binary(source.read(), source.name)
        return binary.code_of(source.function), binary.isa.name
    if source.function:
        raise InputError("--function needs an ELF file, and this is none", source.name)
    if source.suffix == ".bin":
        return Code(source.read()), None
    text = source.text()
    if "\0" in text:
        raise InputError("this is not UTF-8 text; for raw code, name the file *.bin", source.name)
    if source.holds_spec():
        raise InputError("this is a spec, and code is wanted here", source.name)
    if source.suffix == ".hex" or looks_like_hex(text):
        return Code(hex_bytes(text, source.name)), None
    return text, source.isa


def _without_padding(text: str, isa: Isa) -> str:
    """`--pad` writes its no-ops as data, which the parser would refuse."""

    def unless_padding(line: re.Match[str]) -> str:
        data = bytes(int(byte, 16) for byte in line[1].split(","))
        with suppress(InputError):
            if data == isa.codec.padding(len(data)):
                return ""
        return line[0]

    return _BYTES.sub(unless_padding, text)


def _read_after_landing(source: Source, content: str | Code, isa: Isa) -> GivenCode:
    if (rest := _without_landing(content, isa)) is None:
        return _read(source, content, isa)
    given, marks = _read(source, rest, isa), isa.toolchain
    program = given.snippet.program
    if isa.codec.encode(program) != isa.codec.encode(program, len(marks.landing_bytes)):
        cause = f"after {marks.landing_text}, a distance from the program counter needs a symbol"
        raise InputError(f"{cause}; give the assembly or objdump's listing", source.title)
    return replace(given, lands=True)


def _without_landing(content: str | Code, isa: Isa) -> str | Code | None:
    text, data = isa.toolchain.landing_text, isa.toolchain.landing_bytes
    if not data:
        return None
    if isinstance(content, Code):
        moved = (replace(each, offset=each.offset - len(data)) for each in content.relocations)
        rest = Code(content.data[len(data) :], tuple(moved))
        return rest if content.data.startswith(data) else None
    margin = rf"[^;#\n]*(?::|\b{data[-1]:02x})[ \t]"  # a listing's address or bytes
    found = re.search(rf"(?im)^({_NAME}:|)(?:{margin})?[ \t]*{text}\b;?", content)
    with suppress(InputError):
        if found and isa.codec.parse(content[: found.start()], "").program == ():
            return content[: found.end(1)] + content[found.end() :]
    return None


def _read(source: Source, content: str | Code, isa: Isa) -> GivenCode:
    if isinstance(content, str):
        snippet = isa.codec.parse(_without_padding(content, isa), source.name)
        return GivenCode(source.name, isa, snippet, _label(snippet.name, snippet))
    try:
        snippet = isa.codec.decode(content)
    except InputError as error:
        raise InputError(f"as {isa.name}, {error.cause}", source.title) from None
    return GivenCode(source.title, isa, snippet, _label(source.function or "", snippet), content)


def _label(name: str, snippet: Snippet) -> str:
    """Only a function keeps its name, and only one that an assembler takes as it stands."""
    return name if snippet.returns and re.fullmatch(_NAME, name) else ""
