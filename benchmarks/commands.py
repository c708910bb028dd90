"""Time every command, and the function behind it, on a small and a ten times larger input.

python benchmarks/commands.py [synth opt ...] [--isa x64] [--seed N]

The code is drawn from Debian's programs outside the corpus, anew without --seed. Times are
processor time. A command is a whole process; its function is called in this one, once all is
loaded. It needs GNU time and gcc-multilib.
"""

import random
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from builds import fetch

import mcsynth
from mcsynth.corpus.harvest import Harvest
from mcsynth.corpus.packages import PackagedProgram, fetch_programs
from mcsynth.machine import DEFAULT_ISA, Program, find_isa
from mcsynth.spec import lift, write_spec

FUNCTIONS = {"synth": "synthesize", "opt": "optimize", "rewrite": "rewrite_file"}
FUNCTIONS |= {"rules check": "check_rules", "rules show": "show_rules"}
LENGTHS = 10, 100, 1000
BINARIES = "sed", "bash"
SEARCH = {"jobs": 1, "no_cache": True}


@dataclass(frozen=True)
class Case:
    command: str
    about: str
    inputs: list[Path]
    options: dict[str, object] = field(default_factory=dict)
    variables: tuple[str, ...] = ()  # of the environment

    def by_command(self) -> tuple[float, float, int]:
        """Seconds, megabytes at the peak, and the exit status."""
        words = [sys.executable, "-m", "mcsynth", *self.command.split(), *self.inputs]
        for name, value in self.options.items():
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
        timed = ["time", "-f", "\n%U %S %M", "env", *self.variables, *words]
        done = subprocess.run(timed, capture_output=True)
        user, system, kilobytes = map(float, done.stderr.split()[-3:])
        return user + system, kilobytes / 1024, done.returncode

    def by_function(self) -> tuple[str, str]:
        """The time, and what came of it."""
        if not (function := getattr(mcsynth, FUNCTIONS.get(self.command, self.command), None)):
            return "", ""
        start = time.process_time()
        try:
            result = function(*self.inputs, **self.options)
        except mcsynth.InputError as error:
            return "", error.cause
        return f"{time.process_time() - start:.3f} s", outcome(result)


class Inputs:
    """Each method yields the cases of the command that it is named for."""

    def __init__(self, isa: str, seed: int, folder: Path) -> None:
        self.isa, self.seed, self.folder = find_isa(isa), seed, folder
        self.windows = cache(self._windows)
        self.result = self.isa.registers[0].name.lower()

    @cached_property
    def origins(self) -> list[PackagedProgram]:
        return fetch_programs(self.isa.name, outside=True)

    @cached_property
    def harvest(self) -> Harvest:
        return Harvest(self.isa, self.origins)

    def _windows(self, length: int) -> list[Program]:
        """Real windows of 10 instructions that can be lifted as one."""
        drawn, kept = self.harvest.draw([10], random.Random(self.seed + length)), []
        while len(kept) * 10 < length:
            program = next(drawn).program
            with suppress(mcsynth.InputError):
                lift(self.isa, (*chain(*kept[-3:]), *program))
                kept.append(program)
        return kept

    def saved(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def code(self, length: int, change: Callable[[Program], Program] = tuple) -> Path:
        program = chain(*map(change, self.windows(length)))
        text = "".join(self.isa.codec.format(each) + "\n" for each in program)
        return self.saved(f"{change.__name__}{length}.s", text)

    def of_code(self, command: str, **options: object) -> Iterator[Case]:
        for length in LENGTHS:
            options["isa"] = self.isa.name
            yield Case(command, f"{length:,} instructions", [self.code(length)], options)

    def binaries(self) -> Iterator[tuple[str, Path]]:
        for path in (o.path for name in BINARIES for o in self.origins if o.package == name):
            yield f"{path.name}, {path.stat().st_size // 1000:,} kB", path

    def compiled(self, level: str) -> Iterator[tuple[str, Path]]:
        """A small and a large file of libyaml, as a compiler's assembly."""
        home, is_x86 = fetch("libyaml"), self.isa.name in ("ia32", "x64")
        compiler = (
            ["gcc", f"-m{self.isa.word}"] if is_x86 else ["clang", f"--target={self.isa}-linux"]
        )
        for name in "reader", "parser":
            source, path = home / f"src/{name}.c", self.folder / f"{name}{level}.s"
            flags = [level, "-S", f"-I{home}/include"]
            subprocess.run([*compiler, *flags, source, "-o", path], check=True)
            count = len(re.findall(r"(?m)^\t[a-z]", path.read_text()))
            yield f"{name}.c, {count:,} instructions", path

    def functions(self) -> Iterator[Case]:
        for about, path in self.compiled("-O2"):
            new, options = self.folder / "new.s", SEARCH | {"cost": "size", "timeout": 0}
            yield Case("opt", f"`--timeout 0`, {about}", [path], options)
            new.write_text(mcsynth.optimize(path, **options).best.source_text())
            yield Case("verify", f"that against {about}", [path, new], {"jobs": 1})

    def rules(self) -> Iterator[Case]:
        pack = f"{self.isa}-size"
        yield Case("rules show", pack, [pack])
        yield Case("rules check", pack, [pack], {"jobs": 1})
        options = SEARCH | {"output": self.folder / "new.pack", "parts": 100}
        for about, path in self.compiled("-Os"):
            yield Case("rules learn", f"100 parts of {about}", [path], options)

    def lift(self) -> Iterator[Case]:
        yield from self.of_code("lift")

    def verify(self) -> Iterator[Case]:
        def resynthesized(window: Program) -> Program:
            spec = write_spec(lift(self.isa, window))
            result = mcsynth.synthesize(spec, max_cost=len(window), timeout=1)
            return result.best.program if result else window

        for length in LENGTHS:
            inputs = [self.code(length), self.code(length, resynthesized)]
            yield Case("verify", f"{length:,} instructions", inputs, {"isa": self.isa.name})

    def synth(self) -> Iterator[Case]:
        for length in LENGTHS:
            spec = write_spec(lift(self.isa, tuple(chain(*self.windows(length)))))
            inputs = [self.saved(f"{length}.smt2", spec)]
            first = SEARCH | {"max_cost": 10**6, "timeout": 60, "stack_scratch": 4 * length}
            yield Case("synth", f"first answer, from {length:,} instructions", inputs, first)
        yield Case(
            "synth", "`--count 10`, from 10", [self.folder / "10.smt2"], SEARCH | {"count": 10}
        )

    def opt(self) -> Iterator[Case]:
        yield from self.of_code("opt", **SEARCH, scratch="flags")
        rule = SEARCH | {"isa": self.isa.name, "live_out": self.result, "generalize": True}
        yield Case("opt", "`--generalize`, 10 instructions", [self.code(10)], rule)

    def specialize(self) -> Iterator[Case]:
        yield from self.of_code("specialize", known=f"{self.result}=5")

    def slice(self) -> Iterator[Case]:
        yield from self.of_code("slice", to=self.result)

    def scan(self) -> Iterator[Case]:
        for about, path in self.binaries():
            yield Case("scan", f"{about}, for 20 s", [path], SEARCH | {"timeout": 20})

    def rewrite(self) -> Iterator[Case]:
        for about, path in self.binaries():
            files = {"output": self.folder / path.name, "certificate": self.proof_of(path)}
            yield Case("rewrite", f"{about}, for 20 s", [path], SEARCH | files | {"timeout": 20})
        for name in "lz4file", "lz4frame":
            source, path = fetch("lz4") / f"lib/{name}.c", self.folder / f"{name}.s"
            subprocess.run(["gcc", f"-m{self.isa.word}", "-O2", "-S", source, "-o", path])
            about = f"{path.name}, {len(path.read_text().splitlines()):,} lines, all rounds"
            options = SEARCH | {"output": self.folder / "new.s", "cost": "size"}
            yield Case("rewrite", about, [path], options)

    def proof_of(self, path: Path) -> Path:
        return self.folder / f"{path.name}.json"

    def check(self) -> Iterator[Case]:
        for about, path in self.binaries():
            new, proof = self.folder / path.name, self.proof_of(path)
            if not proof.exists():
                mcsynth.rewrite_file(path, new, certificate=proof, timeout=20, **SEARCH)
            yield Case("check", about, [path, new], {"certificate": proof})

    def patch(self) -> Iterator[Case]:
        for about, path in self.binaries():
            options = {"match": "call strlen", "before": f"not {self.result}"}
            options["output"] = self.folder / "patched"
            yield Case("patch", f"{about}, each call of strlen", [path], options)

    def corpus(self) -> Iterator[Case]:
        for count in 10, 100:
            (self.folder / f"cases{count}").mkdir()
            for number, window in enumerate(self.windows(10 * count)):
                text = f"(set-info :expect-cost 100)\n{write_spec(lift(self.isa, window))}"
                self.saved(f"cases{count}/{number}.smt2", text)
            inputs = [self.folder / f"cases{count}"]
            yield Case(
                "corpus run", f"{count} specs, first answers", inputs, {"jobs": 1, "timeout": 1}
            )
        options = {"isa": self.isa.name, "output": self.folder / "corpus"}
        yield Case("corpus build", "programs fetched and surveyed before", [], options)

    def warm_up(self) -> Iterator[Case]:
        empty = (f"NUMBA_CACHE_DIR={self.folder / 'kernels'}",)
        yield Case("warm-up", "nothing compiled yet", [], {"isa": self.isa.name}, empty)


COMMANDS = "lift verify synth opt specialize slice scan rewrite check patch corpus warm_up"
COMMANDS += " functions rules"


def outcome(result: object) -> str:
    if not result:
        return result.status
    if functions := getattr(result, "functions", ()):
        return f"{len(functions)} functions"
    if hasattr(result, "rules"):
        return f"{len(result.rules)} rules"
    if hasattr(result, "windows"):
        return f"{result.searched:,} windows, {len(result.findings):,} findings"
    if hasattr(result, "sites"):
        return f"{len(result.sites):,} sites"
    if hasattr(result, "changes"):
        return f"{result.changes:,} changes"
    if hasattr(result, "answers"):
        count = len(result.answers)
        return f"{count} programs" if count > 1 else f"length {result.instructions:,}"
    return ""


def main(
    commands: Annotated[list[str] | None, typer.Argument()] = None,
    isa: str = DEFAULT_ISA,
    seed: Annotated[int | None, typer.Option(help="By default, new each time.")] = None,
    keep: Annotated[Path | None, typer.Option(help="Copy the inputs to this folder.")] = None,
) -> None:
    seed = random.randrange(10**6) if seed is None else seed
    print(f"{isa}, seed {seed}\n")
    print("| Command | Input | As a command | As a function | Memory | Result |")
    print("|---" * 6 + "|")
    with TemporaryDirectory() as folder:
        inputs = Inputs(isa, seed, Path(folder))
        register = inputs.isa.registers[0].name  # a first search loads all its parts
        mcsynth.synthesize(f"(assert (= {register}' (bvneg {register})))", isa=isa, **SEARCH)
        for command in commands or COMMANDS.split():
            for case in getattr(inputs, command)():
                (whole, megabytes, status), (part, result) = case.by_command(), case.by_function()
                cells = f"`{case.command}`", case.about, f"{whole:.1f} s", part
                cells += f"{megabytes:.0f} MB", f"exit {status} {result}" if status else result
                print(f"| {' | '.join(cells)} |", flush=True)
        if keep:
            shutil.copytree(folder, keep, dirs_exist_ok=True)


if __name__ == "__main__":
    typer.run(main)
