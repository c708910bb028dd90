"""Finding the rules that apply to straight-line code, through a trie of their forms."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from ...machine import Cost, Form, Isa, Program
from ...machine.liveness import Live, live_throughout
from ...machine.operands import is_encodable
from .encoding import decode_rule, old_forms
from .gaps import arrangements
from .matching import Fields, Frame, RuleMatcher, fields
from .pack import Pack, built_in_packs, read_pack

_MOST_SKIPPED = 3  # instructions between those that a rule matches
_MOST_MATCHES = 32  # at one place; each costs its caller an encoding, and perhaps a proof
_MOST_PASSES = 8


class Match(NamedTuple):
    """A rule lets `replacement` take the place of the instructions from `start` up to `end`."""

    start: int
    end: int
    replacement: Program


class _TrieNode:
    """The rules whose old code has the forms on the way here. They are decoded on first use."""

    def __init__(self) -> None:
        self.children: dict[Form, _TrieNode] = {}
        self.records: list[tuple[Isa, int, int]] = []

    @cached_property
    def matchers(self) -> list[RuleMatcher]:
        return [_matcher(*each) for each in self.records]


@lru_cache(maxsize=1 << 12)
def _matcher(isa: Isa, forms: int, record: int) -> RuleMatcher:
    return RuleMatcher(decode_rule(isa, forms, record))


class RuleIndex:
    """The rules of some packs. A match is only a proposal, since a pack may hold anything."""

    def __init__(self, packs: Sequence[Pack]) -> None:
        self._root = _TrieNode()
        for pack in packs:
            for record in pack.records:
                node = self._root
                for form in old_forms(pack.isa, pack.forms, record):
                    node = node.children.get(form) or node.children.setdefault(form, _TrieNode())
                node.records.append((pack.isa, pack.forms, record))

    def matches(
        self, program: Program, live: Callable[[int], Live], frame: Callable[[int], Frame]
    ) -> Iterator[Match]:
        """Yield the matches in code without jumps, whether they are gains or not.

        `live` and `frame` describe the state before an instruction, and are asked only where a
        rule's operands fit. A rule may step over instructions that can move out of its way; they
        are then part of the replacement.
        """
        search = _TrieSearch(program, live, frame)
        for start, instruction in enumerate(program):
            if node := self._root.children.get(instruction.form):
                found = search.below(node, (start,), search.fields[start])
                yield from islice(found, _MOST_MATCHES)

    def gains(
        self,
        cost: Cost,
        program: Program,
        live: Callable[[int], Live],
        frame: Callable[[int], Frame],
    ) -> list[Match]:
        """Return the matches that are cheaper than what they replace, the largest gain first."""
        gains = {
            match: cost(program[match.start : match.end]) - cost(match.replacement)
            for match in self.matches(program, live, frame)
            if is_encodable(cost.isa, match.replacement + program[match.start : match.end])
        }
        return sorted((each for each in gains if gains[each] > 0), key=lambda each: -gains[each])


class _TrieSearch:
    def __init__(
        self, program: Program, live: Callable[[int], Live], frame: Callable[[int], Frame]
    ) -> None:
        self._program, self._live, self._frame = program, live, frame
        self.fields = list(map(fields, program))

    def below(self, node: _TrieNode, places: tuple[int, ...], given: Fields) -> Iterator[Match]:
        """Yield the matches that begin with the instructions at `places`, which lead to `node`."""
        for matcher in node.matchers:
            if matcher.has_shape(given) and matcher.may_apply(given, self._live(places[-1] + 1)):
                yield from self._placed(matcher, places, given)
        if node.children:
            limit = min(places[0] + len(places) + _MOST_SKIPPED + 1, len(self._program))
            for place in range(places[-1] + 1, limit):
                if child := node.children.get(self._program[place].form):
                    yield from self.below(child, (*places, place), given + self.fields[place])

    def _placed(
        self, matcher: RuleMatcher, places: tuple[int, ...], given: Fields
    ) -> Iterator[Match]:
        start, end, isa = places[0], places[-1] + 1, matcher.rule.isa
        live, frame = self._live(end), self._frame(places[-1])
        if end - start == len(places):
            if (new := matcher.replacement(given, live, frame)) is not None:
                yield Match(start, end, new)
        elif matcher.replacement(given, {}, frame) is not None:  # the cheaper test comes first
            matched = tuple(place - start for place in places)
            for way in arrangements(isa, self._program[start:end], matched, live, frame):
                if (new := matcher.replacement(given, way.live, frame)) is not None:
                    yield Match(start, end, way.before + new + way.after)


@lru_cache(maxsize=8)
def rule_index(isa: Isa, cost: str, packs: tuple[bytes, ...] = ()) -> RuleIndex:
    """Return the index of a user's `packs` and of the built-in rules for a cost."""
    return RuleIndex([*(read_pack(each, "") for each in packs), *built_in_packs(isa, cost)])


def with_rules(
    index: RuleIndex,
    cost: Cost,
    program: Program,
    live_out: Live,
    frame: Frame = None,
    admits: Callable[[Program, Program], bool] = lambda old, new: True,
) -> Program:
    """Apply rules while they gain, the best first. The result is not proved.

    The registers in `frame` must point into a private frame throughout. `admits` sees each step.
    """
    isa = cost.isa
    for _ in range(_MOST_PASSES):
        live = live_throughout(isa, program, live_out, [isa.stack_pointer])
        # Matches that do not overlap go together, since each keeps all that the old code needs.
        chosen, taken = list[Match](), set[int]()
        for match in index.gains(cost, program, live.__getitem__, lambda _: frame):
            start, end, new = match
            if taken.isdisjoint(range(start, end)) and admits(program[start:end], new):
                chosen.append(match)
                taken.update(range(start, end))
        if not chosen:
            break
        for start, end, new in sorted(chosen, key=lambda match: -match.start):
            program = program[:start] + new + program[end:]
    return program
