"""Reading the output of `perf script`, or callgrind's with `--dump-instr=yes`."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ..errors import InputError

_ADDRESS_PLACES = 16
_ENDS_OF_A_LINE = 400  # characters; between them is only more of a long symbol

_HEX = r"(?:0x)?[0-9a-f]+"
_MAPPING = re.compile(
    r"PERF_RECORD_MMAP2? -?(?P<process>\d+)/-?\d+: "
    rf"\[(?P<start>{_HEX})\((?P<size>{_HEX})\) @ (?P<offset>{_HEX})"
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
class ProfileSamples:
    """The samples of one file in one process, by the addresses that the profile gives."""

    counts: Counter[int] = field(default_factory=Counter)
    functions: Counter[str] = field(default_factory=Counter)  # the same samples, by their symbols
    named: dict[int, tuple[str, int]] = field(default_factory=dict)  # symbol and offset
    mappings: list[tuple[int, int, int]] = field(default_factory=list)  # start, size, file offset


Groups = defaultdict[tuple[str, str], ProfileSamples]  # by file, if it is named, and process


def read_samples(text: str, file: str, needs_addresses: bool = True) -> Groups:
    if text.startswith("PERFILE"):
        raise InputError("this is perf's own data; give the output of `perf script`", file)
    if "\0" in text:
        raise InputError("this is not UTF-8 text, as `perf script` and callgrind write", file)
    is_callgrind = any(line.startswith("events: ") for line in text[: 1 << 16].splitlines())
    return _callgrind(text, file, needs_addresses) if is_callgrind else _perf(text)


def _perf(text: str) -> Groups:
    groups: Groups = defaultdict(ProfileSamples)
    process, in_callers = "", False
    for line in text.splitlines():
        if len(line) > 2 * _ENDS_OF_A_LINE:  # or the patterns would take quadratic time
            line = line[:_ENDS_OF_A_LINE] + line[-_ENDS_OF_A_LINE:]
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
            samples.functions.update(filter(None, [sample["symbol"]]))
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


def _callgrind(text: str, file: str, needs_addresses: bool) -> Groups:
    groups: Groups = defaultdict(ProfileSamples)
    names: dict[str, str] = {}
    functions: dict[str, str] = {}
    function = ""
    columns, current, address, is_inclusive = ["line"], "", 0, False
    for number, line in enumerate(text.splitlines(), 1):
        key, _, value = line.partition("=")
        if line.startswith("positions:"):
            columns = line.split()[1:]
        elif key in ("ob", "cob") and (named := _NAME.fullmatch(value.strip())):
            name = names.setdefault(named[1], named[2]) if named[1] else named[2]
            current = name if key == "ob" else current
        elif key in ("fn", "cfn") and (named := _NAME.fullmatch(value.strip())):
            name = functions.setdefault(named[1], named[2]) if named[1] else named[2]
            function = name.partition("'")[0] if key == "fn" else function  # f'2 is f within f
        elif key == "calls":
            is_inclusive = True  # the next line holds the cost of the callee
        elif line and line[0] in "0123456789+-*":
            if needs_addresses and columns[:1] != ["instr"]:
                raise InputError("it has no addresses; run callgrind with --dump-instr=yes", file)
            words = line.split()
            try:
                address = address * (line[0] in "+-*") + int(words[0].replace("*", "0"), 0)
                cost = int(words[len(columns)], 0) if len(words) > len(columns) else 0
            except ValueError:
                raise InputError("this is no line of callgrind's", file, number) from None
            if cost > 0 and not is_inclusive:
                groups[current, ""].counts[address] += cost
                groups[current, ""].functions[function] += cost
            is_inclusive = False
    return groups
