"""The options that say what code may rely on and clobber, applied to specs and to code."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypedDict

from ..errors import InputError, choices
from ..machine import Isa, Location
from ..spec import Spec, SpecFile, lift, parse_term, read_spec
from ..spec.names import one_slip_from
from ..term import Term, all_of, linear_form
from .code import GivenCode
from .sources import Source, Z3Expression, z3_text

Names = str | Sequence[str]  # "eax, flags" or ["eax", "flags"]
Condition = str | Z3Expression


class ContextOptions(TypedDict, total=False):
    isa: str | None
    scratch: Names | None
    live_out: Names | None
    abi: str | None
    pre: Condition | Sequence[Condition] | None
    stack_scratch: int


def spec_of_text(source: Source, options: ContextOptions) -> SpecFile:
    text, scratch, live_out = source.text(), options.get("scratch") or (), options.get("live_out")
    if source.suffix in (".s", ".asm", ".hex", ".bin"):
        raise InputError("this is code, and a spec is wanted here; try opt or lift", source.name)

    def read(isa: str | None, scratch: Names, live_out: Names | None) -> SpecFile:
        return read_spec(
            text, source.name, isa=isa, scratch=scratch, live_out=live_out, assume=assumed(options)
        )

    file = read(options.get("isa"), scratch, live_out)
    if options.get("abi"):  # its names are known only now that the target is
        free, live = clobbering(file.spec.isa, options)
        file = read(file.spec.isa.name, _names(free), None if live is None else _names(live))
    return SpecFile(file.spec.with_stack_scratch(options.get("stack_scratch") or 0), file.info)


def spec_of_code(code: GivenCode, options: ContextOptions) -> tuple[Spec, str]:
    """The spec, and in words what a return was taken to mean."""
    isa, snippet = code.isa, code.snippet
    pre = precondition(isa, options)
    spec = lift(isa, snippet.program, lines=snippet.lines, file=code.name, pre=pre)
    free, live, assumption = leeway(
        isa, options, snippet.returns, lambda at: spec.goals[at].value is not at.initial
    )
    if live is not None:
        spec = spec.with_live_out(live)
    assumption = "; ".join(filter(None, [assumption, *_doubts(code)]))
    return spec.with_scratch(free).with_stack_scratch(options.get("stack_scratch") or 0), assumption


def _doubts(code: GivenCode) -> Iterator[str]:
    """What an assembler takes in silence, though it is mostly an accident."""
    yield code.doubt
    if not (code.snippet.program or code.snippet.returns):
        yield f"{code.name} is meant to hold no instruction"
    relocations = code.code.relocations
    registers = [name for name in code.isa.by_name if len(name) > 2]
    for name in sorted({each.name for at in relocations for each in linear_form(at.value)[0]}):
        if near := one_slip_from(name.upper(), registers):
            yield f"{name} is a symbol, and no slip for {near.lower()}"


def precondition(isa: Isa, options: ContextOptions) -> Term:
    conditions = [parse_term(isa, text, "--assume") for text in assumed(options)]
    if any(condition.width != 1 for condition in conditions):
        raise InputError("a precondition must be a Bool", "--assume")
    return all_of(conditions)


def leeway(
    isa: Isa, options: ContextOptions, returns: bool, changes: Callable[[Location], bool]
) -> tuple[list[Location], list[Location] | None, str]:
    """`clobbering` for code that `changes` some registers, and what its return is taken for."""
    free, live = clobbering(isa, options, returns)
    if not returns or not isa.abis or options.get("abi"):
        return free, live, ""
    abi, wide = next(iter(isa.abis)), isa.wide_result
    assumption = f"a function of the {abi} ABI"
    is_open = wide and live is None and wide.second not in isa.named(options.get("scratch") or ())
    if wide and is_open and wide.is_possible(changes):
        free.remove(wide.second)
        assumption += f" whose result may include {wide.second}; if not, --abi {abi} frees it"
    return free, live, assumption


def clobbering(
    isa: Isa, options: ContextOptions, returns: bool = False
) -> tuple[list[Location], list[Location] | None]:
    """What is scratch, and what is live if all else is scratch too.

    Beside an ABI, `live_out` names the results; what the ABI preserves stays live as well.
    """
    free, named = isa.named(options.get("scratch") or ()), options.get("live_out")
    live = None if named is None else isa.named(named)
    abi = options.get("abi") or (next(iter(isa.abis), None) if returns else None)
    if abi is None:
        return free, live
    if abi.lower() not in isa.abis:
        raise InputError(f"{isa.name} has no ABI {abi!r}{choices(abi, isa.abis)}")
    clobbered = isa.abis[abi.lower()]
    if live is None:
        return [*free, *clobbered], None
    return free, live + [location for location in isa.locations if location not in clobbered]


def assumed(options: ContextOptions) -> list[str]:
    pre = options.get("pre")
    if pre is None:
        return []
    conditions = pre if isinstance(pre, list | tuple) else [pre]
    return [each if isinstance(each, str) else z3_text(each) for each in conditions]


def _names(locations: list[Location]) -> list[str]:
    return [location.name for location in locations]
