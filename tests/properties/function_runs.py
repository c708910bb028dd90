"""Whole functions on the processor, with the callees of runner.c, which record their arguments."""

import subprocess
from functools import lru_cache
from pathlib import Path

from mcsynth.api.contract import contract_of
from mcsynth.api.sources import Source
from mcsynth.api.units import unit_of

HERE = Path(__file__).parent
TARGETS = {"x64": "-m64", "ia32": "-m32"}


def tool(command, text=None):
    done = subprocess.run(command.split(), input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def compiled(compiler, isa, source):
    """Return the assembly, with DWARF to state the results and arguments."""
    for_gas = "-fno-integrated-as" * compiler.startswith("clang")
    return tool(f"{compiler} {for_gas} {TARGETS[isa]} -gdwarf-4 -S -o - -x c -", source)


def loaded(assembly, isa):
    return unit_of(Source("functions.s", assembly.encode()), isa)


@lru_cache(256)
def contract_for(unit, name):
    return contract_of(unit, unit.definition(name), {})[0]


def result_masks(unit, name):
    """Return the bits of the two result registers that the function's contract calls live."""
    contract = contract_for(unit, name)
    return [contract.live_out.get(at, 0) for at in contract.convention.results[:2]]


def digests(assembly, isa, subjects, folder):
    """Run each subject, which is a name, whether it is an original, and its result masks."""
    entry = ".quad" if isa == "x64" else ".long"
    rows = [
        f"{entry} {name}, {is_original:d}, {low}, {high}"
        for name, is_original, (low, high) in subjects
    ]
    table = [".att_syntax", ".data", ".globl subjects", "subjects:", *rows, f"{entry} 0\n"]
    runner, program = folder / f"runner-{isa}.o", folder / "runner"
    if not runner.exists():
        tool(
            f"gcc {TARGETS[isa]} -O0 -fno-pie -c -x c - -o {runner}",
            (HERE / "runner.c").read_text(),
        )
    link = f"gcc {TARGETS[isa]} -no-pie -Wl,--section-start=fixed=0x22000000 -o {program}"
    tool(f"{link} {runner} -x assembler -", "\n".join([assembly, *table]))
    lines = tool(str(program)).splitlines()
    return {each[0]: line.split() for each, line in zip(subjects, lines, strict=True)}


def differ(original, other):
    """Whether two lists of digests differ on an input that the original survived."""
    return any(wanted not in ("0", got) for wanted, got in zip(original, other, strict=True))
