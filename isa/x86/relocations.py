"""The relocations of ELF object files."""

from mcsynth.machine.flow import RelocationKind

_IN_SEQUENCE = RelocationKind(4, suffix=None, opens_sequence=True)
_DISTANCE = RelocationKind(4, "place", suffix=None)
_DISTANCE_TO_SLOT = RelocationKind(4, "place", slot=True, suffix=None)

# For each word size and kind, the names and numbers that have it.
_KINDS = {
    32: [
        (RelocationKind(4), {"32": 1}),
        (_DISTANCE, {"PC32": 2, "PLT32": 4, "GOTPC": 10}),
        (RelocationKind(4, "table", slot=True, suffix="@GOT"), {"GOT32": 3, "GOT32X": 43}),
        (RelocationKind(4, "table", suffix="@GOTOFF"), {"GOTOFF": 9}),
        (_IN_SEQUENCE, {"TLS_GD": 18, "TLS_LDM": 19}),
    ],
    64: [
        (RelocationKind(8), {"64": 1}),
        (RelocationKind(4), {"32": 10, "32S": 11}),
        (RelocationKind(4, "place"), {"PC32": 2}),
        (_DISTANCE, {"PLT32": 4}),
        (
            RelocationKind(4, "place", slot=True, suffix="@GOTPCREL"),
            {"GOTPCREL": 9, "GOTPCRELX": 41, "REX_GOTPCRELX": 42},
        ),
        (_IN_SEQUENCE, {"TLSGD": 19, "TLSLD": 20}),
        (_DISTANCE_TO_SLOT, {"GOTTPOFF": 22, "GOTPC32": 26, "GOTPC32_TLSDESC": 34}),
        (RelocationKind(8, "place", suffix=None), {"PC64": 24}),
        (RelocationKind(8, "table", suffix=None), {"GOTOFF64": 25}),
    ],
}
_PREFIXES = {32: "R_386_", 64: "R_X86_64_"}

BY_NUMBER = {
    word: {number: kind for kind, named in rows for number in named.values()}
    for word, rows in _KINDS.items()
}
BY_NAME = {
    _PREFIXES[word] + name: kind
    for word, rows in _KINDS.items()
    for kind, named in rows
    for name in named
}
