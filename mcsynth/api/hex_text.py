"""Bytes written in hex: 89 d8, 89d8, 0x89, 0xd8, or a string or array of C or Python."""

import re
from collections.abc import Iterator

from ..errors import InputError

_COMMENT = re.compile(r"#.*|//.*|/\*.*?\*/|;.*")
# What C and Python put around the bytes, and the size that `xxd -i` and we put after them.
_DECLARATION = re.compile(
    r"""^[\w \t*]++(?:\[\w*\])? *= *(?=b?["'{[]|$)|^unsigned int \w+ = \d+;|^enum \{.*\};"""
)
_SEPARATORS = re.compile(r"""\bb(?=["'])|[\s,"'{}\[\]]+|(?=\\x)""")
_BYTES = re.compile(r"0x([0-9a-f]{1,2})|\\x([0-9a-f]{2})|((?:[0-9a-f]{2})+)", re.IGNORECASE)
# As in xxd, hexdump and od. Read as bytes, the address would silently become code; a group of
# bytes for each instruction hardly ever starts as an address does.
_ADDRESS = re.compile(r"(?i)\s*((?=00|080|\w+:)[0-9a-f]{6,16}):?\s+(?:[0-9a-f]{2}){1,2}(?:\s|$)")
_XXD = re.compile(r"(?m)[0-9a-f]{8}(?:: (?=[a-f]{0,3}\d)[0-9a-f]{4} |  .*\|$)")


def looks_like_hex(text: str) -> bool:
    """Some mnemonics, such as `fadd`, are pairs of hex digits too; none of them holds a numeral."""
    words = [word for _, word in _words(text)]
    has_numeral = any(char.isdigit() for word in words for char in word)
    is_hex = all(re.fullmatch(r"(?i)(0x|\\x)?[0-9a-f]+", word) for word in words)
    return (is_hex and (has_numeral or set(map(len, words)) == {2})) or bool(_XXD.match(text))


def hex_bytes(text: str, file: str) -> bytes:
    for number, line in enumerate(text.splitlines(), 1):
        if address := _ADDRESS.match(line):
            cause = f"{address[1]} may be an address; give only the bytes, as xxd -p prints them"
            raise InputError(cause, file, number)
    data = bytearray()
    for number, word in _words(text, semicolon_may_separate=not file.lower().endswith(".hex")):
        if not (match := _BYTES.fullmatch(word)):
            forms = r"89 d8, 0x89, 0xd8 or \x89\xd8"
            raise InputError(
                f"{word[:40]!r} is not whole bytes in hex; write {forms}", file, number
            )
        data += bytes.fromhex((match[1] or match[2] or match[3]).zfill(2))
    return bytes(data)


def _words(text: str, semicolon_may_separate: bool = True) -> Iterator[tuple[int, str]]:
    """With their lines. A semicolon separates only if nothing but hex follows it."""
    for number, line in enumerate(text.splitlines(), 1):
        line = _DECLARATION.sub(" ", line)
        if semicolon_may_separate and re.fullmatch(r"(?i)[\s;,\\x0-9a-f]*", line):
            line = line.replace(";", " ")
        words = _SEPARATORS.split(_COMMENT.sub(" ", line))
        yield from ((number, word) for word in words if word)
