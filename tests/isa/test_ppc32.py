"""What is particular to PowerPC: extended mnemonics, r0, halves of symbols."""

from random import Random

import pytest

from mcsynth.errors import InputError
from mcsynth.machine import Code, Cpu, find_isa
from mcsynth.term import Valuation, evaluate


@pytest.fixture
def codec():
    return find_isa("ppc32").codec


@pytest.mark.parametrize(
    ("text", "printed", "word"),
    [
        ("stwu r7,-4(r1)", "stwu %r7, -4(%r1)", "94e1fffc"),
        ("stwu 7,-4(1)", "stwu %r7, -4(%r1)", "94e1fffc"),
        ("addi r3,r0,10", "li %r3, 0xa", "3860000a"),
        ("lwz r3,8(r0)", "lwz %r3, 8(0)", "80600008"),
        ("lwzx r3,0,r0", "lwzx %r3, 0, %r0", "7c60002e"),
        ("lis 3,0x8000", "lis %r3, -0x8000", "3c608000"),
        ("or 3,4,4", "mr %r3, %r4", "7c832378"),
        ("sub. r3,r4,r5", "subf. %r3, %r5, %r4", "7c652051"),
        ("la 3,8(4)", "addi %r3, %r4, 8", "38640008"),
        ("cmpwi r3,-1", "cmpwi %cr0, %r3, -1", "2c03ffff"),
        ("rlwinm 3,4,24,8,31", "srwi %r3, %r4, 8", "5483c23e"),
        ("rlwinm. 3,4,0,0xff", "clrlwi. %r3, %r4, 0x18", "5483063f"),
        ("rlwinm 3,4,1,0x80000001", "rlwinm %r3, %r4, 1, 0x1f, 0", "54830fc0"),
        ("extrwi 3,4,1,2", "rlwinm %r3, %r4, 3, 0x1f, 0x1f", "54831ffe"),
        ("insrwi 3,4,8,8", "rlwimi %r3, %r4, 0x10, 8, 0xf", "5083821e"),
        ("ori 0,0,0", "nop", "60000000"),
    ],
)
def test_spellings(codec, text, printed, word):
    [instruction] = codec.parse(text, "").program
    assert codec.format(instruction) == printed
    assert codec.encode((instruction,)).data.hex() == word
    assert codec.decode(Code(bytes.fromhex(word + "4e800020"))).program == (instruction,)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("addi 3,4,32768", "16 bits with a sign"),
        ("ori 3,4,-1", "16 bits without a sign"),
        ("lwzu 3,4(3)", "cannot update"),
        ("stwu 3,4(0)", "r0 cannot"),
        ("add 3,4", "takes 3 operands"),
        ("add 3,4,r32", "none of r0 to r31"),
        ("addi 3,4,r5", "neither a number"),
        ("rlwinm 3,4,0,5", "one run of ones"),
        ("0:\t3d 20 00 00 \tlis r9,0\n2: R_PPC_ADDR16_HA\t*ABS*", "is no symbol"),
        ("addo 3,4,5", "not a modelled"),
        ("0:\t3d 20 00 00 \tlis r9,0", "objdump -dr"),
    ],
)
def test_refusals(codec, text, cause):
    with pytest.raises(InputError, match=cause):
        codec.parse(text, "")


def test_halves_of_symbols_are_carried_through(codec):
    text = "lis %r9, x+0x4@ha; lwz %r3, x+0x4@l(%r9); ori %r0, %r0, y@l"
    program = codec.parse(text, "").program
    assert "; ".join(map(codec.format, codec.decode(codec.encode(program)).program)) == text
    listing = "8:\t3d 20 00 00 \tlis r9,0\n\t\t\ta: R_PPC_ADDR16_HA\tx+0x4"
    assert codec.parse(listing, "").program == program[:1]


def test_a_word_that_decodes_encodes_as_itself(codec):
    random = Random(1)
    words = [random.getrandbits(32) for _ in range(1500)]
    words += [31 << 26 | random.getrandbits(26) for _ in range(3000)]
    data = b"".join(word.to_bytes(4) for word in words)
    modelled = [(at, each) for at, _, each in codec.sweep(data) if each]
    assert len(modelled) > 500
    assert all(codec.encode((each,)).data == data[at : at + 4] for at, each in modelled)


@pytest.mark.parametrize(("divisor", "masks"), [(0, (0xFFFFFFFF, 0xE0000000)), (2, (0, 0))])
def test_division_by_zero_is_undefined(codec, divisor, masks):
    isa = find_isa("ppc32")
    cpu = Cpu(isa).run(codec.parse("divw. 3,4,5", "").program)
    state = Valuation({isa.by_name["R5"].initial: divisor})
    assert tuple(evaluate(cpu.undefined[place], state) for place in isa.named("r3 cr")) == masks
