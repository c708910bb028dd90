"""Long programs, proved against an earlier one."""

from random import Random

import pytest
from proof.programs import assemble, specify
from proof.test_mutants import POOL

from mcsynth.budget import Budget
from mcsynth.proof import Proved, Refuted, check

PADDING = "; ".join(f"mov ecx, [esi+{4 * n}]; mov [edi+{4 * n}], ecx" for n in range(18))


def verdict(old, new, reference=None, work=5, **context):
    spec = specify(reference or old, **context)
    earlier = check(spec, assemble(old), Budget())
    assert earlier == Proved()
    return check(spec, assemble(new), Budget(work), earlier=earlier)


def test_the_work_grows_with_the_length():
    step = "mov edx, [eax+4]; {}; mov [esi+ecx*4], eax; add esi, [eax]"
    ways = "test edx, edx; cmovns eax, edx", "cmp edx, -1; cmovg eax, edx"
    old, new = ("; ".join([step.format(way)] * 150) for way in ways)
    assert verdict(old, new, work=3, scratch="flags") == Proved()


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("mov eax, 1; {0}; add ebx, eax", "mov eax, 2; {0}; add ebx, eax", "EBX"),
        ("add eax, 1; {0}; adc ebx, 0", "inc eax; {0}; adc ebx, 0", "EBX"),
        ("push eax; pop ebx; {0}", "mov ebx, eax; {0}", "wanted"),
        ("mov eax, [ebx]; {0}", "mov eax, [ebx+4]; {0}", "does not allow"),
        ("{0}; mov ebx, 1", "{0}; mov ebx, 1; mov ebx, 2", "EBX"),
        ("{0}; mov ebx, 1", "{0}", "EBX"),
        ("{0}; pop ebx", "{0}; add esp, 4; mov ebx, [esp-4]", "signal"),
        ("{0}", "lea esp, [esp-4]; lea esp, [esp+4]; {0}", "stack pointer"),
        ("shl eax, cl; {0}; setz bl", "shl eax, cl; test eax, eax; {0}; setz bl", "EBX"),
        ("xor edx, edx; {0}", "xor edx, edx; div ebp; xor edx, edx; {0}", "divide"),
        ("lea ebx, [first]; {0}", "lea ebx, [second]; {0}", "EBX"),
    ],
)
def test_a_change_that_shows_far_away_is_refuted(old, new, reason):
    found = verdict(old.format(PADDING), new.format(PADDING), scratch="eax flags")
    assert isinstance(found, Refuted) and reason in found.reason


def test_what_only_a_relation_names_is_live():
    old, new = (f"lea ebx, [eax+{step}]; " + "not ecx; " * 34 for step in (1, 2))
    found = verdict(old, new, "(assert (bvult (bvsub EBX' EAX) #x00000002))")
    assert isinstance(found, Refuted)


def test_a_proof_for_another_spec_is_not_used():
    old, new = f"{PADDING}; inc eax", f"{PADDING}; dec eax"
    earlier = check(specify(new), assemble(new), Budget())
    assert isinstance(check(specify(old), assemble(new), Budget(5), earlier=earlier), Refuted)


def test_among_many_accesses_one_may_be_allowed_only_by_the_precondition():
    old, new = f"{PADDING}; mov eax, [ebx]", f"{PADDING}; mov eax, [edx]"
    assert verdict(old, new, assume="(= EBX EDX)") == Proved()


def test_a_counterexample_places_every_allowed_access():
    old = "; ".join(f"mov eax, [{base}]" for base in ("esi", "edi", "ebp", "ecx"))
    found = check(specify(old, scratch="eax"), assemble("mov eax, [0]"), Budget(5))
    assert {leaf.name for leaf in found.state.values} >= {"ESI", "EDI", "EBP", "ECX"}


@pytest.mark.parametrize("seed", range(3))
def test_mutants_get_the_same_verdict_as_without_an_earlier_proof(seed):
    random, kinds = Random(seed), set()
    lines = random.choices(POOL, k=36)
    spec = specify("; ".join(lines), scratch="ecx flags")
    earlier = check(spec, assemble("; ".join(lines)), Budget())
    for at in range(0, len(lines) - 1, 2):
        first, second = lines[at : at + 2]
        change = random.choice([[second, first], [second], [random.choice(POOL), second]])
        mutant = assemble("; ".join([*lines[:at], *change, *lines[at + 2 :]]))
        alone, helped = (check(spec, mutant, Budget(0.2), earlier=e) for e in (None, earlier))
        assert {type(alone), type(helped)} != {Proved, Refuted}, (lines, at, change)
        kinds.add(type(helped))
    assert kinds >= {Proved, Refuted}
