"""What a source file holds besides instructions: labels, equates, data and directives."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from ...errors import InputError

# A name and a colon; Compiler Explorer shows C++ names demangled.
_DEMANGLED = r"(?:[\w:~<>*&]++,? )*+[\w:~<>]++\((?:[^%$()]|\([^%$()]*+\))*+\)(?: ?const)?"
_LABEL = re.compile(rf'(?:[\w.$@?]++|"[^"]++"|{_DEMANGLED}(?: \[[^]]*+\])*+)::?(?!:)\s*')
_EQUATES = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(?P<name>[\w.$@?]++)(?:\s*+=|\s++equ\s)\s*+(?:(?P<size>\w+\s+ptr)\b)?(?P<value>.+)",
        r"\.(?:equ|set|equiv)\s+(?P<name>[\w.$@]+)\s*,(?P<value>.+)",
        r"%define\s+(?P<name>\w+)\s+(?P<literal>.+)",
    )
]
_HARMLESS = re.compile(
    r"\.(?:extern|weak\w*|hidden|local|protected|internal|private_extern|symver|type|file|loc"
    r"|ident|l?comm|cfi_\w+|cv_\w+|(?:p2|b)?align|addrsig\w*|code(?:32|64)|arch|machine"
    r"|gnu_attribute|def|scl|endef|seh_\w+|build_version|subsections_via_symbols|zerofill"
    r"|loh|cpu|arch_extension|variant_pcs"
    r"|[3-6]86p?|xmm|mmx|model|stack)\b.*"
    r"|\[?(?:extern|extrn|comm|bits|use32|use64|default|align|cpu|title|includelib"
    r"|option|assume|npad)(?:[\s\]].*)?|include listing\.inc|\S+\s+ends",
    re.I,
)
_EXPORT = re.compile(r"\[?(?:\.globl|\.?global|public)\s+(.*)", re.I)
_PROCEDURE = re.compile(r"(.*?\S)\s++proc(?:\s++(?:near|public|private|frame))*+", re.I)
_END = re.compile(r"\.(?:size|cfi_endproc|seh_endproc)\b.*|.*\sendp|end(?:\s.*)?", re.I)
_SECTION = re.compile(
    r"\[?\.?(?:section|segment)\s+([^\s,]+(?:,__\w+)?).*|(\.(?:text|code|data|bss|const)\??)"
    r"|(\S+)\s+segment\b.*",
    re.I,
)
_DATA = re.compile(
    r"\.(?:[248]?byte|short|value|[hx]?word|inst|int|long|quad|octa|float|single|double"
    r"|ascii|asciz|string\d*"
    r"|(?:p2|b)?align(?=\s++\w++\s*+,\s*+(?!0x90|144)\w)"  # with a filler that is no no-op
    r"|zero|space|skip|fill|[su]leb128|secrel32|secidx)\b.*"
    r"|(?:\S++\s++){0,4}(?:d[bwdq]|res[bwdq])\s++[^\s,+*-].*|(?:\S++\s++)?d[bwdq]\s++-.*",
    re.I,
)
_UNSUPPORTED = re.compile(
    r"[.%]\S*|(?:include|incbin|times|rept|repeat|org|if|ifn?def|local)\b"
    r"|\S++\s++(?:macro|proc|struct?|textequ)\b",
    re.I,
)
_NAMED_BY_MSVC = re.compile(r"[a-z].*\s(?:PROC$|ENDP$|D[BWDQ]\s)")  # add PROC, int n DD 0
_NAME = re.compile(r"(?<![\w.@?%$])(?:[A-Za-z_.?]|\$(?=T\d))[\w.$@?]*|(?<=\$)[A-Za-z_.][\w.$]*")
_LONGEST_EXPANSION = 1000

StatementKind = Literal["instruction", "data", "stored", "end", "other"]


class StatementParts(NamedTuple):
    """A statement's labels and kind: `data` lies amid code, and `stored` in a data section."""

    labels: list[str]
    kind: StatementKind
    text: str


def split_labels(statement: str) -> tuple[list[str], str]:
    labels, position = [], 0
    while ":" in statement and (label := _LABEL.match(statement, position)):
        name = label[0].strip().rstrip(":")
        if name.lower() in ("cs", "ds", "es", "fs", "gs", "ss"):
            break
        labels.append(name)
        position = label.end()
    return labels, statement[position:]


def is_instruction(text: str, is_mnemonic: Callable[[str], bool]) -> bool:
    """Whether text is an instruction, as `jmp ends` is, and not a directive like `NAME ends`."""
    return is_mnemonic(text.split(maxsplit=1)[0].lower()) and not _NAMED_BY_MSVC.match(text)


class Directives:
    """Follows a file statement by statement, and refuses whatever could make or hide code."""

    def __init__(self, is_mnemonic: Callable[[str], bool]) -> None:
        self._is_mnemonic = is_mnemonic
        self.syntax = ""  # intel or att, once a directive has chosen
        self.section = ".text"
        self.exported: set[str] = set()
        self._equates: dict[str, tuple[str, str]] = {}  # a value, and a size for memory
        self._used: set[str] = set()
        self._by_lower_case: dict[str, str] = {}  # the equates that may be MASM's

    def read(self, statement: str) -> StatementParts:
        labels, text = split_labels(statement)
        if not text or self._define(text):
            return StatementParts(labels, "other", text)
        if self._is_in_code() and is_instruction(text, self._is_mnemonic):
            return StatementParts(labels, "instruction", text)
        if procedure := _PROCEDURE.fullmatch(text):
            return StatementParts([*labels, procedure[1]], "other", text)
        return StatementParts(labels, self._kind(text), text)

    def expand(self, operand: str) -> str:
        """Return the operand with each equate replaced by its value."""
        if len(operand) <= _LONGEST_EXPANSION:
            names = _NAME.findall(operand)
            self._note_uses([name for name in names if name not in self._equates])
            sizes = [self._equates[name][1] for name in names if name in self._equates]
            operand = _NAME.sub(lambda name: self._equates.get(name[0], (name[0],))[0], operand)
        if len(operand) > _LONGEST_EXPANSION:
            raise InputError(f"an operand has more than {_LONGEST_EXPANSION:,} characters")
        return f"{max(sizes)} {operand}".strip() if sizes and operand[0] == "[" else operand

    def _note_uses(self, symbols: list[str]) -> None:
        self._used.update(symbols)
        for name in symbols:
            if meant := self._by_lower_case.get(name.lower()):
                raise InputError(f"some assemblers take {name} for {meant}; spell them alike")

    def _is_in_code(self) -> bool:
        return bool(re.search("(?i)text|code", self.section))

    def _kind(self, text: str) -> StatementKind:
        if syntax := re.fullmatch(r"(?i)\.(intel|att)_syntax(\s+\w+)?", text):
            self.syntax = syntax[1].lower()
        elif section := _SECTION.fullmatch(text):
            self.section = section[section.lastindex or 0]
        elif exported := _EXPORT.fullmatch(text):
            self.exported.update(re.findall(r"[\w.$@?]+", exported[1]))
        elif _END.fullmatch(text):
            return "end"
        elif _DATA.fullmatch(text):
            return "data" if self._is_in_code() else "stored"
        elif not _HARMLESS.fullmatch(text):
            if found := _UNSUPPORTED.match(text):
                word = found[0].split()[-1]
                advice = "assemble the file, and give the object with --function"
                raise InputError(f"the directive {word[:40]} is not supported; {advice}")
            return "instruction"
        return "other"

    def _define(self, text: str) -> bool:
        found = next(filter(None, (pattern.fullmatch(text) for pattern in _EQUATES)), None)
        if found:
            parts = found.groupdict("")
            if parts["name"] in self._used:
                raise InputError(f"{parts['name']} is used before this definition; move it up")
            value = self.expand((parts.get("literal") or parts["value"]).strip())
            whole = value if "literal" in parts or _NAME.fullmatch(value) else f"({value})"
            self._equates[parts["name"]] = whole, parts.get("size", "")
            if text[0] not in ".%" and not parts.get("size"):
                self._by_lower_case[parts["name"].lower()] = parts["name"]
        return bool(found)
