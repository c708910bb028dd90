"""Time, on this processor, IA-32 rewrites that the speed cost calls faster.

python benchmarks/speed_model.py --count 300
"""

import random
import struct
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from tricks import draw

import mcsynth
from mcsynth.corpus.harvest import Harvest
from mcsynth.corpus.packages import fetch_programs
from mcsynth.machine import Cpu, Location, Program, find_isa
from mcsynth.term import leaves

ISA = find_isa("ia32")
COPIES, LOOPS, REPEATS = 48, 100, 60
TOLERANCE = 0.03
GOAL = 0.9
# Registers and memory hold pointers into an arena that is large enough for their sums too.
ARENA, ARENA_BYTES, POINTER, FILLED = 0x10000, 0x10000000, 0x400000, 0x40000


@dataclass(frozen=True)
class Rewrite:
    before: Program
    after: Program
    dead: tuple[Location, ...]
    saving: float

    def __str__(self) -> str:
        return " => ".join("; ".join(map(ISA.codec.format, p)) for p in (self.before, self.after))


def real_windows(chance: random.Random) -> Iterator[Program]:
    harvest = Harvest(ISA, fetch_programs(ISA.name, outside=True))
    draws = (harvest.draw(range(2, 8), chance, arithmetic=each) for each in (False, True))
    return (window.program for pair in zip(*draws, strict=False) for window in pair)


def random_programs(chance: random.Random) -> Iterator[Program]:
    while True:
        text = "; ".join(draw(chance) for _ in range(chance.randint(2, 5)))
        yield ISA.codec.parse(text, "random").program


def rewrites(
    programs: Iterator[Program], chance: random.Random, timeout: float, cpu: str | None
) -> Iterator[Rewrite]:
    """The flags are dead, and each register that is written before the last step may be."""
    for program in programs:
        early, last = (Cpu(ISA).run(part).written for part in (program[:-1], program[-1:]))
        spare = (at for at in ISA.registers if at in early and at not in (*last, ISA.stack_pointer))
        dead = tuple(at for at in spare if chance.random() < 0.5)
        scratch, code = ["flags", *(at.name for at in dead)], ISA.codec.encode(program).data
        try:
            result = mcsynth.optimize(
                code, isa=ISA.name, scratch=scratch, cpu=cpu, timeout=timeout, no_cache=True
            )
        except mcsynth.InputError:  # it reads an undefined flag
            continue
        if result.interrupted:
            return
        if result.saving > 0:
            yield Rewrite(program, result.best.program, dead, result.saving)


def start_value(register: Location) -> int:
    return POINTER + 0x340 * ISA.registers.index(register)


def registers_to_reset(rewrite: Rewrite) -> list[Location]:
    """Those that would drift out of the arena or make a fault, and dead ones that are read."""
    runs = [Cpu(ISA).run(program) for program in (rewrite.before, rewrite.after)]
    steering = [term for cpu in runs for term in (cpu.faults, *(a.address for a in cpu.accesses))]
    read = leaves(term for cpu in runs for term in (cpu.memory, *cpu.written.values()))
    fixed = {*leaves(steering), *(at.initial for at in rewrite.dead if at.initial in read)}
    return [
        at for at in ISA.registers if at.initial in fixed and any(at in c.written for c in runs)
    ]


def timer(programs: list[Program], reset: list[Location]) -> str:
    """A process that times a loop over each program in turn, and prints the least times."""

    def load(registers: list[Location]) -> str:
        return "; ".join(f"mov {at.name}, {start_value(at)}" for at in registers)

    def timed(number: int, program: Program) -> str:
        return f"""
            mov edi, {POINTER - FILLED // 2}; mov ecx, {FILLED // 4}; mov eax, {POINTER + 0x2040}
            cld; rep stosd
            mov dword ptr [loops], {LOOPS}
            lfence; rdtsc; mov [started], eax; lfence
            {load(list(ISA.registers))}
            .p2align 6
            1: .rept {COPIES}
            {load(reset)}
            {"; ".join(f".byte {byte}" for byte in ISA.codec.encode(program).data)}
            .endr
            dec dword ptr [loops]; jnz 1b
            lfence; rdtsc; sub eax, [started]
            cmp eax, [least + {4 * number}]; jae 2f; mov [least + {4 * number}], eax; 2:"""

    return f"""
        .intel_syntax noprefix
        .section .arena, "aw", @nobits; .skip {ARENA_BYTES}
        .data
        repeats: .long {REPEATS}; loops: .long 0; started: .long 0
        least: .fill {len(programs)}, 4, -1
        .text; .globl _start
        _start: {"".join(timed(*each) for each in enumerate(programs))}
        dec dword ptr [repeats]; jnz _start
        mov eax, 4; mov ebx, 1; mov ecx, offset least; mov edx, {4 * len(programs)}; int 0x80
        mov eax, 1; mov ebx, 0; int 0x80
    """


def measure(rewrite: Rewrite) -> tuple[int, int, int] | None:
    """Ticks for the old code, the new, and the old again; None if it faults in the loop."""
    programs = [rewrite.before, rewrite.after, rewrite.before]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "timer.s").write_text(timer(programs, registers_to_reset(rewrite)))
        sections = f"--section-start=.arena={ARENA:#x} -Ttext=0x50000000 -Tdata=0x60000000"
        for command in (
            "as --32 timer.s -o timer.o",
            f"ld -m elf_i386 {sections} timer.o -o timer",
        ):
            subprocess.run(command.split(), cwd=folder, check=True)
        ran = subprocess.run([Path(folder, "timer")], capture_output=True, cwd=folder, timeout=60)
    return None if ran.returncode else struct.unpack("<3I", ran.stdout)


def compared(old: int, new: int) -> str:
    ratio = new / old
    return "faster" if ratio < 1 - TOLERANCE else "slower" if ratio > 1 + TOLERANCE else "same"


def report(title: str, tally: Counter[str]) -> float:
    total = tally["faster"] + tally["same"] + tally["slower"]
    share = 1 - tally["slower"] / total if total else 0
    print(
        f"{title}: of {total} rewrites {share:.1%} are no slower and {tally['faster']} faster;"
        f" {tally['noisy']} differ from their own copy; {tally['faults']} more fault in a loop"
    )
    return share


def main(
    count: Annotated[int, typer.Option(min=2, help="Half real, half random.")] = 300,
    seed: int = 1,
    timeout: Annotated[float, typer.Option(help="Seconds for each search.")] = 0.2,
    cpu: str | None = None,
) -> None:
    """Exits with 1 if more than a tenth of the rewrites measure slower."""
    chance, tallies = random.Random(seed), {}
    for title, source in (("real windows", real_windows), ("random programs", random_programs)):
        tally = tallies[title] = Counter[str]()
        for rewrite in islice(rewrites(source(chance), chance, timeout, cpu), count // 2):
            if not (ticks := measure(rewrite)):
                tally["faults"] += 1
                continue
            old, new, again = ticks
            tally["noisy"] += compared(old, again) != "same"
            old = min(old, again)
            tally[verdict := compared(old, new)] += 1
            if verdict == "slower":
                print(f"{new / old:.2f} times as slow, for {rewrite.saving:.2f} saved: {rewrite}")
    for title, tally in tallies.items():
        report(title, tally)
    raise typer.Exit(int(report("all", sum(tallies.values(), Counter())) < GOAL))


if __name__ == "__main__":
    typer.run(main)
