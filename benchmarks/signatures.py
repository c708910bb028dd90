"""A whole program: libsecp256k1 checks signatures, before and after `rewrite --profile`.

python benchmarks/signatures.py [--timeout 120] [--compiler gcc]    (needs valgrind)
"""

import subprocess
import tempfile
from pathlib import Path

import typer
from kernel_sources import debian_sources

import mcsynth

FLAGS = ["-O3", "-w", "-mbmi2", "-madx", "-DECMULT_WINDOW_SIZE=15", "-DECMULT_GEN_PREC_BITS=4"]
# It signs some messages, and checks each with a wrong bit too. It then times the right ones.
DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <x86intrin.h>
#include "../include/secp256k1.h"
enum { COUNT = 8 };
int main(int argc, char **argv) {
    secp256k1_context *context = secp256k1_context_create(SECP256K1_CONTEXT_NONE);
    secp256k1_pubkey keys[COUNT];
    secp256k1_ecdsa_signature signatures[COUNT];
    unsigned char secret[32], messages[COUNT][32];
    unsigned long least = -1, digest = 0;
    for (int i = 0; i < COUNT; i++) {
        for (int at = 0; at < 32; at++) secret[at] = rand(), messages[i][at] = rand();
        if (!secp256k1_ec_pubkey_create(context, keys + i, secret)) return 1;
        if (!secp256k1_ecdsa_sign(context, signatures + i, messages[i], secret, 0, 0)) return 1;
        for (int at = 0; at < 64; at++) digest = digest * 257 + signatures[i].data[at];
        messages[i][i] ^= 1;
        if (secp256k1_ecdsa_verify(context, signatures + i, messages[i], keys + i)) return 1;
        messages[i][i] ^= 1;
    }
    for (int round = atoi(argv[1]); round--;) {
        unsigned long start = __rdtsc();
        for (int i = 0; i < COUNT; i++)
            if (!secp256k1_ecdsa_verify(context, signatures + i, messages[i], keys + i)) return 1;
        unsigned long ticks = __rdtsc() - start;
        least = ticks < least ? ticks : least;
    }
    printf("%lu %lu\n", least / COUNT, digest);
}
"""


def main(timeout: float | None = None, compiler: str = "gcc", jobs: int = 2) -> None:
    source = debian_sources()[1] / "src"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run(*command: object) -> str:
            return subprocess.check_output([*map(str, command)], cwd=folder, text=True)

        (folder / "main.c").write_text(DRIVER)
        run(compiler, *FLAGS, "-S", source / "secp256k1.c", "-o", "old.s")
        run(compiler, *FLAGS, f"-I{source}", "-c", "main.c", *source.glob("precomputed_*.c"))
        objects = [*folder.glob("*.o")]
        run(compiler, "old.s", *objects, "-o", "old")
        run("valgrind", "-q", "--tool=callgrind", "--callgrind-out-file=profile", "./old", 10)
        result = mcsynth.rewrite_file(
            folder / "old.s",
            folder / "new.s",
            profile=folder / "profile",
            cpu="native",
            features="bmi2 adx",
            timeout=timeout,
            jobs=jobs,
        )
        for each in result.hot:
            print(
                each.function, each in result.changed, getattr(each, "measured", ""), each.message
            )
        run(compiler, "new.s", *objects, "-o", "new")
        runs = [[run(f"./{each}", 20).split() for each in ("old", "new")] for _ in range(30)]
    assert len({digest for pair in runs for _, digest in pair}) == 1
    old, new = (min(int(ticks) for ticks, _ in each) for each in zip(*runs, strict=True))
    print(f"{old} ticks for a signature before, {new} after: {old / new:.3f} times as fast")


if __name__ == "__main__":
    typer.run(main)
