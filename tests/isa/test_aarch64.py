"""AArch64 words against Unicorn and GNU's tools, and the text that people paste."""

import re
import shutil
import subprocess
from random import Random

import pytest
from instances import INSTANCES, outcomes, state_for
from mcsynth.isa.aarch64 import words
from mcsynth.isa.aarch64.table import FAMILIES

from mcsynth.errors import InputError
from mcsynth.machine import Code, Control, Cpu, find_isa, targets
from mcsynth.machine.emulate import emulate

ISA = find_isa("aarch64")


def words_of_each_row(seed):
    """Random fields, with the zero register far more often than chance would have it."""
    random = Random(seed)
    rows = (row for x in FAMILIES if x.control is Control.NEXT for row in x.rows if row.opcode)
    for row in (x for x in rows if "<place>" not in x.operands for _ in range(INSTANCES // 2)):
        for _ in range(20):
            noise = random.getrandbits(32) | sum(
                31 << at for at in random.sample(range(0, 32, 5), 1)
            )
            noise |= 31 << 16 if random.random() < 0.1 else 0
            word = row.opcode | noise & ~row.mask & 0xFFFFFFFF
            if instruction := words.decode(word):
                yield Code(word.to_bytes(4, "little")), instruction
                break


def behaviour(instruction):
    return outcomes(Cpu(ISA).run([instruction]), [state_for(Random(n), ISA) for n in range(3)])


def test_unicorn_agrees_on_words_that_no_search_tries():
    random = Random(0)
    for code, instruction in words_of_each_row(0):
        if instruction.form not in ISA.forms:
            states = [state_for(random, ISA) for _ in range(4)]
            for state, wanted in zip(
                states, outcomes(Cpu(ISA).run([instruction]), states), strict=True
            ):
                run = emulate(ISA, code, state)
                assert not wanted.differences(run.values, run.written), code.data.hex()


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-as"), reason="needs binutils for AArch64")
def test_gnu_tools_read_and_write_each_row_as_we_do(tmp_path):
    def run(command):
        return subprocess.check_output(
            f"aarch64-linux-gnu-{command}".split(), cwd=tmp_path, text=True
        )

    codes, program = zip(*words_of_each_row(1), strict=True)
    (tmp_path / "words").write_bytes(b"".join(code.data for code in codes))
    (tmp_path / "ours.s").write_text("".join(f"{ISA.codec.format(x)}\n" for x in program))
    run("as ours.s")
    listing = run("objdump -D -z -b binary -m aarch64 --no-show-raw-insn words")
    listed = ISA.codec.parse(listing, "listing").program
    assembled = ISA.codec.parse(run("objdump -dz a.out"), "listing").program
    for meant, *others in zip(program, listed, assembled, strict=True):
        for other in others:
            assert other == meant or behaviour(other) == behaviour(meant), ISA.codec.format(meant)


@pytest.mark.parametrize(
    "line",
    """
    subs xzr, x1, x2 | cmp x1, x2
    ands wzr, w0, 240 | tst w0, #0xf0
    ADD X0, X1, X2, LSL #3 | add x0, x1, x2, lsl #3
    add w0, w0, #-1 | sub w0, w0, #1
    add x0, x0, 8192 | add x0, x0, #2, lsl #12
    and w0, w0, -16 | and w0, w0, #0xfffffff0
    bic x0, x0, #15 | and x0, x0, #0xfffffffffffffff0
    csinc w0, wzr, wzr, cc | cset w0, hs
    csneg x0, x1, x1, pl | cneg x0, x1, mi
    madd w0, w1, w2, wzr | mul w0, w1, w2
    movz w1, #1, lsl #16 | mov w1, #0x10000
    movn x2, #0 | mov x2, #-1
    orr w0, wzr, #0xff00ff | mov w0, #0xff00ff
    ubfm x0, x0, #3, #10 | ubfx x0, x0, #3, #8
    ubfx x0, x1, #58, #6 | lsr x0, x1, #58
    sbfx x0, x1, #0, #16 | sxth x0, w1
    extr w0, w1, w1, #3 | ror w0, w1, #3
    str xzr, [fp, #-8] | stur xzr, [x29, #-8]
    ldr w0, [x0, #:lo12:table+4] | ldr w0, [x0, :lo12:table+4]
    ldr x9, [x8, _g@PAGEOFF]  ; Apple's comment | ldr x9, [x8, _g@PAGEOFF]
    mov w8, #5                ; =0x5 | mov w8, #5
    mov w9, #171              // =0xab | mov w9, #171
    """.strip().splitlines(),
    ids=lambda line: line.split()[0],
)
def test_text_shows_its_target_and_is_printed_by_its_usual_name(line):
    text, printed = line.strip().split(" | ")
    assert [name for name in targets() if find_isa(name).codec.recognizes(text)] == ["aarch64"]
    assert [*map(ISA.codec.format, ISA.codec.parse(f"f:\n{text}", "test").program)] == [printed]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fmov d0, x0", "fmov is not a modelled instruction"),
        ("cnt v0.8b, v0.8b", "cnt is not a modelled instruction"),
        ("prfm pldl1keep, [x0]", "prfm is not a modelled instruction"),
        ("and w0, w0, #5", "a constant is not one that the instruction can hold"),
        ("ldr x0, [x0], #8", "its registers may not go together"),
    ],
)
def test_text_that_cannot_be_read_shows_its_target_too(text, message):
    assert ISA.codec.recognizes(text)
    with pytest.raises(InputError, match=re.escape(message)):
        ISA.codec.parse(text, "test")
