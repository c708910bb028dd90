"""How far a state is from the goal, by planning as if no value were ever overwritten."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from ...machine import Location
from .actions import Action


def bits(mask: int) -> Iterator[int]:
    while mask:
        yield (lowest := mask & -mask)
        mask ^= lowest


@dataclass(eq=False, slots=True)
class RelaxedAction:
    """Actions that need and give the same. `consumes` lists alternatives, or none if one can."""

    needs: int
    gives: int
    before: int
    clobbers: bool
    lands: int
    consumes: int
    weight: float
    action: Action


@dataclass(slots=True)
class RelaxedPlan:
    """`demands` are facts that some register should offer: a given one, or one we may spoil."""

    weight: float
    moves: int
    steps: int
    demands: list[tuple[int, Location | None]]
    twice: list[int]
    makes: int
    uses: int
    needs: int
    temporaries: bool
    wait: int  # a guess at the steps to the next store
    results: frozenset[int] = frozenset()  # if not empty, a register may get only one of these


def relax(
    actions: Iterable[Action], flag_care: int, weigh: Callable[[Action], float]
) -> list[RelaxedAction]:
    merged: dict[tuple[int, int, int, bool], RelaxedAction] = {}
    for action in actions:
        clobbers = bool(flag_care & ~(action.step.cleared ^ action.step.filled))
        weight = weigh(action)
        for needs, gives, consumes in ((0, 0, 0), *action.extras):
            key = (action.needs | needs, action.gives | gives, action.before, clobbers)
            lands = gives if consumes else action.lands
            consumes = consumes or action.consumes
            known = merged.get(key)
            if known:
                known.consumes = known.consumes and consumes and known.consumes | consumes
                known.weight = min(known.weight, weight)
            elif key[1] & ~key[0]:
                merged[key] = RelaxedAction(*key, lands, consumes, weight, action)
    return list(merged.values())


def reach(facts: int, actions: list[RelaxedAction], goal: int = -1) -> list[int]:
    """What can be had after each number of rounds, until `goal` is."""
    layers = [facts]
    while goal & ~facts:
        lacking, waiting = ~facts, []
        for action in actions:
            if action.needs & lacking:
                waiting.append(action)
            else:
                facts |= action.gives
        if facts == layers[-1]:
            break
        layers.append(facts)
        actions = waiting
    return layers


def supporters_of(actions: list[RelaxedAction], facts: int) -> dict[int, list[RelaxedAction]]:
    found: dict[int, list[RelaxedAction]] = {}
    for action in actions:
        for fact in bits(action.gives & ~action.needs & facts):
            found.setdefault(fact, []).append(action)
    return found


def relevant_facts(start: int, goal: int, actions: list[RelaxedAction], generous: bool) -> int:
    """The goal, and whatever leads to it without a detour; if `generous`, with one too."""
    layers = reach(start, actions)
    supporters = supporters_of(actions, layers[-1] & ~start | goal)
    relevant, queue = goal, list(bits(goal))
    for fact in queue:
        layer = layers[-1] if generous else next((a for a in layers if a & fact), 0)
        direct = [action for action in supporters.get(fact, ()) if not action.needs & ~layer]
        shallower = max((a for a in layers if not a & fact), default=0)
        plain = [action for action in direct if not action.action.loads_constant]
        enough = not generous and any(not action.needs & ~shallower for action in plain)
        for action in plain if enough else direct:
            queue += bits(action.needs & ~relevant)
            relevant |= action.needs
    return relevant


class Estimator:
    def __init__(
        self, actions: list[RelaxedAction], facts: int, stores: int, flags: int, horizon: int
    ) -> None:
        """The goal is all of `stores`, the fact `flags`, and the registers given to `plan`.

        With a `horizon`, a plan asks only for what so many of the next stores need.
        """
        self._horizon = horizon
        self._actions, self._stores, self._flags = actions, stores, flags
        self._supporters = supporters_of(actions, facts)
        self._bumping = [action for action in actions if action.action.bumps and action.lands]
        self._made = stores
        for action in actions:
            self._made |= action.before
        self._usable: dict[tuple[int, bool], list[RelaxedAction]] = {}
        self.work = 0

    def plan(self, have: int, registers: list[tuple[int, Location]]) -> RelaxedPlan | None:
        """`registers` are those that are not yet right, each with the fact of its goal."""
        goal = self._stores | self._flags
        for fact, _ in registers:
            goal |= fact
        done, keep_flags = have & self._made, bool(have & self._flags)
        layers = reach(have, self._usable_actions(done, keep_flags), goal)
        if goal & ~layers[-1] and keep_flags:
            have, keep_flags = have & ~self._flags, False
            layers = reach(have, self._usable_actions(done, False), goal)
        self.work += len(self._actions) * len(layers) // 3
        if goal & ~layers[-1]:
            return None
        order = [self._flags, *bits(self._stores & ~have), *(fact for fact, _ in registers)]
        chosen = self._choose(order, goal, layers, done, keep_flags)
        moves, demands, twice = _placement(chosen, registers)
        needs, temporaries = 0, False
        for action in chosen:
            needs |= action.needs
            temporaries |= bool(action.lands) and not action.lands & goal
        first_store = next(bits(self._stores & ~have), 0)
        wait = sum(1 for layer in layers if first_store & ~layer)
        weight, involved = sum(action.weight for action in chosen), goal | needs
        if self._horizon and (due := sum(islice(bits(self._stores & ~have), self._horizon))):
            involved = self._needed_for(due, chosen, have)
        makes, uses = involved & ~have, involved & have
        results = frozenset([0, *(action.lands for action in chosen)] if self._horizon else ())
        return RelaxedPlan(
            weight,
            moves,
            len(chosen),
            demands,
            twice,
            makes,
            uses,
            needs,
            temporaries,
            wait,
            results,
        )

    def _needed_for(self, stores: int, chosen: list[RelaxedAction], have: int) -> int:
        """The facts on the way to some stores, and those that cannot be had after them."""
        needed = stores
        for action in reversed(chosen):
            sets_flags = action.gives & self._flags & ~have and not action.needs & ~have
            if action.gives & needed & ~have or action.before & stores or sets_flags:
                needed |= action.needs | action.gives
        return needed

    def _free_ride(self, got: int, goal: int, done: int) -> RelaxedAction | None:
        """An action, such as a pop, that meets a goal and moves its pointer towards the next."""
        for action in self._bumping:
            if action.lands & goal & ~got and not (action.needs & ~got or action.before & done):
                return action
        return None

    def _usable_actions(self, done: int, keep_flags: bool) -> list[RelaxedAction]:
        key = (done, keep_flags)
        if key not in self._usable:
            self._usable[key] = [
                action
                for action in self._actions
                if not action.before & done and not (keep_flags and action.clobbers)
            ]
        return self._usable[key]

    def _choose(
        self, order: list[int], goal: int, layers: list[int], done: int, keep_flags: bool
    ) -> list[RelaxedAction]:
        """For each fact the action that adds least to the plan so far, producers first."""
        got, chosen = layers[0], []
        stack: list[tuple[int, RelaxedAction | None]] = [(fact, None) for fact in reversed(order)]
        while stack:
            fact, best = stack.pop()
            if best:
                chosen.append(best)
                got |= best.gives
            while fact & goal & ~self._flags & ~got and (free := self._free_ride(got, goal, done)):
                chosen.append(free)
                got |= free.gives
            if not fact & ~got:
                continue
            below = [~(layer | got) for layer in layers if not layer & fact]
            least, pending = 1e18, goal & ~got
            for action in self._supporters[fact]:
                needs = action.needs
                if needs & below[-1] or action.before & done or (keep_flags and action.clobbers):
                    continue
                score = -(action.gives & pending).bit_count() + action.weight / 64
                if needs & below[0]:
                    for lacking in below:
                        score += (needs & lacking).bit_count()
                if action.consumes:
                    score += 0.25
                elif action.action.bumps:
                    score -= 0.125
                elif action.action.template.transfers > 1:  # its other half may serve later
                    score -= 1 / 256
                if score < least:
                    least, best = score, action
            assert best
            self.work += 2 * len(self._supporters[fact]) + len(layers)
            stack.append((0, best))
            stack += [(need, None) for need in bits(best.needs & ~got)]
        return chosen


def _placement(
    chosen: list[RelaxedAction], registers: list[tuple[int, Location]]
) -> tuple[int, list[tuple[int, Location | None]], list[int]]:
    """The copies that the plan is bound to make; where it wants what is already there; and of
    that, what it wants twice."""
    moves, made, twice = 0, 0, []
    for action in chosen:
        made |= action.lands
    demands: list[tuple[int, Location | None]] = list(registers)
    for position in reversed(range(len(chosen))):
        action, places = chosen[position], []
        if action.lands:
            places = [place for facts, place in demands if facts & action.lands]
        if places:
            demands = [demand for demand in demands if not demand[0] & action.lands]
            moves += max(len(places) - action.action.template.transfers, 0)
        if not action.consumes:
            pass
        elif spare := action.consumes & ~_needed_after(action, chosen[position + 1 :]):
            demands.append((spare, places[0] if places else None))
        elif action.consumes & ~made:
            twice.append(action.consumes)
        else:
            moves += 1
        demands += [demand for demand in action.action.fixed if demand not in demands]
        for register, _ in action.action.bumps:
            demands = [demand for demand in demands if demand[1] is not register]
    return moves, demands, twice


def _needed_after(action: RelaxedAction, later: list[RelaxedAction]) -> int:
    """The facts needed by later actions that build on this one, or destroy what it needs."""
    built, needed = action.gives, 0
    for other in later:
        if other.needs & built or (other.consumes and not other.consumes & ~action.needs):
            built |= other.gives
            needed |= other.needs
    return needed
