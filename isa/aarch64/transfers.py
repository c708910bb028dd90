"""Loads and stores, of one register or a pair, in every addressing mode."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from mcsynth.machine import Address, Cpu, Location, Operand
from mcsynth.term import Term, extract, sext, zext

from . import symbols
from .encoding import Encoding
from .fields import number
from .moves import place_field
from .registers import require_aligned_stack
from .table import Family, MemoryFields, assign

_BASE = "[<Xn|SP>"


@dataclass(frozen=True)
class _Transfer:
    """Moves `size` bits for each of `count` registers. A store has no way to `extend`."""

    name: str
    opcode: int
    width: int
    size: int
    extend: Callable[[Term, int], Term] | None
    count: int = 1

    def run(self, cpu: Cpu, *operands: Operand) -> Term:
        """Make the accesses, and return their address."""
        *registers, place = operands
        assert isinstance(place, Address)
        require_aligned_stack(cpu, place.base)
        address = cpu.address(place)
        for index, register in enumerate(registers):
            at = address + index * self.size // 8
            if self.extend:
                assign(cpu, register, self.extend(cpu.load(at, self.size), self.width))
            else:
                cpu.store(at, extract(cpu[register], 0, self.size))
        return address

    def run_and_update(self, cpu: Cpu, *operands: Operand) -> None:
        """Set the base to the address, plus any step that follows it among the operands."""
        place, *step = operands[self.count :]
        assert isinstance(place, Address) and place.base
        address = self.run(cpu, *operands[: self.count + 1])
        cpu[place.base] = address + cpu[step[0]] if step else address

    def overlaps(self, updates: bool, operands: Sequence[Operand]) -> bool:
        wholes = [each.whole for each in operands[: self.count] if isinstance(each, Location)]
        place = operands[self.count]
        is_loaded_twice = self.extend and self.count == 2 and operands[0] is operands[1]
        return bool(
            is_loaded_twice or (updates and isinstance(place, Address) and place.base in wholes)
        )

    def declare(self, mode: str, *rows: Encoding, signed_index: bool = False) -> None:
        updates = mode in (".pre", ".post")
        span = slice(self.count, len(rows[0].fields) - (mode == ".post"))
        zeros: list[tuple[int, ...]] = [(), (0,), (1,), (0, 1)][: 2 * self.count]
        Family(
            self.name + mode,
            self.run_and_update if updates else self.run,  # type: ignore[arg-type]
            rows,
            zeros[:-1] if self.extend else zeros,
            MemoryFields(self.size * self.count, span, signed_index),
            is_unpredictable=partial(self.overlaps, updates),
        )


def _singles() -> Iterator[_Transfer]:
    for code, (letter, size) in reversed([*enumerate([("b", 8), ("h", 16), ("", 32), ("", 64)])]):
        opcode, width = 0x38000000 | code << 30, max(size, 32)
        yield _Transfer(f"ldr{letter}", opcode | 1 << 22, width, size, zext)
        yield _Transfer(f"str{letter}", opcode, width, size, None)
        for width in (width for width in (64, 32) if size < width):
            kind = 2 + (width == 32)
            yield _Transfer(f"ldrs{letter or 'w'}", opcode | kind << 22, width, size, sext)


def _declare_single(each: _Transfer) -> None:
    def row(address: str, bits: int, name: str = each.name) -> Encoding:
        syntax = f"{name} <Rt>, {_BASE}{address}"
        return Encoding(syntax, each.opcode | bits, each.width, **numbers)

    step = each.size // 8
    numbers = {
        "scaled": replace(number(64, 10, 12, step), part=symbols.PAGEOFF),
        "offset": number(64, 12, 9, signed=True),
        "shift": number(64, 12, 1, step.bit_length() - 1) if step > 1 else number(64, 12, 0),
    }
    unscaled = each.name[:2] + "u" + each.name[2:]
    each.declare("", row("{, <scaled>}]", 1 << 24), row("{, <offset>}]", 0, unscaled))
    for signed, *indexes in (
        (False, (", <Xm>{, lsl <shift>}]", 3), (", <Xm>, sxtx{ <shift>}]", 7)),
        (True, (", <Wm>, sxtw{ <shift>}]", 6)),
        (False, (", <Wm>, uxtw{ <shift>}]", 2)),
    ):
        shifts = (0, 1 << 12) if step == 1 else (0,)  # a byte's index has two ways to shift by 0
        rows = [row(text, 0x200800 | option << 13 | x) for x in shifts for text, option in indexes]
        each.declare("", *rows, signed_index=signed)
    each.declare(".pre", row(", <offset>]!", 0xC00))
    each.declare(".post", row("], <offset>", 0x400))


def _declare_pair(each: _Transfer) -> None:
    distance = number(64, 15, 7, each.size // 8, signed=True)
    modes = {"": ("{, <offset>}]", 2), ".pre": (", <offset>]!", 3), ".post": ("], <offset>", 1)}
    for mode, (address, code) in modes.items():
        syntax = f"{each.name} <Rt>, <Ru>, {_BASE}{address}"
        each.declare(mode, Encoding(syntax, each.opcode | code << 23, each.width, offset=distance))


def _declare_literal(each: _Transfer) -> None:
    syntax = f"{each.name} <Rt>, <place>"
    each.declare("", Encoding(syntax, each.opcode, each.width, place=place_field(5, 19)))


for _each in _singles():
    _declare_single(_each)
for _each in (
    _Transfer("ldp", 0xA8400000, 64, 64, zext, 2),
    _Transfer("stp", 0xA8000000, 64, 64, None, 2),
    _Transfer("ldp", 0x28400000, 32, 32, zext, 2),
    _Transfer("stp", 0x28000000, 32, 32, None, 2),
    _Transfer("ldpsw", 0x68400000, 64, 32, sext, 2),
):
    _declare_pair(_each)
_declare_literal(_Transfer("ldr", 0x58000000, 64, 64, zext))
_declare_literal(_Transfer("ldr", 0x18000000, 32, 32, zext))
_declare_literal(_Transfer("ldrsw", 0x98000000, 64, 32, sext))
