"""The fuzzer's entry points, on seeds whose tokens are dropped, repeated and exchanged."""

import re
import struct
from io import BytesIO

import pytest
from elftools.elf.elffile import ELFFile
from fuzz import (
    DEBUG_INFO,
    OBJECT,
    SEEDS,
    WITH_DWARF,
    X64,
    debug_information,
    object_file,
    whole_functions,
)

from mcsynth.contract import read_prototypes
from mcsynth.errors import InputError
from mcsynth.formats.binary import load_binary
from mcsynth.program.analysis import analyse
from mcsynth.unit import read_unit

SLOW = debug_information, object_file, whole_functions
TOKEN = re.compile(rb"[\w#']+|.", re.DOTALL)


@pytest.mark.cases(100)
@pytest.mark.parametrize("entry", [each for each in SEEDS if each not in SLOW])
def test_damaged_input_is_read_or_refused(entry, random, tally):
    entry(_damaged(entry, random))


@pytest.mark.cases(10)
@pytest.mark.parametrize("entry", SLOW)
def test_a_damaged_file_is_read_or_refused(entry, random, tally):
    entry(_damaged(entry, random))


def test_an_object_that_is_cut_short_is_refused():
    for size in *range(4, 70), len(OBJECT) // 2:
        with pytest.raises(InputError):
            load_binary(OBJECT[:size], "f.o")


@pytest.mark.parametrize("size", [(1 << 63) + 1, (1 << 64) - 1])
def test_a_constant_ends_with_its_section(size):
    text = ".globl f; .type f, @function; f: lea c(%rip), %rax; ret; .size f, .-f;"
    text += f".section .rodata; c: .long 1, 2; .size c, {size}\n"
    unit = read_unit(text.replace(";", "\n").encode(), "f.s", "x64")
    assert len(unit.names.constant(unit.names.by_name["c"]).data) == 8


def test_a_symbol_far_outside_its_section_leads_to_no_code():
    text = b".globl f, far\n.type f, @function\nf: not %eax\nret\n.size f, .-f\nfar = f - 4096\n"
    assert len(list(analyse(read_unit(text, "f.s", "x64").binary).sites(8))) == 1


def test_debugging_entries_that_are_their_own_siblings_are_read():
    [unit] = ELFFile(BytesIO(WITH_DWARF)).get_dwarf_info().iter_CUs()
    cyclic = bytearray(WITH_DWARF)
    for entry in unit.iter_DIEs():
        if link := entry.attributes.get("DW_AT_sibling"):
            struct.pack_into("<I", cyclic, DEBUG_INFO["sh_offset"] + link.offset, entry.offset)
    assert cyclic != WITH_DWARF
    assert read_prototypes(bytes(cyclic), X64) == read_prototypes(WITH_DWARF, X64) != {}


def _damaged(entry, random):
    tokens = _tokens(random.choice(SEEDS[entry]))
    for _ in range(random.randint(1, 3)):
        at, donor = random.randrange(len(tokens) + 1), _tokens(random.choice(SEEDS[entry]))
        new = random.choices([*donor, random.randbytes(1)], k=random.choice((0, 1, 1)))
        tokens[at : at + random.choice((0, 1, 1))] = new
    return b"".join(tokens)


def _tokens(seed):
    return TOKEN.findall(re.sub(rb"(?m)^;.*\n", b"", seed))
