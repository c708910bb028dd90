"""Patched programs are run on the real processor."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from mcsynth import InputError, patch
from mcsynth.machine import find_isa
from mcsynth.patching.code import PatchCode
from mcsynth.patching.segment import NewSegments

COUNT = "inc dword ptr [calls]"
INDEX = {"ia32": "(load32 Mem (bvadd ESP #x00000004))", "x64": "EDI"}
COUNTER = {"ia32": "EIP'", "x64": "RIP'"}
both = pytest.mark.parametrize("isa", ["ia32", "x64"])
all_kinds = pytest.mark.parametrize("kind", ["pie", "fixed"])


@both
@all_kinds
def test_a_snippet_runs_at_each_match_and_patches_add_up(compiled, isa, kind):
    program = compiled(isa, kind).patch(match="call malloc", before=COUNT)
    assert program.run(5, 2) == "15 2 1 3"
    for calls in 6, 9:
        program = program.patch(at="divide", before="add dword ptr [calls], 3")
        assert program.run(5, 2) == f"15 2 1 {calls}"


@both
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("flags", [(), ("-O0", "-fcf-protection")])
def test_each_instruction_can_move(compiled, isa, when, flags):
    """Calls, thunks, jumps and relative operands among them, with live flags in between."""
    program = compiled(isa, "pie", *flags)
    listing = subprocess.check_output(
        ["objdump", "--disassemble=sign", "--no-show-raw-insn", program.path], text=True
    )
    rows = [line.split() for line in listing.splitlines() if ":\t" in line]
    rows = [row for row in rows if when == "before" or row[1] not in ("ret", "jmp")]
    places = [row[0] for row in rows if "nop" not in row[1] and "0x0(" not in row[-1]]
    *text, calls = program.patch(at=places, **{when: COUNT}).run(-3, 2).split()
    assert text == ["negative", "15", "-1", "-1"]
    assert 6 <= int(calls) <= len(places)


@both
@all_kinds
def test_a_spec_leaves_through_the_program_counter(compiled, isa, kind):
    spec = f"(assert (= |{COUNTER[isa]}| (ite (bvuge {INDEX[isa]} #x00000006) fail next)))"
    program = compiled(isa, kind).patch(at="lookup", before=spec)
    assert (program.run(5, 2), program.run(6, 2)) == ("15 2 1 0", 7)


@both
def test_a_stripped_program_checks_its_own_bytes(compiled, isa):
    whole = compiled(isa)
    divide, run, fail = map(whole.address, ("divide", "run", "fail"))
    data, digits = whole.path.read_bytes(), 8 if isa == "ia32" else 16
    word = int.from_bytes(data[divide : divide + 4], "little")
    intact = f"(= (load32 Mem #x{divide:0{digits}x}) #x{word:08x})"
    spec = f"(assert (= |{COUNTER[isa]}| (ite {intact} next #x{fail:0{digits}x})))"
    program = whole.stripped().patch(at=f"{run:x}", before=spec)
    assert program.run(5, 2) == "15 2 1 0"
    assert program.stripped().run(5, 2) == "15 2 1 0"
    data = bytearray(program.path.read_bytes())
    data[divide] = 0xC3
    program.path.write_bytes(data)
    assert program.run(5, 2) == 7


@both
def test_a_shared_library(compiled, isa, tmp_path):
    library = compiled(isa, "", "-shared", "-fPIC", "-DLIBRARY", "-Wl,-soname,liblookup.so")
    (main := tmp_path / "main.c").write_text("int run(int, int); int main() { return run(9, 0); }")
    user = compiled(isa, "pie", str(library.path), source=str(main))
    divisor = {"ia32": "dword ptr [esp+8]", "x64": "esi"}[isa]
    guard = f"cmp {divisor}, 0; jne next; mov eax, 77; ret"
    shutil.copy(library.patch(at="divide", before=guard).path, tmp_path / "liblookup.so")
    assert user.run(LD_LIBRARY_PATH=str(tmp_path)) == "11 77 1 0"


@both
def test_a_function_is_replaced_or_followed(compiled, isa):
    program = compiled(isa)
    replaced = program.patch(at="sign", instead="(assert (= |EAX'| #x0000002a))")
    assert replaced.run(-1, 1) == "17 -1 42 0"
    assert replaced.result.edits[0].in_place
    assert replaced.path.stat().st_size == program.path.stat().st_size
    assert program.patch(at="sign", after="add eax, 10").run(-1, 1) == "negative\n17 -1 9 0"


@both
def test_a_spec_with_memory_and_two_decisions(compiled, isa):
    bump = "(assert (= |Mem'| (store32 Mem calls (bvadd (load32 Mem calls) #x00000001))))"
    odd = f"(or (= {INDEX[isa]} #x00000001) (= {INDEX[isa]} #x00000003))"
    program = compiled(isa).patch(
        at="lookup", before=f"{bump} (assert (= |{COUNTER[isa]}| (ite {odd} fail next)))"
    )
    assert [program.run(index, 1) for index in (1, 2, 3)] == [7, "12 2 1 1", 7]


LIVE_FLAGS = "mov eax, 5; mov ecx, 5; cmp eax, ecx; site: sete al; movzx eax, al; ret"
RED_ZONE = "mov qword ptr [rsp-8], 9; mov ecx, 1; site: mov eax, [rsp-8]; add eax, ecx; ret"
LOOP = "xor eax, eax; mov ecx, 4; 1: add eax, 2; site: loop 1b; ret"
OWN_PLACE = (
    "site: call 1f; 1: pop eax; add eax, 2f-1b; mov eax, [eax]; ret; .data; 2: .long 6; .text"
)
SHORT = (
    "mov eax, 3; test eax, eax; jz 1f; jnz site; site: inc eax; inc eax; 1: ret; .skip 8, 0x90; "
    "2: jmp 2b"
)


@pytest.mark.parametrize(
    ("isa", "body", "change", "status"),
    [
        ("ia32", LIVE_FLAGS, {"before": "add ecx, 1"}, 1),
        ("x64", LIVE_FLAGS, {"before": "add ecx, 1"}, 1),
        ("x64", LIVE_FLAGS, {"before": "cmp eax, 6"}, ""),
        ("x64", LIVE_FLAGS, {"instead": "xor eax, eax; add eax, 4"}, 4),
        ("ia32", LIVE_FLAGS, {"before": "(assert (= |ECX'| (bvxor ECX EAX)))"}, 1),
        ("ia32", LIVE_FLAGS, {"before": "(assert (= |EIP'| (ite (= EAX #x00000006) f next)))"}, 1),
        ("x64", RED_ZONE, {"before": "push rbx; mov ebx, [rsp+16]; lea ecx, [rcx+4]; pop rbx"}, 14),
        ("x64", RED_ZONE, {"before": "push 3; pop rcx"}, 12),
        ("x64", RED_ZONE, {"after": "add eax, [rsp-8]"}, 19),
        ("x64", LIVE_FLAGS, {"instead": ""}, 5),
        ("x64", SHORT, {"before": "add eax, 10"}, 15),
        ("x64", "site: mov eax, 1; add eax, 2; ret", {"instead": "mov eax, 5"}, 7),
        ("ia32", LOOP, {"before": "inc eax"}, 12),
        ("ia32", OWN_PLACE, {"before": "inc edx"}, 6),
    ],
)
def test_the_state_around_a_patch_is_intact(assembled, isa, body, change, status):
    assert assembled(isa, body).patch(at="site", **change).run() == status


FRAMED = (
    "test eax, eax; site: push rbx; .cfi_def_cfa_offset 16; mov eax, 1; jz inner; mov eax, 2; "
    "inner: pop rbx; .cfi_def_cfa_offset 8; last: ret"
)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"at": "site+2", "before": "nop"}, "it is inside `mov eax, 1`"),
        ({"at": "cell", "before": "nop"}, "no section of code"),
        ({"at": "sight", "before": "nop"}, "did you mean site"),
        ({"at": "site", "before": "nop", "expect": "55"}, "expected the bytes 55, found 53"),
        ({"at": "site+8..last", "instead": "nop"}, "control may enter the range"),
        ({"at": ["site..inner", "site+1"], "instead": "nop"}, "overlaps"),
        ({"at": "last", "after": "nop"}, "never goes on"),
        ({"at": "last", "instead": "nop"}, "run off its function's end"),
        ({"at": "site", "before": "jz inner"}, "expects 8 bytes more on the stack"),
        ({"at": "site", "instead": "nop"}, "expects 8 bytes more on the stack"),
        ({"at": "site", "before": "jz site+2"}, "no instruction starts"),
        ({"at": "site", "before": "inc dword ptr [f]"}, "cannot write 4 bytes"),
        ({"at": "site", "before": "push rbp; mov rbp, rsp; mov eax, [rbp+8]; pop rbp"}, "pushes"),
        ({"at": "site", "before": "(assert (= |RIP'| RAX))"}, "give RIP' as an address"),
        ({"at": "site", "before": "(assert (= |RAX'| next))"}, "next can only be"),
        ({"at": "site", "before": "1: dec ecx; jnz 1b"}, "closes a loop"),
        ({"match": "idiv", "before": "nop"}, "no instruction matches"),
    ],
)
def test_what_is_not_safe_is_refused(assembled, arguments, reason):
    with pytest.raises(InputError, match=reason):
        assembled("x64", FRAMED).patch(**arguments)


def test_where_entries_may_be_unknown_only_the_instruction_is_overwritten(assembled):
    body = (
        "lea rdx, [rip+1f]; add rdx, 2; site: mov eax, 1; jmp rdx; 1: inc eax; inc eax; last: ret"
    )
    program = assembled("x64", body)
    assert program.patch(at="site", after="add eax, 4").run() == 6
    with pytest.raises(InputError, match="too short for a jump"):
        program.patch(at="last", before="inc eax")


@pytest.mark.parametrize("unwinds", [True, False])
@pytest.mark.parametrize("code", ["jc _start", "jnc next; ret"])
def test_only_outside_a_frame_can_a_patch_return_or_go_to_a_function(assembled, unwinds, code):
    program = assembled("x64", FRAMED, unwinds)
    assert not program.patch(at="site", before=code).result.edits[0].cautions
    with pytest.raises(InputError, match="which expects"):
        program.patch(at="site+1", before=code)


def test_each_exit_has_its_own_stack_depth(assembled):
    program, code = assembled("x64", FRAMED), "bt esp, 0; jc next; mov eax, 9; pop rbx; {}ret"
    assert program.patch(at="site+1", before=code.format("")).run() == 9
    with pytest.raises(InputError, match="8 bytes more"):
        program.patch(at="site+1", before=code.format("pop rcx; "))


def test_an_exit_that_no_table_confirms_is_pointed_out(assembled):
    [edit] = assembled("x64", FRAMED, False).patch(at="site+1", before="jc inner").result.edits
    assert "nothing confirms" in edit.cautions[0]


@pytest.mark.parametrize("change", [{"instead": "mov eax, 1"}, {"before": "jnc next; ret"}])
def test_a_function_that_pops_its_arguments_gets_no_plain_return(assembled, change):
    with pytest.raises(InputError, match="returns by `ret 4`"):
        assembled("ia32", "mov eax, 5; ret 4").patch(at="f", **change)


def test_what_foreign_tables_know_by_address_stays(assembled):
    program = assembled(
        "x64",
        "calling: call g; loading: mov eax, [rip+cell]; plain: mov eax, 3; g: ret; "
        '.section .gopclntab, "a"; .long 1; .text',
    )
    for site in "calling", "loading":
        with pytest.raises(InputError, match="gopclntab"):
            program.patch(at=site, before="inc ecx")
    assert program.patch(at="plain", after="inc eax").run() == 4


def test_foreign_tables_keep_a_patch_that_pushes_out_of_place(assembled):
    program = assembled("ia32", 'site: mov eax, 3; ret; .section .gopclntab, "a"; .long 1; .text')
    pushing = program.patch(at="site", instead="push 4; pop eax")
    assert (pushing.run(), pushing.result.edits[0].in_place) == (4, False)


def test_a_call_to_an_unusual_thunk_does_not_move(assembled):
    program = assembled(
        "ia32",
        "site: call 1f; add ecx, offset _GLOBAL_OFFSET_TABLE_; mov eax, [ecx+cell@GOTOFF]; ret; "
        "1: nop; mov ecx, [esp]; ret",
    )
    with pytest.raises(InputError, match="learns its own address"):
        program.patch(at="site", before="inc eax")


@pytest.mark.parametrize("jump", ["xbegin 1f", "jecxz 1f; nop dword ptr [rax]"])
def test_an_unusual_jump_does_not_move(assembled, jump):
    program = assembled("x64", f"site: {jump}; 1: ret")
    with pytest.raises(InputError, match="unusual kind of jump"):
        program.patch(at="site", before="inc eax")


def test_a_site_without_room_is_refused(assembled):
    program = assembled("ia32", "jz site; jc 1f; site: inc eax; 1: ret")
    with pytest.raises(InputError, match="no room for a jump"):
        program.patch(at="site", before="inc eax")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda patch_code: replace(patch_code, frame=replace(patch_code.frame, saves_flags=False)),
        lambda patch_code: replace(patch_code, frame=replace(patch_code.frame, skipped=0)),
        lambda patch_code: replace(patch_code, body=patch_code.body[:1] + patch_code.body[2:]),
    ],
    ids=["flags", "red zone", "exit"],
)
def test_wrong_code_is_not_written(assembled, monkeypatch, tmp_path, spoil):
    program, honest = assembled("x64", LIVE_FLAGS), PatchCode.bytes_at
    elsewhere = program.address("site")
    monkeypatch.setattr(
        PatchCode, "bytes_at", lambda self, at: honest(self if at == elsewhere else spoil(self), at)
    )
    result = patch(program.path, tmp_path / "new", at="site", before="cmp eax, 9; je f")
    assert (result.status, (tmp_path / "new").exists()) == ("undecided", False)
    assert "was not proved" in result.message


MOVED = (
    "mov eax, 3; cmp eax, 3; site: jne 1f; add eax, [rip+cell]; call g; 1: add eax, 0x100; ret; "
    "g: inc eax; ret"
)


def off_by_one(index):
    """Return a function that changes one byte of some code."""
    return lambda data: data[:index] + bytes([data[index] ^ 1]) + data[index:][1:]


@pytest.mark.parametrize(
    ("site", "method", "spoil"),
    [
        ("site", "moved", off_by_one(1)),  # the branch's condition
        ("site+2", "moved", off_by_one(-4)),  # the address of the load
        ("site+2", "moved", lambda data: data + bytes.fromhex("660fefc9")),  # pxor xmm1, xmm1
        ("site+2", "moved", lambda data: data + bytes.fromhex("4889442498")),  # into the red zone
        ("site+2", "moved", lambda data: b"\x90"),
        ("site+8", "moved", off_by_one(-4)),  # the callee
        ("site+8", "moved", lambda data: data + b"\xf9"),  # stc, after the call
        ("site+2", "detour", lambda data: off_by_one(-4)(data) if len(data) > 2 else data),
    ],
)
def test_wrongly_moved_code_is_not_written(assembled, monkeypatch, tmp_path, site, method, spoil):
    program, patching = assembled("x64", MOVED), type(find_isa("x64").patching())
    assert program.patch(at=site, before="inc ecx").run() == 4
    honest = getattr(patching, method)
    monkeypatch.setattr("mcsynth.patching.layout._MOST_NEIGHBOURS", int(site == "site"))
    monkeypatch.setattr(patching, method, lambda *given: spoil(honest(*given)))
    result = patch(program.path, tmp_path / "new", at=site, before="inc ecx")
    assert (result.status, (tmp_path / "new").exists()) == ("undecided", False)
    assert "the code that moved" in result.message


@pytest.mark.parametrize(("old", "reason"), [("ffc1", "not the one"), ("ffc0c3", "has changed")])
def test_what_goes_wrong_in_writing_the_file_is_seen(assembled, monkeypatch, old, reason):
    program, honest, old = assembled("x64", MOVED), NewSegments.added_to, bytes.fromhex(old)
    monkeypatch.setattr(
        NewSegments, "added_to", lambda *given: honest(*given).replace(old, off_by_one(1)(old))
    )
    assert reason in patch(program.path, at="site+2", before="inc ecx", dry_run=True).message


def test_the_command(assembled, tmp_path):
    program, new = assembled("x64", LIVE_FLAGS), tmp_path / "new"
    program.path.chmod(0o750)

    def run(*more):
        words = [sys.executable, "-m", "mcsynth", "patch", program.path, "--at", "site", *more]
        return subprocess.run([*words, "-o", new], capture_output=True, text=True, check=True)

    shown = run("--instead", "mov al, 8", "--dry-run", "--expect", "0f 94").stdout
    assert "in place" in shown and "sete al" in shown and not new.exists()
    record = json.loads(run("--instead", "mov al, 8", "--json").stdout)
    assert record["sites"] == [program.address("site")]
    assert (subprocess.call([new]), new.stat().st_mode & 0o777) == (8, 0o750)


def test_what_feeds_a_patch_through_dead_code_is_not_scratch(assembled):
    body = (
        "mov edx, 7; xor ecx, ecx; xor eax, eax; mov ebx, 2; 1: site: add eax, 0x100; "
        "mov ecx, edx; dec ebx; jnz 1b; xor edx, edx; xor ecx, ecx; ret"
    )
    square = "(assert (= |EAX'| (bvadd EAX (bvmul ECX ECX))))"
    patched = assembled("ia32", body).patch(at="site", before=square)
    assert "EDX" not in patched.result.edits[0].scratch
    assert patched.run() == 49
