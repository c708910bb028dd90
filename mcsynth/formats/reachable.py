"""From the instructions of a text or of bytes to a snippet whose only return is at its end."""

from collections.abc import Callable, Sequence
from heapq import heappop, heappush

from ..errors import InputError
from ..machine import Control, Form, Instruction, Snippet
from ..machine.jumps import destination, jump, popped_bytes, retargeted

MOST_INSTRUCTIONS = 100_000
TOO_LONG = f"longer than the limit of {MOST_INSTRUCTIONS:,} instructions"


# What could not be read is an error only if it can be reached.
Item = Instruction | InputError
Reached = dict[int, Instruction]


def is_return(item: Item | None) -> bool:
    return isinstance(item, Instruction) and item.form.control is Control.RETURN


def reachable(item_at: Callable[[int], Item], count: int) -> tuple[Reached, bool]:
    """The instructions that control gets to, in order, and whether it runs off their end."""
    found: Reached = {}
    waiting, runs_off = [0], False
    while waiting:
        index = heappop(waiting)
        runs_off |= index >= count
        if index in found or index >= count:
            continue
        if isinstance(item := item_at(index), InputError):
            raise item
        found[index] = item
        if (target := destination(item, index)) is not None:
            heappush(waiting, target)
        if item.form.control not in (Control.JUMP, Control.RETURN):
            heappush(waiting, index + 1)
    return dict(sorted(found.items())), runs_off


def snippet_of(
    reached: Reached, runs_off: bool, always: Form | None, lines: Sequence[int] = ()
) -> Snippet:
    """Make a snippet of the instructions, in which an early return is a jump to the end."""
    kept = list(reached)
    returns = {popped_bytes(each) for each in reached.values() if is_return(each)}
    last_line = lines[-1] if lines else None
    if returns and runs_off:
        cause = "one path returns, and another runs off the end of the code"
        raise InputError(cause, line=last_line)
    if len(returns) > 1:
        raise InputError("its returns pop different numbers of bytes", line=last_line)
    place = {index: position for position, index in enumerate(reached)}
    if kept and is_return(reached[kept[-1]]):
        kept.pop()
    program = []
    for position, index in enumerate(kept):
        if is_return(item := reached[index]):
            assert always
            item = jump(always, len(kept) - position - 1)
        elif (target := destination(item, index)) is not None:
            item = retargeted(item, place.get(target, len(reached)) - position - 1)
        program.append(item)
    kept_lines = tuple(lines[index] for index in kept if lines)
    early = frozenset(place[index] for index in kept if is_return(reached[index]))
    pops = max(returns, default=0)
    return Snippet(tuple(program), bool(returns), kept_lines, pops=pops, early_returns=early)
