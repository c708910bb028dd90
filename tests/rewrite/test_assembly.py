"""`rewrite` on assembly files: compilers' output must still run, and hand-written traps stay."""

import re
import subprocess
from pathlib import Path

import pytest

import mcsynth
from mcsynth.errors import InputError
from mcsynth.machine import find_isa
from mcsynth.rewrite import rounds
from mcsynth.rewrite.assembly import apply
from mcsynth.rewrite.assembly.source import read_assembly
from mcsynth.rewrite.assembly.validate import Hunk, flaws
from mcsynth.rewrite.draft import Draft

SAMPLE = Path(__file__).with_name("sample.c")
FAR = ["movl %eax, 1000(%ebx)", "movl %eax, 1004(%ebx)", "movl %eax, 1008(%ebx)", "xorl %ecx, %ecx"]
BELOW_FRAME_POINTER = ["movq %rdi, -8(%rbp)", "movl $5, %eax", "addq -8(%rbp), %rax"]


@pytest.fixture(autouse=True)
def no_search(monkeypatch):
    monkeypatch.setattr(rounds, "SEARCHES", ())


def tool(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout


@pytest.fixture
def rewrite(tmp_path):
    def rewrite(*lines, isa="ia32", ending="\n", **options):
        """The old text and the new, of a function with these lines."""
        body = [".text", ".globl f", ".type f, @function", "f:", *lines, "ret", ".size f, .-f", ""]
        old, new = tmp_path / "old.s", tmp_path / "new.s"
        old.write_bytes(ending.join(body).encode("latin-1"))
        mcsynth.rewrite_file(old, new, isa=isa, cost="size", **options)
        return old.read_bytes().decode("latin-1"), new.read_bytes().decode("latin-1")

    return rewrite


@pytest.mark.parametrize(
    ("command", "searches"),
    [
        ("gcc -m32 -Os -fPIC -g", 1),
        ("gcc -m32 -O2 -fno-pie -no-pie -masm=intel -fverbose-asm", 0),
        ("gcc -m64 -Os -fPIC -masm=intel", 0),
        ("clang -m32 -O2 -fPIC -g", 0),
        ("clang -m64 -Os -fno-pie -no-pie -masm=intel", 0),
    ],
)
def test_a_program_shrinks_and_does_the_same(command, searches, tmp_path, monkeypatch, caplog):
    monkeypatch.undo()
    monkeypatch.setattr(rounds, "SEARCHES", rounds.SEARCHES[:searches])
    old, new, outputs = tmp_path / "old.s", tmp_path / "new.s", []
    tool(*command.split(), "-S", SAMPLE, "-o", old)
    result = mcsynth.rewrite_file(old, new, cost="size", no_cache=True)
    for source in old, new:
        tool(*command.replace("-masm=intel", "").split(), source, "-o", tmp_path / "run")
        outputs.append(tool(tmp_path / "run"))
    assert outputs[0] == outputs[1] and result.bytes_after < result.bytes_before
    assert (
        result.isa == ("x64" if "-m64" in command else "ia32")
        and "left as it is" not in caplog.text
    )

    def others(path):
        lines = path.read_text().splitlines()
        return [each for each in lines if not re.match(r"\s+([a-z]|#|\.cfi_)|\.Lshared", each)]

    assert others(old) == others(new)


def test_comments_endings_and_debugging_labels_stay(rewrite):
    lines = [
        FAR[0] + " # caf\xe9",
        ".LVL1:",
        *FAR[1:],
        ".section .debug_loc",
        ".long .LVL1",
        ".text",
    ]
    old, new = rewrite(*lines, ending="\r\n")
    assert "1004" not in new and "\n" not in new.replace("\r\n", "")
    assert [each for each in old.splitlines() if "(%ebx)" not in each] == [
        each for each in new.splitlines() if not re.search(r"\(%e[bc]x\)|caf", each)
    ]
    assert "# caf\xe9\r\n" in new


@pytest.mark.parametrize(
    "lines",
    [
        ["#APP", *FAR, "#NO_APP"],
        ["; ".join(FAR)],
        [".rept 1", *FAR, ".endr"],
        ["/*", *FAR, "*/"],
        [".macro five", "movl $5, %eax", ".endm", "five"],
        [".equ FIVE, 5", "movl $FIVE, %eax"],
        ["1:", "nop", "2:", "movl $2b-1b, %eax"],
        ["jz .+7", "movl $5, %eax", "incl %eax"],
        ["jnz .+7", "movl $5, %eax", ".L1:", "incl %eax"],
        [".byte 0x74, 5", "movl $5, %eax", ".L1:", "incl %eax"],
        ["jz .L1+5", ".L1:", "movl $5, %eax", ".L2:", "incl %eax"],
        ["jz 1f+5", "1:", "movl $5, %eax", "2:", "incl %eax"],
        ["jmp *(%ebx)", ".L1:", "movl $5, %eax", ".L2:", ".data", ".long .L1, .L1+5", ".text"],
        [FAR[0], ".L1:", FAR[1], ".L2:", *FAR[2:], ".data", ".long .L2-.L1", ".text"],
    ],
    ids=lambda lines: lines[0],
)
def test_what_is_not_plain_stays(rewrite, lines):
    old, new = rewrite(*lines)
    assert old == new


def test_no_push_makes_the_unwind_tables_grow(rewrite):
    old, new = rewrite(".cfi_startproc", "movl $5, %eax", "nop", ".cfi_endproc")
    assert old == new
    lines = [".cfi_startproc", ".cfi_def_cfa_register %ebp", "movl $5, %eax", "nop", ".cfi_endproc"]
    assert "pushl $5" in rewrite(*lines)[1] and "push" not in rewrite(*lines, keep_stack=True)[1]


@pytest.mark.parametrize(
    ("lines", "pushes"),
    [
        (["movl $5, %edi", "call puts", "popq %rbx"], True),
        (["movq %rdi, 8(%rsp)", "movl $5, %eax"], True),
        (["movq %rsp, %rsi", "movl $5, %edi", "movq 8(%rsp), %rdx", "call g"], True),
        (["movq %rsp, %rsi", "movl $5, %edi", "movq (%rbx), %rdx", "call g"], False),
        (["movups %xmm0, -16(%rsp)", "movl $5, %eax", "movups -16(%rsp), %xmm1"], False),
        (["pushq %rbp", "movq %rsp, %rbp", "call hook", *BELOW_FRAME_POINTER, "popq %rbp"], False),
        (["endbr64", "call entry_hook", "movl $5, %edi"], False),
        (
            ["movl $5, %edi", "#APP", "addq $-128, %rsp; call g", "subq $-128, %rsp", "#NO_APP"],
            False,
        ),
        (["movq %rdi, -8(%rsp)", "movl $5, %eax", "addq -8(%rsp), %rax"], False),
        (["movq %rsp, %rcx", "movq %rdi, -8(%rcx)", "movl $5, %eax", "addq -8(%rcx), %rax"], False),
        (
            [
                "incl %eax",
                "call puts",
                "movq %rdi, -8(%rsp)",
                "movl $5, %eax",
                "addq -8(%rsp), %rax",
            ],
            False,
        ),
    ],
)
def test_no_push_overwrites_the_red_zone(rewrite, lines, pushes):
    assert ("pushq $5" in rewrite(*lines, isa="x64")[1]) == pushes


@pytest.mark.parametrize(("after", "pushes"), [("call g", True), ("jmp g", False), ("nop", False)])
def test_no_copy_of_a_register_stays_behind_on_the_stack(rewrite, after, pushes):
    assert ("push" in rewrite("movq %rsi, %rdi", after, isa="x64")[1]) == pushes
    texts = (
        f".type f, @function;f:;{body};{after};ret"
        for body in ("mov %rsi, %rdi", "push %rsi;pop %rdi")
    )
    files = [read_assembly(text.replace(";", "\n").encode(), "f.s", "x64") for text in texts]
    assert bool(flaws(*files, [Hunk(range(2, 3), range(2, 4))], ())) != pushes


@pytest.mark.parametrize("callee", ["puts", "takes_registers"])
def test_arguments_may_pass_through_in_registers(rewrite, callee):
    _, new = rewrite(*FAR[:3], f"call {callee}", keep_stack=True)
    assert "%ecx" not in new and "%edx" not in new


@pytest.mark.parametrize("inline", [[], ["# a note"], ["incl %edx"]])
def test_inline_assembly_reads_everything(rewrite, inline):
    before, after = ["movl %eax, %ecx"], ["xorl %ecx, %ecx"]
    assert before[0] not in rewrite(*before, *inline, *after)[1]
    assert before[0] in rewrite(*before, "#APP", *inline, "#NO_APP", *after)[1]


@pytest.mark.parametrize(
    ("old", "corrupted"),
    [
        ("leal cell+4, %eax", "mov eax, 4"),
        ("leal cell+4, %eax", "mov eax, offset cell+8"),
        ("leal cell+4, %eax", "mov eax, offset other+4"),
        ("movl %eax, 4(%esp)", ""),
        ("leal cell(%rip), %eax", "mov eax, offset cell"),
    ],
)
def test_a_step_that_is_corrupted_after_its_proof_is_stopped(
    rewrite, monkeypatch, caplog, old, corrupted
):
    isa = find_isa("x64" if "%rip" in old else "ia32")
    code = isa.codec.encode(isa.codec.parse(corrupted, "test").program if corrupted else ())
    monkeypatch.setattr(Draft, "change", lambda *_: apply.Change(0, 1, code))
    before, after = rewrite(old, "cmpl %ecx, %edx", "incl %edx", isa=isa.name, keep_stack=True)
    assert before == after and "the final check of a change fails" in caplog.text


def test_a_push_that_the_unwinder_is_not_told_of_is_stopped():
    texts = (
        f".type f, @function;f:;.cfi_startproc;{body};ret;.cfi_endproc"
        for body in ("mov $5, %eax", "push $5;pop %eax")
    )
    files = [read_assembly(text.replace(";", "\n").encode(), "f.s", "ia32") for text in texts]
    [flaw] = flaws(*files, [Hunk(range(3, 4), range(3, 5))], ()).values()
    assert "unwind tables" in flaw


@pytest.mark.parametrize(
    "new",
    [
        "mov [rsp-8], rdi; push 5; pop rdx; mov rax, [rsp-8]",
        "mov [rsp-8], rdi; mov edx, 5; mov rax, [rsp-8]",  # a kernel has no red zone
        "push rdi; add rsp, 8; push 5; pop rdx; sub rsp, 8; pop rax",
    ],
)
def test_a_change_may_keep_nothing_new_below_the_stack(new):
    old = "sub rsp, 16; mov [rsp+8], rdi; mov edx, 5; mov rax, [rsp+8]; add rsp, 16"
    opening = ".intel_syntax noprefix; .globl f; .type f, @function; f:"
    texts = (f"{opening}; {body}; ret; .size f, .-f".replace("; ", "\n") for body in (old, new))
    files = [read_assembly(text.encode(), "f.s", "x64") for text in texts]
    assert flaws(*files, [Hunk(range(4, 9), range(4, 5 + new.count(";")))], ())
    assert not flaws(files[0], files[0], [Hunk(range(4, 9), range(4, 9))], ())


def test_an_access_at_a_64_bit_address_stays(rewrite):
    _, new = rewrite("movabsq %rax, big", "addl $1, %ecx", "movl $5, %ecx", isa="x64")
    assert "movabsq %rax, big" in new and "addl" not in new


def test_a_difference_outside_the_changes_is_stopped(rewrite, monkeypatch, tmp_path):
    read = apply.AssemblyFile.with_text
    monkeypatch.setattr(
        apply.AssemblyFile, "with_text", lambda file, text: read(file, text.replace("77", "78"))
    )
    with pytest.raises(InputError, match="differs outside the changes"):
        rewrite("movl $5, %eax", ".data", ".long 77", ".text")
    assert not (tmp_path / "new.s").exists()


def test_a_change_that_assembles_to_other_code_is_left_out(rewrite, monkeypatch):
    spelled = apply._spelled
    monkeypatch.setattr(apply, "_spelled", lambda *given: spelled(*given).replace("$5", "$6"))
    _, new = rewrite("movl $5, %eax", "movl $77, (%ebx)")
    assert "movl $5, %eax" in new and "$77, (" not in new


def test_a_copy_of_a_register_to_itself_is_not_written(rewrite, caplog):
    _, new = rewrite(*["leal cell, %eax", "addl 4(%eax), %ebx"] * 2)
    assert new.count("cell") == 1 and "left as it is" not in caplog.text


def test_an_encoding_that_the_assembler_passes_over_is_no_gain(rewrite, caplog):
    old, new = rewrite("addl $table@GOTOFF, %eax")
    assert old == new and "left as it is" not in caplog.text


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["nop", "movl %eax"], r"old.s:6: as refuses it"),
        (["#ifdef FAST", "nop", "#endif"], "old.s:5: it needs the C preprocessor"),
        (["movl %edi, %eax"], "ia32 or x64; say which with --isa"),
    ],
)
def test_bad_input_is_named(rewrite, tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        rewrite(*lines, isa=None)
    assert not (tmp_path / "new.s").exists()


def test_a_full_disk_is_not_blamed_on_the_text(rewrite, tmp_path, monkeypatch):
    (tmp_path / "as").write_text('#!/bin/sh\n[ $1 = --32 ] && echo ":5: Error: bad"\nexit 1\n')
    (tmp_path / "as").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="temporary folder is full"):
        rewrite("pushq %rax", isa=None)


def test_a_file_without_code_is_copied(tmp_path):
    (tmp_path / "old.s").write_text(".data\n.long 5")
    assert mcsynth.rewrite_file(tmp_path / "old.s", tmp_path / "new.s").ok
    assert (tmp_path / "new.s").read_text() == ".data\n.long 5"


def test_code_for_link_time_optimization_gets_its_reason(tmp_path):
    old, new = tmp_path / "old.s", tmp_path / "new.s"
    tool("gcc", "-O2", "-flto", "-S", SAMPLE, "-o", old)
    assert "-flto and holds no machine code" in mcsynth.rewrite_file(old, new).message
    for compiler, step in ("clang", "-S"), ("gcc", "-c"):
        tool(compiler, "-O2", "-flto", step, SAMPLE, "-o", old)
        with pytest.raises(InputError, match="-fno-lto"):
            mcsynth.rewrite_file(old, new)
    tool("clang", "-flto", "-c", SAMPLE, "-o", old)
    with pytest.raises(InputError, match="-fno-lto"):
        mcsynth.scan(old)


@pytest.mark.parametrize("line, count", [("\tnop\n", 250_001), ("\t.byte\t1\n", 1_500_001)])
def test_a_file_past_the_limit_is_refused_before_it_is_assembled(line, count):
    with pytest.raises(InputError, match=f"{count:,} .* the limit is"):
        read_assembly((line * count).encode(), "large.s", "x64")


def test_a_local_variable_keeps_its_name_before_an_immediate(rewrite, caplog):
    """The field then counts from further back than its end, where the previous variable lies."""
    data = ".local before, count; .comm before, 1, 1; .comm count, 8, 1"
    _, new = rewrite(data, "movl $7, count(%rip)", "movl $7, %edi", "cmpl %esi, %edi", isa="x64")
    assert "%edi, count(%rip)" in new and "%edi, %edi" not in new and not caplog.text


@pytest.mark.parametrize(
    ("old", "new"),
    [("\n", "\r"), (".text", "\ufeff.text"), ("movl ", "movl\xa0"), ("ret", "\x1b[1mret\x1b[0m")],
    ids=["carriage returns", "byte order mark", "no-break space", "colours"],
)
def test_a_saved_or_pasted_file_is_read_like_the_compilers_own(old, new):
    text = '.text\nf:\nmovl $0, %eax\nret\n.data\n.ascii "\xa0\x1b[0m"\n'
    assert read_assembly(text.replace(old, new).encode(), "f.s", "x64").data == text.encode()
