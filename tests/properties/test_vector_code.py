"""What `opt` makes of random vector code, against the input on the real processor."""

import processor
import pytest
from instances import edgy, state_for

import mcsynth
from mcsynth.machine import find_isa

BINARY = """paddb paddw psubw psubq paddusb psubsw pavgb pminub pmaxsw pminsd pmaxud pcmpeqb pcmpeqq
pcmpgtb pcmpgtd pmullw pmuludq pmaddwd packuswb punpcklbw punpckhdq pshufb psignb pand por pxor
pandn pand pxor addps mulpd maxps"""
WITH_IMMEDIATE = {"psllw": 17, "psrld": 33, "psraw": 17, "pslldq": 16, "pshufd": 256}


def draw(random, kind):
    """Return one instruction. `kind` is "legacy", or the registers of a VEX form."""
    a, b, c = (f"{kind.replace('legacy', 'xmm')}{random.randrange(3)}" for _ in range(3))
    if random.random() < 0.7:
        name, operands = random.choice(BINARY.split()), [a, b, c]
    else:
        name = random.choice(list(WITH_IMMEDIATE))
        operands = [a, b, str(random.randrange(WITH_IMMEDIATE[name]))]
    if kind != "legacy":
        return f"v{name} {', '.join(operands)}"
    return f"{name} {', '.join(operands[name != 'pshufd' :])}"


@pytest.mark.cases(4, "changed")
def test_the_answer_runs_like_the_input(random, tally, effort):
    if not processor.has_feature("avx2"):
        pytest.skip("needs a processor with AVX2")
    effort(thorough=False)
    isa, kind = find_isa("x64"), random.choice(["legacy", "xmm", "ymm"])
    code = "; ".join(draw(random, kind) for _ in range(random.randint(3, 7)))
    cost = random.choice(["length", "size", "speed"])
    options = {"live_out": "ymm0,ymm1", "no_cache": True, "no_pool": True}
    result = mcsynth.optimize(code, isa="x64", cost=cost, **options)
    old, new = result.original.code.data, result.best.code.data
    tally["changed"] += old != new
    states = [state_for(random, isa) for _ in range(20)]
    for state in states:
        width = random.choice([8, 16, 32, 64])
        for at in isa.vectors[:3]:
            state.values[at.initial] = sum(edgy(random, width) << n for n in range(0, 256, width))
    ends = processor.run(isa, [(each, state) for state in states for each in (old, new)])
    for state, before, after in zip(states, ends[::2], ends[1::2], strict=True):
        for at in isa.vectors[:2]:
            values = (each.vectors.get(at, state.value(at.initial)) for each in (before, after))
            assert len(set(values)) == 1, (code, result.asm)
