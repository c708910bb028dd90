"""Random programs with jumps, as assembly and as C, and ways to run them on the processor."""

import re
import shutil
import subprocess
from itertools import count
from pathlib import Path
from random import Random

import pytest
from processor import ARENA

from mcsynth.machine import Isa
from mcsynth.term import Valuation

_VALUES = ("eax", "ebx", "edx", "esi")
_TESTS = "e ne b ae l ge be a le g s ns o no p np".split()  # noqa: SIM905
_MAIN = """
#include <stdio.h>
unsigned f(unsigned, unsigned, unsigned *), g(unsigned, unsigned, unsigned *);
unsigned total;
int main(void) {
    for (unsigned x = 0, n = 0; n < 200; x = n++ %% 2 ? n : x * 2654435761u + n) {
        unsigned old[4] = {x, n, 7, -x}, new[4] = {x, n, 7, -x}, y = %s;
        total = n;
        unsigned wanted = f(x, y, old), wanted_total = total;
        total = n;
        if (g(x, y, new) != wanted) return puts("the result differs"), 1;
        if (%d && (total != wanted_total || __builtin_memcmp(old, new, sizeof old)))
            return puts("memory differs"), 1;
    }
}
"""


def assembly(isa: Isa, seed: int, loops: bool) -> str:
    """It touches memory at its pointer register and on the stack. Loops count in ECX."""
    random, labels, wide = Random(seed), count(), "e" if isa.word == 32 else "r"

    def block(depth: int) -> list[str]:
        return [line for _ in range(random.randint(1, 3)) for line in statement(depth)]

    def statement(depth: int) -> list[str]:
        a, b = random.sample(_VALUES, 2)
        cell = f"dword ptr [{wide}di+{4 * random.randrange(3)}]"
        source = random.choice([b, b, cell, random.randint(-3, 9)])
        test, first, second = random.choice(_TESTS), f"L{next(labels)}", f"L{next(labels)}"
        skip = [f"cmp {a}, {source}", f"j{test} {first}"]
        match random.randrange(11 if loops else 9) if depth else random.randrange(4):
            case 0 | 1:
                return [f"{random.choice(['mov', 'add', 'sub', 'xor', 'and'])} {a}, {source}"]
            case 2:
                return [f"{random.choice(['mov', 'add'])} {cell}, {a}"]
            case 3:
                others = f"imul {a}, {b}", f"shr {a}, 3", f"xchg {a}, {b}", "mov al, dh"
                return [random.choice([*others, f"cmp {b}, 2\nset{test} bl"])]
            case 4 | 5:
                return [*skip, *block(depth - 1), f"{first}:"]
            case 6 | 7:
                other = [f"jmp {second}", f"{first}:", *block(depth - 1), f"{second}:"]
                return [*skip, *block(depth - 1), *other]
            case 8:
                return [f"push {wide}{a[1:]}", *block(depth - 1), f"pop {wide}{b[1:]}"]
        again = random.choice([f"loop {first}", f"dec ecx\njnz {first}"])
        head = [f"push {wide}cx", f"mov ecx, {a}", "and ecx, 3", "inc ecx", f"{first}:"]
        return [*head, *block(depth - 1), again, f"pop {wide}cx"]

    return "\n".join([*block(2), *block(2), "cmp eax, ebx"]) + "\n"


def states(isa: Isa, number: int) -> list[Valuation]:
    """Small and random values, with the pointer and the stack in the arena."""
    found = []
    for seed in range(number):
        random, pointer = Random(seed), isa.by_name["EDI"].whole
        values = {at.initial: random.randrange(4) for at in isa.registers if random.random() < 0.5}
        values |= {pointer.initial: ARENA.start, isa.stack_pointer.initial: ARENA.stop - 64}
        found.append(Valuation(values, seed=seed))
    return found


def c_function(seed: int) -> str:
    """`f(x, y, out)`, with calls, tables, local arrays and a global variable."""
    random, counters = Random(seed), count()

    def value(depth: int = 2) -> str:
        if not depth:
            return random.choice([*"abxyy", str(random.randrange(9)), "out[1]", "local[2]"])
        a, b = value(depth - 1), value(random.randrange(depth))
        forms = (
            "({} + {})",
            "({} ^ {})",
            "({} * {})",
            "({} < {})",
            "mix({}, {})",
            "({} >> ({} & 7))",
        )
        return random.choice([*forms, "(table[{} & 3] - {})", "({} / ({} | 1))"]).format(a, b)

    def statement(depth: int) -> str:
        i = f"i{next(counters)}"
        match random.randrange(7 if depth else 3):
            case 0 | 1:
                return f"{random.choice('ab')} += {value()};"
            case 2:
                index = random.choice(["y", "y", "2", "x"])
                return (
                    f"{random.choice(['total', f'out[{index} & 3]', f'local[{index} & 3]'])} ^= a;"
                )
            case 3 | 4:
                return f"if ({value(1)} & 2) {block(depth - 1)} else {block(depth - 1)}"
        head = f"for (unsigned {i} = 0; {i} < ({random.choice('yx')} & 7); {i}++)"
        return f"{head} {{ b += {i}; {block(depth - 1)} }}"

    def block(depth: int) -> str:
        return "{ " + " ".join(statement(depth) for _ in range(random.randint(1, 3))) + " }"

    return f"""
        extern unsigned total;
        const unsigned table[4] = {{3, 1, 4, 15}};
        __attribute__((noinline)) static unsigned mix(unsigned p, int q) {{ return p * 5 - q; }}
        unsigned f(unsigned x, unsigned y, unsigned *out) {{
            unsigned a = x, b = 1, local[4] = {{x, y, 5, 6}};
            {block(2)} {block(2)}
            return a ^ b ^ local[1];
        }}
    """


def compile_c(isa: Isa, folder: Path, *arguments: object) -> None:
    """Skips the test where this machine cannot build programs for the target."""
    gcc = ["gcc", f"-m{isa.word}", "-fno-stack-protector", "-mgeneral-regs-only", "-w"]
    if not shutil.which("gcc"):
        pytest.skip("there is no gcc")
    done = subprocess.run([*gcc, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        probe = b"#include <stdio.h>\nint main(void) {}"
        trial = [*gcc, "-xc", "-", "-o", "probe"]
        if subprocess.run(trial, input=probe, cwd=folder, capture_output=True).returncode:
            pytest.skip(f"gcc cannot build {isa.name} programs here")
        pytest.fail(done.stderr)


def compare_with_f(isa: Isa, folder: Path, lines: list[str], y: str, memory: bool) -> None:
    """Link new code for `f` beside `f.o` under another name, and run both."""
    text = re.sub(r"(?m)\bf(?=[:,]|$)", "g", "\n".join(lines))
    (folder / "g.s").write_text(text + "\n")
    (folder / "main.c").write_text(_MAIN % (y, memory))
    compile_c(isa, folder, "-no-pie", "main.c", "f.o", "g.s", "-o", "compare")
    done = subprocess.run([folder / "compare"], capture_output=True, text=True, timeout=20)
    assert not done.returncode, f"{done.stdout}\n{text}"
