"""Profiles: the output of `perf script`, or callgrind's with `--dump-instr=yes`."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..errors import InputError
from .analysis import Analysis
from .image import Binary

log = logging.getLogger("mcsynth")

_PAGE = 0x1000
_MOST_ANCHORS, _MOST_WITNESSES = 8, 256  # addresses by which a load bias is proposed, and judged
_ADDRESS_PLACES = 16
_LEAST_FIT = 0.9

_MAPPING = re.compile(
    r"PERF_RECORD_MMAP2? -?(?P<process>\d+)/-?\d+: "
    r"\[(?P<start>\w+)\((?P<size>\w+)\) @ (?P<offset>\w+)"
    r".*?\]: \S*x\S* (?P<file>.+)"
)
_HEADER = re.compile(r"(?:.*?\s)?(?P<process>\d+)(?:/\d+)?\s+(?:\[\d+\]\s+)?\d+\.\d+:")
_FIELDS_BEFORE = re.compile(
    r"(?:.*?\S:(?=\s|$))?(?:\s*\d+\s+[\w:/=,.-]+:(?=\s|$)|\s*\S+:(?=\s|$))?"
)
_NUMBER = re.compile(r" *\b[0-9a-f]+(?!\S)")
_SAMPLE = re.compile(
    r"\s*(?P<address>[0-9a-f]+)(?:\s+(?P<symbol>.+?)(?:\+0x(?P<offset>[0-9a-f]+))?)??"
    r"(?:\s+\((?P<file>[/\[].*?|inlined)(?:\+0x[0-9a-f]+)?\))?\s*"
)
_NAME = re.compile(r"(?:\((\d+)\))?\s*(.*)")


@dataclass
class _Samples:
    """Those of one file in one process, by the addresses that the profile gives."""

    counts: Counter[int] = field(default_factory=Counter)
    named: dict[int, tuple[str, int]] = field(default_factory=dict)  # symbol and offset
    mappings: list[tuple[int, int, int]] = field(default_factory=list)  # start, size, file offset


_Groups = defaultdict[tuple[str, str], _Samples]  # by file, if it is named, and process


def read_profile(text: str, file: str, analysis: Analysis) -> Counter[int]:
    """How often each instruction of the analysed program was sampled or run."""
    if text.startswith("PERFILE"):
        raise InputError("this is perf's own data; give the output of `perf script`", file)
    is_callgrind = re.search(r"^events: ", text[: 1 << 16], re.MULTILINE)
    groups = _callgrind(text, file) if is_callgrind else _perf(text)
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
    heat = Counter[int]()
    for (name, _), samples in groups.items():
        if name in own and samples.counts:
            heat.update(dict(_placed(samples, analysis)))
    if not heat:
        raise InputError(f"its addresses do not fit {program}; is it of another build?", file)
    return heat


def _perf(text: str) -> _Groups:
    groups: _Groups = defaultdict(_Samples)
    process, in_callers = "", False
    for line in text.splitlines():
        if mapped := _MAPPING.search(line):
            start, size, offset = (int(mapped[part], 16) for part in ("start", "size", "offset"))
            groups[mapped["file"].strip(), mapped["process"]].mappings += [(start, size, offset)]
        if "PERF_RECORD_" in line or line.startswith("#"):
            continue
        # A call chain follows its header on lines of its own. Only the first is the sample.
        is_in_chain = line.startswith("\t")
        if not is_in_chain:
            header = _HEADER.match(line)
            process, in_callers = header["process"] if header else "", False
            line = _from_address(line)
        if not in_callers and (sample := _SAMPLE.fullmatch(line)) and sample["file"] != "inlined":
            samples, address = groups[sample["file"] or "", process], int(sample["address"], 16)
            samples.counts[address] += 1
            if sample["offset"]:
                samples.named[address] = sample["symbol"], int(sample["offset"], 16)
            in_callers = is_in_chain
    return groups


def _from_address(line: str) -> str:
    """Whatever fields were chosen, perf pads no number as widely as the address."""
    widest = (each for each in _NUMBER.finditer(line) if len(each[0]) > _ADDRESS_PLACES)
    if padded := next(widest, None):
        return line[padded.start() :]
    return _FIELDS_BEFORE.sub("", line, count=1)


def _callgrind(text: str, file: str) -> _Groups:
    groups: _Groups = defaultdict(_Samples)
    names: dict[str, str] = {}
    columns, current, address, is_inclusive = ["line"], "", 0, False
    for number, line in enumerate(text.splitlines(), 1):
        key, _, value = line.partition("=")
        if line.startswith("positions:"):
            columns = line.split()[1:]
        elif key in ("ob", "cob") and (named := _NAME.fullmatch(value.strip())):
            name = names.setdefault(named[1], named[2]) if named[1] else named[2]
            current = name if key == "ob" else current
        elif key == "calls":
            is_inclusive = True  # the next line holds the cost of the callee
        elif line and line[0] in "0123456789+-*":
            if columns[:1] != ["instr"]:
                raise InputError("it has no addresses; run callgrind with --dump-instr=yes", file)
            words = line.split()
            try:
                address = address * (line[0] in "+-*") + int(words[0].replace("*", "0"), 0)
                cost = int(words[len(columns)], 0) if len(words) > len(columns) else 0
            except ValueError:
                raise InputError("this is no line of callgrind's", file, number) from None
            if cost and not is_inclusive:
                groups[current, ""].counts[address] += cost
            is_inclusive = False
    return groups


def _placed(samples: _Samples, analysis: Analysis) -> Iterator[tuple[int, int]]:
    """The counts by the program's own addresses."""
    binary = analysis.binary
    counts = {at: count for at, count in samples.counts.most_common() if 0 <= at < 1 << 62}
    addresses = np.array(list(counts), np.int64)
    biases = _stated_biases(samples, binary)
    if not biases or not analysis.starts_instruction(addresses[:, None] - biases).any():
        biases = _likeliest_bias(addresses[:_MOST_WITNESSES], analysis)
    placed = Counter[int]()
    for bias in biases:  # several, where the profile does not tell processes apart
        for address in addresses[analysis.starts_instruction(addresses - bias)].tolist():
            placed[address - bias] += counts.pop(address, 0)
    yield from placed.items()


def _stated_biases(samples: _Samples, binary: Binary) -> list[int]:
    """From the process's mappings, and from the symbols beside its samples."""
    votes = Counter(
        start + section.offset - offset - section.address
        for start, size, offset in samples.mappings
        for section in binary.sections
        if 0 <= section.offset - offset < size
    )
    known = {name: address for address, name in binary.starts.items()}
    votes.update(
        address - offset - known[name]
        for address, (name, offset) in samples.named.items()
        if name in known
    )
    return [bias for bias, _ in votes.most_common() if not bias % _PAGE and abs(bias) < 1 << 62]


def _likeliest_bias(addresses: np.ndarray, analysis: Analysis) -> list[int]:
    """A loader moves by whole pages, and only the right number puts all samples on instructions."""
    low, high = analysis.binary.sections[0].address, analysis.binary.sections[-1].end
    pages = np.arange(low // _PAGE, high // _PAGE + 1)
    biases = np.unique(addresses[:_MOST_ANCHORS, None] // _PAGE - pages) * _PAGE
    placed = addresses - biases[:, None]
    hits = analysis.starts_instruction(placed).sum(axis=1)
    inside = ((low <= placed) & (placed < high)).sum(axis=1)
    hits[hits < _LEAST_FIT * inside] = 0
    best = biases[hits == hits.max(initial=1)].tolist()
    if len(best) > 1 and 0 not in best:
        log.warning("warning: few samples, so their places are a guess; use --show-mmap-events")
    return [0] if 0 in best else best[:1]
