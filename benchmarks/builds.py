"""Build real C programs with and without `mcsynth cc`, then compare their sizes, times and output.

python benchmarks/builds.py [zlib lua lz4] [--build "gcc -m32 -Os"]... [--options "--timeout 5"]

The sources are Debian's, fetched with apt into the user's cache folder. A build such as
"clang --target=aarch64-linux-gnu -Os" runs under qemu-user.
"""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import typer

from mcsynth.files import cache_folder

SOURCES = cache_folder() / "sources"
_SET_CHILD_SUBREAPER = 36  # orphans then become children of this process
BUILDS = ["gcc -Os", "gcc -m32 -Os", "gcc -Os -flto", "clang -Oz"]
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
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
    tests: str = ""  # its own test program, with arguments


PROGRAMS = {
    "bzip2": Program(
        "bzip2",
        "*.c",
        ("bzip2recover", "dlltest", "mk251", "spewG", "unzcrash"),
        (("-9",), ("-d",)),
    ),
    "zlib": Program(
        "zlib", "*.c test/minigzip.c", (), (("-9",), ("-d",), ("-1",), ("-d",)), "test/example.c"
    ),
    "lua": Program("lua5.4", "src/*.c", ("luac",), (("-e", LUA),)),
    "lz4": Program(
        "lz4",
        "lib/*.c programs/*.c",
        (),
        (("-12", "-c"), ("-dc",), ("-1", "-c")),
        "tests/fuzzer.c -i1 -s1",
    ),
}


def run(*command: object, **options: object) -> bytes:
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, **options
    ).stdout


def emulator_for(compiler: list[str]) -> list[str]:
    return QEMU * ("aarch64" in " ".join(compiler))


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


def cpu_seconds() -> float:
    """Wait for the workers of `cc`, which outlive a build, and count their time too."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return sum(os.times()[2:4])


class Built(NamedTuple):
    size: int  # code, constants and unwind tables: the first column of `size`
    seconds: float  # to build it
    outputs: list[bytes]
    running: list[float]  # seconds for each run of the workload


def build(program: Program, compiler: list[str], launcher: list[str], runs: int) -> Built:
    home = SOURCES / program.package
    found = (each for pattern in program.files.split() for each in sorted(home.glob(pattern)))
    sources = [each for each in found if each.stem not in program.skipped]
    flags = ["-w", *(f"-I{home}/{folder}" for folder in (".", "lib", "programs"))]
    emulator = emulator_for(compiler)
    with TemporaryDirectory() as scratch:
        work, start = Path(scratch), cpu_seconds()
        environment = os.environ | {"XDG_CACHE_HOME": scratch}
        objects = {each: work / f"{each.stem}.o" for each in sources}
        steps = [["-c", source, "-o", made] for source, made in objects.items()]
        for step in [*steps, [*objects.values(), "-lm", "-o", work / "program"]]:
            subprocess.run([*launcher, *compiler, *flags, *step], check=True, env=environment)
        seconds, running = cpu_seconds() - start, []
        for _ in range(runs):
            data, start = [b"".join(each.read_bytes() for each in sources) * runs], cpu_seconds()
            for arguments in program.stages:
                data.append(
                    run(*emulator, work / "program", *arguments, input=data[-1], timeout=120)
                )
            running.append(cpu_seconds() - start)
        if program.tests:  # they fail by their exit status
            test, *arguments = program.tests.split()
            library = [
                made for source, made in objects.items() if source.parent == sources[0].parent
            ]
            linker = [*(launcher if "-flto" in compiler else []), *compiler, *flags]
            run(*linker, home / test, *library, "-o", work / "tests", env=environment)
            run(*emulator, work / "tests", *arguments, cwd=work, timeout=300)
        return Built(int(run("size", work / "program").split()[6]), seconds, data, running)


def main(
    names: Annotated[list[str] | None, typer.Argument()] = None,
    builds: Annotated[list[str], typer.Option("--build")] = BUILDS,
    options: Annotated[str, typer.Option(help="For mcsynth cc.")] = "",
    runs: Annotated[int, typer.Option(help="Time so many runs of a longer workload.")] = 1,
) -> None:
    launcher = [sys.executable, "-m", "mcsynth", "cc", *options.split()]
    heads = ["Program", "Build", "Size", "After", "Saved", "CPU seconds", "With `cc`", "Output"]
    heads += ["Seconds to run", "After"] * (runs > 1)
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|", flush=True)
    is_right = True
    for command, name in product(builds, names or ["zlib", "lua", "lz4"]):
        fetch(PROGRAMS[name].package)
        old, new = (build(PROGRAMS[name], command.split(), each, runs) for each in ([], launcher))
        is_right &= old.outputs == new.outputs
        cells = [
            name,
            f"`{command}`",
            f"{old.size:,}",
            f"{new.size:,}",
            f"{1 - new.size / old.size:.1%}",
        ]
        cells += [
            f"{old.seconds:.1f}",
            f"{new.seconds:.1f}",
            "same" if old.outputs == new.outputs else "WRONG",
        ]
        cells += [f"{min(x.running):.2f} to {max(x.running):.2f}" for x in (old, new) if runs > 1]
        print(f"| {' | '.join(cells)} |", flush=True)
    raise typer.Exit(not is_right)


if __name__ == "__main__":
    typer.run(main)
