import re
import subprocess
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

import pytest
from program.building import MODES, tool

import mcsynth
from mcsynth.formats.binary import load_binary

HERE = Path(__file__).parent
FLAGS = {"pie": ["-pie", "-fPIE"], "fixed": ["-no-pie", "-fno-pie"]}


@dataclass
class Program:
    path: Path
    result: mcsynth.Patched | None = None
    serials = count()

    def patch(self, **arguments):
        output = self.path.with_name(f"patched{next(self.serials)}")
        try:
            result = mcsynth.patch(self.path, output, **arguments)
        except mcsynth.InputError:
            assert not output.exists()
            raise
        assert result.ok, result.message
        return Program(output, result)

    def run(self, *arguments, **environment):
        """Its output, or its exit status if that is not 0."""
        command = [self.path, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=20, env=environment)
        return done.returncode or done.stdout.strip()

    def address(self, name):
        rows = (line.split() for line in tool("nm", self.path).splitlines())
        return next(int(row[0], 16) for row in rows if row[-1] == name)

    def code(self, place, size):
        """The bytes at a symbol or an address."""
        address = self.address(place) if isinstance(place, str) else place
        return load_binary(self.path.read_bytes(), "").code_at(address, size)

    def stripped(self, command="strip"):
        tool(command, self.path, "-o", output := self.path.with_suffix(".stripped"))
        return Program(output)


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    @cache
    def compiled(isa, kind="pie", *more, source="lookup.c", compiler=None):
        output = tmp_path_factory.mktemp("patch") / "program"
        compiler = compiler or ("g++" if source.endswith(".cpp") else "gcc")
        tool(compiler, MODES[isa], "-O2", *FLAGS.get(kind, ()), HERE / source, *more, "-o", output)
        return Program(output)

    return compiled


@pytest.fixture
def written(compiled, tmp_path):
    """A program compiled from the given text."""

    def written(text, isa="x64", kind="pie", *more, suffix=".c", compiler=None):
        (source := tmp_path / f"source{next(Program.serials)}{suffix}").write_text(text)
        return compiled(isa, kind, *more, source=str(source), compiler=compiler)

    return written


@pytest.fixture
def assembled(tmp_path):
    """A program whose exit status is what the function `f` returns."""

    def assembled(isa, body, unwinds=True, **others):
        leave = {"ia32": "ebx, eax; mov eax, 1; int 0x80", "x64": "edi, eax; mov eax, 60; syscall"}
        functions = {"_start": f"call f; mov {leave[isa]}; hlt", "f": body, **others}
        lines = [".intel_syntax noprefix; .globl _start; .data; cell: .long 0, 0; .text"]
        for name, text in functions.items():
            lines += [f".type {name}, @function; {name}: .cfi_startproc; {text}; .cfi_endproc"]
            lines += [f".size {name}, . - {name}"]
        text = "\n".join(lines) + "\n"
        source = tmp_path / "code.s"
        source.write_text(text if unwinds else re.sub(r"\.cfi_[^;\n]*", "", text))
        output = tmp_path / "code"
        tool("gcc", MODES[isa], "-nostdlib", "-static-pie", source, "-o", output)
        return Program(output)

    return assembled
