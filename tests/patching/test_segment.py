"""Patched files of every linker can be patched again, and stripped."""

import pytest
from program.building import tool

from mcsynth import InputError

COUNT = "inc dword ptr [calls]"
STRIPS = ["strip", "llvm-strip", "eu-strip"]
LLD, NO_ID = "-fuse-ld=lld", "-Wl,--build-id=none"


@pytest.mark.parametrize(
    ("isa", "kind", "flags"),
    [
        ("ia32", "fixed", ("-static",)),
        ("x64", "fixed", ("-static", LLD)),
        ("x64", "fixed", ("-static", LLD, NO_ID)),
        ("x64", "", ("-static-pie",)),
        ("x64", "pie", ()),
        ("ia32", "pie", (LLD, NO_ID)),
        ("x64", "fixed", ("-fuse-ld=gold", NO_ID)),
    ],
)
def test_a_program_is_patched_twice_and_stripped(compiled, isa, kind, flags):
    program = compiled(isa, kind, *flags)
    divide, calls = map(program.address, ("divide", "calls"))
    once = program.patch(at="lookup", before=COUNT)
    twice = once.stripped().patch(at=divide, before=f"add dword ptr [{calls}], 2")
    # llvm-strip rejects this output of GNU ld even when it is not patched.
    strips = [each for each in STRIPS if flags != ("-static",) or each != "llvm-strip"]
    for patched, count in (once, 1), (twice, 3):
        assert patched.run(5, 2) == f"15 2 1 {count}"
        for strip in strips:
            assert patched.stripped(strip).run(5, 2) == f"15 2 1 {count}", strip


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_library_without_notes_is_patched_and_stripped(compiled, written, tmp_path, linker):
    flags = "-shared", "-fPIC", "-DLIBRARY", "-Wl,-soname,liblookup.so", f"-fuse-ld={linker}"
    library = compiled("x64", "", *flags, NO_ID)
    user = written("int run(int, int); int main() { return run(5, 2); }", "x64", "", library.path)
    patched = library.patch(at="lookup", before=COUNT)
    for strip in STRIPS:
        patched.stripped(strip).path.replace(tmp_path / "liblookup.so")
        assert user.run(LD_LIBRARY_PATH=str(tmp_path)) == "15 2 1 1"


def test_the_loader_still_finds_every_note(compiled):
    """One of them asks for shadow stacks, and another names the file to debuggers."""

    def notes(program):
        data = bytearray(program.path.read_bytes())
        data[0x28:0x30], data[0x3C:0x40] = bytes(8), bytes(4)  # no sections, so segments are read
        (bare := program.path.with_suffix(".bare")).write_bytes(data)
        return [line for line in tool("readelf", "-n", bare).splitlines() if "offset" not in line]

    program = compiled("x64")
    assert notes(program.patch(at="lookup", before=COUNT)) == notes(program) != []


def test_a_file_with_no_room_for_a_header_is_refused(written):
    text = "int calls; int _start(int x) { return x * 1000 + calls; }"
    program = written(text, "x64", "fixed", "-static", "-nostdlib", "-Wl,-z,noseparate-code", NO_ID)
    with pytest.raises(InputError, match="no room for a segment's header"):
        program.patch(at="_start", before=COUNT)
