"""Applying changes to a program's bytes, each in its place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..budget import Budget
from ..errors import InputError
from ..program.analysis import Analysis
from ..program.certificate import Claim, confirm_claim
from ..program.windows import Window
from ..proof import Proved
from .draft import Change
from .findings import Place
from .scan import Survey


class Applied(NamedTuple):
    window: Window
    change: Change
    place: Place
    claim: Claim


def apply_in_place(
    analysis: Analysis, survey: Survey, features: tuple[str, ...], budget: Budget
) -> Iterator[Applied]:
    """Yield the changes whose final bytes pass the very check that a certificate gets."""
    sites = [(place, window) for window in survey.changes for place in survey.places[window]]
    # By address, so that each function is analysed once; but what is hot must not miss the time.
    for place, window in sorted(sites, key=lambda site: (not site[0].samples, site[0].address)):
        for change in survey.changes[window]:
            if budget.exhausted:
                return
            claim = _claim(analysis, window, change, place.address)
            if claim and isinstance(confirm_claim(analysis, claim, features), Proved):
                yield Applied(window, change, place, claim)


def _claim(analysis: Analysis, window: Window, change: Change, origin: int) -> Claim | None:
    binary, offsets, codec = analysis.binary, window.offsets, window.target.codec
    address, room = origin + offsets[change.start], offsets[change.end] - offsets[change.start]
    program, spare = change.program(binary.isa), room - len(change.code.data)
    # The tables for unwinding say where the last instruction ends.
    in_front = spare * window.disturbs_unwinding(program)
    try:
        code = codec.encode(program, address + in_front)
    except InputError:
        return None
    if code.relocations or spare < 0:
        return None
    data = codec.padding(in_front) + code.data + codec.padding(spare - in_front)
    section, old = binary.section_at(address), binary.code_at(address, room)
    assert section
    shift = section.offset - section.address
    place = binary.shown(address), address + shift
    return (
        Claim(*place, old.hex(), data.hex(), origin + shift, offsets[-1]) if data != old else None
    )
