"""Vector instructions as bytes and as text, against gas and objdump."""

import subprocess
import sys
from functools import cache
from random import Random

import lief
import pytest
from instances import instance

from mcsynth.errors import InputError
from mcsynth.machine import Code, Relocation, find_isa
from mcsynth.term import symbol

HEADERS = {"intel": ".intel_syntax noprefix\n", "att": ""}


@cache
def sample(name):
    """Return one instruction of each form, as decoded, and their bytes."""
    isa, random = find_isa(name), Random(name)
    code = isa.codec.encode(tuple(instance(random, form) for form in isa.vector_forms()))
    return isa.codec.decode(code).program, code


@pytest.mark.parametrize("name", ["ia32", "x64"])
@pytest.mark.parametrize("syntax", HEADERS)
def test_gas_reads_what_is_printed_and_finds_nothing_shorter(name, syntax, gas):
    isa, (program, code) = find_isa(name), sample(name)
    assert tuple(each.form for each in program) == isa.vector_forms()
    text = "\n".join(isa.codec.format(each, syntax) for each in program)
    binary = lief.parse(str(gas(isa, HEADERS[syntax] + text)))
    theirs = Code(bytes(binary.get_section(".text").content))
    assert len(theirs.data) == len(code.data)
    assert isa.codec.encode(isa.codec.decode(theirs).program) == code


@pytest.mark.parametrize(
    ("name", "options"), [("ia32", "-Msuffix"), ("x64", ""), ("x64", "-Mintel")]
)
def test_objdump_reads_the_bytes_as_we_do(name, options, tmp_path):
    isa, (_, code) = find_isa(name), sample(name)
    (tmp_path / "code").write_bytes(code.data)
    machine = "i386" if name == "ia32" else "i386:x86-64"
    command = f"objdump -D -w -b binary -m {machine} {options} code".split()
    try:
        listing = subprocess.check_output(command, cwd=tmp_path, text=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs objdump for x86")
    text = "\n".join(line.split("\t")[-1] for line in listing.splitlines() if "\t" in line)
    assert isa.codec.encode(isa.codec.parse(text, "listing").program) == code


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("MOVDQA XMM0, XMMWORD PTR [RDI]", "movdqa xmm0, xmmword ptr [rdi]"),
        ("movups [rdi], xmm0", "movups xmmword ptr [rdi], xmm0"),
        ("vmovdqu ymm0, yword [rdi]", "vmovdqu ymm0, ymmword ptr [rdi]"),
        ("pxor xmm0, oword [rdi]", "pxor xmm0, xmmword ptr [rdi]"),
        ("comisd xmm0, mmword ptr [rax]", "comisd xmm0, qword ptr [rax]"),
        ("movq xmm0, rax", "movq xmm0, rax"),
        ("movd %rax, %xmm0", "movq xmm0, rax"),
        ("movq %xmm0, (%rdi)", "movq qword ptr [rdi], xmm0"),
        ("pmovmskb rax, xmm0", "pmovmskb eax, xmm0"),
        ("pinsrw xmm0, rax, 1", "pinsrw xmm0, eax, 1"),
        ("pshufd $-1, %xmm1, %xmm0", "pshufd xmm0, xmm1, 0xff"),
        ("pshufd xmm0, xmm1, byte 0xee", "pshufd xmm0, xmm1, 0xee"),
        ("pshufd xmm0, xmm1, 00011011b", "pshufd xmm0, xmm1, 0x1b"),
        ("psllq xmm0, 64", "psllq xmm0, 0x40"),
        ("pblendvb xmm1, xmm2", "pblendvb xmm1, xmm2, xmm0"),
        ("blendvps %xmm0, %xmm2, %xmm1", "blendvps xmm1, xmm2, xmm0"),
        ("cmpltps xmm0, xmm1", "cmpps xmm0, xmm1, 1"),
        ("cmpnlesd %xmm1, %xmm0", "cmpsd xmm0, xmm1, 6"),
        ("vcmpgt_oqpd ymm0, ymm1, ymm2", "vcmppd ymm0, ymm1, ymm2, 0x1e"),
        ("pclmullqhqdq xmm0, xmm1", "pclmulqdq xmm0, xmm1, 0x10"),
        ("cvtsi2sdq (%rdi), %xmm0", "cvtsi2sd xmm0, qword ptr [rdi]"),
        ("cvtsi2sd (%rdi), %xmm0", "cvtsi2sd xmm0, dword ptr [rdi]"),
        ("cvttsd2siq (%rdi), %rax", "cvttsd2si rax, qword ptr [rdi]"),
        ("vcvtpd2psy (%rdi), %xmm0", "vcvtpd2ps xmm0, ymmword ptr [rdi]"),
        ("vzeroupper", "vzeroupper"),
    ],
)
def test_spellings(text, printed):
    codec = find_isa("x64").codec
    [instruction] = codec.parse(text, "").program
    assert codec.format(instruction) == printed


def test_a_variable_may_be_called_like_a_vector_register():
    [instruction] = find_isa("x64").codec.parse("movq xmm0(%rip), %rax", "").program
    assert instruction.form.mnemonic == "mov"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("ia32", "paddd xmm8, xmm0", "no 32-bit register"),
        ("x64", "paddd mm0, mm1", "register mm0 is not modelled"),
        ("x64", "vpaddd zmm0, zmm1, zmm2", "register zmm0 is not modelled"),
        ("x64", "vpaddd xmm16, xmm1, xmm2", "register xmm16 is not modelled"),
        ("x64", "vpaddd xmm0{k1}, xmm1, xmm2", "AVX-512"),
        ("x64", "vpaddd xmm0, xmm1, dword ptr [rdi]{1to4}", "AVX-512"),
        ("x64", "paddd ymm0, ymm1", "no modelled form of paddd"),
        ("x64", "vpaddd ymm0, ymm1, xmmword ptr [rdi]", "no modelled form of vpaddd"),
        ("x64", "pblendvb xmm1, xmm2, xmm3", "no modelled form of pblendvb"),
        ("x64", "cvtsi2sdl %rax, %xmm0", "no modelled form of cvtsi2sdl"),
        ("x64", "cvtsi2sd xmm0, [rdi]", "size of the memory operand"),
        ("x64", "pshufd xmm0, xmm1, 256", "does not fit in 8 bits"),
        ("x64", "movdqa xmm0, fs:[rax]", "segment prefix fs"),
        ("x64", "movntdq [rdi], xmm0", "movntdq is not a modelled"),
        ("x64", "vpgatherdd xmm0, [rdi+xmm1*4], xmm2", "vpgatherdd is not a modelled"),
        ("x64", "movsd", "movsd is not a modelled"),
        ("x64", "pshfb xmm0, xmm1", "did you mean pshufb"),
    ],
)
def test_refused_text(name, text, cause):
    with pytest.raises(InputError, match=cause):
        find_isa(name).codec.parse(text, "")


@pytest.mark.parametrize(
    "data",
    [
        "62f17508fec2",  # vpaddd xmm0, xmm1, xmm2 with EVEX
        "0ffec1",  # paddd mm0, mm1
        "64660f6f00",  # through fs
        "67660f6f00",  # through eax
        "67660f6f0425000000f0",  # a 32-bit absolute address
        "67660f6f0500000000",  # from eip
        "f0660fefc0",  # a lock
        "c4e37544c200",  # vpclmulqdq on 256 bits, which is another extension
    ],
)
def test_refused_bytes(data):
    with pytest.raises(InputError):
        find_isa("x64").codec.decode(Code(bytes.fromhex(data)))


def test_a_symbol_may_come_before_an_immediate():
    codec = find_isa("x64").codec
    program = codec.parse("vpshufd ymm9, [rip+table+8], 0x1b", "").program
    relocation = Relocation(4, 4, symbol("table", 64) + 8, relative=True)
    assert codec.encode(program) == Code(bytes.fromhex("c57d700d000000001b"), (relocation,))
    assert codec.decode(codec.encode(program)).program == program


@pytest.mark.parametrize(
    ("text", "name"),
    [("paddd xmm0, xmm1", "ia32"), ("paddd %xmm9, %xmm1", "x64"), ("paddd xmm0, xmm1\nret", "x64")],
)
def test_vector_registers_show_the_target(text, name):
    assert find_isa(name).codec.recognizes(text)


def test_a_feature_brings_those_that_it_needs_and_no_others():
    def mnemonics(*features):
        return {form.mnemonic for form in find_isa("ia32").vector_forms_with(features)}

    assert not mnemonics() and not mnemonics("bmi2")
    assert "xorps" in mnemonics("sse") and "pxor" not in mnemonics("sse")
    assert {"pxor", "pshufb", "pcmpgtq", "vpxor"} <= mnemonics("avx")
    assert not {"vpermd", "pclmulqdq", "vpclmulqdq", "vfmadd132ps"} & mnemonics("avx")
    assert "vpclmulqdq" in mnemonics("avx", "pclmul") - mnemonics("pclmul")
    forms = find_isa("x64").vector_forms_with(["avx"])
    assert {form.kinds[0].width for form in forms if form.mnemonic == "vpaddd"} == {128}


def test_scalar_code_loads_nothing_for_vectors():
    script = """
import sys
from mcsynth.machine import Cost, find_isa
isa = find_isa("x64")
program = isa.codec.parse("movq %rdi, %rax; addl $1, %eax", "").program
assert isa.codec.decode(isa.codec.encode(program)).program == program
isa.forms_with(["avx2"]), Cost(isa, "speed")(program)
assert not any("x86.vectors" in name or "iced" in name for name in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
