"""Code in any form that users have it, and the target that it shows."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..errors import InputError
from ..machine import DEFAULT_ISA, Code, Isa, Snippet, find_isa, targets
from ..machine.jumps import has_jumps
from ..program import is_binary, load_binary
from .sources import Source

_HEX_COMMENT = re.compile(r"#.*|//.*|/\*.*?\*/|;.*")
_HEX_SEPARATORS = re.compile(r"""\bb(?=["'])|[\s,"'{}\[\]]+|(?=\\x)""")
_HEX_WORD = re.compile(r"0x([0-9a-f]{1,2})|\\x([0-9a-f]{2})|((?:[0-9a-f]{2})+)", re.IGNORECASE)
_BYTES = re.compile(r"\.byte (0x[0-9a-f]{2}(?:, 0x[0-9a-f]{2})*)(?=\r?$)", re.MULTILINE)
_NAME = r"[A-Za-z_][\w.$]*"
_LABEL = re.compile(rf"^(?:[0-9a-f]+ <({_NAME})>|({_NAME})):(?!\s+file format)", re.MULTILINE)


@dataclass(frozen=True)
class GivenCode:
    name: str
    isa: Isa
    snippet: Snippet
    label: str = ""  # of a function
    given_bytes: Code | None = None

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
    sources: Sequence[Source], isa: str | None, fits: Callable[[Isa], object]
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
    errors = []
    for target in likely if texts else likely[:1]:  # bytes mean something on every target
        try:
            pairs = zip(sources, contents, strict=True)
            return [_read(source, content, target) for source, (content, _) in pairs]
        except InputError as error:
            errors.append(error)
    raise max(errors, key=lambda error: error.line or 0)


def _likely_targets(texts: list[str], fits: Callable[[Isa], object]) -> list[Isa]:
    """Of those that fit the options, the ones that the texts show, or else all."""
    known = [*map(find_isa, sorted(targets(), key=lambda name: (name != DEFAULT_ISA, name)))]
    shown = [isa for isa in known if any(map(isa.codec.recognizes, texts))]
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
    if source.suffix == ".hex" or _looks_like_hex(text):
        return Code(hex_bytes(text, source.name)), None
    return text, None


def _hex_words(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.splitlines(), 1):
        words = _HEX_SEPARATORS.split(_HEX_COMMENT.sub(" ", line))
        yield from ((number, word) for word in words if word)


def _looks_like_hex(text: str) -> bool:
    """Some mnemonics, such as `fadd`, are pairs of hex digits too; none of them holds a numeral."""
    words = [word for _, word in _hex_words(text.replace(";", " "))]
    has_numeral = any(char.isdigit() for word in words for char in word)
    return (has_numeral or set(map(len, words)) == {2}) and all(
        re.fullmatch(r"(0x|\\x)?[0-9a-f]+", word, re.IGNORECASE) for word in words
    )


def hex_bytes(text: str, file: str) -> bytes:
    data = bytearray()
    for line, word in _hex_words(text if file.lower().endswith(".hex") else text.replace(";", " ")):
        if not (match := _HEX_WORD.fullmatch(word)):
            cause = (
                f"{word[:40]!r} is not whole bytes in hex; write 89 d8, 0x89, 0xd8 or \\x89\\xd8"
            )
            raise InputError(cause, file, line)
        data += bytes.fromhex((match[1] or match[2] or match[3]).zfill(2))
    return bytes(data)


def _without_padding(text: str, isa: Isa) -> str:
    """`--pad` writes its no-ops as data, which the parser would refuse."""

    def unless_padding(line: re.Match[str]) -> str:
        data = bytes(int(byte, 16) for byte in line[1].split(","))
        with suppress(InputError):
            if data == isa.codec.padding(len(data)):
                return ""
        return line[0]

    return _BYTES.sub(unless_padding, text)


def _read(source: Source, content: str | Code, isa: Isa) -> GivenCode:
    if isinstance(content, str):
        snippet = isa.codec.parse(_without_padding(content, isa), source.name)
        opening = "\n".join(content.split("\n")[: snippet.lines[0]]) if snippet.lines else content
        found = _LABEL.search(opening)
        label = (found[1] or found[2]) if found and snippet.returns else ""
        return GivenCode(source.name, isa, snippet, label)
    try:
        snippet = isa.codec.decode(content)
    except InputError as error:
        raise InputError(f"as {isa.name}, {error.cause}", source.title) from None
    is_function = snippet.returns and re.fullmatch(_NAME, source.function or "")
    return GivenCode(source.title, isa, snippet, is_function[0] if is_function else "", content)
