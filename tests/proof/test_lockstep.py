"""The validator's quick proof accepts another layout or encoding, and nothing else."""

import pytest

from mcsynth.formats.disassembly import decode_program
from mcsynth.ir import function_of
from mcsynth.machine import Code, find_isa
from mcsynth.proof.function.lockstep import runs_in_lockstep

X64 = find_isa("x64")
# cmp eax, ebx; jb 1f; xchg eax, esi; addps xmm0, xmm1; call rdx; 1: ret
OLD = "39d8 7206 96 0f58c1 ffd2 c3"


def function(text):
    return function_of(X64, decode_program(X64, Code(bytes.fromhex(text))))


@pytest.mark.parametrize(
    ("new", "is_same"),
    [
        pytest.param("39d8 7301 c3 87f0 0f58c1 ffd2 ebf6", True, id="laid out anew"),
        pytest.param("39d8 7306 96 0f58c1 ffd2 c3", False, id="opposite branch"),
        pytest.param("39d8 7204 96 0f58c1 ffd2 c3", False, id="other target"),
        pytest.param("39d8 7206 97 0f58c1 ffd2 c3", False, id="other register"),
        pytest.param("39d8 7206 96 0f58c2 ffd2 c3", False, id="other opaque operand"),
        pytest.param("39d8 7206 96 0f58c1 ffd1 c3", False, id="other callee"),
        pytest.param("39d8 7206 96 0f58c1 ffd2 c20800", False, id="return that pops"),
        pytest.param("39d8 7206 96 0f58c1 ffd2 ebfe", False, id="endless loop"),
    ],
)
def test_only_the_same_effects_in_the_same_order_pass(new, is_same):
    assert runs_in_lockstep(function(OLD), function(new)) == is_same
