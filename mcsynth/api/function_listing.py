"""A whole function, or a whole file, as it is handed out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, get_args

from ..ir import Function
from ..machine import Code, Cost, Program, Syntax
from ..machine.jumps import retargeted, target_address
from ..machine.operands import substituted, symbols_of
from ..opt.passes import function_price
from ..term import symbol
from ..unit import Unit
from ..unit.decoding import Binding, Decoded
from .results import Listing

Texts = Mapping[Syntax, Sequence[str]]


@dataclass(frozen=True, kw_only=True)
class LinkableListing(Listing):
    """Its `sources` are files that link in place of the function `name`, and were validated."""

    sources: Texts = field(default_factory=dict)  # lines with their endings
    name: str = ""

    def source_lines(self, syntax: Syntax = "intel") -> list[str]:
        if not self.sources:
            return super().source_lines(syntax)
        return [line.rstrip("\r\n") for line in self.source_text(syntax).split("\n")[:-1]]

    def source_text(self, syntax: Syntax = "intel") -> str:
        """Return the file's text. A file that was given as assembly keeps its own syntax."""
        if not self.sources:
            return super().source_text(syntax)
        text = "".join(self.sources.get(syntax) or self.sources["intel"])
        if self.label == self.name:
            return text
        name = re.escape(self.name)
        return re.sub(rf"(?<![\w.$%]){name}(?![\w.$])|(?<=\.L){name}(?=_)", self.label, text)


@dataclass(frozen=True, kw_only=True)
class FunctionListing(LinkableListing):
    """`code` and `cost` cover all of a function, its returns too. It may call and loop."""

    texts: Texts
    count: int  # of instructions
    size: int  # without the padding that aligns blocks

    @property
    def program(self) -> Program:
        raise LookupError("a function with calls or loops is no straight-line program")

    @property
    def bytes(self) -> int:
        return self.size

    @property
    def instructions(self) -> int:
        return self.count

    def lines(self, syntax: Syntax) -> list[str]:
        return list(self.texts[syntax])


def with_sources(listing: Listing, sources: Texts, name: str) -> LinkableListing:
    known: dict[str, Any] = {each.name: getattr(listing, each.name) for each in fields(listing)}
    kind = type(listing) if isinstance(listing, LinkableListing) else LinkableListing
    known.update(sources=sources, name=name, label=name)
    return kind(**known)


def function_listing(
    unit: Unit, name: str, cost: Cost, function: Function | None
) -> FunctionListing:
    """`function` is the IR, if the code has one."""
    decoded, data, relocations = unit.decoded(name), b"", []
    for part in decoded.parts:
        own = (each for each in decoded.relocations if each.offset in part)
        relocations += [replace(x, offset=x.offset - part.start + len(data)) for x in own]
        data += unit.binary.code_at(part.start, len(part))
    return FunctionListing(
        unit.isa,
        Code.unlinked(data, relocations),
        price_of(decoded, function, cost)[0],
        texts={each: list(_lines(unit, decoded, each)) for each in get_args(Syntax)},
        count=decoded.length,
        size=decoded.size,
    )


def price_of(decoded: Decoded, function: Function | None, cost: Cost) -> tuple[float, int, int]:
    """Instructions and bytes are counted as the assembler made them."""
    counts = {"length": decoded.length, "size": decoded.size}
    if cost.name in counts:
        price: float = counts[cost.name]
    elif function:
        price = function_price(function, cost)[0]
    else:
        price = cost(tuple(x.instruction for x in decoded.code if not x.instruction.form.transfers))
    return price, decoded.length, decoded.size


def _lines(unit: Unit, decoded: Decoded, syntax: Syntax) -> Iterator[str]:
    isa = unit.isa
    assert isa.linkage
    targets = [target_address(each.instruction) for each in decoded.code]
    cases = [case for table in decoded.tables.values() for case in table.cases]
    indexes = {decoded.indexes.get(at, len(targets)) for at in targets + cases if at is not None}
    labels = {index: f".L{number}" for number, index in enumerate(sorted(indexes), 1)}
    for index, ((_, _, each), target) in enumerate(zip(decoded.code, targets, strict=True)):
        yield from [f"{labels[index]}:"] if index in labels else []
        if target is not None:
            label = labels[decoded.indexes.get(target, len(targets))]
            each = retargeted(each, symbol(label, isa.word))
        names = {}
        for term in symbols_of(each):
            name, at, suffix = term.name.partition("@")
            if (base := decoded.bases.get(Binding(name, False))) and base.name:
                names[term] = symbol(base.name + at + suffix, isa.word)
        yield from isa.linkage().lines(substituted(each, names), syntax, f".Lpc{index}", False)
    yield from [f"{labels[len(targets)]}:"] if len(targets) in labels else []
