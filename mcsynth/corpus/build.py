"""Harvests the corpus: a folder of specs and a manifest for each tier."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from random import Random

from ..errors import InputError
from ..files import Output, read_file, reporting, write_together
from ..machine import Isa
from ..spec import write_spec
from .harvest import Harvest, HarvestedWindow
from .packages import PackagedProgram
from .report import table_as_json

log = logging.getLogger("mcsynth")

MANIFEST_VERSION = 1

_PAPER_LENGTHS, _PAPER_PER_LENGTH = range(1, 11), 5
_RANDOM_LENGTHS = range(1, 31)


def build_corpus(
    isa: Isa, origins: Sequence[PackagedProgram], folder: Path, *, count: int = 500, seed: int = 0
) -> None:
    """Write both tiers, with `count` specs in the random one. A seed repeats them exactly."""
    harvest, random = Harvest(isa, origins), Random(seed)
    log.info("counting sequences among %d instructions", len(harvest))
    paper = {
        f"{length:02}-{rank}": window
        for length in _PAPER_LENGTHS
        for rank, window in enumerate(harvest.most_frequent(length, _PAPER_PER_LENGTH), 1)
    }
    _write_tier(folder / isa.name / "paper", paper, harvest)
    if not count:
        return
    drawn: dict[str, HarvestedWindow] = {}
    for kind, share in (("arithmetic", count // 2), ("any", count - count // 2)):
        taken = [*paper.values(), *drawn.values()]
        draws = harvest.draw(_RANDOM_LENGTHS, random, arithmetic=kind == "arithmetic", unlike=taken)
        windows = sorted(islice(draws, share), key=lambda window: len(window.program))
        drawn |= {f"{kind}-{number:03}": window for number, window in enumerate(windows, 1)}
    _write_tier(folder / isa.name / "random", drawn, harvest)


def _write_tier(folder: Path, windows: Mapping[str, HarvestedWindow], harvest: Harvest) -> None:
    with reporting("create", folder):
        folder.mkdir(parents=True, exist_ok=True)
    files = [Output(folder / f"{name}.smt2", _spec_text(each)) for name, each in windows.items()]
    rows = {
        name: {
            "package": window.origin.package,
            "version": window.origin.version,
            "file": window.origin.path.name,
            "address": hex(window.address),
            "frequency": harvest.frequency(window),
            "instructions": len(window.program),
            "bytes": len(window.data),
            "hex": window.data.hex(),
        }
        for name, window in windows.items()
    }
    manifest = folder / "manifest.json"
    stale = _listed(manifest) - rows.keys()
    write_together([*files, Output(manifest, table_as_json(MANIFEST_VERSION, rows))])
    with reporting("remove the earlier tier", folder):
        for path in folder.glob("*.smt2"):
            if path.stem in stale:
                path.unlink()
    log.info("wrote %d specs to %s", len(rows), folder)


def _spec_text(window: HarvestedWindow) -> bytes:
    return f"(set-info :expect-cost {len(window.program)})\n{write_spec(window.spec)}".encode()


def _listed(manifest: Path) -> set[str]:
    try:
        return set(json.loads(read_file(manifest))["cases"] if manifest.exists() else ())
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InputError("this is no manifest, or a damaged one", str(manifest)) from None
