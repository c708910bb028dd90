"""The options that say what code may rely on and clobber, applied to specs and to code."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import TypedDict

from ..errors import InputError
from ..machine import Isa, Location, split_names
from ..machine.liveness import demanded
from ..machine.vectors import features_of_names, vector_extensions
from ..spec import Spec, SpecFile, lift, parse_term, read_spec
from ..spec.names import one_slip_from
from ..term import TRUE, Term, all_of, const, linear_form
from ..term.lanewise import Slicer
from .code import GivenCode
from .convention import (
    WINDOWS_ABI,
    implied_abi,
    relied_on_by_callers,
    takes_register_arguments,
    uses_red_zone,
)
from .features import features_of
from .sources import Source, Z3Expression, z3_text

Names = str | Sequence[str]  # "eax, flags" or ["eax", "flags"]
Callees = Names | Mapping[str, int | str | Sequence[int | str]]  # ["note=rdi"] or {"memcpy": 12}
Condition = str | Z3Expression


class ContextOptions(TypedDict, total=False):
    isa: str | None
    scratch: Names | None
    live_out: Names | None
    abi: str | None
    returns: Names | None
    callee: Callees | None
    pre: Condition | Sequence[Condition] | None
    stack_scratch: int
    features: Names | None
    march: str | None


def spec_of_text(source: Source, options: ContextOptions) -> SpecFile:
    text, scratch, live_out = source.text(), options.get("scratch") or (), options.get("live_out")
    if source.suffix in (".s", ".asm", ".hex", ".bin"):
        raise InputError("this is code, and a spec is wanted here; try opt or lift", source.name)

    shown = frozenset[str]()

    def read(isa: str | None, scratch: Names, live_out: Names | None) -> SpecFile:
        return read_spec(
            text,
            source.name,
            isa=isa,
            scratch=scratch,
            live_out=live_out,
            assume=assumed(options),
            features=[*features_of(options), *shown],
        )

    file = read(options.get("isa"), scratch, live_out)
    isa = file.spec.isa  # names are known only now that the target is
    shown = file.spec.features | vector_features(isa, options)
    free, live = clobbering(isa, options, vectors=bool(shown))
    if (abi := options.get("abi")) or options.get("returns") is not None:
        file = read(isa.name, _names(free), None if live is None else _names(live))
    spec = replace(file.spec, has_red_zone=False) if _is_windows(abi) else file.spec
    return SpecFile(spec.with_stack_scratch(options.get("stack_scratch") or 0), file.info)


def spec_of_code(code: GivenCode, options: ContextOptions) -> tuple[Spec, str]:
    """Return the spec of some code under the options, and in words what was assumed."""
    isa, snippet = code.isa, code.snippet
    pre = precondition(isa, options)
    spec = lift(isa, snippet.program, lines=snippet.lines, file=code.name, pre=pre)
    if shown := vector_features(isa, options, pre):
        spec = spec.with_vectors(shown)
    program, origin = snippet.program, code.origin
    has_arguments = snippet.returns and takes_register_arguments(isa, program)

    def may_hold_result(at: Location) -> bool:
        return has_arguments or spec.goals[at].value is not at.initial

    is_implied = snippet.returns and not options.get("abi")
    abi = implied_abi(isa, program, origin) if is_implied else None
    kept = list(relied_on_by_callers(isa, program)) if abi and origin.has_callers else []
    free, live, assumption = leeway(
        isa, options, bool(abi), may_hold_result, abi, kept, spec.has_vectors
    )
    whole, spec = spec, (spec if live is None else spec.with_live_out(live)).with_scratch(free)
    spec = _with_upper_halves_clean(spec, whole)
    spec = replace(spec, has_red_zone=_has_red_zone(code, spec, options.get("abi")))
    assumption = "; ".join(filter(None, [assumption, *doubts(code)]))
    return spec.with_stack_scratch(options.get("stack_scratch") or 0), assumption


def vector_features(isa: Isa, options: ContextOptions, pre: Term = TRUE) -> frozenset[str]:
    """Return the vector extensions that the options name, or whose registers they name."""
    lists = options.get("scratch"), options.get("live_out")
    named = [at for each in lists for at in isa.named(each or (), vectors=True)]
    read = demanded(isa, [(pre, 1)])
    for at in (at for at in isa.vectors if at in read):
        named.append(next((x for x in isa.parts_of(at) if not read[at] & ~x.mask), at))
    named += named_results(isa, options) or ()
    return vector_extensions(isa, features_of(options)) | features_of_names(isa, named)


def _with_upper_halves_clean(spec: Spec, whole: Spec) -> Spec:
    """Code that clears the upper part of every vector register does so for speed: keep that."""
    uppers = {at: at.mask & ~spec.isa.parts_of(at)[0].mask for at in spec.vectors}
    for at, bits in uppers.items():
        low = (bits & -bits).bit_length() - 1
        if Slicer()(whole.goals[at].value, low, at.width - low) is not const(0, at.width - low):
            return spec
    goals = {at: replace(spec.goals[at], care=spec.goals[at].care | x) for at, x in uppers.items()}
    return replace(spec, goals={**spec.goals, **goals})


def _has_red_zone(code: GivenCode, spec: Spec, abi: str | None) -> bool:
    """Whether code may use the red zone. Windows and kernels have none."""
    if abi:
        return not _is_windows(abi)
    return uses_red_zone(spec) or not (code.snippet.returns or code.origin.windows)


def _is_windows(abi: str | None) -> bool:
    return (abi or "").lower() == WINDOWS_ABI


def doubts(code: GivenCode) -> Iterator[str]:
    """Yield a remark on each thing that an assembler accepts, but is likely an accident."""
    yield code.doubt
    if not (code.snippet.program or code.snippet.returns):
        yield f"{code.name} is meant to hold no instruction"
    if any(each.form.floating for each in code.snippet.program):
        yield "floating-point exceptions do not trap, and nothing reads their flags"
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
    isa: Isa,
    options: ContextOptions,
    returns: bool,
    changes: Callable[[Location], bool],
    implied: str | None = None,
    kept: Collection[Location] = (),
    vectors: bool = False,
) -> tuple[list[Location], list[Location] | None, str]:
    """`clobbering` for code that `changes` some registers, and what its return is taken for.

    A return stands for the `implied` ABI, or else the usual one, but frees nothing that is `kept`.
    """
    if not returns or not isa.conventions or options.get("abi"):
        return *clobbering(isa, options, vectors=vectors), ""
    usual, upper = isa.convention().name, isa.convention().upper_result(changes)
    abi, named = implied or usual, isa.named(options.get("scratch") or (), vectors=True)
    named = [at.whole if at.is_vector else at for at in named]
    free, live = clobbering(isa, options | {"abi": abi}, vectors=vectors)
    assumption = f"a function of the {abi} ABI"
    if upper and live is None and upper in free and upper not in named:
        free.remove(upper)
        assumption += f" whose result may include {upper.name}; if not, --abi {abi} frees it"
    if vectors and live is None and options.get("returns") is None:
        names = " and ".join(_plain_names(isa, isa.convention().vector_results))
        assumption += f"; {names} may hold a result, unless --returns says otherwise"
    if abi != usual:
        assumption += f"; if it follows {usual}, --abi {usual} frees more registers"
    volatile = _volatile(isa, abi, vectors)
    if relied_on := [at for at in volatile if at.whole in kept and at not in named]:
        free = [at for at in free if at not in relied_on]
        live = None if live is None else live + relied_on
        names = ", ".join(_plain_names(isa, relied_on))
        assumption += f"; callers in its file may rely on {names}, which --abi {abi} would free"
    return free, live, assumption


def clobbering(
    isa: Isa, options: ContextOptions, returns: bool = False, vectors: bool = False
) -> tuple[list[Location], list[Location] | None]:
    """What is scratch, and what is live if all else is scratch too.

    Beside an ABI, `live_out` names the results; what the ABI preserves stays live as well. Only
    with `vectors` does an ABI speak of the vector registers.
    """
    free, named = isa.named(options.get("scratch") or (), vectors=True), options.get("live_out")
    live = None if named is None else isa.named(named, vectors=True)
    state = isa.locations + isa.vectors * vectors
    results = named_results(isa, options)
    for option, wanted in ("--live-out", live), ("--returns", results):
        for at, spare in product(wanted or (), free):
            if at.whole is spare.whole and at.mask & spare.mask:
                cause = f"{option} {at.name.lower()} and --scratch {spare.name.lower()} overlap"
                raise InputError(f"{cause}; a value cannot be both a result and free to clobber")
    if results is not None:
        volatile = isa.convention(options.get("abi")).clobbered
        preserved = {at.whole for at in isa.convention(options.get("abi")).preserved}
        kept = [at for at in state if at not in volatile or at in preserved]
        return free, [*(live or ()), *(at for at in results if at.whole in state), *kept]
    if not options.get("abi") and not (returns and isa.conventions):
        return free, live
    clobbered = _volatile(isa, options.get("abi"), vectors)
    if live is None:  # code does not show whether it returns a pair of floating-point numbers
        pair = isa.convention().vector_results
        return [*free, *(at for at in clobbered if at not in pair)], None
    narrowed = {at.whole for at in live if at.is_vector}
    return free, live + [at for at in state if at not in clobbered and at not in narrowed]


def _volatile(isa: Isa, abi: str | None, vectors: bool) -> list[Location]:
    convention = isa.convention(abi)
    return [
        *convention.scratch,
        *(at for at in convention.vector_scratch if at in isa.vectors * vectors),
    ]


def named_results(isa: Isa, options: ContextOptions) -> list[Location] | None:
    """Return the locations of `--returns`, or None if it is not given."""
    if (given := options.get("returns")) is None:
        return None
    names = split_names(given)
    if isinstance(given, str) and not names:
        raise InputError("--returns needs registers, or none")
    return [] if [name.lower() for name in names] == ["none"] else isa.named(names, opaque=True)


def assumed(options: ContextOptions) -> list[str]:
    pre = options.get("pre")
    if pre is None:
        return []
    conditions = pre if isinstance(pre, list | tuple) else [pre]
    return [each if isinstance(each, str) else z3_text(each) for each in conditions]


def _plain_names(isa: Isa, locations: Collection[Location]) -> list[str]:
    return _names([isa.parts_of(at)[0] if at.is_vector else at for at in locations])


def _names(locations: list[Location]) -> list[str]:
    return [location.name for location in locations]
