"""Specialize the power loop and the interpreter of docs/examples, and time the interpreter.

python benchmarks/specialize.py
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import mcsynth

EXAMPLES = Path(__file__).parents[1] / "docs/examples"
ARGUMENTS = {32: ("[esp+4]", "[esp+8]"), 64: ("rdi", "esi")}
MAIN = r"""
#include <stdio.h>
#include <time.h>
extern const unsigned char collatz[];
unsigned interpret(const unsigned char *, unsigned);
int main(void) {
    unsigned sum = 0;
    clock_t best = 0;
    for (int round = 0; round < 5; round++) {
        clock_t start = clock();
        for (unsigned n = 1; n < 10000; n++) sum = sum * 31 + interpret(collatz, n);
        clock_t took = clock() - start;
        if (!round || took < best) best = took;
    }
    printf("%u %f", sum, 1e3 * best / CLOCKS_PER_SEC);
}
"""


def measure(word: int, level: str, folder: Path) -> str:
    def gcc(*arguments: object) -> None:
        command = ["gcc", f"-m{word}", level, "-Wl,-z,noexecstack", *map(str, arguments)]
        subprocess.run(command, cwd=folder, check=True)

    first, second = ARGUMENTS[word]
    (folder / "main.c").write_text(MAIN)
    gcc("main.c", EXAMPLES / "power.c", EXAMPLES / "interpreter.c", "-o", "old")
    power = mcsynth.specialize(
        folder / "old", {second: 5}, function="power", cost="length", live_out="eax"
    )
    result = mcsynth.specialize(
        folder / "old", {first: "collatz"}, function="interpret", live_out="eax"
    )
    (folder / "new.s").write_text("\n".join(result.best.source_lines()) + "\n")
    gcc("-Dinterpret=unused", "-c", EXAMPLES / "interpreter.c")
    gcc("main.c", "interpreter.o", "new.s", "-o", "new")
    (wanted, old), (got, new) = (
        map(float, subprocess.check_output([folder / name]).split()) for name in ("old", "new")
    )
    assert got == wanted, "the specialized interpreter gives other results"
    return (
        f"| {result.isa} | {level} | {power.best.instructions - 1} | {result.instructions} "
        f"| {old:.1f} ms | {new:.1f} ms | {old / new:.1f} | {result.seconds:.1f} s |"
    )


if __name__ == "__main__":
    print("| ISA | gcc | Power | Interpreter | Before | After | Times as fast | To specialize |")
    print("|---" * 8 + "|")
    for word in ARGUMENTS:
        for level in "-O0", "-O2":
            with TemporaryDirectory() as folder:
                print(measure(word, level, Path(folder)), flush=True)
