"""The relocations of ELF object files, by word size and number."""

from mcsynth.machine.flow import RelocationKind

_IN_SEQUENCE = RelocationKind(4, suffix=None, opens_sequence=True)
RELOCATIONS = {
    32: {
        1: RelocationKind(4),
        **dict.fromkeys((2, 4, 10), RelocationKind(4, "place", suffix=None)),  # PC32, PLT32, GOTPC
        **dict.fromkeys((3, 43), RelocationKind(4, "table", slot=True, suffix="@GOT")),
        9: RelocationKind(4, "table", suffix="@GOTOFF"),
        **dict.fromkeys((18, 19), _IN_SEQUENCE),  # TLS_GD, TLS_LDM
    },
    64: {
        1: RelocationKind(8),
        2: RelocationKind(4, "place"),
        4: RelocationKind(4, "place", suffix=None),  # PLT32
        **dict.fromkeys((9, 41, 42), RelocationKind(4, "place", slot=True, suffix="@GOTPCREL")),
        **dict.fromkeys((10, 11), RelocationKind(4)),
        **dict.fromkeys((19, 20), _IN_SEQUENCE),  # TLSGD, TLSLD
        # GOTTPOFF, GOTPC32, GOTPC32_TLSDESC
        **dict.fromkeys((22, 26, 34), RelocationKind(4, "place", slot=True, suffix=None)),
        24: RelocationKind(8, "place", suffix=None),  # PC64
        25: RelocationKind(8, "table", suffix=None),  # GOTOFF64
    },
}
