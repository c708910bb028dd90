"""Where windows are cut, and which code is left alone."""

import re

import pytest
from program.building import MODES, SOURCES, Built, assemble, function, tool

from mcsynth.formats.binary import load_binary
from mcsynth.program.analysis import analyse

FIXED = ("-static", "-no-pie", "-Wl,-e,0")
THUNK = function("thunk", "mov ebx, [esp]; ret")


@pytest.mark.parametrize("isa", MODES)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    "placing", [("-fPIE", "-pie"), ("-fno-pie", "-no-pie")], ids=lambda p: p[1]
)
def test_every_label_in_a_table_is_an_entry_once_stripped(tmp_path, isa, compiler, placing):
    source, labelled, stripped = (tmp_path / name for name in ("code.s", "labelled", "stripped"))
    tool(compiler, MODES[isa], "-O2", placing[0], "-S", SOURCES / "switches.c", "-o", source)
    source.write_text(re.sub(r"\.addrsig.*", "", source.read_text()))
    tool("gcc", MODES[isa], placing[1], "-Wa,-L", "-Wl,--discard-none", source, "-o", labelled)
    tool("strip", labelled, "-o", stripped)
    labels = re.findall(r"\.(?:long|quad)\s+(\.L\w+)", source.read_text())
    known, analysis = Built(labelled), Built(stripped).analysis
    cases = {known.address(label) for label in labels}
    assert len(cases) >= 10
    assert cases <= set(analysis.entries.tolist())
    assert not any(map(analysis.doubt_at, cases))
    for site in analysis.sites(100):
        assert not any(site.address < case < site.address + site.size for case in cases)


@pytest.mark.parametrize("link", ["-shared", "-c"])
@pytest.mark.parametrize(
    ("taking", "entry"),
    [
        ("lea rax, [rip+.Lt]", ".quad {}-.Lt"),
        ("lea rax, [rip+.Lt]", ".long {}-."),
        ("movabs rax, offset .Lt@GOTOFF", ".long {}-.Lt"),
    ],
)
def test_cases_that_others_run_into_are_entries(tmp_path, taking, entry, link):
    cases = [f".L{number}" for number in range(4)]
    body = "".join(f"{case}: add eax, 1000;" for case in cases)
    text = function("f", f"lea rbx, [rip+_GLOBAL_OFFSET_TABLE_]; {taking}; jmp rax; {body} ret")
    table = "; ".join(map(entry.format, cases))
    built = assemble(tmp_path, f"{text}.section .rodata; .Lt: {table}", "x64", [link])
    assert built.texts().count("add eax, 0x3e8") == len(cases)


@pytest.mark.parametrize("isa", MODES)
def test_landing_pads_and_unwinding_agree_with_the_compiler(tmp_path, isa):
    source, program = tmp_path / "code.s", tmp_path / "code"
    linking = "-shared", "-nostdlib", "-Wa,-L", "-Wl,--discard-none"
    tool(
        "g++", MODES[isa], "-O2", "-DROUNDS=9", "-fPIC", "-S", SOURCES / "throws.cpp", "-o", source
    )
    tool("gcc", MODES[isa], *linking, source, "-o", program)
    built = Built(program)
    pads = {built.address(pad) for pad in re.findall(r"uleb128 (\.L\d+)-", source.read_text())}
    found = {site.landing for frame in built.binary.frames for site in frame.call_sites}
    assert pads == found - {0} and pads <= set(built.analysis.entries.tolist())
    assert not any(map(built.analysis.doubt_at, pads))
    table = tool("readelf", "--debug-dump=frames-interp", program)
    rows = {int(address, 16) for address in re.findall(r"^([0-9a-f]+) [er].p\+", table, re.M)}
    assert len(rows) > 10
    for site in built.analysis.sites(100):
        assert not any(site.address < row < site.address + site.size for row in rows)


@pytest.mark.parametrize(
    ("body", "others", "link", "wanted"),
    [
        ("inc eax; 1: inc ecx; jz 1b; ret", "", FIXED, ["inc eax", "inc ecx"]),
        ("inc eax; .La: inc ecx; ret", "", FIXED, ["inc eax; inc ecx"]),
        ("inc eax; named: inc ecx; ret", "", FIXED, ["inc eax", "inc ecx"]),
        ("inc eax; .La: inc ecx; ret", ".text; jmp .La", FIXED, ["inc eax", "inc ecx"]),
        ("inc eax; .La: inc ecx; ret", ".data; .byte 1; .long .La", FIXED, ["inc eax", "inc ecx"]),
        ("inc eax; .La: inc ecx; ret", ".data; .long .La", ["-shared"], ["inc eax", "inc ecx"]),
        ("inc eax; .La: inc ecx; ret", ".text; .long .La", FIXED, ["inc eax", "inc ecx"]),
        ("inc eax; lock inc dword ptr [ecx]; mov eax, gs:0; ret", "", FIXED, ["inc eax"]),
        ("inc eax; mov ecx, [outside]; inc edx; ret", "", ["-shared"], ["inc eax", "inc edx"]),
        ("mov eax, gs:0x14; mov [esp], eax; xor eax, eax; inc ecx; ret", "", FIXED, ["inc ecx"]),
        ("inc eax; ret", '.section .gopclntab, "a"; .long 1', FIXED, []),
        ("inc eax; ret", '.section .go.buildinfo, "a"; .long 1', FIXED, []),
        ("inc eax; or dword ptr [esp+8], 0; xor dword ptr [esp], 0; ret", "", FIXED, ["inc eax"]),
        ("inc eax; sub esp, 4096; mov dword ptr [esp], 0; ret", "", FIXED, ["inc eax"]),
        ("inc eax; add eax, offset f; jmp eax", "", FIXED, []),
        ("inc eax; lea esi, [esi]; inc ecx; ret", "", FIXED, ["inc eax", "inc ecx"]),
        (
            "call thunk; add ebx, offset _GLOBAL_OFFSET_TABLE_; inc eax; ret",
            THUNK,
            ["-shared"],
            ["inc eax", "mov ebx, dword ptr [esp]"],
        ),
        (
            "call thunk; add ebx, offset .Lt - .; add ebx, [ebx + 4*ecx + 4]; jmp ebx;"
            ".La: inc eax; .Lb: inc ecx; mov edx, [ebx + 0x7000000]; ret",
            f"{THUNK}.section .rodata; .Lt: .long .La - .Lt, .Lb - .Lt",
            ["-shared"],
            [
                "add ebx, dword ptr [ebx+ecx*4+4]",
                "inc eax",
                "inc ecx; mov edx, dword ptr [ebx+0x7000000]",
                "mov ebx, dword ptr [esp]",
            ],
        ),
        (
            "call 1f; 1: pop ebx; add ebx, offset _GLOBAL_OFFSET_TABLE_ + 1; inc eax; ret",
            "",
            ["-c"],
            ["inc eax"],
        ),
        (
            ".cfi_startproc; inc eax; push ebx; .cfi_def_cfa_offset 8; inc ecx;"
            ".cfi_offset ebx, -8; inc ebx; inc edx; ret; .cfi_endproc",
            "",
            FIXED,
            ["inc eax; push ebx", "inc ecx", "inc ebx; inc edx"],
        ),
        (
            ".cfi_startproc; inc eax; .cfi_undefined edi; inc ecx; ret; .cfi_endproc",
            ".cfi_sections .debug_frame",
            ["-c"],
            ["inc eax", "inc ecx"],
        ),
    ],
)
def test_cuts(tmp_path, body, others, link, wanted):
    opening, closing = (others, "") if others.startswith(".cfi") else ("", others)
    assert (
        assemble(tmp_path, f"{opening}\n{function('f', body)}{closing}", link=link).texts()
        == wanted
    )


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("mov eax, 0; ret; .long 0xb8, 0xc300", "unreached"),
        ("mov eax, [rip + 1f]; call abort; 1: mov eax, 0; ret", "data"),
        ("lea rax, [rip + 1f]; add rax, rcx; jmp rax; 1: inc eax; inc eax; ret", "taken"),
        ("jz 1f + 1; 1: lock inc dword ptr [rdi]; mov eax, 0; ret", "within an instruction"),
        ("mov eax, 0; .byte 0x06; ret", "undecodable"),
        ("mov eax, 0; .byte 0xb8", "undecodable"),
        ("call 1f; 1: pop rax; mov ecx, 0; jmp rax", "its own address"),
    ],
)
def test_a_function_in_doubt_is_left_and_counted(tmp_path, body, reason):
    built = assemble(tmp_path, function("f", body) + function("g", "inc edx; ret"), "x64")
    doubt = built.analysis.doubt_at(built.address("f"))
    assert reason in doubt
    assert built.texts() == ["inc edx"]
    assert built.analysis.instructions == sum(built.analysis.left.values()) + 1


def test_bytes_outside_functions_are_left(tmp_path):
    built = assemble(tmp_path, function("f", "ret") + "table: mov eax, 0; ret")
    assert not built.windows() and built.analysis.left["not known to be code"] == 2


def test_a_function_is_left_if_its_faults_throw(tmp_path):
    source = tmp_path / "code.cpp"
    source.write_text("int f(int *p) { try { return *p; } catch (...) { return 1; } }")
    tool("g++", "-O2", "-c", "-fnon-call-exceptions", source, "-o", tmp_path / "code.o")
    built = Built(tmp_path / "code.o")
    assert "throws" in built.analysis.doubt_at(built.address("_Z1fPi"))


def test_a_fault_between_two_calls_may_throw(tmp_path):
    source = tmp_path / "code.cpp"
    source.write_text(
        "void g(); int f(int *p) { try { g(); *p = 77; g(); } catch (...) {} return 1; }"
    )
    tool("g++", "-O2", "-c", "-fnon-call-exceptions", source, "-o", tmp_path / "code.o")
    texts = Built(tmp_path / "code.o").texts()
    assert texts and not any("0x4d" in each for each in texts)


def test_windows_hold_no_address(tmp_path):
    body = "mov eax, [rip + counter]; add dword ptr [rip + counter + 4], 1; ret"
    text = function("f", body) + function("g", body) + ".data; counter: .quad 0"
    built = assemble(tmp_path, text, "x64")
    first, second = built.windows()
    target = built.address("counter")
    assert first == second
    assert re.findall(r"origin\+(\w+)", built.texts()[0]) == [hex(target), hex(target + 4)]


@pytest.mark.parametrize(
    ("isa", "body"),
    [
        ("x64", "add dword ptr [rip+cell+4], 1; mov rax, qword ptr [rip+outside@GOTPCREL]"),
        ("ia32", "lea eax, [ebx+cell@GOTOFF+4]; mov ecx, dword ptr [ebx+outside@GOT]"),
        ("ia32", "mov dword ptr [cell+4], offset outside+8; push offset f"),
    ],
)
def test_an_objects_windows_keep_their_symbols(tmp_path, isa, body):
    text = function("g", "ret") + function("f", f"{body}; ret") + ".data; .long 0; cell: .quad 0"
    built = assemble(tmp_path, text, isa, ["-c"])
    [window] = built.windows()
    assert window.program == built.binary.isa.codec.parse(body.replace("; ", "\n"), "").program
    assert not list(analyse(load_binary(built.data, ""), in_place=True).sites(9))


def test_sequences_that_the_linker_relaxes_stay(tmp_path):
    body = (
        "inc edx; lea rdi, [rip + x@tlsgd]; movabs rax, offset __tls_get_addr@pltoff;"
        "add rax, rbx; call rax; mov rax, [rip + x@gottpoff]; inc ecx; ret"
    )
    assert assemble(tmp_path, function("f", body), "x64", ["-c"]).texts() == ["inc edx", "inc ecx"]


@pytest.mark.parametrize(
    ("body", "frame"),
    [
        ("push ebp; mov ebp, esp; inc eax; call g; inc ecx; leave; ret", ("EBP", "ESP")),
        ("push ebp; mov ebp, esp; mov ebp, eax; call g; inc ecx; pop ebp; ret", ()),
        ("jz 1f; mov ebp, esp; 1: call g; inc ecx; ret", ()),
        ("push eax; mov ecx, [esp+8]; call g; pop ecx; ret", ("ESP",)),
        ("lea eax, [esp+4]; call g; inc ecx; ret", ()),
        ("pdep eax, ecx, edx; pext eax, ecx, edx; ret", ("ESP",)),
        ("push esp; call g; pop ecx; ret", ()),
        ("movd xmm0, esp; inc ecx; ret", ()),
        ("push ebp; mov ebp, esp; push ebp; call g; leave; ret", ()),
        ("1: inc ecx; ret; .size f, . - f; .type cold, @function; cold: jmp 1b", ()),
        (".cfi_startproc; mov ebp, esp; call g; inc ecx; ret; .cfi_endproc", ()),
        (
            ".cfi_startproc; mov ebp, esp; .cfi_def_cfa_register ebp; inc ecx; ret; .cfi_endproc",
            ("EBP", "ESP"),
        ),
    ],
)
def test_which_registers_point_into_a_private_frame(tmp_path, body, frame):
    body, _, cold = body.partition(".size f, . - f;")
    built = assemble(tmp_path, f".globl f; {function('f', body)}{cold}", link=["-c"])
    assert built.windows()[-1].frame == frame
