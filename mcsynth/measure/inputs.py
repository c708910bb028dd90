"""Initial states on which code can run on the processor, with memory for what it accesses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice
from random import Random

from ..budget import Budget
from ..ir import Contract, Function, Liveness, known_values, live_sets
from ..machine import Instruction, Isa, Location
from ..machine.operands import registers_of
from ..machine.pools import PoolEntry
from ..machine.trial import HARNESS_ADDRESS, PAGE, Trial
from ..proof import Refuted
from ..proof.prover import prove
from ..spec import Spec
from ..term import Term, Valuation, all_of, const, eq, evaluate, leaves, linear_form, subterms, ult
from ..term.operators import LOAD, SYMBOL

_LOWEST, _BUFFERS, _STACK, _SYMBOLS = 0x10_0000, 0x1000_0000, 0x4000_0000, 0x5000_0000
_APART = 0x10_0000 + 0x340  # buffers differ in their low bits too, or loads would wait for stores
_RANDOM_TRIES, _SOLVER_WORK = 4, 1.0
_COUNT = 64  # what a function gets for an argument that is no pointer
_BUFFER_BYTES, _STACK_BYTES, _MOST_GUESSES = 4 * PAGE, 16 * PAGE, 64


def placed_symbols(terms: Iterable[Term]) -> dict[Term, int]:
    symbols = sorted((leaf for leaf in leaves(terms) if leaf.op is SYMBOL), key=lambda x: x.name)
    return {leaf: _SYMBOLS + index * _APART & -64 for index, leaf in enumerate(symbols)}


def with_pools(trial: Trial, symbols: dict[Term, int]) -> Trial:
    """Map the constant pools that some of the symbols stand for."""
    entries = ((at, PoolEntry.named(name.name)) for name, at in symbols.items())
    held = {x: byte for at, each in entries if each for x, byte in enumerate(each.data, at)}
    return replace(trial, pages={**trial.pages, **_pages({at & -PAGE for at in held}, held)})


def vectors_in(code: Iterable[Instruction]) -> list[Location]:
    """Return the widest part that some code names of each vector register."""
    named = (at for each in code for at in registers_of(each) if at.is_vector)
    return [*{at.whole: at for at in sorted(named, key=lambda at: at.width)}.values()]


def trial_of_spec(
    spec: Spec, symbols: dict[Term, int], vectors: Sequence[Location] = ()
) -> Trial | None:
    """Return a state that satisfies `pre`. What steers the code is restored before each run."""
    isa, accesses = spec.isa, spec.allowed
    mapped = (~x.guard | ult(x.address - _LOWEST, HARNESS_ADDRESS - 2 * _LOWEST) for x in accesses)
    fixed = symbols | {at.initial: 0 for at in isa.flags if at not in isa.status_flags}
    required = spec.pre & all_of(mapped) & all_of(eq(leaf, x) for leaf, x in fixed.items())
    states = [_with_buffers(spec, fixed, seed) for seed in range(_RANDOM_TRIES)]
    state = next((each for each in states if evaluate(required, each)), None)
    apart = all_of(eq(x.address, evaluate(x.address, states[0])) for x in accesses)
    for wanted in () if state else (required & apart, required):
        if isinstance(verdict := prove(~wanted, Budget(_SOLVER_WORK)), Refuted):
            state = verdict.state
            break
    if not state:
        return None

    def spans(addresses: Iterable[tuple[Term, int]]) -> set[int]:
        return {evaluate(at, state) + byte for at, size in addresses for byte in range(size)}

    made = [each for each in accesses if evaluate(each.guard, state)]
    touched = spans((each.address, each.size) for each in made)
    steering = subterms([spec.pre, *(term for x in accesses for term in (x.address, x.guard))])
    loaded = spans((term.args[1], term.width // 8) for term in steering if term.op is LOAD)
    return Trial(
        {at: evaluate(at.initial, state) for at in (*isa.locations, *vectors)},
        _pages({at & -PAGE for at in touched}, {at: state.byte(at) for at in touched | loaded}),
        tuple(_unsteady(spec, {*steering}, vectors)),
        frozenset(loaded & spans((each.address, each.size) for each in made if each.writes)),
    )


def _unsteady(spec: Spec, steering: set[Term], vectors: Sequence[Location]) -> Iterator[Location]:
    """Yield the registers whose changes must not reach the next run: all others carry over."""
    read = leaves([spec.memory, spec.relation, *spec.goal_values])
    for at in (*spec.isa.registers, *(each for each in vectors if each.whole in spec.goals)):
        goal, initial = spec.goals[at.whole], at.whole.initial
        is_exact = at.part_of(goal.care) is const(-1, at.width)
        is_kept = is_exact and goal.value is initial
        if not is_kept and (initial in steering or (initial in read and not is_exact)):
            yield at


def _with_buffers(spec: Spec, fixed: dict[Term, int], seed: int) -> Valuation:
    """Return a random state in which one addend of each address is a pointer, and the rest 0."""
    isa, size = spec.isa, spec.isa.word // 8
    state = Valuation(fixed | {isa.stack_pointer.initial: _STACK}, {}, seed)
    done = set(state.values)
    for address in dict.fromkeys(each.address for each in spec.allowed):
        addends = linear_form(address)[0]
        has_base = any(x in done and evaluate(x, state) >= _LOWEST for x in addends)
        for addend in (each for each in addends if each not in done):
            is_base = not has_base and addends[addend] == 1 and (addend.op is LOAD or addend.name)
            has_base, value = has_base or bool(is_base), _BUFFERS + len(done) * _APART
            for part in [addend] if is_base else _inputs(addend, done):
                done.add(part)
                number = value if is_base else 0
                if part.op is LOAD:
                    data = number.to_bytes(size, isa.byte_order)[: part.width // 8]
                    state.memory |= enumerate(data, evaluate(part.args[1], state))
                else:
                    state.values[part] = number
    return state


def _inputs(term: Term, done: set[Term]) -> list[Term]:
    found = (x for x in subterms([term]) if x.op is LOAD or (x.name and x.width))
    return [each for each in found if each not in done]


def guessed_trials(
    function: Function, contract: Contract, pre: Term, symbols: dict[Term, int]
) -> Iterator[Trial]:
    """Yield states in which each argument is a small count or a buffer, fewest buffers first.

    Each satisfies `pre`. Code does not show its arguments' types, but a wrong guess crashes.
    """
    isa, size = function.isa, function.isa.word // 8
    live = live_sets(isa).unpack(Liveness.of(function, contract).live_in(function.entry))
    passed = (at for at in isa.registers if at in live and at in contract.convention.clobbered)
    registers, top = [*passed], _STACK - size  # the stack pointer once the call is made
    arguments: list[Location | int] = [*registers, *_stack_arguments(function, contract)]
    named = vectors_in(x for block in function.blocks.values() for x in block.instructions)
    vectors = [at for at in named if at.whole in live]
    counts = range(len(arguments) + 1)
    choices = (chosen for count in counts for chosen in combinations(arguments, count))
    for seed, pointers in enumerate(islice(choices, _MOST_GUESSES)):
        buffers = {at: _BUFFERS + index * _APART for index, at in enumerate(pointers)}
        state = Valuation(symbols | {isa.stack_pointer.initial: top}, {}, seed)
        state.values |= {at.initial: 0 for at in isa.flags}
        for at in arguments:
            if isinstance(at, Location):
                state.values[at.initial] = buffers.get(at, _COUNT)
            else:
                data = buffers.get(at, _COUNT).to_bytes(size, isa.byte_order)
                state.memory |= enumerate(data, top + at)
        if not (allowed := _satisfying(isa, pre, state, buffers)):
            continue
        spans = [(at - PAGE, at + _BUFFER_BYTES) for at in (*buffers.values(), *symbols.values())]
        spans.append((top - _STACK_BYTES, top + 2 * PAGE))
        starts = {at for low, high in spans for at in range(low & -PAGE, high, PAGE)}
        held = {at: x for at, x in allowed.memory.items() if at & -PAGE in starts}
        for name, data in function.constants.items():
            held |= enumerate(data, evaluate(name, allowed))
        values = {at: evaluate(at.initial, allowed) for at in (*isa.locations, *vectors)}
        yield Trial(
            values | {isa.stack_pointer: _STACK},
            _pages(starts, held),
            (*registers, *vectors, isa.stack_pointer),
            frozenset(state.memory),
            is_function=True,
        )


def _satisfying(
    isa: Isa, pre: Term, state: Valuation, buffers: dict[Location | int, int]
) -> Valuation | None:
    """Return the state, with other counts or memory if `pre` needs them."""
    if evaluate(pre, state):
        return state
    kept = [at.initial for at in (*buffers, isa.stack_pointer) if isinstance(at, Location)]
    wanted = pre & all_of(eq(leaf, state.value(leaf)) for leaf in kept)
    if not isinstance(verdict := prove(~wanted, Budget(_SOLVER_WORK)), Refuted):
        return None
    values = state.values | {x: verdict.state.value(x) for x in leaves([pre]) if x.width}
    solved = replace(state, values=values, memory=state.memory | verdict.state.memory)
    return solved if evaluate(pre, solved) else None


def _stack_arguments(function: Function, contract: Contract) -> Sequence[int]:
    """Return the offsets of the caller's words that the function reads."""
    offsets, size = set(), function.isa.word // 8
    for label, state in known_values(function, contract).items():
        for access in state.cpu().run(function.blocks[label].body).accesses:
            offsets.add((state.frame_offset(access.address) or 0) // size * size)
    return sorted(at for at in offsets if 0 < at < PAGE)


def _pages(starts: Iterable[int], held: dict[int, int]) -> dict[int, bytes]:
    pages = {start: bytearray(Random(start).randbytes(PAGE)) for start in starts}
    for address, byte in held.items():
        if address & -PAGE in pages:
            pages[address & -PAGE][address % PAGE] = byte
    return {start: bytes(page) for start, page in pages.items()}
