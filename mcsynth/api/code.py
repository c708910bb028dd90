"""Code in any form that users have it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..errors import InputError
from ..formats.binary import LLVM_BITCODE, LTO_WITHOUT_CODE, is_binary, load_binary
from ..machine import Code, Isa, Snippet, find_isa
from ..machine.jumps import destination
from ..machine.operands import symbols_of
from ..machine.vectors import features_of_code, must_be_aligned
from .code_target import doubt_of_target, likely_targets
from .convention import Origin, origin_of_binary, origin_of_text
from .foreign_text import is_only_intermediate, refuse_foreign_text
from .function_code import function_code
from .hex_text import hex_bytes, looks_like_hex
from .sources import Source

_MOST_BYTES = 32_000_000
_NAME = r"[A-Za-z_][\w.$]*"
_OBJECT_HEADER = re.compile(r"\.o(bj)?:\s+file format")
_BYTES = re.compile(r"\.byte (0x[0-9a-f]{2}(?:, 0x[0-9a-f]{2})*)(?=\r?$)", re.MULTILINE)


@dataclass(frozen=True)
class GivenCode:
    name: str
    isa: Isa
    snippet: Snippet
    label: str = ""  # of a function
    given_bytes: Code | None = None
    doubt: str = ""  # what had to be assumed
    origin: Origin = field(default_factory=Origin)

    @property
    def code(self) -> Code:
        """The bytes that are proved: without the final return, and with jumps for early ones."""
        codec, code = self.isa.codec, self.given_bytes
        if code is None or self.snippet.early_returns:
            return codec.encode(self.snippet.program)
        if not self.snippet.returns:
            return code
        *_, (last, _, _) = codec.sweep(code.data)
        return Code(code.data[:last], code.relocations)


class _Content(NamedTuple):
    code: str | Code  # assembly text or bytes
    isa: str | None = None  # if a header names it
    origin: Origin = Origin()  # of a function of a binary


def read_code(
    sources: Sequence[Source],
    isa: str | None,
    fits: Callable[[Isa], object],
    keeps_frame: bool = False,
) -> list[GivenCode]:
    """Read all sources for one target: the one named, or the first that can read them.

    `fits` raises for a target that the other options rule out. Only a caller that `keeps_frame`
    is given code with a landing mark, or with a return that pops arguments.
    """
    contents = [content_of(source) for source in sources]
    shown = {each.isa for each in contents if each.isa} | ({find_isa(isa).name} if isa else set())
    if len(shown) > 1:
        cause = f"the input and the options name different targets: {' and '.join(sorted(shown))}"
        raise InputError(cause, sources[-1].name)
    has_text = any(isinstance(each.code, str) for each in contents)
    likely = [*map(find_isa, shown)] or likely_targets([each.code for each in contents], fits)
    errors, pairs = [], list(zip(sources, contents, strict=True))
    for target in likely if has_text else likely[:1]:  # bytes mean something on every target
        try:
            given = [_read(source, content, target, keeps_frame) for source, content in pairs]
            return given if has_text else [_doubted(each, likely[1:]) for each in given]
        except InputError as error:
            errors.append(error)
    for source, content in pairs:
        if isinstance(content.code, str):
            refuse_foreign_text(content.code, source.name)
    raise max(errors, key=lambda error: error.line or 0)


def require_same_frame(original: GivenCode, candidate: GivenCode) -> None:
    """Raise unless both have the same landing mark and return, which no proof covers."""
    first, second, marks = original.snippet, candidate.snippet, original.isa.toolchain
    if first.lands and not second.lands:
        cause = f"it must start with {marks.landing_text}, as the first input does"
    elif first.pops != second.pops and second.returns:
        cause = f"its return pops {second.pops} bytes, and the first input's pops {first.pops}"
    elif second.lands and not first.lands and depends_on_place(candidate):
        cause = f"{marks.landing_text} shifts its distances from the program counter; leave it out"
    else:
        return
    raise InputError(cause, candidate.name)


def require_same_constants(candidate: GivenCode, old: str, new: str) -> None:
    """Raise if two texts give one name to different constants, which a proof takes for one."""
    from ..formats.assembly.data import ReadOnlyData

    data = ReadOnlyData(old), ReadOnlyData(new)
    for instruction in candidate.snippet.program:
        for name in (each.name.partition("@")[0] for each in symbols_of(instruction)):
            with_place = must_be_aligned(candidate.isa, instruction)
            first, second = (each.definition(name, with_place) for each in data)
            if first and second and first != second:
                cause = f"the inputs define the constant {name} differently; give whole functions"
                raise InputError(cause, candidate.name)


def depends_on_place(given: GivenCode) -> bool:
    codec, program = given.isa.codec, given.snippet.program
    return codec.encode(program) != codec.encode(program, 1)


def content_of(source: Source) -> _Content:
    source = source.loaded()
    if is_binary(source.read()):
        if not source.function:
            raise InputError("this is a binary: choose a function with --function", source.name)
        binary = load_binary(source.read(), source.name)
        code = function_code(binary, source.function)
        return _Content(code, binary.isa.name, origin_of_binary(binary, source.function))
    if len(source.read()) > _MOST_BYTES:
        raise InputError(f"longer than the limit of {_MOST_BYTES:,} bytes for code", source.name)
    if source.suffix == ".bin":
        return _Content(_plain_bytes(source, source.read()))
    text = source.text()
    if source.read().startswith(LLVM_BITCODE) or is_only_intermediate(text):
        raise InputError(LTO_WITHOUT_CODE, source.name)
    if "\0" in text:
        if source.suffix in (".o", ".obj"):
            raise InputError("only ELF object files are read; give its assembly", source.name)
        raise InputError("this is not UTF-8 text; for raw code, name the file *.bin", source.name)
    if source.holds_spec():
        raise InputError("this is a spec, and code is wanted here", source.name)
    if source.suffix == ".hex" or looks_like_hex(text):
        return _Content(_plain_bytes(source, hex_bytes(text, source.name)))
    return _Content(text, source.isa)


def _plain_bytes(source: Source, data: bytes) -> Code:
    if source.function:
        raise InputError("--function needs names, and these are just bytes", source.name)
    return Code(data)


def _without_padding(text: str, isa: Isa) -> str:
    """Remove the no-ops that `--pad` writes as data, which the parser would refuse."""

    def unless_padding(line: re.Match[str]) -> str:
        data = bytes(int(byte, 16) for byte in line[1].split(","))
        with suppress(InputError):
            if data == isa.codec.padding(len(data)):
                return ""
        return line[0]

    return _BYTES.sub(unless_padding, text)


def _read(source: Source, found: _Content, isa: Isa, keeps_frame: bool) -> GivenCode:
    content, _, origin = found
    if isinstance(content, str):
        text = _without_padding(content, isa)
        snippet, code = isa.codec.parse(text, source.name, source.function or ""), None
        if features_of_code(snippet.program):
            from ..formats.assembly.data import with_constants

            snippet = with_constants(isa, snippet, text)
        origin = origin_of_text(text, snippet.name)
    else:
        code = _without_landing(content, isa)
        try:
            snippet = isa.codec.decode(code)
        except InputError as error:
            raise InputError(f"as {isa.name}, {error.cause}", source.title) from None
        snippet = replace(snippet, name=source.function or "", lands=code is not content)
    if not keeps_frame and (snippet.lands or snippet.pops):
        what = isa.toolchain.landing_text if snippet.lands else "a return that pops arguments"
        raise InputError(f"this command cannot keep {what}; leave it out", source.title)
    if keeps_frame and snippet.address:
        snippet = _counted_from_start(snippet, isa)
    return GivenCode(source.title, isa, snippet, _label(snippet), code, _doubt(content), origin)


def _without_landing(code: Code, isa: Isa) -> Code:
    mark = isa.toolchain.landing_bytes
    if not mark or not code.data.startswith(mark):
        return code
    moved = (replace(each, offset=each.offset - len(mark)) for each in code.relocations)
    return Code(code.data[len(mark) :], tuple(moved))


def _counted_from_start(snippet: Snippet, isa: Isa) -> Snippet:
    """Move a listing's code to address 0, for which answers are encoded."""
    program = snippet.program
    if any(each.form.jumps and destination(each, 0) is None for each in program):
        return snippet  # it leaves, and is refused by the address that the listing shows
    placed = isa.codec.encode(program, snippet.address)
    return replace(snippet, program=isa.codec.decode(placed).program)


def _doubt(content: str | Code) -> str:
    if isinstance(content, str) and _OBJECT_HEADER.search(content) and "R_" not in content:
        return "no number in this object file stands for a symbol; objdump -dr would show those"
    return ""


def _doubted(given: GivenCode, others: list[Isa]) -> GivenCode:
    assert given.given_bytes
    return replace(given, doubt=doubt_of_target(given.given_bytes, given.isa, others))


def _label(snippet: Snippet) -> str:
    """Return a function's name, if an assembler takes it as it stands."""
    return snippet.name if snippet.returns and re.fullmatch(_NAME, snippet.name) else ""
