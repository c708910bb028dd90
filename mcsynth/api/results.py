"""What the API returns. Every result can be pickled."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from ..files import printable
from ..formats.assembly.writing import STACK_NOTE, indented, pool_lines
from ..machine import Code, Isa, Program, Relocation, Snippet, Syntax
from ..machine.jumps import format_program
from ..machine.operands import substituted
from ..machine.pools import PoolEntry
from ..machine.trial import Measured
from ..term import linear_form, symbol, to_signed

if TYPE_CHECKING:
    from ..opt.rules.text import Generalized

JSON_VERSION = 1

Status = Literal["ok", "refuted", "none", "error", "undecided"]
Record = dict[str, object]


@dataclass(frozen=True)
class Listing:
    """A program as it is handed out: any landing mark, its `code`, any padding, then any return.

    `code` holds a function's early returns, and `cost` is that of `code` without the last return.
    """

    isa: Isa
    code: Code
    cost: float
    padding: builtins.bytes = b""
    returns: bool = False
    label: str = ""
    lands: bool = False
    pops: int = 0  # bytes, by the return
    ends_in_return: bool = True  # false for a function whose returns all lie within `code`
    pool_suffix: str = ""  # for the labels of its constants, where a file holds several programs

    @property
    def program(self) -> Program:
        """Return the instructions without the final return. An early one is a jump to the end."""
        return self.snippet.program

    @property
    def snippet(self) -> Snippet:
        return _decode(self.isa, replace(self.code, data=self.code.data + self._ending))

    @property
    def data(self) -> builtins.bytes:
        return self._opening + self.code.data + self.padding + self._ending

    @property
    def _ending(self) -> builtins.bytes:
        return self._return("intel")[1] * (self.returns and self.ends_in_return)

    def _return(self, syntax: Syntax) -> tuple[str, builtins.bytes]:
        isa = self.isa
        if self.pops and isa.branching:
            leave = isa.branching.returning(self.pops)
            return isa.codec.format(leave, syntax), isa.codec.encode((leave,)).data
        return isa.toolchain.return_text, isa.toolchain.return_bytes

    @property
    def _opening(self) -> builtins.bytes:
        return self.isa.toolchain.landing_bytes * self.lands

    @property
    def hex(self) -> str:
        return self.data.hex()

    @property
    def bytes(self) -> int:
        return len(self.data)

    @property
    def instructions(self) -> int:
        """Return the number of instructions, not counting padding."""
        return self.lands + len(self.program) + bool(self._ending)

    @property
    def asm(self) -> list[str]:
        return self.lines("intel")

    def lines(self, syntax: Syntax) -> list[str]:
        lines = [self.isa.toolchain.landing_text] * self.lands
        lines += self._code_lines(syntax)
        if self.padding:  # as bytes, because an assembler would choose its own no-ops
            lines.append(".byte " + ", ".join(f"{byte:#04x}" for byte in self.padding))
        lines += [self._return(syntax)[0]] * bool(self._ending)
        return [*lines, *pool_lines(self.pool)]

    @property
    def pool(self) -> dict[str, PoolEntry]:
        """The constants that the code loads, by their labels."""
        names = (x.name for each in self.code.relocations for x in linear_form(each.value)[0])
        entries = filter(None, map(PoolEntry.named, names))
        return {each.label + self.pool_suffix: each for each in entries}

    def _code_lines(self, syntax: Syntax) -> list[str]:
        snippet, word = self.snippet, self.isa.word
        if names := {symbol(x.name, word): symbol(label, word) for label, x in self.pool.items()}:
            snippet = replace(
                snippet, program=tuple(substituted(x, names) for x in snippet.program)
            )
        return _format(self.isa, snippet, syntax, self.label, self._return(syntax)[0])

    def source_lines(self, syntax: Syntax = "intel") -> list[str]:
        """A file for the GNU assembler."""
        preamble = self.isa.toolchain.preamble if syntax == "intel" else ()
        if not self.label:
            return [*preamble, *self.lines(syntax)]
        return [*preamble, f".globl {self.label}", *self._definition(syntax), *STACK_NOTE]

    def _definition(self, syntax: Syntax) -> Iterable[str]:
        return f"{self.label}:", *map(indented, self.lines(syntax))

    def source_text(self, syntax: Syntax = "intel") -> str:
        """Return `source_lines` as one text. Each stays one line, whatever the names in it hold."""
        return "".join(printable(line) + "\n" for line in self.source_lines(syntax))

    def record(self) -> Record:
        record = {name: getattr(self, name) for name in _LISTING_KEYS}
        relocations = [_relocation(each, len(self._opening)) for each in self.code.relocations]
        labels = {each.name: label for label, each in self.pool.items()}
        for each in relocations:
            each["symbol"] = labels.get(str(each["symbol"]), each["symbol"])
        pool = [
            {"symbol": label, "alignment": each.alignment, "hex": each.data.hex()}
            for label, each in self.pool.items()
        ]
        return record | {"relocations": relocations} | ({"pool": pool} if pool else {})


# A result is shown in several ways, and each would take seconds for long code.
@lru_cache(4)
def _decode(isa: Isa, code: Code) -> Snippet:
    return isa.codec.decode(code)


@lru_cache(4)
def _format(isa: Isa, snippet: Snippet, syntax: Syntax, label: str, ret: str) -> list[str]:
    returns = dict.fromkeys(snippet.early_returns, ret)
    return format_program(isa, snippet.program, syntax, label, returns)


_LISTING_KEYS = ("asm", "hex", "instructions", "bytes", "cost")


def _relocation(relocation: Relocation, start: int) -> Record:
    symbols, addend = linear_form(relocation.value)
    return {
        "offset": start + relocation.offset,
        "size": relocation.size,
        "symbol": " ".join(symbol.name for symbol in symbols),
        "addend": to_signed(addend, relocation.value.width),
        "relative": relocation.relative,
    }


@dataclass(frozen=True)
class Result:
    """The result for one input. `message` says why the status is not ok."""

    input: str
    status: Status
    isa: str | None = None
    message: str = ""
    seconds: float = 0.0
    interrupted: bool = False
    assumed: str = ""  # what the input was taken for, where it does not say
    function: str = ""  # its name, if the input was loaded as a whole function
    functions: tuple[Result, ...] = ()  # of a whole file, one result for each

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def __bool__(self) -> bool:
        """Only an ok result is true, so `if verify(...)` cannot pass on a refutation."""
        return self.ok

    def records(self) -> list[Record]:
        """What `--json` prints, an object a line."""
        return [record for each in self.functions or [self] for record in each._records()]

    def _records(self) -> list[Record]:
        return [self._record()]

    def _record(self) -> Record:
        return {
            "version": JSON_VERSION,
            "input": self.input,
            "status": self.status,
            "isa": self.isa,
            **dict.fromkeys(_LISTING_KEYS),
            "optimal": False,
            "seconds": round(self.seconds, 4),
            "message": self.message,
            **({"assumed": self.assumed} if self.assumed else {}),
            **({"function": self.function} if self.function else {}),
        }


@dataclass(frozen=True, kw_only=True)
class Synthesized(Result):
    """The result of a search. Every answer is proved, and the cheapest comes first."""

    answers: tuple[Listing, ...] = ()
    cost_name: str = ""
    optimal: bool = False
    relation: bool = False  # the spec allows several final states
    searched: str = ""
    stopped: str = "timeout"
    counts: Mapping[str, int] = field(default_factory=dict)
    measured: Measured | None = None  # the best answer's cycles, under `cpu="native"`

    @property
    def best(self) -> Listing:
        if not self.answers:
            raise LookupError(f"{self.input} has no answer: {self.message}")
        return self.answers[0]

    @property
    def asm(self) -> list[str] | None:
        return self.best.asm if self.answers else None

    @property
    def hex(self) -> str | None:
        return self.best.hex if self.answers else None

    @property
    def instructions(self) -> int | None:
        return self.best.instructions if self.answers else None

    @property
    def bytes(self) -> int | None:
        return self.best.bytes if self.answers else None

    @property
    def cost(self) -> float | None:
        return self.best.cost if self.answers else None

    def __str__(self) -> str:
        return "\n".join(self.best.asm) if self.answers else f"{self.status}: {self.message}"

    def _records(self) -> list[Record]:
        shared = self._record()
        for name in ("cost_name", "relation", "searched", "stopped", "counts"):
            shared[name] = getattr(self, name)
        shared |= {"measured": self.measured._asdict()} if self.measured else {}
        return [shared | self._answer_record(answer) for answer in self.answers] or [shared]

    def _answer_record(self, answer: Listing) -> Record:
        return answer.record() | {"optimal": self.optimal and answer.cost <= self.best.cost}


@dataclass(frozen=True, kw_only=True)
class Optimized(Synthesized):
    original: Listing | None = None  # none if the time ran out before it was read
    rule: Generalized | None = None
    kept: bool = False  # the function's form cannot be reproduced, as `message` says

    @property
    def saving(self) -> float:
        """Return the gain in the chosen cost."""
        return self.original.cost - self.best.cost if self.original and self.answers else 0

    def _record(self) -> Record:
        rule = self.rule and asdict(self.rule)
        return super()._record() | {
            "before": self.original and self.original.record(),
            "rule": rule,
        }

    def _answer_record(self, answer: Listing) -> Record:
        saving = round(self.saving + self.best.cost - answer.cost, 4)
        return super()._answer_record(answer) | {"saving": saving}


@dataclass(frozen=True, kw_only=True)
class Verified(Result):
    """The result of `verify`. If refuted, `message` says what the counterexample shows."""

    candidate: Listing | None = None  # none if the time ran out before it was read
    inputs: tuple[tuple[str, int, int], ...] = ()  # name, initial value and width
    memory: Mapping[int, int] = field(default_factory=dict)  # initial bytes, by address
    lane: int = 32  # the width of the lanes in which `message` speaks of vectors

    @property
    def counterexample(self) -> dict[str, int] | None:
        if self.status != "refuted":
            return None
        values = {name: value for name, value, _ in self.inputs}
        return values | {f"Mem[{address:#x}]": byte for address, byte in self.memory.items()}

    def _record(self) -> Record:
        listing = self.candidate.record() if self.candidate else {}
        return super()._record() | listing | {"counterexample": self.counterexample}


@dataclass(frozen=True, kw_only=True)
class Lifted(Result):
    """The result of `lift`. It can be given wherever a spec is wanted."""

    spec: str

    def __str__(self) -> str:
        return self.spec

    def _record(self) -> Record:
        return super()._record() | {"spec": self.spec}
