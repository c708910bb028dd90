"""Bytes written in hex: 89 d8, 89d8, 0x89, 0xd8, or a string or array of C or Python."""

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import islice

from ..errors import InputError

_MOST_CHARACTERS, _SAMPLE = 2_000_000, 10_000
_FORMS = r"89 d8, 0x89, 0xd8 or \x89\xd8"
# What C and Python put around the bytes, and the size that `xxd -i` and we put after them.
_WRAPPING = (
    r"""^[\w \t*]++(?:\[\w*\])? *+\+?= *+(?=b?["'{[(]|byte|\r?$)|\bb(?=["'])"""
    r"|^unsigned int \w+ = \d+;|^enum \{.*\};|\bbyte(?:s|array)(?:\.fromhex)?\("
)
_STRING = (
    r"""b?(?:"[^"\\\n]*+(?:\\.[^"\\\n]*+)++"|'[^'\\\n]*+(?:\\.[^'\\\n]*+)++')"""  # with escapes
)
_TOKEN = re.compile(
    rf"(?P<string>{_STRING})|{_WRAPPING}|(?:#|//).*|/\*(?s:.*?)(?:\*/|\Z)|;(?! */\*)(?P<tail>.*)"
    r"""|(?P<word>\\?[^\s,;#/"'{}()\[\]\\]+|[/\\])""",
    re.M,
)
_BYTES = re.compile(r"(?i)0x([0-9a-f]{1,2})|0?([0-9a-f]{2})h|\\x([0-9a-f]{2})|((?:[0-9a-f]{2})++)")
_HEX_WORD = re.compile(r"(?i)(0x|\\x)?[0-9a-f]++|[0-9a-f]{2,3}h")
_ONLY_HEX = re.compile(r"(?i)[\s;,\\x0-9a-f]*+")
_ESCAPES = re.compile(r"""["'](?:\\x[0-9a-fA-F]{2})*+["']""")
# A list of C or Python in which some number has no 0x.
_DECIMAL_LIST = re.compile(
    r"[\[{](?=[^][{},]*+,)(?:\s*+0[xX]\w++\s*+,)*+\s*+\d++\s*+"
    r"(?:,\s*+(?:0[xX]\w++|\d++)\s*+)*+,?\s*+[\]}]"
)
# As in xxd, hexdump and od. Read as bytes, the address would silently become code; a group of
# bytes for each instruction hardly ever starts as an address does.
_ADDRESS = re.compile(
    r"(?im)^[ \t]*+((?=00|080|40[0-9]{4}\b|\w++:)[0-9a-f]{6,16}|000[0-9a-f]|[0-9a-f]{1,5}(?=:)):?"
    r"[ \t]++(?:[0-9a-f]{2}){1,2}(?!\S)"
)
_NUMBERED_LINE = re.compile(
    r"(?im)^[ \t]*+([0-9a-f]{4,16})((?:[ \t]++[0-9a-f]{2})++)\s++(?=(\w++))"
)
_XXD = re.compile(r"(?m)[0-9a-f]{8}(?:: (?=[a-f]{0,3}\d)[0-9a-f]{4} |  .*\|$)")


def looks_like_hex(text: str) -> bool:
    """Whether text is hex. It needs a numeral, since mnemonics such as `fadd` are hex too."""
    has_numeral, lengths = False, set()
    for token in islice(_tokens(text), _SAMPLE):
        if token["word"] and not _HEX_WORD.fullmatch(token[0]):
            return bool(_XXD.match(text))
        has_numeral |= bool(re.search(r"\d|\\x", token[0]))
        lengths.add(len(token[0]))
    return has_numeral or lengths == {2}


def hex_bytes(text: str, file: str) -> bytes:
    def refusal(cause: str, place: re.Match[str]) -> InputError:
        return InputError(cause, file, text.count("\n", 0, place.start()) + 1)

    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"longer than the limit of {_MOST_CHARACTERS:,} characters for hex", file)
    counting = filter(_counts_bytes, _NUMBERED_LINE.finditer(text))
    if address := _ADDRESS.search(text) or next(counting, None):
        cause = f"{address[1]} may be an address; give only the bytes, as xxd -p prints them"
        raise refusal(cause, address)
    if numbers := _DECIMAL_LIST.search(text):
        raise refusal("this list may be decimal or hex; write hex with 0x", numbers)
    data = bytearray()
    for token in _tokens(text, has_comments=file.lower().endswith(".hex")):
        if (found := _string(token[0]) if token["string"] else _word(token[0])) is None:
            raise refusal(f"{token[0][:40]!r} is not whole bytes in hex; write {_FORMS}", token)
        data += found
    return bytes(data)


def _tokens(text: str, has_comments: bool = False) -> Iterator[re.Match[str]]:
    """Split hex text. A semicolon separates if only hex follows, unless it `has_comments`."""
    for token in _TOKEN.finditer(text):
        if token["word"] or token["string"]:
            yield token
        elif token["tail"] and not has_comments and _ONLY_HEX.fullmatch(token["tail"]):
            yield from _TOKEN.finditer(token["tail"].replace(";", " "))


def _counts_bytes(line: re.Match[str]) -> bool:
    """Whether the next line starts with this one's first number plus its count of bytes."""
    return line[3].lower().lstrip("0") == f"{int(line[1], 16) + len(line[2].split()):x}"


def _word(word: str) -> bytes | None:
    found = _BYTES.fullmatch(word)
    return bytes.fromhex("".join(found.groups("")).zfill(2)) if found else None


def _string(literal: str) -> bytes | None:
    """Return the bytes of a string literal. Only Python's may hold plain characters."""
    if not literal.startswith("b") and not _ESCAPES.fullmatch(literal):
        return None
    try:
        with warnings.catch_warnings(action="error"):
            return bytes(ast.literal_eval("b" + literal.removeprefix("b")))
    except (SyntaxError, ValueError):
        return None
