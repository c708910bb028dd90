"""Loops over multi-word numbers: gcc, clang, `opt` on the output of each, and GMP.

python benchmarks/loops.py    (needs libgmp-dev, and a processor with BMI2 and ADX)
"""

import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import typer

import mcsynth

COMPILERS, FEATURES = ("gcc", "clang"), ("bmi2", "adx")
# What is added to the carry, and the call of GMP that does the same.
LOOPS = {
    "addmul": ("(wide)a[i] * b + r[i]", "mpn_addmul_1(r, a, n, b)"),
    "addn": ("(wide)a[i] + r[i]", "mpn_add_n(r, r, a, n)"),
    "mul": ("(wide)a[i] * b", "mpn_mul_1(r, a, n, b)"),
}
TYPES = "typedef unsigned long word; typedef unsigned __int128 wide;\n"
SIGNATURE = "word {}(word *r, const word *a, word n, word b)"
BODY = """{{
    word c = 0;
    for (word i = 0; i < n; i++) {{ wide t = {} + c; r[i] = t; c = t >> 64; }}
    return c;
}}
"""
DRIVER = r"""
#include <stdio.h>
#include <string.h>
#include <x86intrin.h>
static word a[1100], r[1100], first[1100];
static word checked(int which, word n) {
    for (word i = 0, x = n; i < 1100; i++) {
        x = x * 6364136223846793005 + 1442695040888963407;
        a[i] = x >> 62 ? x : -1, r[i] = x >> 61 & 1 ? ~x : x * x;
    }
    return all[which](r, a, n, -n);
}
int main(void) {
    enum { COUNT = sizeof all / sizeof *all };
    for (word n = 1; n < 70; n++) {
        word carry = checked(0, n);
        memcpy(first, r, sizeof r);
        for (int which = 1; which < COUNT; which++)
            if (checked(which, n) != carry || memcmp(first, r, sizeof r)) return 1;
    }
    for (word n = 4; n <= 1024; n *= 4) {
        word least[COUNT];
        memset(least, -1, sizeof least);
        for (int round = 0; round < 2000; round++)
            for (int which = 0; which < COUNT; which++) {
                word start = __rdtsc();
                for (word done = 0; done < 8192; done += n) all[which](r, a, n, 12345678901);
                word ticks = __rdtsc() - start;
                least[which] = ticks < least[which] ? ticks : least[which];
            }
        printf("%6lu", n);
        for (int which = 0; which < COUNT; which++) printf("%12.2f", least[which] / 8192.0);
        puts("");
    }
}
"""


def compare(name: str, folder: Path, timeout: float | None) -> None:
    addend, in_gmp = LOOPS[name]
    names = []
    for compiler in COMPILERS:
        (folder / "f.c").write_text(TYPES + SIGNATURE.format(compiler) + BODY.format(addend))
        flags = [f"-m{feature}" for feature in FEATURES] + ["-fno-addrsig"] * (compiler == "clang")
        subprocess.run([compiler, "-O3", *flags, "-S", "f.c", "-o", f"{compiler}.s"], cwd=folder)
        result = mcsynth.optimize(
            folder / f"{compiler}.s",
            function=compiler,
            cpu="native",
            features=FEATURES,
            returns="rax",
            timeout=timeout,
        )
        print(f"{name}, {compiler}: {result.seconds:.0f} s, {result.measured} {result.message}")
        ours = replace(result.best, label=f"opt_{compiler}")
        (folder / f"opt_{compiler}.s").write_text(ours.source_text())
        names += [compiler, f"opt_{compiler}"]
    declared = "".join(f"{SIGNATURE.format(each)};\n" for each in names)
    gmp = f"#include <gmp.h>\n{SIGNATURE.format('gmp')} {{ return {in_gmp}; }}\n"
    table = f"{SIGNATURE.format('(*volatile all[])')} = {{ {', '.join(names)}, gmp }};\n"
    (folder / "main.c").write_text(TYPES + declared + gmp + table + DRIVER)
    sources = [f"{each}.s" for each in names]
    subprocess.run(["gcc", "-O2", "main.c", *sources, "-lgmp"], cwd=folder, check=True)
    print(" words", *(f"{each:>11}" for each in (*names, "gmp")), flush=True)
    subprocess.run([folder / "a.out"], check=True)


def main(timeout: float | None = None) -> None:
    """Print the ticks of the time-stamp counter for each word, once all agree on their results."""
    for name in LOOPS:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, Path(folder), timeout)


if __name__ == "__main__":
    typer.run(main)
