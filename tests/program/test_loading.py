"""PE files, and files that are cut short or damaged."""

import random
import struct

import pytest
from program.building import MODES, SOURCES, Built, assemble, function, tool

from mcsynth.errors import InputError
from mcsynth.formats.binary import load_binary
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


def test_sections_that_share_their_bytes_are_refused(tmp_path):
    data = bytearray(assemble(tmp_path, function("f", ".fill 999, 1, 0x90"), "x64").data)
    table, count = int.from_bytes(data[0x28:0x30], "little"), data[0x3C]
    struct.pack_into("<H", data, 0x3C, count + 2)
    assert table + 64 * count == len(data)
    data += 2 * struct.pack("<II4QII2Q", 1, 1, 2, 1 << 20, 0, len(data), 0, 0, 1, 0)
    with pytest.raises(InputError, match="larger than the file"):
        load_binary(bytes(data), "given")


def test_names_that_are_not_utf8_stay_apart(tmp_path):
    data = assemble(tmp_path, function("nameA", "ret") + function("nameB", "ret"), "x64").data
    data = data.replace(b"nameA", b"name\xfe").replace(b"nameB", b"name\xff")
    assert {"name\\xfe", "name\\xff"} <= set(load_binary(data, "given").starts.values())
