"""Encoding, decoding and printing, over the whole form table and at the libraries' traps."""

import subprocess
import sys
from dataclasses import replace
from random import Random

import lief
import pytest
from instances import instance, outcomes, state_for

from mcsynth.errors import InputError
from mcsynth.machine import Address, Code, Cpu, Relocation, find_isa
from mcsynth.term import const, symbol, var

X86 = ["ia32", "x64"]
TARGETS = [*X86, "ppc32", "aarch64"]
HEADERS = {"intel": ".intel_syntax noprefix\n", "att": ""}


def one_of_each_form(isa, seed):
    random = Random(seed)
    return tuple(instance(random, form) for form in isa.forms)


def same_meaning(isa, first, second):
    if first == second:
        return True
    states = [state_for(Random(seed), isa) for seed in range(4)]
    return outcomes(Cpu(isa).run([first]), states) == outcomes(Cpu(isa).run([second]), states)


def text_section(path):
    binary = lief.parse(str(path))
    return bytes(binary.get_section(".text").content)


@pytest.mark.parametrize("name", TARGETS)
def test_bytes_and_text_lead_back_to_the_instruction(name):
    isa = find_isa(name)
    program = one_of_each_form(isa, 1)
    code = isa.codec.encode(program)
    for meant, got in zip(program, isa.codec.decode(code).program, strict=True):
        assert got.form in isa.forms
        assert same_meaning(isa, meant, got), isa.codec.format(meant)
    for syntax in HEADERS:
        text = "\n".join(isa.codec.format(each, syntax) for each in program)
        read = isa.codec.parse(text, syntax).program
        assert all(same_meaning(isa, *pair) for pair in zip(program, read, strict=True))
        assert name == "aarch64" or isa.codec.encode(read) == code  # one text, several words


@pytest.mark.parametrize("name", X86)
@pytest.mark.parametrize("syntax", HEADERS)
def test_gas_reads_what_is_printed_and_finds_nothing_shorter(name, syntax, gas):
    isa = find_isa(name)
    program = one_of_each_form(isa, syntax)
    text = "\n".join(isa.codec.format(each, syntax) for each in program)
    theirs = isa.codec.sweep(text_section(gas(isa, HEADERS[syntax] + text)))
    for meant, (_, size, got) in zip(program, theirs, strict=True):
        assert same_meaning(isa, meant, got), isa.codec.format(meant)
        assert len(isa.codec.encode((meant,)).data) <= size, isa.codec.format(meant)


@pytest.mark.parametrize("name", X86)
@pytest.mark.parametrize("options", ["", "-Mintel", "--no-show-raw-insn", "-Msuffix"])
def test_objdump_reads_the_bytes_as_we_do(name, options, tmp_path):
    isa = find_isa(name)
    code = isa.codec.encode(one_of_each_form(isa, options))
    (tmp_path / "code").write_bytes(code.data)
    machine = "i386" if name == "ia32" else "i386:x86-64"
    command = f"objdump -D -w -b binary -m {machine} {options} code".split()
    try:
        listing = subprocess.check_output(command, cwd=tmp_path, text=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs objdump for x86")
    text = "\n".join(line.split("\t")[-1] for line in listing.splitlines() if "\t" in line)
    theirs = isa.codec.parse(text, "listing").program
    for ours, got in zip(isa.codec.decode(code).program, theirs, strict=True):
        assert same_meaning(isa, ours, got), isa.codec.format(ours)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("ia32", "mov eax, 10", "b80a000000"),
        ("ia32", "push 0xff80", "6880ff0000"),
        ("ia32", "push 0xffff; push -1", "68ffff0000 6aff"),
        ("ia32", "add eax, 0xffffffff; and eax, 0xfffffff0", "83c0ff 83e0f0"),
        ("ia32", "add bx, 0xffff", "6683c3ff"),
        ("ia32", "lea eax, [ebx+esp]", "8d041c"),
        ("ia32", "lea eax, [ebx*2]", "8d041b"),
        ("ia32", "lea eax, [ebp+ebx]", "8d042b"),
        ("ia32", "mov dword ptr [0x6e4f2d1c], 0x7a5b3c1d", "c705 1c2d4f6e 1d3c5b7a"),
        ("x64", "mov rax, 1", "b801000000"),
        ("x64", "mov rax, 0xffffffff; mov rax, -1", "b8ffffffff 48c7c0ffffffff"),
        ("x64", "mov rax, 0x100000000", "48b8 0000000001000000"),
        ("x64", "mov ecx, [0x10]", "8b0c25 10000000"),
        ("x64", "xchg eax, eax", "87c0"),
        ("x64", "xchg r8, rax", "4990"),
    ],
)
def test_encodings(name, text, expected):
    codec = find_isa(name).codec
    assert codec.encode(codec.parse(text, "").program) == Code(bytes.fromhex(expected))


def test_operands_that_fit_no_form_never_reach_keystone():
    isa = find_isa("x64")
    move, add, load = isa.codec.parse("mov al, cl; add rax, 1; mov eax, [rbx]", "").program
    rax, rbx = isa.by_name["RAX"], isa.by_name["RBX"]
    for instruction in (
        replace(move, operands=(isa.by_name["AH"], isa.by_name["SIL"])),  # would end the process
        replace(add, operands=(rax, const(1 << 31, 64))),
        replace(add, operands=(rax, symbol("far", 64))),
        replace(add, operands=(rax, var("hole", 64))),
        replace(load, operands=(load.operands[0], Address(32, symbol("far", 64), rbx))),
    ):
        with pytest.raises(InputError):
            isa.codec.encode((instruction,))


@pytest.mark.parametrize(
    ("name", "data", "named"),
    [
        ("ia32", "666aff", "push"),
        ("ia32", "66c9", "leave"),
        ("ia32", "660fc8", "bswap"),
        ("ia32", "66c3", "ret"),
        ("ia32", "c3 90", "ret"),
        ("ia32", "f00118", "lock add"),
        ("ia32", "f3a4", "rep movsb"),
        ("ia32", "f301d8", "add"),
        ("ia32", "f390", "pause"),
        ("ia32", "f30f1efb", "endbr32"),
        ("ia32", "65a114000000", "gs"),
        ("ia32", "67a11400", "mov"),
        ("ia32", "8cd8", "ds"),
        ("ia32", "1e", "ds"),
        ("ia32", "0f20c0", "cr0"),
        ("ia32", "90 ffff 90", "offset 1"),
        ("ia32", "90 b801", "offset 1"),
        ("x64", "678b03", "mov"),
        ("x64", "486601d8", "add"),
        ("x64", "63c3", "63c3"),
        ("x64", "a10000000001000000", "movabs"),
    ],
)
def test_what_is_not_modelled_is_named(name, data, named):
    with pytest.raises(InputError, match=named):
        find_isa(name).codec.decode(Code(bytes.fromhex(data)))


@pytest.mark.parametrize("name", X86)
def test_padding_is_no_ops(name):
    codec = find_isa(name).codec
    for size in range(20):
        program = codec.decode(Code(codec.padding(size))).program
        assert len(codec.padding(size)) == size
        assert [each.form.mnemonic for each in program] == ["nop"] * -(-size // 9)


def test_a_sweep_goes_on_past_what_it_cannot_model():
    codec = find_isa("ia32").codec
    found = list(codec.sweep(bytes.fromhex("b801000000 ebfe ff ff30") * 1000, 0x100))
    texts = [(at, size, each and codec.format(each)) for at, size, each in found[:4]]
    assert texts == [
        (0x100, 5, "mov eax, 1"),
        (0x105, 2, None),
        (0x107, 1, None),
        (0x108, 2, "push dword ptr [eax]"),
    ]
    assert [each[1:] for each in found] == [each[1:] for each in found[:4]] * 1000


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ia32", "mov dword ptr [ebx+x@GOTOFF+4], offset y-8; push offset .LC0; inc byte ptr [x]"),
        ("ia32", 'mov eax, dword ptr ["a b"]'),
        ("ia32", ".att_syntax; movl byte, %eax; .intel_syntax noprefix"),
        ("ia32", ".att_syntax; movl $1, si; .intel_syntax noprefix"),
        ("x64", "mov dword ptr [rip+x+4], 7; movabs rax, offset y; mov rax, offset y"),
        ("x64", "mov eax, offset y+1; mov eax, dword ptr [rax*4+x]; mov al, byte ptr [x]"),
    ],
)
def test_symbols_pass_through_relocations_and_gas(name, text, gas):
    isa = find_isa(name)
    program = isa.codec.parse(text, "").program
    code = isa.codec.encode(program)
    assert isa.codec.decode(code).program == program
    assert "; ".join(map(isa.codec.format, program)) == text
    for syntax, header in HEADERS.items():
        printed = "\n".join(isa.codec.format(each, syntax) for each in program)
        binary = lief.parse(str(gas(isa, header + printed)))
        theirs = [each.address for each in binary.relocations]
        assert theirs == [each.offset for each in code.relocations]


@pytest.mark.parametrize("offset", [0, 1, 3, 9])
def test_a_relocation_must_cover_an_operand(offset):
    code = Code(bytes.fromhex("8b8300000000 90"), (Relocation(offset, 4, symbol("x", 32)),))
    with pytest.raises(InputError, match=r"relocation|modelled"):
        find_isa("ia32").codec.decode(code)


def test_an_operand_that_counts_from_rip_keeps_its_target_when_moved():
    codec = find_isa("x64").codec
    load = codec.decode(Code(bytes.fromhex("8b05 10000000")), 0x1000).program
    nop = codec.parse("nop", "").program
    assert codec.encode(load, 0x1000) == Code(bytes.fromhex("8b05 10000000"))
    assert codec.encode(nop + load, 0x1002) == Code(bytes.fromhex("90 8b05 0d000000"))


def test_only_an_exchange_with_memory_synchronizes():
    forms = [repr(form) for form in find_isa("ia32").forms if form.synchronizes]
    assert sorted(forms) == ["xchg m16, r16", "xchg m32, r32", "xchg m8, r8"]


def test_building_a_target_loads_no_library():
    script = "import sys; from mcsynth.isa.x86 import ia32; ia32(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"capstone", "keystone", "unicorn"} & set(loaded)
