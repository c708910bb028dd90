"""Any code meets its own lifted spec, which survives being written and read."""

from random import Random

import pytest
from instances import instance

from mcsynth.budget import Budget
from mcsynth.errors import InputError
from mcsynth.machine import Instruction, find_isa, targets
from mcsynth.proof import Proved, Refuted, check
from mcsynth.spec import lift, parse_term, read_spec, write_spec
from mcsynth.term import TRUE, leaves, symbol
from mcsynth.term.operators import UNDEFINED

IA32 = find_isa("ia32")
ESP = IA32.stack_pointer.initial


def parsed(text):
    return IA32.codec.parse(text, "code.s")


def lifted(text, **options):
    snippet = parsed(text)
    return lift(IA32, snippet.program, lines=snippet.lines, file="code.s", **options)


def reread(spec):
    """The spec through text, which must give the very same terms."""
    text = write_spec(spec)
    again = read_spec(text).spec
    for at, goal in spec.goals.items():
        back = again.goals[at]
        assert back.care is goal.care and back.value & back.care is goal.value & goal.care, text
        assert not any(leaf.op is UNDEFINED for leaf in leaves([goal.value, goal.care]))
    for field in "isa", "memory", "relation", "pre", "is_relation":
        assert getattr(again, field) is getattr(spec, field), text
    for field in "allowed", "stack_values", "free_bytes":
        assert set(getattr(again, field)) == set(getattr(spec, field)), text
    return again


def meets_its_own_spec(isa, program):
    """False if the code has no spec or no encoding."""
    try:
        code = isa.codec.encode(program)
        spec = lift(isa, isa.codec.decode(code).program)
    except InputError:
        return False
    assert isinstance(check(reread(spec), code, Budget(5)), Proved), write_spec(spec)
    return True


@pytest.mark.parametrize("name", targets())
def test_every_form(name):
    isa, random = find_isa(name), Random(0)
    for form in isa.forms:
        assert any(meets_its_own_spec(isa, (instance(random, form),)) for _ in range(30)), form


@pytest.mark.parametrize("name", targets())
def test_random_sequences(name):
    isa, random = find_isa(name), Random(0)
    programs = [
        tuple(instance(random, form) for form in random.choices(isa.forms, k=4)) for _ in range(60)
    ]
    assert sum(meets_its_own_spec(isa, program) for program in programs) > 15


@pytest.mark.parametrize(
    "text",
    [
        "nop",
        "pop esp",
        "push ebp; mov ebp, esp; and esp, -16; push eax; leave",
        "sub esp, 64; add esp, 64",
        "push eax; add esp, 3",
        "mov [eax], bl; mov [eax+1], bh; mov ecx, [eax]",
        "shld word ptr [eax], bx, cl; mov [eax+2], cl",
        "shl eax, cl; mov al, 1",
        "test eax, eax; jz 1f; cmp dword ptr [eax], 0; jz 1f; mov ebx, [ecx]; 1:",
        "jz 1f; push eax; pop ebx; 1:",
    ],
)
def test_awkward_code(text):
    assert meets_its_own_spec(IA32, parsed(text).program)


@pytest.mark.parametrize(
    ("original", "candidate", "scratch", "verdict"),
    [
        ("test eax, eax", "cmp eax, 0", "", Proved),
        ("cmp eax, 0", "test eax, eax", "", Refuted),
        ("shl eax, cl", "shl eax, cl; or eax, eax", "cf pf zf sf of", Refuted),
        ("push eax; pop ebx", "mov ebx, eax", "", Proved),
        ("mov [esp-4], eax; mov ebx, eax", "mov ebx, eax", "", Refuted),
        ("pop eax", "lea esp, [esp+4]; mov eax, [esp-4]", "", Refuted),
        ("mov eax, [ebx]; mov eax, 0", "mov eax, 0", "", Proved),
        ("mov eax, 0", "mov eax, [ebx]; mov eax, 0", "", Refuted),
        ("shld word ptr [eax], bx, cl", "nop", "flags", Refuted),
        (
            "jz 1f; cmp [eax], ebx; jz 1f; inc ecx; 1:",
            "jz 1f; cmp [eax], ebx; 1:",
            "ecx flags",
            Proved,
        ),
        (
            "jz 1f; cmp [eax], ebx; jz 1f; mov ecx, [edx]; 1:",
            "cmp [eax], ebx",
            "ecx flags",
            Refuted,
        ),
        ("jz 1f; pop eax; pop eax; sub esp, 8; 1:", "add esp, 4; sub esp, 4", "eax flags", Refuted),
        ("mov ax, bx", "mov al, bl", "ah", Proved),
        ("mov ax, bx", "mov ah, bh", "ah", Refuted),
    ],
)
def test_what_a_lifted_spec_accepts(original, candidate, scratch, verdict):
    spec = read_spec(write_spec(lifted(original).with_scratch(IA32.named(scratch)))).spec
    code = IA32.codec.encode(parsed(candidate).program)
    assert isinstance(check(spec, code, Budget(5)), verdict)


def test_released_stack_is_free():
    assert lifted("push eax; push ebx; add esp, 6").free_bytes == ((ESP - 4, 2), (ESP - 8, 4))


def test_not_faulting_is_a_precondition():
    assert lifted("div ecx").pre is parse_term(IA32, "(bvult EDX ECX)")
    assert lifted("mul ecx").pre is TRUE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nop\nmul ecx\nsete al", "code.s:3: `sete al` reads ZF"),
        ("shl eax, cl\nseto al", "code.s:2: `seto al` reads OF"),
        ("nop\nshld word ptr [eax], bx, cl\nmov ecx, [edx]", "code.s:2: .* undefined bytes"),
        ("shld sp, bx, cl", "code.s:1: .* stack pointer undefined"),
        ("xor ecx, ecx\ndiv ecx", "always raises"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        lifted(text)


@pytest.mark.parametrize("arm", ["add bl, 0; shld esi, edx, cl", "mov eax, ebx; shld ax, dx, 20"])
def test_what_a_branch_defines_beside_undefined_bits_counts(arm):
    text = f"jg 1f; {arm}; 1:"
    assert isinstance(
        check(lifted(text), IA32.codec.encode(parsed(text).program), Budget(5)), Proved
    )


def test_a_precondition_can_rule_out_an_undefined_read():
    assert lifted("shl eax, cl; seto al", pre=parse_term(IA32, "(= CL #x01)")).pre is not TRUE


@pytest.mark.parametrize(
    "name", ["table", "t1", "mem", "ESP", "exp", "pre", "a b", "x'", "1f", "&y"]
)
def test_symbols_of_any_name_come_back(name):
    first, second = parsed("add eax, 0x12345678; xor eax, [eax]").program
    first = Instruction(first.form, (first.operands[0], symbol(name, 32)))
    reread(lift(IA32, (first, second)))


def test_the_order_of_independent_instructions_does_not_show():
    one = write_spec(lifted("mov eax, [esi+4]; mov ebx, [esi]; mov ecx, [edi]"))
    assert one == write_spec(lifted("mov ecx, [edi]; mov ebx, [esi]; mov eax, [esi+4]"))


@pytest.mark.parametrize(
    "assertions",
    [
        "(bvult AH' BL)",
        "(= EAX' EAX')",
        "(= (bvadd EAX' EBX') ECX EDX)",
        "(and (= EAX' EBX) (= EAX' ECX))",
        "(= AL' (ite ZF (load8 Mem EBX) AL))",
        "(= CF' (ite ZF (= AL (load8 Mem EBX)) false))",
    ],
)
def test_written_specs_come_back_too(assertions):
    reread(read_spec(f"(assert {assertions})").spec)


@pytest.mark.parametrize(
    ("candidate", "verdict"),
    [
        ("push dword ptr [esi]; pop dword ptr [edi]", Proved),
        ("mov [esp-4], eax; mov eax, [esi]; mov [edi], eax; mov eax, [esp-4]", Refuted),
        ("push eax; push eax; mov eax, [esi]; mov [edi], eax; pop eax; pop eax", Refuted),
    ],
)
def test_stack_scratch_survives_being_written(candidate, verdict):
    spec = read_spec("(assert (= Mem' (store32 Mem EDI (load32 Mem ESI))))").spec
    code = IA32.codec.encode(parsed(candidate).program)
    for each in spec.with_stack_scratch(7), read_spec(write_spec(spec.with_stack_scratch(7))).spec:
        assert isinstance(check(each, code, Budget(5)), verdict)
