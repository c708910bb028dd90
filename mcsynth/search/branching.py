"""Programs that jump: a test, then a search for each of its two outcomes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from ..budget import Budget
from ..errors import InputError
from ..ir import END, Block, Function, Liveness, function_of, lay_out, live_sets
from ..machine import Access, Cpu, Form, Instruction, Isa, Location, Program, RegisterKind
from ..machine.cpu import BlockCpu
from ..machine.jumps import jump
from ..spec import Goal, Spec
from ..spec.conditions import is_impossible
from ..spec.region import Region
from ..term import FALSE, TRUE, Samples, Term, const, leaves, substitute, subterms, zext
from ..term.operators import AND, COMPARISONS, DIVISIONS, ITE, LOAD, NOT, OR
from .task import Task

# The cheapest program found for a part, given one that is known to do.
Solver = Callable[[Spec, Program | None], Program | None]

_MOST_CONDITIONS, _MOST_TESTS = 3, 2


def offer_branching(task: Task, budget: Budget, solve: Solver) -> None:
    """Split the spec on what guards an access or a division. `solve` may split again."""
    spec = task.spec
    for condition in islice(_conditions(spec), _MOST_CONDITIONS):
        for test, form, arms in splits(task, condition, budget, solve):
            blocks = {0: Block(test, (1, 2), jump(form, 0))}
            for name, arm in enumerate(arms, 1):
                if not arm or (body := solve(arm, None)) is None:
                    break
                blocks[name] = Block(body, (END,))
            else:
                for program in _arrangements(spec.isa, blocks):
                    task.offer(program, budget)
        if task.best:
            return


def splits(
    task: Task, condition: Term, budget: Budget, solve: Solver
) -> Iterator[tuple[Program, Form, list[Spec | None]]]:
    """A test, the jump that is then taken if `condition` holds, and what is left if not and if so.

    An outcome that cannot happen has no spec.
    """
    spec = task.spec
    for form, wanted in islice(_tests(task, condition), _MOST_TESTS):
        test = None if budget.exhausted else solve(_test_spec(spec, condition, wanted), None)
        if test is not None:
            yield test, form, [_after(spec, test, condition, each) for each in (FALSE, TRUE)]


def offer_better_blocks(task: Task, budget: Budget, program: Program, solve: Solver) -> None:
    """Keep the jumps of a loop-free program, and search each block between them."""
    isa, function = task.spec.isa, function_of(task.spec.isa, program)
    for label in reversed(function.flow_order):
        if not (block := function.blocks[label]).body:
            continue
        live = Liveness.of(function, task.spec.live_bits).throughout(label)[len(block.body)]
        with suppress(InputError):
            region = Region(isa, block.body, live_sets(isa).unpack(live), dead_bytes=None)
            if (body := solve(region.spec(), block.body)) is not None:
                function = function.with_blocks({label: replace(block, body=body)})
    task.offer(lay_out(function), budget)


def _arrangements(isa: Isa, blocks: dict[int, Block]) -> Iterator[Program]:
    """Yield layouts of the blocks. Those that run one arm on both paths save a jump."""
    head, options = blocks[0], [blocks]
    for name in 1, 2:
        arm, rest = blocks[name].body, blocks | {name: Block((), (END,))}
        options += [rest | {0: replace(head, body=x)} for x in (arm + head.body, head.body + arm)]
    for option in options:
        yield lay_out(function_of(isa, lay_out(Function(isa, option))))  # with the arms' own jumps


def _conditions(spec: Spec) -> Iterator[Term]:
    """Guards and then their parts, but none that needs a guarded access to be worked out."""
    guarded = [access for access in spec.allowed if access.guard is not TRUE]
    found = [access.guard for access in guarded]
    for term in reversed(subterms([spec.memory, *spec.goal_values])):
        if term.op is ITE and any(each.op in DIVISIONS for each in subterms(term.args[1:])):
            found.append(term.args[0])
    for condition in found:
        found += condition.args if condition.op in (AND, OR, NOT) else ()
    free = {access.address for access in spec.allowed if access.guard is TRUE}
    for condition in dict.fromkeys(each for each in found if each.op is not NOT):
        reads = {term.args[1] for term in subterms([condition]) if term.op is LOAD}
        if not condition.is_const and not (reads - free) & {each.address for each in guarded}:
            yield condition


def _tests(task: Task, condition: Term) -> Iterator[tuple[Form, dict[Location, Term]]]:
    """Jumps that are taken when `condition` holds, each with the flags that it needs for that."""
    spec, isa, samples = task.spec, task.spec.isa, Samples(task.tests)
    assert isa.branching
    final = {at: spec.goals[at].value for at in isa.flags if not spec.goals[at].is_free}
    sides = condition.args if condition.op in COMPARISONS else ()
    sides = tuple(sorted(sides, key=lambda side: side.is_const))  # an immediate comes last
    truth = zext(condition, isa.word), const(0, isa.word)
    sources = [{}, final, *_comparisons(task, sides), *_comparisons(task, truth)]
    seen = set()
    for flags in sources:
        for form in isa.branching.opposites:
            [(taken, _)] = BlockCpu(isa).run([jump(form, 0)]).exits
            read = [flag for flag in isa.flags if flag.initial in leaves([taken])]
            [holds] = substitute([taken], {at.initial: value for at, value in flags.items()})
            alike = (samples[holds] == samples[condition]).all()
            if alike and holds not in seen and is_impossible(holds ^ condition):
                seen.add(holds)
                wanted = final if flags is final else {at: flags.get(at, at.initial) for at in read}
                yield form, wanted
                break


def _comparisons(task: Task, sides: tuple[Term, ...]) -> Iterator[dict[Location, Term]]:
    """The flags after each instruction that takes two values and sets nothing but flags."""
    isa = task.spec.isa
    for form in task.forms if sides else ():
        kinds = [k for k in form.kinds if isinstance(k, RegisterKind) and k.width == sides[0].width]
        if len(kinds) == len(form.kinds) == 2 and len(kinds[1].choices) > 1:
            operands = kinds[0].choices[0], kinds[1].choices[1]
            cpu = Cpu(isa).run([Instruction(form, operands)])
            if set(cpu.written) <= set(isa.flags) and not cpu.undefined:
                given = {at.initial: side for at, side in zip(operands, sides, strict=True)}
                yield dict(zip(cpu.written, substitute(cpu.written.values(), given), strict=True))


def _test_spec(spec: Spec, condition: Term, flags: dict[Location, Term]) -> Spec:
    """Set `flags`, and keep all that either outcome needs."""
    isa = spec.isa
    results = [spec.memory, spec.relation]
    results += [
        goal.value
        for at, goal in spec.goals.items()
        if not goal.is_free and goal.value is not flags.get(at)
    ]
    needed = {
        leaf
        for outcome in (TRUE, FALSE)
        for leaf in leaves(substitute(results, {condition: outcome}))
    }
    goals = {
        at: Goal.exactly(flags.get(at, at.initial))
        if at in flags or at.initial in needed or at is isa.stack_pointer
        else Goal(at.initial, const(0, at.width))
        for at in isa.locations
    }
    reads = tuple(replace(each, writes=False) for each in spec.allowed if each.guard is TRUE)
    return Spec(isa, goals, isa.initial_memory, pre=spec.pre, allowed=reads)


def _after(spec: Spec, test: Program, condition: Term, outcome: Term) -> Spec | None:
    """What is left to do after `test`. Facts about what that overwrites are dropped."""
    cpu = Cpu(spec.isa).run(test)
    lost = {at.initial for at, value in cpu.written.items() if value is not at.initial}

    def decided(term: Term) -> Term:
        return substitute([term], {condition: outcome})[0]

    def survives(terms: Iterable[Term]) -> bool:
        return lost.isdisjoint(leaves(terms))

    goals = {
        at: Goal(at.initial if goal.value is cpu.peek(at) else decided(goal.value), care)
        for at, goal in spec.goals.items()
        for care in [decided(goal.care)]
    }
    pre = TRUE
    for fact in spec.pre, condition if outcome is TRUE else ~condition:
        pre &= fact if survives([fact]) else TRUE
    allowed = (
        Access(decided(each.address), each.size, each.writes, each.level, decided(each.guard))
        for each in spec.allowed
    )
    return (
        None
        if is_impossible(pre)
        else replace(
            spec,
            goals=goals,
            memory=decided(spec.memory),
            relation=decided(spec.relation),
            pre=pre,
            allowed=tuple(each for each in allowed if each.guard is not FALSE),
            stack_values=tuple(map(decided, spec.stack_values)),
        )
    )
