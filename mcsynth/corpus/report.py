"""How the cases of a regression run ended: verdicts, the baseline and the JUnit report."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args
from xml.etree import ElementTree

from ..api import Result, Synthesized
from ..api.results import Status
from ..errors import InputError
from ..files import printable, read_file

BASELINE_VERSION = 1


@dataclass(frozen=True)
class CaseScore:
    """How a case ended, or how it should end."""

    status: str = "ok"
    cost: float | None = None
    seconds: float = 0.0

    def shortfall(self, wanted: CaseScore) -> str:
        """Say how this falls short of `wanted`, if it does. Time never counts."""
        if self.status != wanted.status:
            return f"the status is {self.status}, not {wanted.status}"
        if self.cost is not None and wanted.cost is not None and self.cost > wanted.cost:
            return f"the cost is {self.cost:g}, not at most {wanted.cost:g}"
        return ""


@dataclass(frozen=True)
class CaseResult:
    name: str
    result: Result
    expected: CaseScore
    earlier: CaseScore | None = None  # in the baseline
    exists: bool = True

    @property
    def got(self) -> CaseScore:
        cost = self.result.cost if isinstance(self.result, Synthesized) else None
        return CaseScore(self.result.status, cost, round(self.result.seconds, 3))

    @property
    def missed(self) -> str:
        return self.got.shortfall(self.expected)

    @property
    def failure(self) -> str:
        """Return why this case fails the run. A miss that the baseline has too is no failure."""
        if self.earlier is None or self.result.interrupted:
            return self.missed
        if self.earlier.status != self.expected.status:
            newly_refused = self.got.status == "error" and self.earlier.status != "error"
            return self.missed if newly_refused else ""
        worse = self.got.shortfall(self.earlier)
        return f"worse than the baseline: {worse}" if worse else self.missed

    def record(self) -> dict[str, object]:
        return self.result.records()[0] | {
            "name": self.name,
            "expected_status": self.expected.status,
            "expected_cost": self.expected.cost,
            "baseline": vars(self.earlier) if self.earlier else None,
            "passed": not self.failure,
            "failure": self.failure,
        }


def table_as_json(version: int, cases: Mapping[str, Mapping[str, object]]) -> bytes:
    """Return JSON with a line for each case, so that a change reads well as a diff."""
    rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(row)}" for name, row in cases.items())
    return f'{{"version": {version}, "cases": {{\n{rows}\n}}}}\n'.encode()


def read_baseline(path: Path) -> dict[str, CaseScore]:
    data = read_file(path)
    try:
        document = json.loads(data)
        if document["version"] != BASELINE_VERSION:
            cause = f"its version is {document['version']!r}, and only {BASELINE_VERSION} is known"
            raise InputError(cause, str(path))
        return {name: _recorded(name, row) for name, row in document["cases"].items()}
    except KeyError as error:
        raise InputError(f"this is not a baseline: {error} is missing", str(path)) from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"this is not a baseline: {error}", str(path)) from None


def _recorded(name: str, row: Mapping[str, Any]) -> CaseScore:
    """Read a row of a baseline. A value that cannot be compared is an error."""
    status, cost, seconds = row["status"], row["cost"], row["seconds"]
    numbers = (0 if cost is None else cost, seconds)
    are_finite = all(type(each) in (int, float) and math.isfinite(each) for each in numbers)
    if status not in get_args(Status) or not are_finite:
        raise ValueError(f"{name} has the status {status!r}, cost {cost!r} and seconds {seconds!r}")
    return CaseScore(status, cost, seconds)


def baseline_of(cases: Sequence[CaseResult]) -> bytes:
    rows = {case.name: vars(case.got) for case in cases if case.exists}
    return table_as_json(BASELINE_VERSION, rows)


def junit_report(suite_name: str, cases: Sequence[CaseResult]) -> bytes:
    suite = ElementTree.Element(
        "testsuite",
        name=printable(suite_name),
        tests=str(len(cases)),
        failures=str(sum(bool(case.failure) for case in cases)),
        time=f"{sum(case.got.seconds for case in cases):.3f}",
    )
    for case in cases:
        names = {"classname": printable(suite_name), "name": printable(case.name)}
        element = ElementTree.SubElement(suite, "testcase", names, time=f"{case.got.seconds:.3f}")
        if case.failure:
            failure = ElementTree.SubElement(element, "failure", message=printable(case.failure))
            failure.text = printable(case.result.message)
    ElementTree.indent(suite)
    return bytes(ElementTree.tostring(suite, "utf-8", xml_declaration=True)) + b"\n"
