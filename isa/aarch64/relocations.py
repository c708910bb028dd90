"""The relocations of ELF object files."""

from mcsynth.machine.flow import BitField, RelocationKind
from mcsynth.machine.linkage import Modifier

FAR, NEAR, CLOSE = (BitField((piece,), 2) for piece in ((0, 26), (5, 19), (5, 14)))
ADR = BitField(((29, 2), (5, 19)))
ADRP = BitField(ADR.pieces, 12)

# By number, the offsets into a page of `add` and of the accesses of each size.
_OFFSETS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}
_DISTANCES = {273: NEAR, 274: ADR, 279: CLOSE, 280: NEAR, 282: FAR, 283: FAR}
# The linker may rewrite these instructions, so they stay opaque. The names are the assembler's.
_SPECIAL = {
    313: "gotpage_lo15",
    541: "gottprel",
    542: "gottprel_lo12",
    549: "tprel_hi12",
    550: "tprel_lo12",
    551: "tprel_lo12_nc",
    562: "tlsdesc",
    563: "tlsdesc_lo12",
    564: "tlsdesc_lo12",
    569: "tlsdesccall",
}


def _offset(dropped: int, suffix: str = "@PAGEOFF") -> RelocationKind:
    bits = BitField(((10, 12 - dropped),), dropped)
    return RelocationKind(4, slot="GOT" in suffix, suffix=suffix, bits=bits)


KINDS = {
    257: RelocationKind(8),
    258: RelocationKind(4),
    260: RelocationKind(8, "place"),
    261: RelocationKind(4, "place"),
    275: RelocationKind(4, "page", suffix="@PAGE", bits=ADRP),
    311: RelocationKind(4, "page", slot=True, suffix="@GOTPAGE", bits=ADRP),
    312: _offset(3, "@GOTPAGEOFF"),
    **{number: _offset(dropped) for number, dropped in _OFFSETS.items()},
    **{n: RelocationKind(4, "place", suffix=None, bits=bits) for n, bits in _DISTANCES.items()},
}


def _modifier(kind: RelocationKind) -> Modifier:
    kept = (~kind.bits.mask).to_bytes(5, "little", signed=True)[:4] if kind.bits else b""
    return Modifier(kind.size, kind.suffix or "", kind.base == "place", kept=kept)


MODIFIERS = {number: _modifier(kind) for number, kind in KINDS.items()} | {
    number: Modifier(4, f"@{name}", fixes_form=True, kept=b"\xff" * 4)
    for number, name in _SPECIAL.items()
}
