"""From the instructions of a text or of bytes to a snippet whose only return is at its end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush

from mcsynth.errors import InputError
from mcsynth.machine import Form, Instruction, Snippet
from mcsynth.machine.jumps import destination, jump

MOST_INSTRUCTIONS = 100_000
TOO_LONG = f"longer than the limit of {MOST_INSTRUCTIONS:,} instructions"


@dataclass(frozen=True)
class Return:
    pops: int = 0  # bytes of arguments


# What could not be read is an error only if it can be reached.
Item = Instruction | InputError | Return
Reached = dict[int, Instruction | Return]


def reachable(item_at: Callable[[int], Item], count: int, always: Form | None) -> Reached:
    """The items that control gets to, in order, with a return at `count` if it runs off the end."""
    found: Reached = {}
    waiting = [0]
    while waiting:
        index = heappop(waiting)
        if index in found:
            continue
        item = item_at(index) if index < count else Return()
        if isinstance(item, InputError):
            raise item
        found[index] = item
        if isinstance(item, Instruction):
            if (target := destination(item, index)) is not None:
                heappush(waiting, target)
            if item.form is not always:
                heappush(waiting, index + 1)
    return dict(sorted(found.items()))


def snippet_of(
    reached: Reached, count: int, always: Form | None, lines: Sequence[int] = ()
) -> Snippet:
    """An early return becomes a jump to the end."""
    kept = [index for index in reached if index < count]
    returns = {item.pops for index in kept if isinstance(item := reached[index], Return)}
    place = {index: position for position, index in enumerate(reached)}
    if kept and isinstance(reached[kept[-1]], Return):
        kept.pop()
    program = []
    for position, index in enumerate(kept):
        item = reached[index]
        if isinstance(item, Return):
            assert always
            item = jump(always, len(kept) - position - 1)
        elif (target := destination(item, index)) is not None:
            item = jump(item.form, place[target] - position - 1)
        program.append(item)
    last_line = lines[-1] if lines else None
    if returns and count in reached:
        raise InputError(
            "one path returns, and another runs off the end of the code", line=last_line
        )
    if len(returns) > 1:
        raise InputError("its returns pop different numbers of bytes", line=last_line)
    kept_lines = tuple(lines[index] for index in kept if lines)
    early = frozenset(place[index] for index in kept if isinstance(reached[index], Return))
    pops = max(returns, default=0)
    return Snippet(tuple(program), bool(returns), kept_lines, pops=pops, early_returns=early)
