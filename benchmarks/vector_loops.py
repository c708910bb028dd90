"""How much faster `opt` makes the vector loop of xxHash's XXH3. It needs libxxhash-dev.

python benchmarks/vector_loops.py [--seconds 20]

The old and the new code are linked into one program, which keeps the fastest of many short runs.
"""

import subprocess
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

HASH = """
#define XXH_INLINE_ALL
#include <xxhash.h>
unsigned long hash(const void *data, size_t size) {
    return XXH3_hashLong_64b_default(data, size, 0, 0, 0);
}
"""
TIMER = """
#include <stdio.h>
#include <x86intrin.h>
unsigned long old(const void *, size_t), new(const void *, size_t);
static char data[16384];
int main(void) {
    unsigned long least[2] = {-1, -1}, results[2];
    for (int n = 0; n < 40000; n++) {
        data[n / 2 % sizeof data] = n / 2 * 37;
        unsigned long start = __rdtsc();
        for (int k = 0; k < 16; k++) results[n % 2] = (n % 2 ? new : old)(data, sizeof data);
        unsigned long time = __rdtsc() - start;
        if (time < least[n % 2]) least[n % 2] = time;
        if (n % 2 && results[0] != results[1]) return 1;
    }
    printf("%.3f", (double)least[0] / least[1]);
}
"""


def main(seconds: float = 20) -> None:
    for compiler, extension in product(("gcc", "clang"), ("sse2", "avx2")):
        with TemporaryDirectory() as folder:

            def run(command: str, folder: str = folder) -> str:
                done = subprocess.run(command.split(), cwd=folder, capture_output=True, check=True)
                return done.stdout.decode()

            Path(folder, "hash.c").write_text(HASH)
            Path(folder, "timer.c").write_text(TIMER)
            run(f"{compiler} -O2 -m{extension} -S hash.c -o old.s")
            options = f"--no-cache --cpu znver5 --timeout {seconds} -j1"
            run(f"{sys.executable} -m mcsynth opt old.s {options} -o new.s")
            for name in "old", "new":
                run(f"{compiler} -c {name}.s")
                run(f"objcopy --redefine-sym hash={name} --set-section-alignment .text=64 {name}.o")
            run("gcc -O2 timer.c old.o new.o")
            print(f"{compiler} {extension}: {run('./a.out')} times as fast", flush=True)


if __name__ == "__main__":
    typer.run(main)
