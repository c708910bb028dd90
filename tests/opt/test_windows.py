"""The window optimizer uses what a region's surroundings allow, and nothing more."""

import pytest

from mcsynth.machine import find_isa
from mcsynth.opt.windows import WindowOptimizer
from mcsynth.search import Settings
from mcsynth.spec import parse_term
from mcsynth.spec.region import Region

ISA = find_isa("ia32")
LIVE = {at: at.mask for at in ISA.registers}


@pytest.mark.parametrize(
    ("code", "context", "length"),
    [
        ("add eax, ebx; add eax, 4", {}, 1),
        ("add eax, ebx", {"known": parse_term(ISA, "(= EBX #x00000000)")}, 0),
        ("push eax; pop ebx", {}, 2),
        ("push eax; pop ebx", {"dead_bytes": ((ISA.stack_pointer.initial - 4, 4),)}, 1),
        ("mov [esi], eax; mov [esi], ebx", {}, 1),
        ("mov [esi], eax; mov [esi], ebx", {"frame": frozenset()}, 2),
        ("shl eax, 3; seto al", {}, 2),  # it cannot be lifted
    ],
)
def test_a_region_gets_as_short_as_its_context_allows(code, context, length):
    region = Region(ISA, ISA.codec.parse(code, "test").program, LIVE, **context)
    optimizer = WindowOptimizer(Settings("length", work_after_answer=0.1))
    assert len(optimizer.optimize(region)) == length
