"""Small programs for the tests of whole files, built by the system's tools."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import lief

from mcsynth.formats.binary import load_binary
from mcsynth.program.analysis import analyse

SOURCES = Path(__file__).parent / "sources"
MODES = {"ia32": "-m32", "x64": "-m64"}


def tool(*command):
    return subprocess.run([*map(str, command)], check=True, capture_output=True, text=True).stdout


def function(name, body):
    """Statements are separated by semicolons. Labels that start with .L are no entries."""
    return f".text; .type {name}, @function; {name}: {body}; .size {name}, . - {name}\n"


def assemble(folder, text, isa="ia32", link=("-shared", "-Wl,--no-as-needed", "-lc")):
    source, output = folder / "code.s", folder / "code"
    source.write_text(f'.intel_syntax noprefix\n{text}\n.section .note.GNU-stack, ""\n')
    tool(
        "gcc", MODES[isa], "-nostdlib", "-Wa,-L", "-Wl,--discard-none", *link, source, "-o", output
    )
    return Built(output)


@dataclass
class Built:
    path: Path

    def __post_init__(self):
        self.data = self.path.read_bytes()
        self.binary = load_binary(self.data, str(self.path))
        self.analysis = analyse(self.binary)

    def address(self, label):
        elf = lief.ELF.parse(str(self.path))
        symbol = elf.get_symtab_symbol(label)
        if self.binary.kind != "object":
            return symbol.value
        [home] = (each for each in self.binary.sections if each.name == symbol.section.name)
        return home.address + symbol.value

    def dead(self, label):
        live = self.analysis.live_before(self.address(label))
        return {at.name for at in self.binary.isa.locations if at not in live}

    def windows(self):
        return [site.window for site in self.analysis.sites(100)]

    def texts(self):
        codec = self.binary.isa.codec
        return ["; ".join(map(codec.format, window.program)) for window in self.windows()]
