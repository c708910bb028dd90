"""`opt` and `verify` on whole functions, in each form that users give them."""

import json
from pathlib import Path

import pytest

import mcsynth
from mcsynth import InputError
from mcsynth.api import replacement
from mcsynth.cli import main
from mcsynth.unit import printer, read_unit

pytestmark = pytest.mark.usefixtures("tool")

EXPLORER = """
.LC0:
        .string "big"
pick(int, char):
        cmp     edi, 2
        ja      .L2
        mov     edi, edi
        jmp     [QWORD PTR .L4[0+rdi*8]]
.L4:
        .quad   .L6
        .quad   .L5
        .quad   .L6
.L6:
        mov     ecx, 0
        mov     eax, edi
        add     eax, 7
        ret
.L5:
        pxor    xmm0, xmm0
        jmp     other(double)
.L2:
        mov     edi, OFFSET FLAT:.LC0
        jmp     puts
"""
NASM = """
default rel
extern note
global count
section .text
count:                      ; sums a list
    push rbx
    mov ebx, 1
    mov ebx, 0
again:
    add ebx, dword [rdi]
    movaps xmm1, oword [ones]
    lock inc dword [rdi+10h]
    mov rdi, [rdi+8]
    cmp rdi, 0
    jne again
    call note wrt ..plt
    mov eax, ebx
    pop rbx
    ret
"""


def compiled(tool, source, build="gcc -O2", name="f"):
    Path(f"{name}.c").write_text(source)
    tool(f"{build} -w -S {name}.c")
    return f"{name}.s"


def quickly(code, **options):
    return mcsynth.optimize(code, **{"cost": "length", "timeout": 0} | options)


def command(capsys, line):
    with pytest.raises(SystemExit) as stop:
        main(line.split())
    return stop.value.code, *capsys.readouterr()


def test_the_dead_frame_does_not_count():
    result = mcsynth.optimize("push rbp; mov rbp, rsp; mov eax, edi; pop rbp; ret", cost="length")
    assert result.instructions == 2 and result.optimal and "frame is dead" in result.assumed
    assert mcsynth.verify("mov [rsp-4], edi; mov eax, [rsp-4]; ret", "mov eax, edi; ret")


def test_a_call_becomes_a_tail_call():
    code = "push rax; call helper; pop rdx; ret"
    assert quickly(code, callee="helper=rdi", returns="rax").asm == ["jmp helper"]


def test_limits_and_padding_hold_for_a_function_with_a_frame():
    code = "push rbp; mov rbp, rsp; lea eax, [rdi+1]; pop rbp; ret"
    assert quickly(code, max_bytes=6, pad=True).bytes == 6
    assert not quickly("push rax; call f; call g; pop rcx; ret", max_bytes=6)


@pytest.mark.parametrize(("text", "name"), [(EXPLORER, "pick"), (NASM, "count")])
def test_pasted_text_may_call_loop_and_hold_unmodelled_instructions(tool, text, name):
    result = quickly(text, function=name, cost="size")
    assert result.saving > 0
    Path("new.s").write_text(result.best.source_text())
    tool("gcc -c new.s")
    assert mcsynth.verify(text, "new.s", function=name)
    wrong = text.replace("eax, 7", "eax, 8").replace("mov eax, ebx", "lea eax, [rbx+1]")
    assert not mcsynth.verify(text, wrong, function=name)


def test_a_pasted_switch_needs_its_table():
    with pytest.raises(InputError, match="jump table") as refusal:
        quickly("\n".join(x for x in EXPLORER.split("\n") if ".quad" not in x and x != ".L4:"))
    assert refusal.value.line == 10


def test_a_listing_and_a_linked_program_name_their_callees(tool):
    source = "int n; int f(char *s) { while (*s++) n += puts(s); return n; } int main() {}"
    tool(f"gcc -w {compiled(tool, source, 'gcc -O0')} -o program")
    Path("listing.txt").write_text(tool("objdump -d program"))
    for given in "listing.txt", Path("program"):
        result = quickly(given, function="f")
        assert result.saving > 0 and "call puts" in result.asm
        Path("new.s").write_text(result.best.source_text())
        Path("main.c").write_text('int n; int main() { return f("abc") != 6; }')
        tool("gcc -w main.c new.s -o new")
        assert tool("./new") == "bc\nc\n\n"


def test_an_error_names_the_first_line_that_no_reading_takes():
    with pytest.raises(InputError, match="did you mean mov") as refusal:
        quickly("call f\nmvo eax, 1\nret")
    assert refusal.value.line == 2
    with pytest.raises(InputError, match="only a whole function"):
        quickly("call f; mov eax, 1")


def test_an_address_without_a_name_is_kept_apart_from_the_code():
    listing = """
        0x1139 <+0>: lea rdi,[rip+0xec4]        # 0x2004
        0x1140 <+7>: nop
        0x1141 <+8>: jmp 0x1030
    """
    result = quickly(listing)
    assert (
        result.asm == ["lea rdi, [rip+__image+0x2004]", "jmp __image+0x1030"] and not result.saving
    )


KEPT = {
    "inline assembly": 'int f(int x) { asm volatile("nop" : "+r"(x)); return g(x) + 1; }',
    "label": "int f(int x) { static void *t[] = {&&a, &&b}; goto *t[x]; a: g(); b: return 2; }",
    "setjmp": "#include <setjmp.h>\njmp_buf b; int f(int x) { return setjmp(b) ? x : g(); }",
    "probes": "int f(int x) { char big[9000]; return g(big) + x; }",
    "no-ops": "__attribute__((patchable_function_entry(2))) int f(int x) { return g(x) + 1; }",
    "atomic": "int f(int *p) { return g(__atomic_exchange_n(p, 1, 5)); }",
}


@pytest.mark.parametrize("reason", KEPT)
def test_what_cannot_be_reproduced_is_kept_with_the_reason(tool, reason):
    source = KEPT[reason] + "\nint other(int x) { return x + 1; }"
    name = compiled(tool, source, "gcc -O0 -fstack-clash-protection")
    result = quickly(name)
    kept, other = result.functions
    assert kept.ok and kept.kept and reason in kept.message and other.saving > 0
    old = Path(name).read_text()
    assert result.best.source_text().startswith(old[: old.index("other:")])
    assert mcsynth.verify(name, result.best.source_text())


def test_a_function_that_opens_with_a_call_is_not_taken_for_one_with_no_ops():
    result = quickly("f: call g; mov ecx, eax; mov eax, ecx; add rax, 0; ret")
    assert not result.kept and result.saving > 0


def test_an_access_that_may_throw_keeps_its_function(tool):
    Path("f.cc").write_text(
        "int g(); int f(int *p) { try { return *p + g(); } catch (...) {} return 0; }"
    )
    tool("g++ -O1 -fnon-call-exceptions -S f.cc")
    assert "no call may throw" in quickly("f.s").message


def test_a_function_is_kept_if_another_jumps_past_its_start():
    text = (
        ".type f, @function\nf: movl $1, %eax\nmovl $2, %eax\nret\n.type g, @function\ng: jmp f+5\n"
    )
    assert [each.kept for each in quickly(text).functions] == [True, True]


def test_functions_that_share_an_unwind_entry_are_kept():
    body = ".type {0}, @function\n{0}: movl $1, %eax\nmovl $2, %eax\nret\n.size {0}, .-{0}\n"
    text = f".cfi_startproc\n{body.format('f')}{body.format('g')}.cfi_endproc\n"
    assert [each.kept for each in quickly(text).functions] == [True, True]


def test_the_cases_of_a_table_are_compared_one_by_one():
    swapped = EXPLORER.replace(".L5\n        .quad   .L6", ".L6\n        .quad   .L5")
    assert mcsynth.verify(EXPLORER, EXPLORER) and not mcsynth.verify(EXPLORER, swapped)


def test_a_refused_function_has_its_line_and_the_others_go_on(capsys):
    Path("f.s").write_text(
        ".type f, @function\nf: cltd\n.byte 0x0f, 0x04\n.size f, .-f\n"
        ".type g, @function\ng: movl $1, %eax\nmovl $2, %eax\nret\n.size g, .-g\n"
    )
    status, out, _ = command(capsys, "opt f.s --json --timeout 0")
    first, second = map(json.loads, out.splitlines())
    assert status == 2 and first["status"] == "error" and "f.s:3: f:" in first["message"]
    assert second["function"] == "g" and second["asm"] == ["mov eax, 2", "ret"]


def test_a_function_that_needs_its_file_is_printed_within_it(tool):
    name = compiled(tool, "static int n; int f(void) { return g(++n); } int h() {}", "gcc -O0")
    result = quickly(name, function="f")
    assert "whole file" in result.message and "h:" in result.best.source_lines()


def test_the_commands_take_every_function_on_several_cores(tool, capsys):
    source = "int f(int x) { return g(x) + 1; } int h(int x) { return x * 2; }"
    name = compiled(tool, source, "gcc -O0 -g")
    status, _, err = command(capsys, f"opt {name} -o new.s --jobs 2 --timeout 0")
    assert status == 0 and "2 functions: 2 cheaper" in err
    assert command(capsys, f"verify {name} new.s")[:2] == (0, "f: ok\nh: ok\n")
    other = compiled(tool, source.replace("* 2", "* 3"), name="other")
    assert command(capsys, f"verify {name} {other} --callee g=edi")[:2] == (
        1,
        "f: ok\nh: refuted\n",
    )


@pytest.mark.parametrize("kind", ["s", "o"])
def test_constants_are_compared_by_content(tool, kind):
    source = """static const int before[100] = {1}, t[] = {5, %d, 7}, after[100] = {2};
        int f(int c) { return t[c - 97]; } const int *g(int c) { return c ? before : after; }
        int h(void) { return puts("%s"); }"""
    for name, values in {"a": (6, "x"), "b": (6, "x"), "c": (9, "y")}.items():
        tool(f"gcc -c {compiled(tool, source % values, 'gcc -O2 -fno-pie', name)}")
    assert mcsynth.verify(Path(f"a.{kind}"), Path(f"b.{kind}"))
    results = mcsynth.verify(Path(f"a.{kind}"), Path(f"c.{kind}")).functions
    assert not {each.function for each in results if each.ok} & {"f", "h"}


def test_whether_a_call_returns_is_not_told_by_its_name(tool):
    source = "int abort(int); int f(int x) { if (x) x = abort(x); return g(x) + 1; }"
    source += "_Noreturn void fine(void); int h(int x) { if (x) fine(); return g(x) + 1; }"
    unit = read_unit(Path(compiled(tool, source, "gcc -O2 -fno-builtin")).read_bytes(), "f.s")
    blocks = (x for each in unit.definitions.values() for x in each.function.blocks.values())
    calls = (x for x in blocks if x.terminator and x.terminator.form.mnemonic == "call")
    returns = {x.terminator.operands[0].name: bool(x.successors) for x in calls}
    assert returns == {"abort": True, "g": True, "fine": False}


def test_a_named_callee_of_the_file_may_keep_a_result_register(tool):
    source = """int total; static __attribute__((noinline)) void g(int x) { total += x; }
        int f(int a, int b, int c) { g(a); return c + 1; }"""
    text = Path(compiled(tool, source)).read_text()
    wrong = text.replace("call\tg", "movl $0, %edx\ncall g")
    assert mcsynth.verify(text, wrong, function="f", callee="g=rdi").status == "refuted"


def test_two_names_for_a_static_variable_are_no_counterexample(tool):
    source = "int f(void) { static int count; return ++count; }"
    result = mcsynth.verify(compiled(tool, source), compiled(tool, source, "clang -O2", "other"))
    assert result.status == "undecided" and "count.0 and f.count" in result.message


def test_either_input_may_declare_a_callee(tool):
    source = "int g(int); int f(int x, int y) { return g(x + y) + 1; }"
    plain = compiled(tool, source, "clang -O0 -g")
    assert mcsynth.verify(plain, compiled(tool, source, "clang -O2 -g", "other"))


SPOILT = {
    "not proved": lambda line: line.replace("$7", "$8"),
    "unwind tables": lambda line: line.replace("def_cfa_offset ", "def_cfa_offset 1"),
    "code model": lambda line: line.replace("leaq n(%rip), %rdi", "movq $n, %rdi"),
    "assemble": lambda line: line.replace("call", "summon"),
}


@pytest.mark.parametrize("reason", SPOILT)
def test_a_fault_of_the_printer_leaves_the_function_as_it_was(tool, monkeypatch, reason):
    def print_function(*arguments):
        printed = printer.print_function(*arguments)
        printed.code = list(map(SPOILT[reason], printed.code))
        return printed

    name = compiled(tool, "int n; int f(int x) { return g(&n, 7) + 1; }", "gcc -O0")
    assert quickly(name).saving > 0
    monkeypatch.setattr("mcsynth.unit.writer.print_function", print_function)
    result = quickly(name)
    assert result.ok and reason in result.message
    assert result.best.source_text() == Path(name).read_text()


def test_nothing_is_written_if_the_rest_of_the_file_changes(tool, monkeypatch):
    def splice(unit, changes):
        lines, owners = real(unit, changes)
        return [line.replace("1234", "1235") for line in lines], owners

    real = mcsynth.unit.writer.splice
    monkeypatch.setattr("mcsynth.unit.writer.splice", splice)
    with pytest.raises(InputError, match="would change n too"):
        quickly(compiled(tool, "int n = 1234; int f(int x) { return g(x) + 1; }", "gcc -O0"))


def test_code_that_assembles_to_more_is_not_taken(tool, monkeypatch):
    name = compiled(tool, "int f(int x) { return g(x) + 1; }")
    monkeypatch.setattr(replacement, "optimize_function", lambda function, *_: [function])
    assert "no cheaper" in quickly(name).message


@pytest.mark.parametrize(("last", "is_ok"), [("int b", True), ("...", False)])
@pytest.mark.parametrize("ending", ["mov %eax, 8(%esp); ret", "mov %eax, 8(%esp); jmp g"])
def test_an_optional_argument_is_not_overwritten(tool, last, is_ok, ending):
    second = "b" if is_ok else "({ va_list p; va_start(p, a); va_arg(p, int); })"
    result = f"g(a, {second} + 1)" if "jmp" in ending else f"{second} + 1"
    Path("v.c").write_text(
        f"#include <stdarg.h>\nint g(int, int); int f(int a, {last}) {{ return {result}; }}"
    )
    tool("gcc -m32 -fno-pie -O2 -fno-optimize-sibling-calls -g -c v.c")
    Path("w.s").write_text(f".globl f\nf: mov 8(%esp), %eax; inc %eax; {ending}\n")
    verdict = mcsynth.verify(Path("v.o"), Path("w.s"), isa="ia32", function="f")
    assert (verdict.status == "ok") is is_ok


def with_frame(body):
    opening = ".globl f; .type f, @function; f:; .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16"
    text = f"{opening}; .cfi_offset 3, -16; mov %edi, %ebx; mov %ebx, %ebx; {body}; .cfi_endproc"
    Path("f.s").write_text(f"{text}; .size f, .-f; ".replace("; ", "\n"))
    return "f.s"


@pytest.mark.parametrize("row", ["", ".cfi_restore 3"])
def test_rows_lead_into_the_red_zone_only_if_the_old_ones_do(row):
    name = with_frame(f"call g; add %ebx, %eax; pop %rbx; .cfi_def_cfa_offset 8; {row}; ret")
    result = quickly(name)
    assert result.saving and (".cfi_restore" in result.best.source_text()) == bool(row)


def test_no_row_leads_to_a_slot_that_a_callee_overwrites():
    popped = "call g; mov %ebx, (%rax); pop %rbx; .cfi_def_cfa_offset 8"
    result = quickly(with_frame(f"{popped}; call g; ret"), abi="sysv")
    assert result.kept and "unwind tables" in result.message


def test_the_rows_after_an_epilogue_are_restored_at_once():
    leave = "pop %rbx; .cfi_def_cfa_offset 8; .cfi_restore 3; ret"
    early = f"call g; test %eax, %eax; jne .L1; .cfi_remember_state; {leave}"
    result = quickly(with_frame(f"{early}; .L1:; .cfi_restore_state; mov %ebx, (%rax); {leave}"))
    assert result.saving and result.best.source_text().count(".cfi_offset") == 1
