"""Certificates: the list of what a rewrite changed, so that anyone can prove it again.

Nothing in one is trusted; it only says where to look. What may be changed and what is live come
from the old file, and the code from both files. The old liveness is enough, however many changes
there are: each leaves a state from which the old program would go on as before, so by induction
over the changes that a run passes through, the new program does too.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from ..budget import Budget
from ..errors import InputError
from ..machine import LONGEST_INSTRUCTION, Code, Isa, Program
from ..machine.flow import Role
from ..proof import Proved, Refuted, Undecided, Verdict
from ..term import Valuation
from .analysis import Analysis
from .replacement import check_replacement
from .windows import Window

FORMAT, VERSION = "mcsynth certificate", 1

_PROOF_WORK = 5.0  # nominal seconds


@dataclass(frozen=True)
class Claim:
    """The bytes at `offset` in the file change, within a window that has more around them."""

    address: int  # as objdump prints it
    offset: int
    before: str  # in hex
    after: str
    window_offset: int
    window_size: int


@dataclass(frozen=True)
class Certificate:
    isa: str
    old_sha256: str
    new_sha256: str
    features: list[str]  # the optional ones that the new code may need
    changes: list[Claim]

    def text(self) -> str:
        return json.dumps({"format": FORMAT, "version": VERSION, **asdict(self)}, indent=1) + "\n"


def certify(
    isa: Isa, old: bytes, claims: Iterable[Claim], features: Sequence[str]
) -> tuple[bytes, Certificate]:
    """Return the new file, and its certificate."""
    changes = sorted(claims, key=lambda claim: claim.offset)
    new = _applied(old, changes)
    return new, Certificate(isa.name, _digest(old), _digest(new), sorted(features), changes)


def read_certificate(data: bytes, file: str) -> Certificate:
    try:
        record = json.loads(data)
        if record.pop("format") != FORMAT:
            raise ValueError("its format is another")
        if (version := record.pop("version")) != VERSION:
            raise InputError(f"it is of version {version!r}, and only {VERSION} is known", file)
        record["changes"] = [_typed(Claim, each) for each in _listed(record["changes"])]
        record["features"] = [str(each) for each in _listed(record["features"])]
        return _typed(Certificate, record)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"this is no certificate, or a damaged one: {cause}", file) from None


def confirm(
    analysis: Analysis, old: bytes, new: bytes, certificate: Certificate, budget: Budget
) -> Verdict:
    """Whether `new` is the analysed file `old`, but for listed changes that are right."""
    if flaw := _flaw_in_account(analysis.binary.isa, old, new, certificate):
        return _refuted(flaw)
    open_claim: Verdict = Proved()
    for claim in certificate.changes:
        if budget.exhausted:
            return Undecided("the time ran out")
        match confirm_claim(analysis, claim, tuple(certificate.features)):
            case Refuted(state, reason):
                return Refuted(state, f"the change at {claim.address:#x}: {reason}")
            case Undecided(reason):
                open_claim = Undecided(f"the change at {claim.address:#x}: {reason}")
    if (certificate.old_sha256, certificate.new_sha256) != (_digest(old), _digest(new)):
        return _refuted("the certificate is for other files: a checksum differs")
    return open_claim


def confirm_claim(analysis: Analysis, claim: Claim, features: tuple[str, ...]) -> Verdict:
    """Judge whether a claim's new bytes may stand for those that the analysed program has there."""
    binary, data = analysis.binary, bytes.fromhex(claim.after)
    homes = (each for each in binary.sections if 0 <= claim.offset - each.offset < len(each.data))
    section = next(homes, None)
    shift = section.address - section.offset if section else 0
    if not section or binary.shown(claim.offset + shift) != claim.address:
        return _refuted("it is not at that address in a section of code")
    site = analysis.site(claim.window_offset + shift, claim.window_size)
    if not site or site.section != section.name:
        doubt = analysis.doubt_at(claim.offset + shift)
        crossing = "across an entry, a barrier, a relocation or a change in unwinding"
        return _refuted(f"its window is {doubt or crossing}")
    offsets, start = site.window.offsets, claim.offset - claim.window_offset
    if start not in offsets or start + len(data) not in offsets:
        return _refuted("it does not cover whole instructions of its window")
    assert binary.isa.flow
    steps = list(binary.isa.flow().steps(data))
    if not all(each.shape.role in (Role.PLAIN, Role.PADDING) for each in steps):
        return _refuted("its new bytes are not straight-line, modelled code")
    following = binary.code_at(claim.offset + shift + len(data), LONGEST_INSTRUCTION)
    if binary.kind != "object" and binary.isa.flow().trips_erratum(data, following):
        return _refuted("its new bytes may trip an erratum that the linker has guarded against")
    part = site.window.part(offsets.index(start), offsets.index(start + len(data)))
    # Code that does not count from the program counter means the same anywhere.
    is_placed = any(each.distance is not None for each in steps)
    return stands_for(part, Code(data), (claim.offset + shift) * is_placed, features)


@lru_cache(maxsize=1 << 14)
def stands_for(window: Window, code: Code, address: int, features: tuple[str, ...]) -> Verdict:
    try:
        snippet = window.target.codec.decode(code, address)
        present = window.target.implied([*_features(window.program), *features])
        if needed := _features(snippet.program) - present:
            return _refuted(f"it needs {min(needed)}, which the certificate does not list")
        if snippet.returns or not window.admits(window.program, snippet.program):
            return _refuted(
                "it returns, needs a new kind of relocation, or changes a register for unwinding"
            )
        return check_replacement(window.region(), code, Budget(_PROOF_WORK), address)
    except InputError as error:
        return _refuted(error.cause)


def _flaw_in_account(isa: Isa, old: bytes, new: bytes, certificate: Certificate) -> str | None:
    """Return how the files differ beyond the listed changes, if they do."""
    if certificate.isa != isa.name or not set(certificate.features) <= set(isa.features):
        return f"the certificate is not for {isa.name} and its features"
    if len(old) != len(new):
        return "the files differ in size"
    end = 0
    for claim in certificate.changes:
        if claim.offset < end:
            return f"the change at {claim.address:#x} overlaps another, or is out of order"
        end = claim.offset + len(claim.before) // 2
        found = old[claim.offset : end].hex(), new[claim.offset : end].hex()
        if found != (claim.before, claim.after) or claim.before == claim.after:
            return f"the change at {claim.address:#x} does not match the files"
    wanted = np.frombuffer(_applied(old, certificate.changes), np.uint8)
    unlisted = np.flatnonzero(wanted != np.frombuffer(new, np.uint8))
    return f"no change covers the byte at offset {unlisted[0]:#x}" if len(unlisted) else None


def _applied(old: bytes, claims: Iterable[Claim]) -> bytes:
    new = bytearray(old)
    for claim in claims:
        new[claim.offset : claim.offset + len(claim.after) // 2] = bytes.fromhex(claim.after)
    return bytes(new)


def _features(program: Program) -> set[str]:
    return {each.form.feature for each in program if each.form.feature}


def _refuted(reason: str) -> Refuted:
    return Refuted(Valuation(), reason)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


Record = TypeVar("Record", Claim, Certificate)


def _typed(kind: type[Record], values: Any) -> Record:
    if set(values) != {field.name for field in fields(kind)}:
        raise ValueError(f"a {kind.__name__.lower()} has the wrong fields")
    for field in fields(kind):
        if not str(field.type).startswith(type(values[field.name]).__name__):
            raise ValueError(f"{field.name} has the wrong type")
    return kind(**values)


def _listed(values: Any) -> list[Any]:
    if not isinstance(values, list):
        raise ValueError("a list was expected")
    return values
