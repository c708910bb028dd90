"""What the operations on whole files return."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from ..patching.edits import PatchEdit
from ..rewrite.findings import Finding
from .results import Optimized, Record, Result


@dataclass(frozen=True, kw_only=True)
class Scanned(Result):
    """The hottest findings come first, then those that save the most over all their places."""

    findings: tuple[Finding, ...] = ()
    cost_name: str = ""
    instructions: int = 0  # in the file
    left: Mapping[str, int] = field(
        default_factory=dict
    )  # the instructions that are in no window, by the reason
    windows: int = 0  # distinct ones
    searched: int = 0  # of those

    @property
    def saving(self) -> float:
        return round(sum(finding.saving for finding in self.findings), 4)

    def _record(self) -> Record:
        names = ("cost_name", "saving", "instructions", "left", "windows", "searched")
        own = {name: getattr(self, name) for name in names}
        return super()._record() | own | {"findings": [asdict(each) for each in self.findings]}


@dataclass(frozen=True, kw_only=True)
class RewrittenBinary(Scanned):
    """Its findings are those that were applied, and their savings count the padding."""

    output: str = ""

    def _record(self) -> Record:
        return super()._record() | {"output": self.output, "changes": len(self.findings)}


@dataclass(frozen=True, kw_only=True)
class RewrittenAssembly(RewrittenBinary):
    """The sizes are those of all that is loaded: code, data and unwind tables."""

    bytes_before: int = 0
    bytes_after: int = 0
    whole_functions: int = 0  # how many that option has changed, beside the findings

    def _record(self) -> Record:
        sizes = {"bytes_before": self.bytes_before, "bytes_after": self.bytes_after}
        return super()._record() | sizes | {"whole_functions": self.whole_functions}


@dataclass(frozen=True, kw_only=True)
class RewrittenFunctions(RewrittenAssembly):
    """Assembly that was rewritten under a profile. It has no findings, but whole functions."""

    hot: tuple[Result, ...] = ()

    @property
    def changed(self) -> list[Optimized]:
        return changed_functions(self.hot)

    @property
    def saving(self) -> float:
        return round(sum(each.saving for each in self.changed), 4)

    def _record(self) -> Record:
        hot = [record for each in self.hot for record in each.records()]
        return super()._record() | {"changes": len(self.changed), "hot": hot}


@dataclass(frozen=True, kw_only=True)
class Checked(Result):
    changes: int = 0
    features: tuple[str, ...] = ()  # the optional instructions that the new file may need
    counterexample: Mapping[str, int] | None = None

    def _record(self) -> Record:
        names = ("changes", "features", "counterexample")
        return super()._record() | {name: getattr(self, name) for name in names}


@dataclass(frozen=True, kw_only=True)
class Patched(Result):
    edits: tuple[PatchEdit, ...] = ()
    output: str | None = None  # None if nothing was written
    data: Mapping[str, int] = field(default_factory=dict)  # the address of each added variable

    @property
    def sites(self) -> list[int]:
        return [site for edit in self.edits for site in edit.sites]

    def _record(self) -> Record:
        edits = [asdict(edit) for edit in self.edits]
        own = {"output": self.output, "sites": self.sites, "edits": edits, "data": dict(self.data)}
        return super()._record() | own


def changed_functions(results: tuple[Result, ...]) -> list[Optimized]:
    return [x for x in results if isinstance(x, Optimized) and x.best is not x.original]
