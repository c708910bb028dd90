"""What a source file holds besides instructions: labels, equates, data and directives."""

import re

from mcsynth.errors import InputError

# A name and a colon; Compiler Explorer shows C++ names demangled.
_LABEL = re.compile(
    r'(?:[\w.$@?]+|"[^"]+"|[\w:~<>]+\([^%$]*\)(?: const)?(?: \[[^]]*\])*)::?(?!:)\s*'
)
_EQUATES = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(?P<name>[\w.$@?]+)(?:\s*=|\s+equ\s)\s*(?:(?P<size>\w+\s+ptr)\b)?(?P<value>.+)",
        r"\.(?:equ|set|equiv)\s+(?P<name>[\w.$]+)\s*,(?P<value>.+)",
        r"%define\s+(?P<name>\w+)\s+(?P<literal>.+)",
    )
]
_HARMLESS = re.compile(
    r"\.(?:globl|global|extern|weak|hidden|local|protected|type|size|file|loc|ident|l?comm|cfi_\w+"
    r"|(?:p2|b)?align|addrsig\w*|code(?:32|64)|arch|machine|gnu_attribute"
    r"|def|scl|endef|seh_\w+|build_version|subsections_via_symbols|[3-6]86p?|xmm|mmx|model)\b.*"
    r"|\[?(?:global|extern|extrn|public|bits|use32|use64|default|align|cpu|title|includelib"
    r"|option|assume|npad|end)(?:[\s\]].*)?|include listing\.inc|\S+\s+(?:endp|ends)",
    re.I,
)
_PROCEDURE = re.compile(r"\S+\s+proc(?:\s+(?:near|public|private|frame))*", re.I)
_SECTION = re.compile(
    r"\[?\.?(?:section|segment)\s+(\S+).*|(\.(?:text|code|data|bss|const))|(\S+)\s+segment\b.*",
    re.I,
)
_DATA = re.compile(
    r"\.(?:[248]?byte|short|value|word|int|long|quad|float|double|ascii|asciz|string|zero|space"
    r"|skip|[su]leb128)\b.*|(?P<name>\S+\s+)?(?:d[bwdq]|res[bwdq])\s.*",
    re.I,
)
_NAME = re.compile(r"(?<![\w.@?%])[A-Za-z_.?][\w.$@?]*")
_LONGEST_EXPANSION = 1000


def without_labels(text: str) -> str:
    position = 0
    while label := _LABEL.match(text, position):
        if label[0].strip().lower() in ("cs:", "ds:", "es:", "fs:", "gs:", "ss:"):
            break
        position = label.end()
    return text[position:]


def labels_of(statement: str) -> list[str]:
    front = statement.removesuffix(without_labels(statement))
    return [label.strip().rstrip(":") for label in _LABEL.findall(front)]


class Directives:
    """Follows a file statement by statement, and refuses whatever could put bytes in the code."""

    def __init__(self) -> None:
        self.syntax = ""  # intel or att, once a directive has chosen
        self.name = ""  # the first label of the code that is not a local one
        self._equates: dict[str, tuple[str, str]] = {}  # a value, and a size for memory
        self._used: set[str] = set()
        self._in_data_section = False
        self._has_code = False
        self._data = ""  # what stands between the last instruction or opening label and here

    def instruction_in(self, statement: str) -> str:
        """The statement without its labels if it is an instruction, otherwise nothing."""
        text = without_labels(statement)
        labels = labels_of(statement) + text.split()[:1] * bool(_PROCEDURE.fullmatch(text))
        if labels and not self._has_code:
            self._data = ""
            self.name = self.name or next((name for name in labels if name[0] not in ".$"), "")
        if not text or self._define(text) or _PROCEDURE.fullmatch(text):
            return ""
        if syntax := re.fullmatch(r"\.(intel|att)_syntax( \w+)?", " ".join(text.lower().split())):
            self.syntax = syntax[1]
        elif section := _SECTION.fullmatch(text):
            self._in_data_section = not re.search("(?i)text|code", section[section.lastindex or 0])
        elif _DATA.fullmatch(text):
            self._data = self._data if self._in_data_section else text
            self.name = self.name if self._has_code else ""
        elif not _HARMLESS.fullmatch(text):
            if text[0] in ".%" or text.lower().split()[0] in ("include", "incbin", "times"):
                raise InputError(f"the directive {text.split()[0]} is not supported")
            if self._data:
                raise InputError(f"data before this instruction would be executed: {self._data}")
            self._has_code = True
            return text
        return ""

    def finish(self, returns: bool) -> None:
        if self._data and not returns:
            raise InputError(f"data in the code is not supported: {self._data}")

    def expand(self, operand: str) -> str:
        """With each equate replaced by its value."""
        names = _NAME.findall(operand)
        self._used.update(name for name in names if name not in self._equates)
        sizes = [self._equates[name][1] for name in names if name in self._equates]
        operand = _NAME.sub(lambda name: self._equates.get(name[0], (name[0],))[0], operand)
        if len(operand) > _LONGEST_EXPANSION:
            raise InputError(f"an operand has more than {_LONGEST_EXPANSION} characters")
        return f"{max(sizes)} {operand}".strip() if sizes and operand[0] == "[" else operand

    def _define(self, text: str) -> bool:
        found = next(filter(None, (pattern.fullmatch(text) for pattern in _EQUATES)), None)
        if found:
            parts = found.groupdict("")
            if parts["name"] in self._used:
                raise InputError(f"{parts['name']} is used before this definition; move it up")
            value = self.expand((parts.get("literal") or parts["value"]).strip())
            whole = value if "literal" in parts or _NAME.fullmatch(value) else f"({value})"
            self._equates[parts["name"]] = whole, parts.get("size", "")
        return bool(found)
