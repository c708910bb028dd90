"""Real programs to harvest: Debian's builds, fetched with apt into the user's cache folder."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryDirectory

from ..children import Child
from ..errors import InputError
from ..files import cache_folder, reporting
from ..machine import find_isa

log = logging.getLogger("mcsynth")

# A package, and a pattern for the file to take from it. These are the programs from which
# SPECINT's perlbench, bzip2, gcc, gobmk, hmmer, sjeng, libquantum and xalancbmk were made.
_SPECINT = {
    "perl-base": "perl5.*",
    "libbz2-1.0": "libbz2.so.*",
    "cpp-12": "cc1",
    "gnugo": "gnugo",
    "hmmer2": "hmm2search",
    "sjeng": "sjeng",
    "libquantum8": "libquantum.so.*",
    "libxalan-c112": "libxalan-c.so.*",
}
_OTHERS = {
    "bash": "bash",
    "coreutils": "sort",
    "grep": "grep",
    "gzip": "gzip",
    "liblzma5": "liblzma.so.*",
    "libpng16-16": "libpng16.so.*",
    "libsqlite3-0": "libsqlite3.so.*",
    "libssl3": "libssl.so.*",
    "libxml2": "libxml2.so.*",
    "sed": "sed",
    "tar": "tar",
    "zlib1g": "libz.so.*",
}


@dataclass(frozen=True)
class PackagedProgram:
    """One program of one build of a package."""

    package: str
    version: str
    path: Path


def fetch_programs(isa: str, *, outside: bool = False) -> list[PackagedProgram]:
    """The programs of the corpus, or those outside it. Each is downloaded once."""
    if not (suite := find_isa(isa).toolchain.debian):
        raise InputError(f"no programs are known for {isa}")
    wanted = (suite.outside or _OTHERS) if outside else (suite.corpus or _SPECINT)
    folder = cache_folder() / "programs" / suite.architecture
    if missing := {
        name: file for name, file in wanted.items() if not any(folder.glob(f"{name}/*/*"))
    }:
        with reporting("download into it", folder):
            _download(missing, suite.architecture, folder)
    paths = {name: max(folder.glob(f"{name}/*/*")) for name in wanted}
    return [PackagedProgram(name, path.parent.name, path) for name, path in paths.items()]


def download_packages(names: Collection[str], architecture: str, folder: Path) -> None:
    """Download the archives of some Debian packages into `folder`."""
    log.info("downloading %s for %s", ", ".join(names), architecture)
    (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
    # With lists of its own, apt needs no privileges and leaves the system as it is.
    apt = ["apt-get", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}"]
    apt += [f"-oAPT::Architecture={architecture}", f"-oAPT::Architectures={architecture}"]
    _run(folder, *apt, "update")
    _run(folder, *apt, "download", *names)


def _download(wanted: dict[str, str], architecture: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as scratch:
        work = Path(scratch)
        download_packages(wanted, architecture, work)
        for name, pattern in wanted.items():
            [archive] = work.glob(f"{name}_*.deb")
            _run(work, "dpkg-deb", "--extract", archive.name, name)
            files = [path for path in (work / name).rglob(pattern) if path.is_file()]
            if not files:
                raise InputError(f"it holds no file named {pattern}", archive.name)
            program = max(files, key=lambda path: path.stat().st_size).resolve()
            home = folder / name / _run(work, "dpkg-deb", "--field", archive.name, "Version")
            home.mkdir(parents=True, exist_ok=True)
            program.replace(home / program.name)


def _run(folder: Path, *command: str) -> str:
    with reporting("run it (Debian's tools fetch the programs)", command[0]):
        tool = Child(command, cwd=folder, stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    try:
        output, errors = (text.decode(errors="replace") for text in tool.process.communicate())
    finally:
        tool.end()
    if status := tool.process.returncode:
        raise InputError(errors.strip().rpartition("\n")[2] or f"exit status {status}", command[0])
    return str(output.strip())
