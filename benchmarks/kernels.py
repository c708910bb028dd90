"""Multi-word kernels on this processor: gcc and clang at -O3, and what `opt` makes of the faster.

    python benchmarks/kernels.py [--timeout SECONDS] [--jobs N] [--plot FILE] [NAME ...]

All versions of a kernel are linked into one program, checked against each other on random inputs,
and timed in turn, in many short runs of which the fastest counts. Calls are timed both one after
another, with each result fed to the next, and on the same inputs, so that they may overlap.
"""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

from kernel_sources import debian_sources, kernels

import mcsynth

FLAGS = ["-O3", "-w", "-fno-tree-vectorize", "-fno-tree-slp-vectorize"]
FLAGS += ["-DUSE_FORCE_WIDEMUL_INT128", "-DECMULT_WINDOW_SIZE=15", "-DECMULT_GEN_PREC_BITS=4"]

DRIVER = r"""
#include <stdio.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
typedef void kernel(uint64_t *, const uint64_t *, const uint64_t *);
kernel NAMES;
static kernel *const versions[] = {NAMES};
enum { COUNT = sizeof versions / sizeof *versions, CALLS = 500 };
static _Alignas(4096) uint64_t cells[4][32];

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec % 1000 * 1e9 + t.tv_nsec;
}

int main(void) {
    uint64_t *a = cells[0], *b = cells[1], *r = cells[2], *s = cells[3];
    for (int trial = 0; trial < 20000; trial++) {
        for (int i = 0; i < 32; i++) {
            a[i] = rand() % 4 ? (uint64_t)mrand48() << 32 ^ mrand48() : rand() % 3 - 1;
            b[i] = rand() % 4 ? (uint64_t)mrand48() << 32 ^ mrand48() : rand() % 3 - 1;
        }
        versions[0](r, a, b);
        for (int v = 1; v < CHECKED; v++) {
            versions[v](s, a, b);
            if (memcmp(r, s, 256)) return printf("version %d differs\n", v), 1;
        }
    }
    double best[COUNT][2];
    for (int round = 0; round < 1500; round++)
        for (int v = 0; v < COUNT; v++)
            for (int chained = 0; chained < 2; chained++) {
                double start = now();
                for (int i = 0; i < CALLS; i += 2) {
                    versions[v](r, chained ? s : a, b);
                    versions[v](s, chained ? r : a, b);
                }
                double each = (now() - start) / CALLS;
                if (!round || each < best[v][chained]) best[v][chained] = each;
            }
    for (int v = 0; v < COUNT; v++) printf("%f %f\n", best[v][1], best[v][0]);
}
"""


def compiled(source, compiler, features):
    command = [compiler, *FLAGS, *(f"-m{each}" for each in features), "-S", "-xc", "-o-", "-"]
    return subprocess.run(command, input=source, text=True, capture_output=True, check=True).stdout


def nanoseconds(texts, limit=None):
    """Return the time of each text's `f`, chained and overlapped. The `limit` is only timed."""
    with tempfile.TemporaryDirectory() as folder:
        names, files = [f"f{n}" for n in range(len(texts))], []
        for name, text in zip(names, texts, strict=True):
            files.append(Path(folder, f"{name}.s"))
            text = re.sub(r"(?m)^\s*\.addrsig.*", "", re.sub(r"(?<![\w%$])f\b", name, text))
            files[-1].write_text(f".text\n.p2align 6\n{text}\n")
        extra = [limit[0]] if limit else []
        defines = [f"-DNAMES={','.join(names + extra)}", f"-DCHECKED={len(texts)}"]
        Path(folder, "main.c").write_text(DRIVER)
        command = ["gcc", "-O2", *defines, "-zexecstack", "main.c", *files, *(limit or ())[1:]]
        subprocess.run(command, cwd=folder, check=True)
        lines = subprocess.check_output([Path(folder, "a.out")], text=True).splitlines()
    return [tuple(map(float, line.split())) for line in lines]


def handwritten(folder):
    """Return the name and files of BoringSSL's P-256 multiplication, which it has from OpenSSL."""
    capabilities = Path(folder, "capabilities.c")
    capabilities.write_text("unsigned OPENSSL_ia32cap_P[4] = {0, 0, 0x80100, 0};")  # BMI2 and ADX
    source = debian_sources()[0] / "linux-x86_64/crypto/fipsmodule/p256-x86_64-asm.S"
    return "ecp_nistz256_mul_mont", source, capabilities


def measured(name, source, arguments, folder):
    """Print a kernel's row, and return how many times as fast the result is."""
    texts = [compiled(source, each, arguments.features) for each in ("gcc", "clang")]
    times = nanoseconds(texts)
    given, output = Path(folder, "given.s"), Path(folder, "output.s")
    given.write_text(texts[sum(times[1]) < sum(times[0])])
    options = {"timeout": arguments.timeout, "jobs": arguments.jobs, "cpu": arguments.cpu}
    options["no_cache"] = True
    start = time.process_time()
    result = mcsynth.optimize(
        given, function="f", abi="sysv", returns="none", features=arguments.features, **options
    )
    seconds = time.process_time() - start
    output.write_text(result.best.source_text())
    limit = handwritten(folder) if name == "p256-mul" else None
    gcc, clang, ours, *others = nanoseconds([*texts, output.read_text()], limit)
    gains = [min(gcc[way], clang[way]) / ours[way] for way in (0, 1)]
    cells = (f"{chained:.1f} / {free:.1f}" for chained, free in (gcc, clang, ours, *others))
    print(
        f"| {name} | {gains[0]:.2f} / {gains[1]:.2f} | {seconds:.0f} | {' | '.join(cells)} |",
        flush=True,
    )
    return gains


def draw(groups, path):
    """Plot each kernel's gain as a bar from 1, which is the faster compiler's speed."""
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "kernels"}
    figure, axes = plt.subplots(figsize=(6, 4.2), layout="constrained")
    for title, gains in groups.items():
        names = sorted(gains, key=gains.get)
        bars = axes.barh(names, [gains[each][0] - 1 for each in names], left=1, label=title)
        axes.bar_label(bars, [f"{gains[each][0]:.2f}" for each in names], padding=2)
    axes.set(xlabel="times as fast as the better of gcc and clang, in chained calls", xmargin=0.1)
    axes.legend(loc="center right", frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--timeout", type=float, help="without it, the default effort")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--cpu")
    parser.add_argument("--features", type=lambda text: text.split(), default=["bmi2", "adx"])
    parser.add_argument("--plot", type=Path)
    arguments, groups = parser.parse_args(), {}
    print("| Kernel | Times as fast | CPU seconds | gcc, ns | clang | mcsynth | By hand |")
    for title, sources in zip(("tuned on", "not tuned on"), kernels(), strict=True):
        chosen = {x: sources[x] for x in sources if x in (arguments.names or sources)}
        if not chosen:
            continue
        with tempfile.TemporaryDirectory() as folder:
            gains = [measured(*each, arguments, folder) for each in chosen.items()]
        means = (f"{geometric_mean(each):.2f}" for each in zip(*gains, strict=True))
        print(f"| geometric mean, {title} | {' / '.join(means)} |", flush=True)
        groups[title] = dict(zip(chosen, gains, strict=True))
    if arguments.plot:
        draw(groups, arguments.plot)


if __name__ == "__main__":
    main()
