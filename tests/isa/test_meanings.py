"""Every form's meaning against Unicorn and against the real processor."""

import signal
from dataclasses import replace
from random import Random

import processor
import pytest
from instances import INSTANCES, instance, outcomes, state_for

from mcsynth.machine import ORIGIN, Address, Cpu, Instruction, find_isa
from mcsynth.machine.emulate import emulate, emulates
from mcsynth.term import Term, const, var

X86 = ["ia32", "x64"]
TARGETS = [*X86, "ppc32", "aarch64"]

# Sequences in which a meaning takes a short cut, and operands that random choice rarely gives.
SPECIAL = """
    xor edx, edx; div ecx
    cdq; idiv ecx
    cwd; idiv cx
    mov eax, 0x80000000; cdq; or ecx, -1; idiv ecx
    cbw; idiv cl
    mov ah, 0; div cl
    push esp; pop esp
    push dword ptr [esp+4]; pop dword ptr [esp+4]
    xadd eax, eax; xadd cl, ch; xchg dl, dh
    xadd [eax], eax
    xchg [eax], eax
    xchg eax, eax
    mulx eax, eax, ecx
    shl eax, 0; rol ecx, 0; shld edx, ebx, 0; rcr esi, 0
    rol al, 8; setc dl; rcl bl, 9; setc dh; sar cl, 8
    shld ax, bx, 16
    lahf; seto al; add al, 0x7f; sahf
    and ecx, 0x7f; sub ecx, 64; bts [ebx], ecx
"""


def special_programs(isa):
    text = SPECIAL
    if isa.word == 64:
        for narrow in ("[e", "push e", "pop e"):
            text = text.replace(narrow, narrow[:-1] + "r")
        text = text.replace("dword", "qword") + "cqo; idiv rcx\n xor edx, edx; div rcx"
    return [isa.codec.parse(line, "special").program for line in text.strip().splitlines()]


def programs(isa):
    """Each with the number of states to try it in."""
    random = Random(isa.name)
    count = max(INSTANCES // (2 if isa.name == "aarch64" else 1), 1)  # its forms are much alike
    singles = [((instance(random, form),), 6) for form in isa.forms for _ in range(count)]
    return singles + [(each, 40) for each in (special_programs(isa) if isa.name in X86 else ())]


def runs(isa, program, count, random, aimed=False):
    cpu = Cpu(isa).run(program)
    states = [state_for(random, isa) for _ in range(count)]
    for state in states if aimed else ():
        processor.aim_at_arena(cpu, state)
        for address in processor.ARENA[:: random.choice([1, 509])] if random.random() < 0.2 else ():
            state.memory[address] = -(state.seed % 2) & 0xFF
    return zip(states, outcomes(cpu, states), strict=True)


def show(isa, program):
    return "; ".join(map(isa.codec.format, program))


@pytest.mark.parametrize("name", TARGETS)
def test_unicorn_agrees(name):
    isa, random = find_isa(name), Random(1)
    for program, count in programs(isa):
        code = isa.codec.encode(program)
        for state, outcome in runs(isa, program, count, random):
            run = emulate(isa, code, state)
            if not all(emulates(isa, each.form) for each in program):
                assert run is None
                break
            assert run.faulted == outcome.faulted, show(isa, program)
            if not run.faulted:
                assert not outcome.differences(run.values, run.written), show(isa, program)
                touched = {a + n for a, size, _ in run.accesses for n in range(size)}
                assert {a % (1 << isa.word) for a in touched} == outcome.touched, show(isa, program)


def within_reach(instruction):
    """An absolute address cannot be aimed through a register."""
    middle = processor.ARENA[len(processor.ARENA) // 2]
    operands = [
        replace(each, displacement=const(middle, each.displacement.width))
        if isinstance(each, Address) and each.width and not (each.base or each.index)
        else each
        for each in instruction.operands
    ]
    return Instruction(instruction.form, tuple(operands))


def compare_with_processor(isa, trials, random):
    """Run each (program, bytes, number of states). Gives the forms that finished and faulted."""
    cases = [
        (program, data, state, outcome)
        for program, data, count in trials
        if all(processor.has_feature(each.form.feature) for each in program)
        for state, outcome in runs(isa, program, count, random, aimed=True)
        if all(address in processor.ARENA for address in outcome.touched)
    ]
    endings = processor.run(isa, [(data, state) for _, data, state, _ in cases])
    finished, faulted = set(), set()
    for (program, data, state, outcome), ending in zip(cases, endings, strict=True):
        which = data.hex(), show(isa, program)
        assert ending.signal == (signal.SIGFPE if outcome.faulted else 0), which
        (faulted if outcome.faulted else finished).update(each.form for each in program)
        if not outcome.faulted:
            written = {address: state.byte(address) for address in outcome.written} | ending.changed
            assert not outcome.differences(ending.values, written), which
    return finished, faulted


@pytest.mark.parametrize("name", X86)
def test_the_processor_agrees(name):
    isa = find_isa(name)
    reachable = [(tuple(map(within_reach, program)), count) for program, count in programs(isa)]
    trials = [(program, isa.codec.encode(program).data, count) for program, count in reachable]
    finished, faulted = compare_with_processor(isa, trials, Random(2))
    assert finished == {form for form in isa.forms if processor.has_feature(form.feature)}
    assert {"div", "idiv"} <= {form.mnemonic for form in faulted}


@pytest.mark.parametrize("name", X86)
def test_the_processor_agrees_on_encodings_that_no_assembler_chooses(name):
    isa, random = find_isa(name), Random(5)
    openings = [
        "",
        "",
        "0f",
        "66",
        "660f",
        "f30f",
        "66f30f",
        "f3660f",
        "0f38",
        "c4e2",
        "c4c2",
        "c4e3",
    ]
    trials = []
    for _ in range(2000 * INSTANCES):
        opening = bytes.fromhex(random.choice(openings))
        if name == "x64" and random.random() < 0.5:
            escape = opening.lstrip(b"\x66\xf3")
            opening = opening.removesuffix(escape) + bytes([random.randrange(0x40, 0x50)]) + escape
        tail = bytearray(random.randbytes(12))
        if b"\xc4" in opening:
            tail[1] |= 0xF0  # where the BMI opcodes are
        data = opening + tail
        _, size, instruction = next(isa.codec.sweep(data, processor.CODE_ADDRESS))
        if instruction and ORIGIN not in isa.codec.format(instruction):
            trials.append(((instruction,), data[:size], 2))
    finished, _ = compare_with_processor(isa, trials, random)
    assert len(finished) > 150


@pytest.mark.parametrize("name", TARGETS)
def test_an_unknown_immediate_means_what_each_constant_does(name):
    isa, random = find_isa(name), Random(3)
    for form in isa.forms:
        known = instance(random, form)
        if not any(isinstance(each, Term) and each.is_const for each in known.operands):
            continue
        holes = [
            var(f"hole{place}", each.width) if isinstance(each, Term) else each
            for place, each in enumerate(known.operands)
        ]
        filling = {a: b.value for a, b in zip(holes, known.operands, strict=True) if a is not b}
        states = [state_for(random, isa) for _ in range(4)]
        for state in states:
            state.values |= filling
        open_cpu = Cpu(isa).run([Instruction(form, tuple(holes))])
        assert outcomes(open_cpu, states) == outcomes(Cpu(isa).run([known]), states), form


@pytest.mark.parametrize(
    ("text", "undefined"),
    [
        ("and eax, ebx", "AF"),
        ("shl eax, 0", ""),
        ("shl eax, 1", "AF"),
        ("shl eax, 2", "AF OF"),
        ("shl al, 8", "CF AF OF"),
        ("sar al, 8", "AF OF"),
        ("rol eax, 1", ""),
        ("rcr eax, 2", "OF"),
        ("shld ax, bx, 16", "AF OF"),
        ("shld ax, bx, 17", "EAX CF PF AF ZF SF OF"),
        ("imul eax, ebx", "PF AF ZF SF"),
        ("div ecx", "CF PF AF ZF SF OF"),
        ("bt eax, 3", "PF AF SF OF"),
        ("bsf eax, ebx", "CF PF AF SF OF"),
        ("bextr eax, ebx, ecx", "PF AF SF"),
    ],
)
def test_what_the_manual_leaves_undefined_is_marked(text, undefined):
    """No run can show this: a processor gives such results some value."""
    isa = find_isa("ia32")
    cpu = Cpu(isa).run(isa.codec.parse(text, "").program)
    marked = {place.name for place, mask in cpu.undefined.items() if mask.value}
    assert marked == set(undefined.split())


@pytest.mark.parametrize(
    ("name", "spoiler"), [*((name, "cmp ecx, edx") for name in X86), ("ppc32", "subfc 4,4,5")]
)
def test_the_flag_idiom_restores_every_status_flag(name, spoiler):
    isa, random = find_isa(name), Random(4)
    spoil = isa.codec.parse(spoiler, "").program
    program = isa.flag_idiom.save + spoil + isa.flag_idiom.restore
    for state, outcome in runs(isa, program, 64, random):
        for flag in isa.status_flags:
            assert outcome.values[flag] == (state.value(flag.initial), -1)
