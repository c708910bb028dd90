"""A target's tapes and the shapes that point into them, kept on disk beside the kernels.

Working out shapes takes longer than most searches. They depend on no spec, and every program is
checked without them, so they are safe to keep.
"""

from __future__ import annotations

import atexit
import pickle
import zlib
from collections.abc import Hashable
from functools import cache
from pathlib import Path

from ...caches import keep, recall
from ...machine import Isa
from ...term import tape, words
from ...term.kernel_files import beside_kernels

_WORTH_SAVING = 100  # new shapes
_SOURCES = (tape.__file__, words.__file__, __file__, Path(__file__).with_name("shapes.py"))


class ShapeCache:
    """`shapes` has the bytes of each record, and none for an instruction that is of no use."""

    def __init__(self, isa: Isa, path: Path | None) -> None:
        self.tapes = tape.Tapes(isa.word)
        self.shapes: dict[Hashable, bytes] = {}
        self._path, self._version = path, _version(isa)
        if path and (data := recall(path)) and data.startswith(self._version):
            self.tapes, self.shapes = pickle.loads(data.removeprefix(self._version))
        self._saved = len(self.shapes)

    def save(self) -> None:
        """Write the cache if it has grown. Of several processes, the last to write wins."""
        if self._path and len(self.shapes) >= self._saved + _WORTH_SAVING:
            keep(self._path, self._version + pickle.dumps((self.tapes, self.shapes)))


@cache
def shape_cache_of(isa: Isa) -> ShapeCache:
    kept = ShapeCache(isa, beside_kernels(f"{isa.name}.shapes"))
    atexit.register(kept.save)
    return kept


def _version(isa: Isa) -> bytes:
    sources = b"".join(Path(source).read_bytes() for source in _SOURCES)
    places = [(place.name, place.width) for place in isa.locations]
    return b"%08x" % zlib.crc32(sources + repr(places).encode())
