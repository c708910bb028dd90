"""Each tool's listing gives the program that the tool was shown.

The first line of a file in `listings` has its target and its plain text.
"""

import shutil
import subprocess
from pathlib import Path

import pytest

from mcsynth.api.function_code import function_code
from mcsynth.formats.binary import load_binary
from mcsynth.machine import find_isa, targets

LISTINGS = sorted(Path(__file__).with_name("listings").iterdir())


@pytest.mark.parametrize("path", LISTINGS, ids=lambda path: path.stem)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_listing_gives_its_program_and_shows_its_target(path, saved):
    expectation, text = path.read_text("utf-8").split("\n", 1)
    isa, plain = expectation.split(": ", 1)
    codec = find_isa(isa).codec
    read, meant = codec.parse(saved(text), path.name), codec.parse(plain, "plain.s")
    assert (read.program, read.returns, read.pops) == (meant.program, True, meant.pops)
    assert [each for each in targets() if find_isa(each).codec.recognizes(text)] == [isa]


SYMBOLIC = {
    "ia32": "movl x+4, %eax; movl $y-8, z@GOTOFF+2(%ebx,%ecx,4); movl w@GOT(%ebx), %eax",
    "x64": "movl $7, x+4(%rip); movq y@GOTPCREL(%rip), %rax; movl $z, %eax; movabsq $z+1, %rax;"
    "movq $z, t(,%rax,8)",
}
TARGETS = [*map(find_isa, SYMBOLIC)]


def object_with(isa, gas):
    function = f".type f, @function; f: je 1f; {SYMBOLIC[isa.name]}; 1: ret; .size f, .-f"
    return gas(isa, f"e: cpuid; ret; {function}; g: ret"), isa.codec.parse(function, "f.s")


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs binutils")
@pytest.mark.parametrize("isa", TARGETS, ids=str)
@pytest.mark.parametrize(
    "options",
    ["", "-w", "-Mintel", "--no-show-raw-insn", "--prefix-addresses", "--visualize-jumps", "-l"],
)
def test_relocation_lines_give_the_symbols_back(isa, options, gas):
    path, meant = object_with(isa, gas)
    listing = subprocess.check_output(["objdump", "-dr", *options.split(), path], text=True)
    assert isa.codec.parse(listing, "f.txt", "f").program == meant.program


@pytest.mark.parametrize("isa", TARGETS, ids=str)
def test_an_object_files_relocations_give_the_symbols_back(isa, gas):
    path, meant = object_with(isa, gas)
    code = function_code(load_binary(path.read_bytes(), path.name), "f")
    assert isa.codec.decode(code).program == meant.program
