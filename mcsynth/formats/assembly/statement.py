"""Cutting a line of assembly into statements, and a statement into its parts."""

import re

_PIECE = re.compile(r"""((?:"(?:[^"\\]|\\.)*+"?|'[^']'|/(?!/)|[^;#/])*+)(;|#|//|$)""")
_PIECE_WITH_HASH = re.compile(
    r"""((?:"(?:[^"\\]|\\.)*+"?|'[^']'|/(?!/)|(?!^#)[^;/])*+)(;|#|//|$)"""
)
_OPERAND = re.compile(r"""((?:'.'|"[^"]*"|\([^()]*\)|[^,])*+),""")


def pieces(text: str, hash_marks_numbers: bool = False) -> tuple[list[str], str]:
    """What stands between a line's semicolons, and its `#` or `//` comment.

    Where `#` marks numbers, it opens a comment only at the start of the line.
    """
    found = []
    for piece in (_PIECE_WITH_HASH if hash_marks_numbers else _PIECE).finditer(text):
        found.append(piece[1].strip())
        if piece[2] != ";":
            return found, text[piece.end() :].strip()
    raise AssertionError("the pattern matches at the end of any text")


def split_statement(text: str) -> tuple[str, list[str]]:
    """The mnemonic in lower case, and the operands."""
    mnemonic, rest = re.split(r"\s+|(?=[\[%])|$", text, maxsplit=1)
    operands = _OPERAND.findall(rest + ",") if rest else []
    return mnemonic.lower(), [operand.strip() for operand in operands]
