"""Equal tails and unwind entries are shared, and the validator stops what is not equal."""

import re

import pytest
from program.building import Built, tool

import mcsynth
from mcsynth.rewrite import rounds
from mcsynth.rewrite.assembly import tails
from mcsynth.rewrite.assembly.source import read_assembly
from mcsynth.unit import read_unit

FILLER = "; ".join(["call other"] * 30)


def function(name, body, saved="rbx", opening=""):
    prologue = f"push %{saved}; .cfi_def_cfa_offset 16; .cfi_offset %{saved}, -16"
    epilogue = f"pop %{saved}; .cfi_def_cfa_offset 8; ret"
    code = f".cfi_startproc; {opening}; {prologue}; {body}; {epilogue}; .cfi_endproc"
    return f".type {name}, @function; {name}:; {code}; .size {name}, .-{name}; "


def shared(text):
    old = read_assembly(text.replace("; ", "\n").encode(), "f.s", "x64")
    new, _ = tails.with_shared_tails(old)
    assert new.object.size <= old.object.size
    return new.data.decode()


TAIL = "call a; add $1000, %eax"
TWO = function("f", TAIL) + function("g", "inc %edi; " + TAIL)


def test_two_functions_share_an_epilogue_and_an_unwind_entry(caplog):
    new = shared(TWO)
    assert [new.count(each) for each in ("call a", "1000", "ret", "startproc")] == [2, 1, 1, 1]
    assert not caplog.text


@pytest.mark.parametrize(
    "other",
    [
        function("g", TAIL, saved="rbp").replace("pop %rbp", "pop %rbx"),
        '.section .text.g, "ax"; ' + function("g", TAIL),
        function("g", TAIL, opening=".cfi_signal_frame"),
        function("g", "#APP; " + TAIL + "; #NO_APP"),
        function("g", f"{TAIL}; .Lin:") + ".data; .quad .Lin; ",
        function("g", "call a; add $x+1000, %eax"),
    ],
    ids=["rows", "section", "signal frame", "inline assembly", "label", "symbol"],
)
def test_tails_that_only_look_alike_stay(other, caplog):
    assert shared(function("f", TAIL) + other).count("1000") == 2 and not caplog.text


def test_an_access_is_shared_only_within_its_function(caplog):
    store = "movl $1000, (%rdi)"
    assert shared(function("f", store) + function("g", store)).count("1000") == 2
    body = f"jz .L1; call a; {store}; jmp .L2; .L1:; call b; {store}; .L2:"
    assert shared(function("f", body)).count("1000") == 1 and not caplog.text


def test_a_file_with_split_stacks_stays():
    text = TWO + '.section .note.GNU-split-stack, "", @progbits; '
    assert shared(text) == text.replace("; ", "\n")


@pytest.mark.parametrize(("name", "other", "count"), [(".data.a", "A", 1), (".data", "B", 2)])
def test_sections_of_the_same_name_are_told_apart(name, other, count, caplog):
    data = '.section {}, "aw", @progbits, unique, {}; {}:; .quad 0; '
    code = function("f", "lea A-4(%rdi), %rax") + function("g", f"lea {other}-4(%rdi), %rax")
    new = shared(code + data.format(name, 1, "A") + data.format(".data", 2, "B"))
    assert new.count("lea") == count and not caplog.text


@pytest.mark.parametrize(("end", "count"), [(".L1", 2), (".L2", 1)])
def test_a_trap_stays_in_its_kind_of_call_site(end, count, caplog):
    tail = "add $1000, %eax; idiv %esi"
    body = f".L0:; jz .L3; call a; {tail}; jmp .L2; .L3:; call b; .L1:; {tail}; .L2:"
    sites = f".uleb128 .L0-f, {end}-.L0, 0, 0"
    table = f'.section .gcc_except_table, "a"; .Ltable:; .byte 255, 255, 1, 4; {sites}; '
    opening = ".cfi_personality 0, personality; .cfi_lsda 0, .Ltable"
    new = shared(function("f", body, opening=opening) + table)
    assert new.count("idiv") == count and not caplog.text


@pytest.mark.parametrize(("near", "chains"), [("jz", True), ("jmp", True), ("jnz", False)])
def test_a_far_branch_goes_by_way_of_a_near_one(near, chains, caplog):
    body = f"jz .L1; call a; js .L2; {near} .L1; .L2:; {FILLER}; .L1:"
    assert (".Lshared" in shared(function("f", body))) == chains and not caplog.text


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        (TWO, ".Lshared0:\nadd $1000, %eax\n", None),
        (TWO, "jmp\t.Lshared0", "jz\t.Lshared0"),
        (TWO, ".cfi_restore_state", ".cfi_def_cfa_offset 8"),
        (function("f", f"jz .L1; call a; jz .L1; {FILLER}; .L1:"), "jz\t.Lshared", "js\t.Lshared"),
    ],
    ids=["target", "condition", "rows", "chain"],
)
def test_a_corrupted_change_is_stopped(text, right, wrong, monkeypatch, caplog):
    spliced = tails._spliced

    def corrupted(file, changes):
        if wrong:
            changes = [(at, [each.replace(right, wrong) for each in new]) for at, new in changes]
        else:  # each new label comes a line too late
            changes = [(at or range(at.start + 1, at.start + 1), new) for at, new in changes]
        return spliced(file, changes)

    monkeypatch.setattr(tails, "_spliced", corrupted)
    assert shared(text) == text.replace("; ", "\n") and "final check fails" in caplog.text


def test_each_function_of_a_shared_entry_keeps_its_rows_in_the_analysis(tmp_path):
    (tmp_path / "f.s").write_text(shared(TWO))
    tool("as", "-L", tmp_path / "f.s", "-o", tmp_path / "f.o")
    assert all("RSP" in window.keeps for window in Built(tmp_path / "f.o").windows())


def test_opt_leaves_a_function_that_shares_its_entry():
    text = shared(function("f", "call a") + function("g", "call a", saved="rbp"))
    unit = read_unit(text.encode(), "f.s", "x64")
    assert text.count("startproc") == 1 and all(unit.decoded(name).irregular for name in "fg")


def test_a_relative_row_does_not_follow_a_restored_state_for_llvm(caplog):
    moves = "push $1; .cfi_adjust_cfa_offset 8; pop %rax; .cfi_adjust_cfa_offset -8; ret"
    first = function("f", "call abort").replace("pop %rbx; .cfi_def_cfa_offset 8; ret", "ud2")
    text = f".addrsig; {first} .type g, @function; g:; .cfi_startproc; {moves}; .cfi_endproc; "
    assert shared(text).count("startproc") == 2 and not caplog.text


def test_the_layout_can_be_kept(tmp_path):
    (tmp_path / "old.s").write_text(TWO.replace("; ", "\n"))
    mcsynth.rewrite_file(
        tmp_path / "old.s", tmp_path / "new.s", cost="size", keep_layout=True, timeout=5
    )
    assert (tmp_path / "new.s").read_text().count("startproc") == 2


@pytest.mark.parametrize("compiler", ["g++ -m32", "g++ -g", "clang++"])
def test_exceptions_unwind_through_shared_code(compiler, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(rounds, "SEARCHES", ())
    frames = "".join(
        f"[[gnu::noinline]] int f{n + 1}(int x, int y) {{ return f{n}(y, x) * x + y + {n}; }}"
        for n in range(12)
    )
    (tmp_path / "f.cc").write_text(f"""
        #include <cstdio>
        [[gnu::noinline]] int f0(int x, int y) {{ if (x + y > 4) throw x; return y; }} {frames}
        int main(int x, char **) {{
            for (int y = 0; y < 6; y++)
                try {{ std::printf("%d ", f12(x, y)); }} catch (int) {{ std::printf("%d!", y); }}
        }}
    """)
    old, new, outputs = tmp_path / "old.s", tmp_path / "new.s", []
    tool(*compiler.split(), "-Os", "-S", tmp_path / "f.cc", "-o", old)
    result = mcsynth.rewrite_file(old, new, cost="size")
    for source in old, new:
        tool(*compiler.split(), source, "-o", tmp_path / "run")
        outputs.append(tool(tmp_path / "run"))
    assert outputs[0] == outputs[1] and "!" in outputs[0] and "fails" not in caplog.text
    assert result.bytes_after < result.bytes_before - 200 and ".Lshared" in new.read_text()
    lines = old.read_text().splitlines()
    for each in result.findings:
        if re.match(r"j\w+ line", "".join(each.after)):
            assert lines[each.line - 1].split()[0] == each.before[0].split()[0]


def test_a_chained_branch_may_fall_to_an_access_of_a_thread_s_variable(caplog):
    body = f"jz .L1; mov %fs:t@tpoff, %ecx; jmp .L1; .L2:; {FILLER}; jnz .L2; .L1:"
    assert "jz\t.Lshared" in shared(function("f", f"js .L2; {body}")) and not caplog.text


def test_a_branch_before_padding_does_not_cost_the_file_its_other_savings(caplog):
    far = f"jne .Lfar; .p2align 5; call b; jne .Lfar; {FILLER}; .Lfar:; call c"
    assert shared(TWO + function("h", far)).count("1000") == 1 and not caplog.text
