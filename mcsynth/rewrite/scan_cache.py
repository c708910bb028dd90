"""A finished scan, kept so that the same one again needs no analysis and no search."""

from __future__ import annotations

import hashlib
import json
import math
from dataclasses import dataclass
from typing import Any

from ..budget import Budget
from ..machine import Code, Isa, Relocation
from ..program.certificate import stands_for
from ..program.windows import Window
from ..proof import Proved
from ..search.enumerate import kernel_for
from ..term import linear_form, symbol
from .draft import Change
from .findings import Place
from .scan import UNREACHED, Coverage, Scanner, Survey

FORMAT = 2


@dataclass(frozen=True)
class KeptScan:
    scanner: Scanner
    isa: Isa
    inputs: tuple[bytes, ...]  # the program, and any profile
    seconds: float  # the time-out; a scan with a longer one searches further

    def recall(self, budget: Budget) -> Survey | None:
        """Return the kept scan with each change proved again. Other windows are searched anew."""
        entry = self.scanner.cache.get(self.isa, self._key(), self._load)
        if not entry or entry.effort < self.seconds:
            return None
        survey, features = entry.found, tuple(self.scanner.settings.features)

        def holds(window: Window, change: Change) -> bool:
            part = window.part(change.start, change.end)
            return isinstance(stands_for(part, change.code, 0, features), Proved)

        doubted = [
            window
            for window, changes in survey.changes.items()
            if budget.exhausted or not all(holds(window, change) for change in changes)
        ]
        survey.changes |= {window: [] for window in doubted}
        survey.changes |= self.scanner.improve(doubted, budget)
        return survey

    def keep(self, survey: Survey, ran_out: bool) -> None:
        rows = [
            [
                [_dump(window.code), window.live_out, window.frame, window.keeps],
                [(change.start, change.end, _dump(change.code)) for change in changes],
                survey.places[window],
            ]
            for window, changes in survey.changes.items()
        ]
        found = [survey.coverage, rows]
        is_whole = not ran_out and UNREACHED not in survey.coverage.left
        effort = math.inf if is_whole and kernel_for(self.isa).is_cached() else self.seconds
        self.scanner.cache.put(self.isa, self._key(), effort, [self._seal(found), found])

    def _key(self) -> object:
        settings = self.scanner.settings
        digests = [hashlib.sha256(each).hexdigest() for each in (*self.inputs, *settings.packs)]
        return ["scan", FORMAT, digests, settings.cost, settings.cpu, sorted(settings.features)]

    def _seal(self, found: object) -> str:
        """Return an entry's checksum: no proof would notice damage to addresses or liveness."""
        return hashlib.sha256(json.dumps([self._key(), found]).encode()).hexdigest()

    def _load(self, entry: Any) -> Survey:
        seal, (coverage, rows) = entry
        if seal != self._seal([coverage, rows]):
            raise ValueError("the entry is damaged")
        survey = Survey(Coverage(*coverage))
        for (code, live, frame, keeps), changes, places in rows:
            named = tuple((name, bits) for name, bits in live)
            window = Window(self.isa.name, self._code(*code), named, tuple(frame), tuple(keeps))
            survey.changes[window] = [Change(a, b, self._code(*new)) for a, b, new in changes]
            survey.places[window] = [Place(*place) for place in places]
        return survey

    def _code(self, data: str, rows: list[Any]) -> Code:
        relocations = (
            Relocation(offset, size, symbol(name, self.isa.word) + addend, relative)
            for offset, size, name, addend, relative in rows
        )
        return Code(bytes.fromhex(data), tuple(relocations))


def _dump(code: Code) -> object:
    rows = []
    for each in code.relocations:
        [named], addend = linear_form(each.value)
        rows.append((each.offset, each.size, named.name, addend, each.relative))
    return code.data.hex(), rows
