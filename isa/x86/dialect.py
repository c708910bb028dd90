"""What a text shows of itself: whether it is x86 code, of which word size, and whose dialect."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache

from mcsynth.formats.assembly.directives import is_instruction
from mcsynth.formats.assembly.margins import IDA
from mcsynth.formats.assembly.source import statements_in
from mcsynth.formats.assembly.statement import split_statement

from . import att
from .intel import Dialect
from .registers import HIGH_BYTES, NAMES

GAS = Dialect("gas", name_is_memory=True, leading_zero_radix=8)
NASM = Dialect("nasm", name_is_memory=False, leading_zero_radix=10, full_addresses=True)
MASM = Dialect("masm", True, leading_zero_radix=10, names_are_relative=True, full_addresses=True)
PREFIXES = ("lock", "rep", "repe", "repz", "repne", "repnz", "notrack", "addr32", "addr16")
RETURN = re.compile(r"(?:repz? )?ret[nlq]?(?: (.+))?", re.I)
_VECTORS = [f"{letter}MM{number}" for number in range(16) for letter in "XY"]
REGISTERS = {*HIGH_BYTES}.union(_VECTORS, *NAMES.values())

# Patterns for whole statements.
_SIGNS_OF = {
    MASM: r"[^.].* (proc|endp|segment)( \w+| '\w+')*|\.(model|code|[3-6]86p?)\b.*"
    r"|\S+ ?= ?\w+ ptr\b.*|\S+\$\d* ?= ?-?\d+",
    NASM: r"\[?(section|segment|global|extern|bits|default|%define) .*"
    r"|[^.].*\b([dqoy]?word|byte) ?\[.*",
    GAS: r"\.[a-z]\w+.*",
}
_SAMPLE = 100_000  # characters
_ONLY_64 = {"RIP", *NAMES[64], *NAMES[32][8:], *NAMES[16][8:], *NAMES[8][4:], *_VECTORS[16:]}
_SIGN_OF_64 = re.compile(
    r"^(?:[=-]>|[.\w]++:)?[ \t]*+(?:(?:0x)?[0-9a-f]{8}`?[0-9a-f]{8}[ :]|retq\b)|\bendbr64\b"
    r"|\.seh_proc\b",
    re.M | re.I,
)


def dialect_of(text: str) -> Dialect:
    statements = statements_in(text)
    if any(map(IDA.margin, map(str.strip, text[:_SAMPLE].splitlines()))):
        return MASM
    directives = [each for each in statements if not is_instruction(each, is_mnemonic)]
    for dialect, signs in _SIGNS_OF.items():
        showing = statements if dialect is NASM else directives
        if any(map(re.compile(signs, re.I).fullmatch, showing)):
            is_relative = "default rel" in map(str.lower, statements)
            return replace(dialect, names_are_relative=True) if is_relative else dialect
    return Dialect()


@lru_cache(2)
def word_size_shown(text: str) -> int | None:
    """64 or 32 if the text is x86 code, by the registers and the file format that it names."""
    statements = statements_in(text)
    if header := re.search(r"file format \S*?(x86-64|i386)", text):
        return 64 if "64" in header[1] else 32
    if declared := word_size_declared(statements):
        return max(declared, 32)
    shown: set[str] = set()
    for mnemonic, operands in map(split_statement, statements):
        names = set(re.findall(r"[\w.$@]+", " ".join(operands).upper()))
        if not mnemonic.startswith(".") and not _could_be_risc(mnemonic, operands):
            shown |= names & (REGISTERS | _ONLY_64)
    if not shown:
        return None
    is_wide = shown & _ONLY_64 or _SIGN_OF_64.search(text) or _has_sysv_argument(statements, shown)
    return 64 if is_wide else 32


def word_size_declared(statements: Sequence[str]) -> int | None:
    modes = (re.fullmatch(r"(?i)(?:\[?bits |use|\.code)(16|32|64)\]?", s) for s in statements)
    return next((int(mode[1]) for mode in modes if mode), None)


def _has_sysv_argument(statements: Sequence[str], registers: set[str]) -> bool:
    """Whether a function uses EDI or a vector and no stack, as only a 64-bit one would."""
    stack = {"ESP", "EBP"} & registers or any(map(re.compile("(?i)push|pop").match, statements))
    returns = any(map(RETURN.fullmatch, statements))
    addresses = re.search(r"[\[(]", " ".join(each for each in statements if each[0] != "."))
    return returns and bool({"EDI", "DI", *_VECTORS} & registers) and not stack and not addresses


def _could_be_risc(mnemonic: str, operands: list[str]) -> bool:
    """Whether a statement could be for another target, which has an r8 too."""
    numbered = all(re.fullmatch(r"(?i)%?c?r\d+|[-\w@.]*\(%?r\d+\)|-?\d\w*", op) for op in operands)
    if not numbered or re.search(r"(?i)r\d+[bwd]\b", " ".join(operands)):
        return False
    if len(operands) > 2:
        return mnemonic.removesuffix("q") not in ("imul", "shld", "shrd", "rorx", "andn", "mulx")
    return not is_mnemonic(mnemonic) or (mnemonic, len(operands)) in (("neg", 2), ("not", 2))


@cache
def _all_mnemonics() -> set[str]:
    from capstone import x86_const

    names = {name[8:].lower() for name in dir(x86_const) if name.startswith("X86_INS_")}
    return names | {*PREFIXES, *att.INTEL_NAMES, "retn"}


@lru_cache(1 << 12)
def is_mnemonic(word: str) -> bool:
    """Whether a word is the mnemonic of any instruction, modelled or not."""
    stems = word, word[:-1] if word[-1:] in "bwlq" else word
    conditional = re.fullmatch(r"(j|set|cmov)n?([abgl]e?|[ecsopz])[wlq]?|mov[sz][bwl][wlq]", word)
    is_alias = re.fullmatch(r"v?(cmp\w+[ps][sd]|pclmul[hl]q[hl]qdq)|vcvtt?pd2\w\w[xy]", word)
    return bool(conditional or is_alias) or not _all_mnemonics().isdisjoint(stems)
