"""Steps that need no search."""

from collections.abc import Iterator
from functools import cache

from ..machine import Cpu, Instruction, Location
from ..machine.liveness import is_dead
from ..opt.rules.index import RuleIndex
from .draft import Draft, Step


def shorter_encodings(draft: Draft) -> Iterator[Step]:
    if draft.cost.name != "size":
        return
    if draft.edits or draft.idioms.size(*draft.program) < len(draft.window.code.data):
        for index, instruction in enumerate(draft.program):
            yield Step(index, index + 1, (instruction,))


def dead_code(draft: Draft) -> Iterator[Step]:
    for index in reversed(range(len(draft.program))):
        if is_dead(draft.isa, draft.program[index], draft.live[index + 1]):
            yield Step(index, index + 1, ())


def by_rules(draft: Draft, index: RuleIndex) -> Iterator[Step]:
    program, window = draft.program, draft.window

    def frame(place: int) -> frozenset[Location] | None:
        return window.region_after(program[:place], (), {}).frame if window.frame else frozenset()

    gains = index.gains(draft.cost, program, draft.live.__getitem__, cache(frame))
    return map(Step._make, gains)


def plainer(draft: Draft, step: Step) -> Step:
    """Return the step with the old spelling of each instruction that the search only respelled."""

    def gist(instruction: Instruction) -> object:
        cpu = Cpu(draft.isa).run([instruction])
        words = frozenset(value for value in cpu.written.items() if value[0].width > 1)
        return (words, cpu.memory, draft.idioms.size(instruction)) if words else instruction

    old = draft.program[step.start : step.end]
    spellings = {gist(each): each for each in old}
    new = tuple(spellings.get(gist(each), each) for each in step.replacement)
    start, end = step.start, step.end
    while start < end - 1 and new[:1] == (draft.program[start],):
        start, new = start + 1, new[1:]
    while start < end - 1 and new[-1:] == (draft.program[end - 1],):
        end, new = end - 1, new[:-1]
    return Step(start, end, new)
