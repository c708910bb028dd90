"""Rewrite, check and run real programs; and scan a very large one.

python benchmarks/binaries.py rewrite --timeout 60 [bzip2 perl gnugo throws gzip-x64 perl-x64]
python benchmarks/binaries.py scan --timeout 300

The i386 programs are Debian's, and need gcc-multilib and g++ to run and to build.
"""

import os
import resource
import shutil
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

import mcsynth
from mcsynth.corpus.packages import download_packages, fetch_programs
from mcsynth.files import cache_folder
from mcsynth.formats.binary import load_binary
from mcsynth.program.analysis import analyse

ROOT = cache_folder() / "runnable" / "i386"
PACKAGES = (
    "bzip2 libbz2-1.0 perl-base libcrypt1 gnugo libreadline8 libncurses6 libtinfo6 libstdc++6"
)
LIBRARIES = ROOT / "lib/i386-linux-gnu", ROOT / "usr/lib/i386-linux-gnu"
THROWS = Path(__file__).parents[1] / "tests/program/sources/throws.cpp"
PERL = r"""
    open my $in, "<:raw", $ARGV[0] or die; local $/; my $text = <$in>; my (%seen, $sum);
    $seen{lc $1}++ while $text =~ /([A-Za-z_]{3,})/g;
    $sum = ($sum * 31 + $_) % 1000003 for unpack "C1000000", $text;
    printf "%s %d\n", $_, $seen{$_} for sort { $seen{$b} <=> $seen{$a} or $a cmp $b } keys %seen;
    eval { die { sum => $sum } }; print $@->{sum};
"""
GAME = "boardsize 9\n" + "genmove black\ngenmove white\n" * 4 + "showboard\nestimate_score\n"

app = typer.Typer(help=__doc__)


@dataclass(frozen=True)
class Case:
    """`file` is rewritten. It is the program of each command, unless it is a library."""

    file: Path
    commands: list[list[object]]
    program: Path | None = None
    text: str = ""

    def run(self, file: Path) -> tuple[list[bytes], float]:
        """The outputs with `file` in place of the original, and the processor time."""
        folders = os.pathsep.join(map(str, (file.parent, *LIBRARIES)))
        variables = os.environ | {"LD_LIBRARY_PATH": folders}
        start = _children_seconds()
        outputs = [
            subprocess.check_output(
                [self.program or file, *map(str, command)], input=self.text.encode(), env=variables
            )
            for command in self.commands
        ]
        return outputs, _children_seconds() - start


def cases(work: Path) -> dict[str, Case]:
    if not ROOT.exists():
        download_packages(PACKAGES.split(), "i386", work)
        for archive in work.glob("*.deb"):
            subprocess.check_call(["dpkg-deb", "--extract", archive, work / "root"])
        ROOT.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(work / "root", ROOT)
    data, bzip2, throws = ROOT / "usr/bin/perl", ROOT / "bin/bzip2", work / "throws"
    compiler = ["gcc", "-m32", "-O0", "-DROUNDS=200000", "-shared-libgcc", THROWS, "-o", throws]
    subprocess.check_call([*compiler, LIBRARIES[1] / "libstdc++.so.6"])
    shutil.copy(data, work / "data")
    for packer in (bzip2, "gzip"):
        variables = os.environ | {"LD_LIBRARY_PATH": str(LIBRARIES[0])}
        subprocess.check_call([packer, "-k", work / "data"], env=variables)
    game = ["--mode", "gtp", "--seed", 1, "--level", 10]
    library = LIBRARIES[0] / "libbz2.so.1.0"
    return {
        "bzip2": Case(library, [["-9c", data], ["-dc", work / "data.bz2"]], bzip2),
        "perl": Case(data, [["-e", PERL, data]]),
        "gnugo": Case(ROOT / "usr/games/gnugo", [game], text=GAME),
        "throws": Case(throws, [[]]),
        "gzip-x64": Case(Path("/usr/bin/gzip"), [["-9nc", data], ["-dc", work / "data.gz"]]),
        "perl-x64": Case(Path("/usr/bin/perl"), [["-e", PERL, data]]),
    }


@app.command()
def rewrite(
    names: Annotated[list[str] | None, typer.Argument()] = None,
    timeout: float = 60,
    cost: str = "speed",
    jobs: int = 1,
    runs: int = 5,
) -> None:
    """Exits with 1 if a check fails or an output differs. Times are the least of the runs."""
    print("| Program | Windows searched | Changes | Check | Same output | Before | After |")
    print("|---|---|---|---|---|---|---|")
    failed = False
    with TemporaryDirectory() as scratch:
        known = cases(Path(scratch))
        for name in names or known:
            case, folder = known[name], Path(scratch) / f"new-{name}"
            folder.mkdir()
            new, proof = folder / case.file.name, folder / "certificate"
            options = {"timeout": timeout, "cost": cost, "jobs": jobs}
            result = mcsynth.rewrite_file(case.file, new, certificate=proof, **options)
            start = _children_seconds()  # in a new process, which remembers no proof
            command = ["mcsynth", "check", case.file, new, "--certificate", proof]
            refused = subprocess.run(command, capture_output=True).returncode
            checking = _children_seconds() - start
            before, after = zip(
                *((case.run(case.file), case.run(new)) for _ in range(runs)), strict=True
            )
            same = all(output == before[0][0] for output, _ in after)
            failed |= bool(refused) or not same
            times = " | ".join(
                f"{min(seconds for _, seconds in each):.3f} s" for each in (before, after)
            )
            print(
                f"| {name} | {result.searched} of {result.windows} | {len(result.findings)} "
                f"| {'REFUSED' if refused else f'{checking:.1f} s'} | {'yes' if same else 'NO'} "
                f"| {times} |",
                flush=True,
            )
    raise typer.Exit(failed)


@app.command()
def scan(timeout: float = 300, isa: str = "ia32", cost: str = "speed", jobs: int = 1) -> None:
    """Analyse cc1, then scan it twice, starting with an empty cache."""
    [path] = (each.path for each in fetch_programs(isa) if each.path.name == "cc1")
    start = time.process_time()
    analysis = analyse(load_binary(path.read_bytes(), str(path)))
    windows = Counter(site.window for site in analysis.sites(12))
    print(f"{analysis.instructions} instructions, {len(windows)} distinct windows", end=" ")
    print(f"in {time.process_time() - start:.0f} s of processor time; left: {analysis.left}")
    del analysis, windows
    with TemporaryDirectory() as empty:
        os.environ["XDG_CACHE_HOME"] = empty
        for label in ("first scan", "repeat"):
            result = mcsynth.scan(path, timeout=timeout, cost=cost, jobs=jobs)
            print(f"{label}: {result.seconds:.1f} s, {result.searched} windows searched", end=", ")
            print(f"{len(result.findings)} findings", flush=True)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    app()
