"""PE files, and files that are cut short or damaged."""

import random

import pytest
from program.building import MODES, SOURCES, Built, tool

from mcsynth.errors import InputError
from mcsynth.program import load_binary
from mcsynth.program.analysis import analyse

WINDOWS = {"ia32": ("i686", "i386pe", "_start"), "x64": ("x86_64", "i386pep", "start")}


def windows_program(folder, isa):
    machine, emulation, entry = WINDOWS[isa]
    source, output = folder / "code.c", folder / "code.exe"
    source.write_text(
        "int total; __attribute__((noinline)) int add(int x) { return total += x; }"
        "int start(void) { return add(1); } int unused(int x) { return x * 3; } void last(void) {}"
    )
    tool("clang", f"--target={machine}-w64-mingw32", "-O0", "-c", source, "-o", folder / "code.o")
    tool("ld", "-m", emulation, "-s", "-e", entry, folder / "code.o", "-o", output)
    return output


@pytest.mark.parametrize("isa", WINDOWS)
def test_a_pe_file_has_functions_and_windows(tmp_path, isa):
    built = Built(windows_program(tmp_path, isa))
    assert built.binary.isa.name == isa
    assert "imul eax, dword ptr" in "; ".join(built.texts())


@pytest.fixture(params=["object", "library", "pe"])
def data(request, tmp_path):
    if request.param == "pe":
        return windows_program(tmp_path, "x64").read_bytes()
    options = {"object": [MODES["ia32"], "-c"], "library": ["-shared", "-nostdlib", "-fPIC"]}
    output = tmp_path / "code"
    tool("g++", *options[request.param], "-O2", "-DROUNDS=9", SOURCES / "throws.cpp", "-o", output)
    return output.read_bytes()


def test_a_file_that_is_cut_short_is_refused(data):
    for size in (0, 3, 20, 64, 200, len(data) // 3, len(data) // 2, len(data) - 500):
        with pytest.raises(InputError) as refusal:
            load_binary(data[:size], "given")
        assert refusal.value.file == "given" and "\n" not in str(refusal.value)


def test_damage_is_refused_or_survived(data):
    chance, refused = random.Random(1), 0
    used = [place for place, byte in enumerate(data) if byte]
    for _ in range(60):
        damaged = bytearray(data)
        for place in chance.sample(used, 6):
            damaged[place + chance.choice([0, 0, -1, -3])] = chance.choice([0, 1, 0x80, 0xFF])
        try:
            list(analyse(load_binary(bytes(damaged), "given")).sites(9))
        except InputError:
            refused += 1
    assert 0 < refused < 60
