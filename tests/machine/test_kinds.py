"""What a new target can add by itself: kinds of operands, and wide registers."""

from dataclasses import dataclass, replace

from mcsynth.machine import Address, Cpu, Form, ImmediateKind, Instruction, MemoryKind, find_isa
from mcsynth.machine.operands import fitting
from mcsynth.term import Valuation, const, evaluate, extract

X64 = find_isa("x64")
RDI = X64.by_name["RDI"]


@dataclass(frozen=True)
class ScaledOffset(ImmediateKind):
    def fits(self, value):
        return value % 8 == 0 and super().fits(value // 8)


def test_a_kind_decides_which_operands_fit():
    cell = MemoryKind(64, (RDI,), (None,), (1,), ScaledOffset(64, 12, signed=False))
    forms = [Form("touch", (cell,), lambda cpu, place: cpu[place])]
    offsets = 0, 4, 8, 8 * 4095, 8 * 4096
    taken = [n for n in offsets if [*fitting(forms, (Address(64, const(n, 64), RDI),))]]
    assert taken == [0, 8, 8 * 4095]


def test_a_wide_register_goes_through_memory_and_keeps_its_upper_part():
    source, target = X64.opaque_locations[:2]
    low = replace(target, name="LOW", width=128, parent=target)
    cell = Address(256, const(0, 64), RDI)

    def copy_second_lane(cpu):
        cpu[cell] = extract(cpu[source], 0, 256)
        cpu[low] = cpu[Address(128, const(16, 64), RDI)]

    cpu, state = Cpu(X64).run([Instruction(Form("copy", (), copy_second_lane))]), Valuation(seed=1)
    old, given = state.value(target.initial), state.value(source.initial)
    assert old >> 448 and given >> 448
    assert evaluate(cpu.peek(target), state) == old >> 128 << 128 | given >> 128 & low.mask
