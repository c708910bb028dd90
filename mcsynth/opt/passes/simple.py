"""A function with no call, loop or opaque instruction as one spec, for the search."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ...budget import Budget
from ...ir import END, Block, Contract, Function, function_of, lay_out, live_sets, loop_heads
from ...machine import Access, Control, Program
from ...machine.references import references
from ...machine.vectors import features_of_code, vector_extensions
from ...proof.function.execution import ARBITRARY, RegionCpu, State, Undecidable, stack_word
from ...proof.function.frame import Escapes, PrivateFrame, slots
from ...search import Settings, search
from ...search.task import LONG
from ...spec import Goal, Spec
from ...spec.conditions import is_impossible
from ...spec.spec import all_avoid
from ...term import Term, const, leaves, load, substitute


def simple_form(
    function: Function, contract: Contract, room: int = 0, features: Collection[str] = ()
) -> tuple[Spec, Program] | None:
    """Return the spec of a function without its return, and its code, if it has a spec.

    The spec does not show the frame. It grants the frame's bytes, and `room` more, as temporaries.
    No pointer from outside reaches them or the arguments on the stack. `features` are the options'.
    """
    isa, blocks, base = function.isa, function.blocks, function.isa.stack_pointer.initial
    ends = {at: block for at, block in blocks.items() if not block.successors}
    is_plain = all(
        x.control in (Control.NEXT, Control.BRANCH) for x in blocks.values() if x.successors
    )
    if (
        not is_plain
        or len({x.terminator for x in ends.values()}) != 1
        or any(x.control is not Control.RETURN for x in ends.values())
    ):
        return None
    open_ended = function.with_blocks({at: Block(x.body, (END,)) for at, x in ends.items()})
    if loop_heads(function.edges, [function.entry]):
        return None
    if not (run := _run(replace(open_ended, constants={}, slots={}), contract)):
        return None
    (cpu, state), program, word = run, lay_out(open_ended), isa.word // 8
    arguments = {
        stack_word(at, word): load(isa.initial_memory, base + at, isa.word)
        for at in range(0, cpu.top, word)
    }

    def plain(term: Term) -> Term:
        """What is undefined may be anything, and so it may be 0."""
        garbage = {x: const(0, x.width) for x in leaves([term]) if x.name.startswith(ARBITRARY)}
        return substitute([term], arguments | garbage)[0]

    sets = live_sets(isa)
    link = sets.of(filter(None, [contract.convention.link_register]))
    live = sets.unpack(sets.pack(contract.live_out) | sets.always | link)
    first = contract.convention.return_bytes(isa.word)  # of the arguments on the stack
    shown = features_of_code(program) | vector_extensions(isa, features)
    goals = {
        at: Goal(plain(state(at)) if at in live else at.initial, const(live.get(at, 0), at.width))
        for at in isa.locations + isa.vectors * bool(shown)
    }
    outside = [
        Access(plain(x.address), x.size, x.writes, base, plain(x.guard)) for x in cpu.accesses
    ]
    written = [(base + at, size) for at, size in slots([state.frame]) if at >= first]
    own = [Access(x.args[1], word, False, base) for x in [*arguments.values()][first // word :]]
    own += [Access(*span, True, base) for span in written]
    is_reached = (each for each in outside if each.writes or written)
    pre = ~plain(cpu.faults) & all_avoid(is_reached if own else (), (base, cpu.top))
    if is_impossible(pre) or state(isa.stack_pointer) is not base:
        return None
    spec = Spec(
        isa,
        goals,
        plain(state.memory),
        tuple(written),
        pre=pre,
        allowed=tuple(dict.fromkeys(outside + own)),
        stack_values=(base,),
        references=references(isa, program),
        features=shown,
        has_red_zone=bool(contract.convention.red_zone),
    )
    return spec.with_stack_scratch(room - cpu.bottom, past_red_zone=False), program


def searched_whole(function: Function, contract: Contract, settings: Settings) -> list[Function]:
    """Return what the search finds for the spec of a short function, if it has one."""
    (mark, bare), isa = function.without_landing_mark(), function.isa
    if sum(1 for _ in bare.instructions) > LONG or not (
        form := simple_form(bare, contract, features=settings.features)
    ):
        return []
    (spec, program), ending = form, bare.returns[0]
    answers = search(spec, settings.with_features(spec.features), program).answers
    return [function_of(isa, (*mark, *x.program, ending)).with_blocks({}) for x in answers]


def _run(function: Function, contract: Contract) -> tuple[RegionCpu, State] | None:
    """Return the state in which loop-free code with a private frame runs off its end."""

    def refuse(*_: object) -> list[Term]:
        raise Undecidable

    cpu = RegionCpu(function, contract.convention, "spec", True, refuse)
    start = State({}, PrivateFrame(function.isa.byte_order), function.isa.initial_memory)
    try:
        stops = cpu.explore(start, function.entry, (), False, 0, Budget())
    except (Escapes, Undecidable):
        return None
    return (cpu, stops[0].state) if [each.label for each in stops] == [END] else None
