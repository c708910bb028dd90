"""Code in the forms that users have it, and what stands around a function."""

import pytest

import mcsynth


@pytest.mark.parametrize(
    "text",
    [
        *("89d840", "89 D8 40\n", r"\x89\xd8\x40", r'b"\x89\xd8\x40"', "{0x89, 0xd8,\n 0x40};"),
        *(r"b'\x89\xd8@'", "089h, 0D8h, 40h", 'bytes.fromhex("89d840")', "89d8; 40"),
        'code = b""\ncode += b"\\x89\\xd8\\x40"; /* two\n lines */',
        "89 d8 ; mov eax, ebx\n40 ; inc eax",
        "unsigned char f[] = {\n  0x89, 0xd8, 0x40\n};\nunsigned int f_len = 3;",
        'char code[] =\n  "\\x89\\xd8"  /* mov */\n  "\\x40";',
    ],
)
def test_hex_as_people_have_it(text):
    assert mcsynth.verify(b"\x89\xd8\x40", text).candidate.hex == "89d840"


@pytest.mark.parametrize(
    "dump",
    [
        "00401000 40 40 40",
        "00000000: 4040  @@",
        "000000 40\n000001",
        "0000 40 40",
        "1000 40 40\n1002 40",
    ],
)
def test_an_address_in_front_of_hex_is_not_taken_for_code(dump):
    with pytest.raises(mcsynth.InputError, match="may be an address"):
        mcsynth.lift(dump)


def test_pythons_bytes_may_hold_what_otherwise_separates():
    data = b"\x04{\x04 \x04,\x04#\x04;\x04\n\x04'"
    assert mcsynth.verify(data, repr(data)).candidate.data == data


@pytest.mark.parametrize(
    "text", ["[80, 88]", "{0x50, 88}", r'"\x04 \x40"', r'"\x6a\x4140"', "0x89d8"]
)
def test_hex_that_has_two_readings_is_refused(text):
    with pytest.raises(mcsynth.InputError, match="hex"):
        mcsynth.lift(text)


def test_hex_may_be_grouped_by_instruction():
    assert mcsynth.verify("8b442404 40 c3", "mov eax, [esp+4]; inc eax; ret")


@pytest.mark.parametrize(
    "function",
    [
        "f:\n\tendbr64\n\tmovl %ecx, %eax\n\tmovl %ecx, %eax\n\tret",
        "f: endbr64; mov eax, ecx; mov eax, ecx; ret",
        "0000000000001129 <f>:\n 1129:\tf3 0f 1e fa \tendbr64\n 112d:\t89 c8\tmov %ecx,%eax\n"
        " 112f:\t89 c8\tmov %ecx,%eax\n 1131:\tc3\tret",
    ],
)
def test_a_function_keeps_its_landing_mark(function):
    result = mcsynth.optimize(function, cost="length", max_cost=1, max_bytes=8, pad=True)
    assert (result.hex, result.asm[0], result.best.label) == ("f30f1efa89c890c3", "endbr64", "f")
    assert mcsynth.verify(function, result.best.data)
    with pytest.raises(mcsynth.InputError, match="must start with endbr64"):
        mcsynth.verify(function, "mov eax, ecx; ret")


def test_a_landing_mark_counts_in_offsets_and_stands_only_first():
    [record] = mcsynth.optimize("endbr32; inc dword ptr [calls]", timeout=0).records()
    assert record["relocations"][0]["offset"] == 6
    for code in ("inc eax\nendbr32", "inc eax; endbr32"):
        with pytest.raises(mcsynth.InputError, match="endbr"):
            mcsynth.lift(code, isa="ia32")


def test_likely_accidents_are_remarked_on():
    assert "no instruction" in mcsynth.lift("").assumed
    assert "no slip for ebx" in mcsynth.lift("mov eax, [exb+4]").assumed
    assert not mcsynth.lift("mov eax, [table+4]").assumed


def test_bytes_that_another_target_reads_better_are_remarked_on():
    assert "--isa x64" in mcsynth.lift("48 89 f8").assumed
    assert not mcsynth.lift("48 89 f8", isa="ia32").assumed
    assert not mcsynth.lift("89 f8").assumed
    assert [mcsynth.lift(code).isa for code in ("f30f1efa c3", "7c632214 4e800020")] == [
        "x64",
        "ppc32",
    ]


def test_an_object_files_listing_without_relocations_is_remarked_on():
    listing = "f.o:  file format elf32-i386\n0:\tb8 10 00 00 00\tmov $0x10,%eax"
    assert "objdump -dr" in mcsynth.lift(listing).assumed
    assert "objdump -dr" in mcsynth.verify("mov eax, 16", listing).assumed


@pytest.mark.parametrize("function", ["f: mov eax, ecx; mov eax, ecx; ret 8", "89c8 89c8 c20800"])
def test_a_return_keeps_popping_its_arguments(function):
    result = mcsynth.optimize(function, cost="length", max_cost=1, max_bytes=5)
    assert (result.hex[-6:], result.asm[-1], result.best.lines("att")[-1]) == (
        "c20800",
        "ret 8",
        "ret $8",
    )
    assert mcsynth.verify(function, result)
    with pytest.raises(mcsynth.InputError, match="pops 0 bytes"):
        mcsynth.verify(function, "mov eax, ecx; ret")


@pytest.mark.parametrize(
    "function",
    [
        "f30f1efa 8b0510000000 c3",
        "1000:\tf3 0f 1e fa\tendbr64\n"
        "1004:\t8b 05 10 00 00 00\tmov 0x10(%rip),%eax\n100a:\tc3\tret",
    ],
)
def test_a_distance_from_the_program_counter_is_right_where_the_code_stood(function):
    assert mcsynth.optimize(function, timeout=0).hex == "f30f1efa8b0510000000c3"
    with pytest.raises(mcsynth.InputError, match="shifts its distances"):
        mcsynth.verify("8b0510000000 c3", function)


def test_a_function_is_picked_from_each_input_that_has_it():
    whole = "f: inc eax\n ret\ng: dec eax\n ret"
    assert mcsynth.verify(whole, "sub eax, 1", function="g")
    assert mcsynth.verify(whole, whole.replace("dec", "not"), function="f")
    assert not mcsynth.verify(whole, whole.replace("dec", "not"), function="g")


@pytest.mark.parametrize(
    "spec",
    ["(ASSERT (= eax' ebx))", "(assert (= EAX\u2019 EBX))", "; größer\r(assert (= EAX' EBX))"],
)
def test_a_spec_is_told_from_code_however_it_was_typed(spec):
    assert mcsynth.verify(spec, "mov eax, ebx")


@pytest.mark.parametrize(
    "code",
    [
        "nop\n" * 500_001,
        "nop;" * 500_001,
        "nop" + " " * 100_000 + "x",
        "90 " * 700_000,
        b"\x90" * 100_001,
    ],
    ids=["lines", "semicolons", "line", "hex", "instructions"],
)
def test_code_past_a_limit_is_refused(code):
    with pytest.raises(mcsynth.InputError, match="00,000"):
        mcsynth.lift(code, isa="ia32")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("TEXT main.f(SB) f.go\n  f.go:4\t0x47e000\t4801d8\tADDQ BX, AX", "Go's own"),
        ("main.f STEXT nosplit size=4\n\t0x0000 00000 (f.go:4)\tADDQ\tBX, AX", "Go's own"),
        ('#include "textflag.h"\nTEXT ·f(SB),NOSPLIT,$0-24\n\tRET', "Go's own"),
        ('.section .gnu.lto_f.0\n.ascii "x"\n.comm __gnu_lto_slim,1,1', "-flto"),
        ('; ModuleID = \'f.c\'\nsource_filename = "f.c"\ntarget triple = "x86_64"\n', "-flto"),
        ("f:\n\tadd r0, r0, #1\n\tbx lr", "32-bit Arm"),
        ("f:\n\taddw a0, a0, a1\n\tret", "RISC-V"),
        ("f:\n\tadd edi, 1\n\tjmp $crate::g", r"3: jmp .*leaves the code.*without demangling"),
    ],
)
def test_text_that_cannot_be_read_gets_its_real_cause(text, cause):
    with pytest.raises(mcsynth.InputError, match=cause):
        mcsynth.lift(text)


def test_a_demangled_name_elsewhere_does_not_change_the_syntax():
    assert mcsynth.verify("f: inc eax\n ret\ng: jmp $crate::h", "add eax, 1", function="f")


@pytest.mark.parametrize("scan", ["bsf", "bsr"])
def test_a_32_bit_scan_of_zero_may_clear_the_upper_half(scan):
    zero = {"isa": "x64", "scratch": "flags", "pre": "(= EBX #x00000000)"}
    assert mcsynth.verify("nop", f"{scan} eax, ebx", **zero).status == "refuted"
    assert mcsynth.verify("mov eax, eax", f"{scan} eax, ebx", **zero).status == "refuted"
    assert mcsynth.verify("nop", f"{scan} rax, rbx", **zero | {"pre": "(= RBX (_ bv0 64))"})
    assert mcsynth.verify("mov eax, 32", f"mov eax, 32; {scan} eax, ebx", **zero)
    assert not mcsynth.verify(f"mov eax, 32; {scan} eax, ebx", "mov rax, 0x100000020", **zero)


TWO_RETURNS = "f: test edi, edi; je 1f; mov eax, [rsi]; ret; 1: mov eax, [rdx]; ret"


@pytest.mark.parametrize(
    ("function", "data"),
    [
        (TWO_RETURNS, "85ff74038b06c38b02c3"),
        ("85ff74038b06c38b02c3", "85ff74038b06c38b02c3"),
        ("85ff0f8403000000 8b06c38b02c3", "85ff0f84030000008b06c38b02c3"),
        ("f: test edi, edi; je 2f; 1: mov eax, [rsi]; ret; 2: inc dword ptr [rdx]; jmp 1b",
         "85ff74038b06c3ff02ebf9"),
        ("f: test edi, edi; je 1f; mov eax, [rsi]; jmp 2f; 1: mov eax, [rdx]; 2: ret",
         "85ff74048b06eb028b02c3"),
        (TWO_RETURNS.replace("ret", "ret 8"), "85ff74058b06c208008b02c20800"),
    ],
)  # fmt: skip
def test_returns_are_counted_as_given_and_no_answer_is_larger(function, data):
    result = mcsynth.optimize(function, isa="x64", cost="size", timeout=0.2)
    assert result.original.hex == data and result.bytes <= len(data) // 2
    assert result.saving == len(data) // 2 - result.bytes
    for answer in result.best.asm, result.best.data:
        assert mcsynth.verify(function, answer, isa="x64").candidate.bytes <= result.bytes


def test_a_changed_function_keeps_its_early_returns():
    slow = TWO_RETURNS.replace("test edi, edi", "cmp edi, 0")
    result = mcsynth.optimize(slow, cost="size", max_cost=10, max_bytes=12, pad=True)
    assert result.asm.count("ret") == 2 and result.bytes == 12 and result.cost == 9
    assert mcsynth.verify(slow, result)


def test_clangs_text_for_windows_is_read():
    text = ".def @feat.00\n.endef\n.globl @feat.00\n.set @feat.00, 0\nf:\nleal 1(%rcx), %eax\nretq"
    assert "win64" in mcsynth.lift(text, function="f").assumed
