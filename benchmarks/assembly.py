"""Rewrite a compiler's assembly for real C programs for size, then build and run them.

python benchmarks/assembly.py [bzip2 zlib lua lz4] [--flags "-m32 -Os"]... [--seconds 480]

The sources are Debian's, fetched with apt into the user's cache folder.
"""

import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import lief
import typer

import mcsynth
from mcsynth.files import cache_folder

SOURCES = cache_folder() / "sources"
FLAGS = ["-m32 -Os", "-m32 -O2", "-m64 -Os"]
LUA = """
    local text, seen, words = io.read("a"), {}, {}
    for word in text:gmatch("[%a_]+") do seen[word:lower()] = (seen[word:lower()] or 0) + 1 end
    for word in pairs(seen) do words[#words + 1] = word end
    table.sort(words)
    local each = coroutine.wrap(function() for _, w in ipairs(words) do coroutine.yield(w) end end)
    for word in each do print(("%q %d %.3f"):format(word, seen[word], math.log(#word))) end
    local sum = load(string.dump(load("local s = 0 for i = 1, 1e5 do s = s ~ i // 7 end return s")))
    print(sum(), utf8.char(0x20ac), #string.pack("i3z", 5, text:sub(1, 9)), pcall(error, "thrown"))
"""


@dataclass(frozen=True)
class Program:
    package: str
    files: str  # patterns
    skipped: tuple[str, ...]
    stages: tuple[tuple[str, ...], ...]  # the arguments of each run, which reads the last's output


PROGRAMS = {
    "bzip2": Program(
        "bzip2",
        "*.c",
        ("bzip2recover", "dlltest", "mk251", "spewG", "unzcrash"),
        (("-9",), ("-d",)),
    ),
    "zlib": Program("zlib", "*.c test/minigzip.c", (), (("-9",), ("-d",), ("-1",), ("-d",))),
    "lua": Program("lua5.4", "src/*.c", ("luac",), (("-e", LUA),)),
    "lz4": Program("lz4", "lib/*.c programs/*.c", (), (("-12", "-c"), ("-dc",), ("-1", "-c"))),
}


def run(*command: object, **options: object) -> bytes:
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, **options
    ).stdout


def fetch(package: str) -> Path:
    """With lists of its own, apt needs no privileges and leaves the system as it is."""
    if not (home := SOURCES / package).exists():
        SOURCES.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=SOURCES) as scratch:
            work = Path(scratch)
            (work / "lists/partial").mkdir(parents=True)
            row = "$(ORIGIN) deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"
            known = run("apt-get", "indextargets", "--format", row).decode()
            (work / "list").write_text("\n".join(set(re.findall("(?m)^Debian (.*)", known))))
            apt = ["apt-get", f"-oDir::State::Lists={work}/lists", f"-oDir::Cache={work}"]
            apt += [f"-oDir::Etc::SourceList={work}/list", "-oDir::Etc::SourceParts=-"]
            run(*apt, "update")
            run(*apt, "source", "--download-only", package, cwd=work)
            shutil.unpack_archive(min(work.glob("*.orig.tar.*")), work / "unpacked")
            next((work / "unpacked").iterdir()).rename(home)
    return home


def size(objects: list[Path], prefix: str) -> int:
    elfs = [lief.ELF.parse(each) for each in objects]
    return sum(each.size for elf in elfs for each in elf.sections if each.name.startswith(prefix))


def measure(compiler: str, seconds: float, case: tuple[str, str]) -> str:
    """One row of the table. The cache starts empty, and serves all files of the program."""
    name, flags = case
    program, home, build = (
        PROGRAMS[name],
        SOURCES / PROGRAMS[name].package,
        [compiler, *flags.split()],
    )
    found = (each for pattern in program.files.split() for each in sorted(home.glob(pattern)))
    sources = [each for each in found if each.stem not in program.skipped]
    with TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"], work = scratch, Path(scratch)
        instructions, spent = 0, 0.0
        for source in sources:
            old, new = (work / f"{source.stem}.{age}.s" for age in ("old", "new"))
            run(*build, "-w", f"-I{home}", f"-I{home}/lib", "-S", source, "-o", old)
            count, start = len(re.findall(r"(?m)^\t[a-z]", old.read_text())), time.process_time()
            isa, timeout = "ia32" if "-m32" in build else "x64", 1 + seconds * count / 20_000
            mcsynth.rewrite_file(old, new, isa=isa, cost="size", timeout=timeout)
            instructions, spent = instructions + count, spent + time.process_time() - start
        outputs, sizes = [], []
        for age in "old", "new":
            run(*build, "-c", *work.glob(f"*.{age}.s"), cwd=work)
            objects = sorted(work.glob(f"*.{age}.o"))
            run(*build, *objects, "-lm", "-o", work / age)
            data = [b"".join(each.read_bytes() for each in sources)]
            for arguments in program.stages:
                data.append(run(work / age, *arguments, input=data[-1], timeout=120))
            outputs.append(data)
            sizes.append((size(objects, ".text"), size(objects, ".eh_frame")))
    (before, tables_before), (after, tables_after) = sizes
    cells = [name, f"`{flags}`", instructions, before, after, f"{1 - after / before:.1%}"]
    cells += [f"{tables_after - tables_before:+}", round(spent * 20_000 / instructions)]
    return f"| {' | '.join(map(str, cells))} | {'same' if outputs[0] == outputs[1] else 'WRONG'} |"


def main(
    names: Annotated[list[str] | None, typer.Argument()] = None,
    flags: list[str] = FLAGS,
    compiler: str = "gcc",
    seconds: Annotated[float, typer.Option(help="On one core, for 20,000 instructions.")] = 480,
    jobs: int = 2,
) -> None:
    for name in (names := names or list(PROGRAMS)):
        fetch(PROGRAMS[name].package)
    heads = ["Program", "Flags", "Instructions", ".text", "After", "Saved", ".eh_frame"]
    heads += ["CPU seconds per 20,000", "Output"]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|", flush=True)
    rows = []
    with ProcessPoolExecutor(jobs) as executor:
        for row in executor.map(partial(measure, compiler, seconds), product(names, flags)):
            rows.append(row)
            print(row, flush=True)
    raise typer.Exit(not all(row.endswith("same |") for row in rows))


if __name__ == "__main__":
    typer.run(main)
