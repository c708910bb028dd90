"""Learn the built-in rule packs again, or measure what they give beside the search.

python benchmarks/packs.py learn [x64-size ia32-speed ...] [--jobs 2]
python benchmarks/packs.py measure FILE.o... [--cost size] [--seconds 240]

The programs are those of the corpus, fetched with apt into the user's cache folder. Debian builds
them for speed, so the packs for size also learn from some of their sources under `gcc -Os`.
"""

import logging
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from builds import fetch

import mcsynth
from mcsynth.corpus.packages import download_packages, fetch_programs
from mcsynth.files import cache_folder
from mcsynth.machine import find_isa
from mcsynth.opt.rules.pack import built_in_path

# For each pack, the parts to search and the instructions to read from each file.
PACKS = {
    "x64-size": (14_000, 10_000),
    "ia32-size": (14_000, 10_000),
    "x64-speed": (2_500, 6_000),
    "ia32-speed": (2_500, 6_000),
    "ppc32-size": (1_000, 60_000),
    "ppc32-speed": (500, 60_000),
}
TOO_LARGE = ("cpp-12",)  # its analysis would take longer than all the rest
SOURCES = {
    "bzip2": "blocksort bzip2 bzlib compress decompress huffman",
    "sjeng": "attacks moves neval proof search see segtb ttable utils",
    "perl": "av doop gv hv mg numeric pad perlio pp_hot pp_pack pp_sort scope utf8 util",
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
                source, word = fetch(package) / f"{name}.c", f"-m{find_isa(isa).word}"
                flags = [word, *FLAGS, "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64", f"-I{folder}"]
                subprocess.run(["gcc", *flags, "-c", source, "-o", path], check=True)
    return objects


@app.command()
def learn(names: Annotated[list[str] | None, typer.Argument()] = None, jobs: int = 1) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    for name in names or PACKS:
        (isa, cost), (parts, sample) = name.split("-"), PACKS[name]
        files = [each.path for each in fetch_programs(isa) if each.package not in TOO_LARGE]
        if cost == "size" and isa != "ppc32":
            files = [*small_objects(isa), *files]
        options = {"cost": cost, "parts": parts, "sample": sample, "jobs": jobs}
        result = mcsynth.learn_rules(files, built_in_path(name), **options)
        print(f"{name}: {len(result.rules)} rules, {time.process_time():.0f} CPU seconds so far")


if __name__ == "__main__":
    app()
