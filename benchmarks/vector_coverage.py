"""Count the vector instructions of some x86 programs that are modelled, AVX-512 aside.

python benchmarks/vector_coverage.py [FILE…]

With no file it takes Debian's libyuv, libzstd and git. A vector instruction is one that names an
MMX, XMM or YMM register or needs one of their extensions to convert or to clear.
"""

import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import iced_x86 as iced
import typer

from mcsynth.corpus.packages import download_packages
from mcsynth.errors import InputError
from mcsynth.formats.binary import load_binary
from mcsynth.machine import Code

PACKAGES = {"libyuv0": "libyuv.so.*", "libzstd1": "libzstd.so.*", "git": "bin/git"}
MARKS = ("mm0", "mm1", "mm2", "mm3", "mm4", "mm5", "mm6", "mm7", "mm8", "mm9", "cvt", "vzero")


def fetched(architecture: str, folder: Path) -> Iterator[Path]:
    download_packages(PACKAGES, architecture, folder)
    for name, pattern in PACKAGES.items():
        [archive] = folder.glob(f"{name}_*.deb")
        subprocess.run(["dpkg-deb", "--extract", archive, folder / name], check=True)
        yield next((folder / name).rglob(pattern)).resolve()


def report(path: Path) -> None:
    binary = load_binary(path.read_bytes(), str(path))
    codec, counts, missing = binary.isa.codec, Counter[str](), Counter[str]()
    for section in binary.sections:
        for each in iced.Decoder(binary.isa.word, section.data):
            text, data = f"{each:f}", section.data[each.ip : each.next_ip]
            if each.encoding == iced.EncodingKind.EVEX or not any(x in text for x in MARKS):
                continue
            counts["all"] += 1
            try:
                codec.decode(Code(data))
            except InputError:
                missing[text.split()[0]] += 1
            counts["in functions"] += not codec.decode_one(data, vectors=True)[1].form.opaque
    total = counts["all"] or 1
    shares = f"{1 - missing.total() / total:8.2%} {counts['in functions'] / total:12.2%}"
    others = ", ".join(f"{name} {count}" for name, count in missing.most_common(5))
    print(f"{path.name:24} {counts['all']:7} {shares}  {others}")


def main(
    files: Annotated[list[Path] | None, typer.Argument()] = None, architecture: str = "amd64"
) -> None:
    print(f"{'':24} {'vector':>7} modelled in functions  not modelled")
    with TemporaryDirectory() as folder:
        for path in files or fetched(architecture, Path(folder)):
            report(path)


if __name__ == "__main__":
    typer.run(main)
