"""Placing a profile's samples on the instructions of a program, wherever it was loaded."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Mapping

import numpy as np

from ..errors import InputError
from ..formats.image import Binary
from ..formats.samples import ProfileSamples, read_samples
from .analysis import Analysis

log = logging.getLogger("mcsynth")

_PAGE = 0x1000
_MOST_SEEDS, _MOST_WITNESSES = 8, 256  # addresses by which a load bias is proposed, and judged
_BIASES_AT_ONCE = 1024
_LEAST_FIT = 0.9


def read_profile(text: str, file: str, analysis: Analysis) -> Counter[int]:
    """Count how often each instruction of the analysed program was sampled or run."""
    groups = read_samples(text, file)
    files = sorted({name for (name, _), samples in groups.items() if samples.counts})
    if not files:
        raise InputError("it holds no samples of `perf script` or callgrind", file)
    program = analysis.binary.file
    own = [name for name in files if os.path.realpath(name) == os.path.realpath(program)]
    names = {os.path.basename(each) for each in (program, os.path.realpath(program))}
    own = own or [name for name in files if not name or os.path.basename(name) in names]
    if not own:
        others = ", ".join(dict.fromkeys(map(os.path.basename, files[:8])))
        raise InputError(f"it has no samples of {program}, only of {others}", file)
    heat, known = Counter[int](), {name: at for at, name in analysis.binary.starts.items()}
    for (name, _), samples in groups.items():
        if name in own and samples.counts:
            heat.update(_placed(samples, analysis, known))
    if not heat:
        raise InputError(f"its addresses do not fit {program}; is it of another build?", file)
    return heat


def _placed(samples: ProfileSamples, analysis: Analysis, known: Mapping[str, int]) -> Counter[int]:
    """Return the counts by the program's own addresses."""
    counts = {at: count for at, count in samples.counts.most_common() if 0 <= at < 1 << 62}
    addresses = np.array(list(counts), np.int64)
    biases = _stated_biases(samples, analysis.binary, known)
    if not biases or not analysis.starts_instruction(addresses[:, None] - biases).any():
        biases = _likeliest_bias(addresses[:_MOST_WITNESSES], analysis)
    placed = Counter[int]()
    for bias in biases:  # several, where the profile does not tell processes apart
        for address in addresses[analysis.starts_instruction(addresses - bias)].tolist():
            placed[address - bias] += counts.pop(address, 0)
    return placed


def _stated_biases(samples: ProfileSamples, binary: Binary, known: Mapping[str, int]) -> list[int]:
    """Return the load biases that the mappings, and the symbols beside samples, imply."""
    votes = Counter(
        start + section.offset - offset - section.address
        for start, size, offset in samples.mappings
        for section in binary.sections
        if 0 <= section.offset - offset < size
    )
    votes.update(
        address - offset - known[name]
        for address, (name, offset) in samples.named.items()
        if name in known
    )
    return [bias for bias, _ in votes.most_common() if not bias % _PAGE and abs(bias) < 1 << 62]


def _likeliest_bias(addresses: np.ndarray, analysis: Analysis) -> list[int]:
    """Return the load bias, in whole pages, that puts the most samples on instructions."""
    sections = analysis.binary.sections
    pages = np.concatenate([np.arange(s.address // _PAGE, s.end // _PAGE + 1) for s in sections])
    biases = np.unique(addresses[:_MOST_SEEDS, None] // _PAGE - pages) * _PAGE

    def fitting(some: np.ndarray) -> np.ndarray:
        placed = addresses - some[:, None]
        hits = analysis.starts_instruction(placed).sum(axis=1)
        inside = ((sections[0].address <= placed) & (placed < sections[-1].end)).sum(axis=1)
        return np.where(hits < _LEAST_FIT * inside, 0, hits)

    parts = np.array_split(biases, len(biases) // _BIASES_AT_ONCE + 1)
    hits = np.concatenate([fitting(part) for part in parts])
    best = biases[hits == hits.max(initial=1)].tolist()
    if len(best) > 1 and 0 not in best:
        log.warning("warning: few samples, so their places are a guess; use --show-mmap-events")
    return [0] if 0 in best else best[:1]
