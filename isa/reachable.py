"""From the instructions of a text or of bytes to a snippet whose only return is at its end."""

from collections.abc import Sequence
from typing import Literal

from mcsynth.errors import InputError
from mcsynth.machine import Form, Instruction, Snippet
from mcsynth.machine.jumps import destination, jump

# What could not be read is an error only if it can be reached.
Item = Instruction | InputError | Literal["return"]


def reachable(items: Sequence[Item], always: Form | None) -> list[int]:
    """The indexes that control gets to, with `len(items)` if it runs off the end."""
    found, waiting = set(), [0]
    while waiting:
        index = waiting.pop()
        if index in found:
            continue
        found.add(index)
        item = items[index] if index < len(items) else "return"
        if isinstance(item, Instruction) and (target := destination(item, index)) is not None:
            waiting.append(target)
        if item != "return" and not (isinstance(item, Instruction) and item.form is always):
            waiting.append(index + 1)
    return sorted(found)


def snippet_of(
    items: Sequence[Item], reached: list[int], always: Form | None, lines: Sequence[int] = ()
) -> Snippet:
    """Only the `reached` items are kept, and an early return becomes a jump to the end."""
    kept = [index for index in reached if index < len(items)]
    returns = any(items[index] == "return" for index in kept)
    place = {index: position for position, index in enumerate(reached)}
    if kept and items[kept[-1]] == "return":
        kept.pop()
    program = []
    for position, index in enumerate(kept):
        item = items[index]
        if isinstance(item, InputError):
            raise item
        if not isinstance(item, Instruction):
            assert always
            item = jump(always, len(kept) - position - 1)
        elif (target := destination(item, index)) is not None:
            item = jump(item.form, place[target] - position - 1)
        program.append(item)
    if returns and reached[-1] == len(items):
        cause = "one path returns, and another runs off the end of the code"
        raise InputError(cause, line=lines[-1] if lines else None)
    return Snippet(tuple(program), returns, tuple(lines[index] for index in kept if lines))
