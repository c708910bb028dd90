"""Learn the built-in rule packs again, or measure what they give beside the search.

python benchmarks/packs.py learn [x64-size ia32-speed ...] [--jobs 2]
python benchmarks/packs.py measure [x64 ia32] [--windows 900] [--no-search]

The programs are those of the corpus, fetched with apt into the user's cache folder. Debian builds
them for speed, so the packs for size also learn from some of their sources under `-Os`.
"""

import logging
import subprocess
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Annotated
from unittest.mock import patch

import typer
from builds import fetch

import mcsynth
from mcsynth.corpus.packages import download_packages, fetch_programs
from mcsynth.files import cache_folder
from mcsynth.formats.binary import load_binary
from mcsynth.machine import find_isa
from mcsynth.machine.liveness import live_throughout
from mcsynth.opt.rules.cache import RuleCache
from mcsynth.opt.rules.index import RuleIndex, rule_index
from mcsynth.opt.rules.pack import built_in_path
from mcsynth.parallel import Executor
from mcsynth.program.analysis import analyse
from mcsynth.program.windows import Window
from mcsynth.rewrite import rounds
from mcsynth.rewrite.improve import improve
from mcsynth.search import Settings

# For each pack, the parts to search and the instructions to read from each file.
PACKS = {
    "x64-size": (10_000, 10_000),
    "ia32-size": (10_000, 10_000),
    "x64-speed": (900, 6_000),
    "ia32-speed": (900, 6_000),
    "aarch64-size": (3_000, 8_000),
    "aarch64-speed": (500, 4_000),
    "ppc32-size": (600, 60_000),
    "ppc32-speed": (400, 60_000),
}
COMPILERS = {
    "x64": ["gcc", "-m64"],
    "ia32": ["gcc", "-m32"],
    "aarch64": ["clang", "--target=aarch64-linux-gnu"],
}
TOO_LARGE = ("cpp-12",)  # its analysis would take longer than all the rest
SOURCES = {
    "bzip2": "blocksort bzip2 bzlib compress decompress huffman",
    "sjeng": "attacks moves neval proof search see segtb ttable utils",
    "perl": "av doop gv hv mg numeric pad perlio pp_hot pp_pack pp_sort scope utf8 util",
}
HELD_OUT = {
    "zlib": "deflate gzread inflate trees",
    "lua5.4": "src/lapi src/lcode src/lstrlib src/ltable",
    "lz4": "lib/lz4frame programs/lz4io",
}
FLAGS = ["-Os", "-w", "-DPERL_CORE", "-DHAVE_SYS_TIME_H", "-DTIME_WITH_SYS_TIME", '-DVERSION=""']

app = typer.Typer()


def small_objects(isa: str) -> list[Path]:
    """Compile the sources for size, once. Perl's config.h serves sjeng too."""
    folder, architecture = (
        cache_folder() / "small" / isa,
        find_isa(isa).toolchain.debian.architecture,
    )
    if not (folder / "config.h").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory() as scratch:
            download_packages(["libperl5.36"], architecture, work := Path(scratch))
            subprocess.run(["dpkg-deb", "--extract", *work.glob("*.deb"), work], check=True)
            (folder / "config.h").write_bytes(next(work.rglob("CORE/config.h")).read_bytes())
    objects = []
    for package, names in SOURCES.items():
        for name in names.split():
            objects.append(path := folder / f"{package}-{name}.o")
            if not path.exists():
                source = fetch(package) / f"{name}.c"
                flags = [*FLAGS, "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64", f"-I{folder}"]
                subprocess.run([*COMPILERS[isa], *flags, "-c", source, "-o", path], check=True)
    return objects


@app.command()
def learn(names: Annotated[list[str] | None, typer.Argument()] = None, jobs: int = 1) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    for name in names or PACKS:
        (isa, cost), (parts, sample) = name.split("-"), PACKS[name]
        files = [each.path for each in fetch_programs(isa) if each.package not in TOO_LARGE]
        if cost == "size" and isa in COMPILERS:
            files = [*small_objects(isa), *files]
        options = {"cost": cost, "parts": parts, "sample": sample, "jobs": jobs}
        result = mcsynth.learn_rules(files, built_in_path(name), **options)
        print(f"{name}: {len(result.rules)} rules, {time.process_time():.0f} CPU seconds so far")


def held_out(isa: str) -> list[Window]:
    """Return the windows of some files under `-Os`, from which no rule is learned."""
    windows = []
    with TemporaryDirectory() as scratch:
        for package, names in HELD_OUT.items():
            for name in names.split():
                home, path = fetch(package), Path(scratch, "code.o")
                flags = [*COMPILERS[isa], "-Os", "-w", f"-I{home}/lib"]
                subprocess.run([*flags, "-c", home / f"{name}.c", "-o", path], check=True)
                sites = analyse(load_binary(path.read_bytes(), name)).sites(12)
                windows += (site.window for site in sites)
    return windows


def saved(windows: list[Window], *, searches: bool, rules: bool) -> str:
    """Improve the windows as `rewrite` does, from an empty cache, and count the bytes."""
    options = {
        "in_place": False,
        "cache": RuleCache(),
        "executor": Executor(),
        "searches": searches,
    }
    counts, start = Counter(windows), time.process_time()
    with nullcontext() if rules else patch.object(rounds, "rule_index", lambda *_: RuleIndex([])):
        total = sum(
            counts[window] * (window.offsets[x.end] - window.offsets[x.start] - len(x.code.data))
            for window, changes in improve(counts, Settings("size"), **options)
            for x in changes
        )
    return f"{total} bytes in {time.process_time() - start:.1f} CPU seconds"


def matching_time(isa: str, windows: list[Window]) -> str:
    index, spent = rule_index(find_isa(isa), "size"), 0.0
    for window in windows:
        program, frame = window.program, window.region().frame
        live = live_throughout(window.target, program, window.live, [window.target.stack_pointer])
        start = time.process_time()
        list(index.matches(program, live.__getitem__, lambda _, frame=frame: frame))
        spent += time.process_time() - start
    return f"{spent * 1e6 / sum(len(each.program) for each in windows):.0f} µs an instruction"


@app.command()
def measure(isas: list[str], windows: int = 900, search: bool = True) -> None:
    for isa in isas:
        everything = held_out(isa)
        print(f"{isa}: matching takes {matching_time(isa, everything)}, decoding included")
        sample = Random(0).sample(everything, windows)
        sizes = sum(len(x.program) for x in sample), sum(len(x.code.data) for x in sample)
        print("  a sample of {} instructions and {} bytes".format(*sizes))
        print("  neither rules nor search:", saved(sample, searches=False, rules=False))
        print("  rules:", saved(sample, searches=False, rules=True), flush=True)
        if search:
            print("  search, all rounds:", saved(sample, searches=True, rules=False))


if __name__ == "__main__":
    app()
