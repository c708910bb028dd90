"""Run `opt` on every function of real programs, then build them and run their own tests.

python benchmarks/functions.py [jansson tinyxml2 json] [--flags "-m32 -O0"] [--no-search]

Each program is tested twice: as `opt` wrote it, and with every function that loads printed anew,
cheaper or not. The sources are Debian's, fetched with apt into the user's cache folder.
"""

import re
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from builds import emulator_for, fetch, run

import mcsynth
from mcsynth.api.contract import contract_of
from mcsynth.unit import read_unit
from mcsynth.unit.validation import require_replaceable
from mcsynth.unit.writer import Writer

RUSTC = ["rustc", "--edition", "2018", "--cap-lints", "allow"]
JANSSON = "-Iandroid -Isrc -DHAVE_STDINT_H -DHAVE_UNISTD_H -DHAVE_SYS_TYPES_H"


def tinyxml2_passes(home: Path, build: list[str], files: list[Path]) -> None:
    (home / "resources/out").mkdir(exist_ok=True)
    run(*build, *files, "xmltest.cpp", "-o", "xmltest", cwd=home)
    assert re.search(
        rb"Pass [1-9]\d+, Fail 0", run(*emulator_for(build), home / "xmltest", cwd=home)
    )


def json_passes(home: Path, _: list[str], files: list[Path]) -> None:
    """The new object takes the place of the library's own."""
    [member] = [
        x for x in run("ar", "t", home / "libjson.rlib").decode().split() if x.endswith(".o")
    ]
    run("gcc", "-c", *files, "-o", member, cwd=home)
    run("ar", "r", "libjson.rlib", member, cwd=home)
    for test in sorted(home.glob("tests/*.rs")):
        run(*RUSTC, "--test", test, "--extern", "json=libjson.rlib", "-o", "test", cwd=home)
        assert b"test result: ok" in run(home / "test", cwd=home)


def jansson_passes(home: Path, build: list[str], files: list[Path]) -> None:
    run(*build, "-c", *files, cwd=home)
    objects = [each.with_suffix(".o").name for each in files]
    for test in sorted(home.glob("test/suites/api/test_*.c")):
        run(*build, "-O0", test, *objects, "-lm", "-o", "test_api", cwd=home)
        run(*emulator_for(build), home / "test_api", cwd=home)


@dataclass(frozen=True)
class Program:
    package: str
    language: str
    files: str  # patterns
    passes: Callable[[Path, list[str], list[Path]], None]
    flags: str = ""
    header: str = ""  # one that its configuration would write, and that may be empty


PROGRAMS = {
    "tinyxml2": Program("tinyxml2", "C++", "tinyxml2.cpp", tinyxml2_passes),
    "json": Program("rust-json", "Rust", "src/lib.rs", json_passes),
    "jansson": Program(
        "jansson", "C", "src/*.c", jansson_passes, JANSSON, "src/jansson_private_config.h"
    ),
}


def compile_to_assembly(program: Program, home: Path, build: list[str]) -> list[Path]:
    if program.language == "Rust":
        crate = "--crate-type", "lib", "--crate-name", "json", "-C", "codegen-units=1"
        run(*RUSTC, "-O", *crate, "--emit", "asm,link", program.files, cwd=home)
        return [home / "json.s"]
    if program.header:
        (home / program.header).touch()
    sources = [each for pattern in program.files.split() for each in sorted(home.glob(pattern))]
    run(*build, "-S", *sources, cwd=home)
    return [home / f"{each.stem}.s" for each in sources]


def print_anew(path: Path) -> int:
    """Replace every function of a file that can be, and return how many those are."""
    unit, changes = read_unit(path.read_bytes(), str(path)), {}
    writer = Writer(unit, "file")
    for name, old in unit.definitions.items():
        contract, _ = contract_of(unit, old, {})
        with suppress(mcsynth.InputError):
            require_replaceable(old, contract)
            changes[name] = writer.print(old, old.function, contract)
    path.write_text("".join(writer.write(changes, "intel")[0]))
    return len(changes)


def verdict(program: Program, home: Path, build: list[str], files: list[Path]) -> str:
    try:
        program.passes(home, build, files)
    except (AssertionError, subprocess.CalledProcessError):
        return "FAIL"
    return "pass"


def measure(name: str, compiler: str, flags: str, cost: str, search: bool) -> str:
    """Return one row of the table. The reasons for what was not changed go to standard error."""
    program, counts = PROGRAMS[name], Counter[str]()
    if program.language == "C++":
        compiler = compiler.replace("gcc", "g++").replace("clang", "clang++")
    build = [compiler, "-w", *flags.split(), *program.flags.split()]
    with TemporaryDirectory() as scratch:
        home = shutil.copytree(fetch(program.package), Path(scratch, name))
        files = compile_to_assembly(program, home, build)
        with_code = [each for each in files if re.search("[@%]function", each.read_text())]
        start = time.process_time()
        for path in with_code:
            result = mcsynth.optimize(path, cost=cost, timeout=None if search else 0)
            path.write_text(result.best.source_text())
            for each in result.functions or [result]:
                outcome = "refused" if not each.ok else "kept" if each.kept else "taken"
                counts.update([outcome, "functions", *["cheaper"] * (each.ok and each.saving > 0)])
                if each.message:
                    typer.echo(f"{path.name}: {each.function}: {each.message}", err=True)
            counts.update(before=result.original.cost, after=result.best.cost)
        spent, tests = time.process_time() - start, verdict(program, home, build, files)
        replaced = sum(map(print_anew, with_code))
        tests += f", {verdict(program, home, build, files)}"
    built = "`rustc -O`" if program.language == "Rust" else f"`{compiler} {flags}`"
    cells = [f"{name} ({program.language})", built]
    cells += [counts[key] for key in ("functions", "taken", "kept", "refused", "cheaper")]
    cells += [f"{1 - counts['after'] / counts['before']:.1%}", round(spent), replaced, tests]
    return f"| {' | '.join(map(str, cells))} |"


def main(
    names: Annotated[list[str] | None, typer.Argument()] = None,
    flags: str = "-O2",
    compiler: str = "gcc",
    cost: str = "size",
    search: bool = True,
) -> None:
    heads = ["Program", "Built by", "Functions", "Taken", "Kept", "Refused", "Cheaper", "Saved"]
    heads += ["CPU seconds", "Printed anew", "Its tests"]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|", flush=True)
    rows = []
    for name in names or PROGRAMS:
        rows.append(measure(name, compiler, flags, cost, search))
        print(rows[-1], flush=True)
    raise typer.Exit(any("FAIL" in row for row in rows))


if __name__ == "__main__":
    typer.run(main)
