"""A spec as a list of word operations, loads and stores, in an order that respects aliasing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from ...machine import Cpu, Location
from ...spec import Spec
from ...term import (
    Term,
    TermsWhere,
    concat,
    const,
    eq,
    extract,
    ite,
    load,
    may_overlap,
    offset,
    rebuild,
    substitute,
    subterms,
    var,
    zext,
)
from ...term.operators import ADD, ITE, LOAD, STORE, SYMBOL
from ...term.words import Words
from ..guided.cells import store_chain
from ..guided.estimate import bits
from ..restate import made_total, without_choice

_MOST_OPERATIONS = 100_000


class Unplannable(Exception):
    pass


@dataclass(frozen=True, eq=False)
class WordOperation:
    """`term` is a word or a store; `operands` give the words that it is made from."""

    term: Term
    operands: dict[Term, WordOperation]
    result: Location | None = None  # set where this only says that a goal has been computed


class Order:
    def __init__(self, spec: Spec, general: Sequence[Location]) -> None:
        self.spec, isa = spec, spec.isa
        self.goals = {at: goal.value for at, goal in spec.goals.items() if not goal.is_free}
        pointer = isa.stack_pointer
        self.final_stack = self.goals.pop(pointer, pointer.initial)
        # Reads belong with the old stack pointer and writes with the new, if they are unrelated.
        self._switches = offset(self.final_stack, pointer.initial) is None
        if self._switches:
            self.goals[pointer] = self.final_stack
        self.saved_flags = var("%flags", isa.word)
        memory = self._pack_flags(spec.memory)
        # Flags and special registers are left alone where they need not change.
        self.kept = [
            at for at, term in self.goals.items() if term is at.initial and at not in general
        ]
        self.goals = {at: term for at, term in self.goals.items() if at not in self.kept}
        self._words, self._total = Words(isa.word, set(subterms([spec.pre]))), dict[Term, Term]()
        self._chosen: dict[Term, Term] = {}
        readable = [] if self._switches else store_chain(memory)
        *values, memory = _read_through([*self.goals.values(), memory], readable)
        self._chain = store_chain(memory)
        if (self._chain[0].args[0] if self._chain else memory) is not isa.initial_memory:
            raise Unplannable
        self.goals = dict(zip(self.goals, map(self.word, values), strict=True))
        self.final_stack = self.goals.get(pointer, self.final_stack)
        self._operands: dict[Term, list[Term]] = {}
        self._versions = {store: index + 1 for index, store in enumerate(self._chain)}
        self._versions[isa.initial_memory] = 0
        # For each word: the latest memory that it reads, and a mask of the stores that endanger it.
        self._exposure: dict[Term, tuple[int, int]] = {}
        self._measures: dict[Term, tuple[int, int]] = {}

    def _pack_flags(self, memory: Term) -> Term:
        """Where the target can keep its flags in a register, they become one more word."""
        isa, idiom = self.spec.isa, self.spec.isa.flag_idiom
        if not idiom:
            return memory
        restored = Cpu(isa)
        restored[idiom.place.whole] = self.saved_flags
        restored.run(idiom.restore)
        unpacked = {flag.initial: restored.peek(flag) for flag in isa.status_flags}
        finals = {flag: self.goals.pop(flag) for flag in isa.status_flags if flag in self.goals}
        if any(term is not flag.initial for flag, term in finals.items()):
            saved = Cpu(isa)
            saved[idiom.place.whole] = 0
            for flag in isa.status_flags:
                saved[flag] = finals.get(flag, const(0, 1))
            self.goals[FLAG_WORD] = saved.run(idiom.save).peek(idiom.place.whole)
        elif finals:
            self.goals[FLAG_WORD] = self.saved_flags
        *values, memory = substitute([*self.goals.values(), memory], unpacked)
        self.goals = dict(zip(self.goals, values, strict=True))
        return memory

    def word(self, term: Term) -> Term:
        """`term` in word operations that cannot fault."""
        [limb] = self._words[term]
        total = self._each_word(limb, made_total, self._total)
        return self._each_word(total, partial(without_choice, isa=self.spec.isa), self._chosen)

    def _each_word(
        self, root: Term, restate: Callable[[Term], Term], new: dict[Term, Term]
    ) -> Term:
        for inner in subterms(
            [root], known=TermsWhere(lambda term: term in new or term.op is LOAD)
        ):
            built = rebuild(inner, [new.get(arg, arg) for arg in inner.args])
            new[inner] = restate(built) if built.width == self.spec.isa.word else built
        return new.get(root, root)

    def base_of(self, access: Term) -> tuple[Term, Term]:
        """The word that an access's address is a short way from, and that way."""
        address, word = self.word(access.args[1]), self.spec.isa.word
        if address.op is ADD and address.args[1].is_const and abs(address.args[1].signed) < 1 << 15:
            return address.args[0], address.args[1]
        return address, const(0, word)

    def _operands_of(self, term: Term) -> list[Term]:
        if term not in self._operands:
            found: dict[Term, None] = {}
            stack = [term]
            for inner in stack:
                if inner is not term and inner.width == self.spec.isa.word:
                    found[inner] = None
                elif inner.op is STORE:
                    found |= {self.base_of(inner)[0]: None, self.word(inner.args[2]): None}
                elif inner is load_in(term):
                    found[self.base_of(inner)[0]] = None
                elif inner.op is LOAD:  # extended straight to a double word, as for a product
                    found[zext(inner, self.spec.isa.word)] = None
                else:
                    stack += inner.args
            self._operands[term] = [t for t in found if not t.is_const and t.op is not SYMBOL]
        return self._operands[term]

    def _measure(self, roots: Iterable[Term]) -> None:
        """For each word, the registers that it takes as a tree (Sethi and Ullman), and its size."""
        stack, measures = list(roots), self._measures
        while stack:
            operands = self._operands_of(stack[-1])
            if waiting := [operand for operand in operands if operand not in measures]:
                stack += waiting
                continue
            operands.sort(key=lambda operand: -measures[operand][0])
            need = max((measures[o][0] + at for at, o in enumerate(operands)), default=0)
            size = 1 + sum(measures[operand][1] for operand in operands)
            term = stack.pop()
            measures[term] = (max(need, 1), size) if term.args else (0, 0)
            read = load_in(term)
            latest = self._versions[read.args[0]] if read else 0
            dangers = 1 << self._first_danger(read) if read else 0
            for operand in operands:
                latest = max(latest, self._exposure[operand][0])
                dangers |= self._exposure[operand][1]
            self._exposure[term] = latest, dangers

    def _first_danger(self, read: Term) -> int:
        """The first store that may overwrite what is read; past the last if none may."""
        if self._switches:
            return 0
        later = range(self._versions[read.args[0]], len(self._chain))
        return next((at for at in later if _may_overlap(read, self._chain[at])), len(self._chain))

    def operations(self, recomputed_size: int, eager: bool) -> list[WordOperation]:
        """If `eager`, whatever can be made from the endangered loads is made before a store."""
        self._measure([*self._chain, *self.goals.values()])
        reads = {term: read for term in self._measures if (read := load_in(term))}
        done: dict[Term, WordOperation] = {}
        listed: list[WordOperation] = []
        endangered = defaultdict[int, list[Term]](list)  # what each store may spoil the way to
        for root in (*self._chain, *self.goals.values()):
            last = self._versions.get(root, len(self._chain) + 1) - 2 + self._switches
            for danger in bits(self._exposure[root][1] & (1 << last + 1) - 1):
                endangered[danger.bit_length() - 1].append(root)

        def compute(root: Term, keep: bool, stores_made: int) -> WordOperation:
            stack: list[tuple[Term, dict[Term, WordOperation]]] = [(root, {})]
            while root not in done:
                term, operands = stack[-1]
                operand = next((o for o in self._operands[term] if o not in operands), None)
                if operand in done:
                    operands[operand] = done[operand]
                elif operand:
                    stack.append((operand, {}))
                else:
                    read = reads.get(stack.pop()[0])
                    early = read and self._versions[read.args[0]] > stores_made
                    if early or len(listed) > _MOST_OPERATIONS:
                        raise Unplannable
                    listed.append(operation := WordOperation(term, operands))
                    size = self._measures[term][1]
                    if (keep and not stack) or size > recomputed_size or not size:
                        done[term] = operation
                    if not stack:
                        return operation
                    stack[-1][1][term] = operation
            return done[root]

        def finish(location: Location, stores_made: int) -> None:
            term = self.goals[location]
            operands = {} if term.is_const else {term: compute(term, True, stores_made)}
            listed.append(WordOperation(term, operands, location))

        def rescue(index: int) -> None:
            """What a store may destroy is read before it, and kept or used up."""
            stack = endangered[index][::-1]
            seen: set[Term] = set()
            while stack:
                term = stack.pop()
                latest, dangers = self._exposure[term]
                if term in done or term in seen or not dangers >> index & 1:
                    continue
                seen.add(term)
                doomed = term in reads and self._first_danger(reads[term]) == index
                if doomed or (eager and latest <= index and term.width):
                    compute(term, True, index)
                else:
                    stack += reversed(self._operands[term])

        pointer = self.spec.isa.stack_pointer
        if self._switches:
            rescue(0)
            finish(pointer, 0)
        for index, store in enumerate(self._chain):
            rescue(index)
            compute(store, False, index)
        for location in sorted(self.goals, key=lambda at: -self._measures[self.goals[at]][0]):
            if location is not pointer:
                finish(location, len(self._chain))
        return listed


# Stands among the goals for the packed status flags.
FLAG_WORD = Location("%flag word", 1)


def load_in(term: Term) -> Term | None:
    """The load that a word is, or is the extension of."""
    read = term.args[-1] if term.args and term.args[-1].width < term.width else term
    return read if read.op is LOAD else None


def _may_overlap(read: Term, store: Term) -> bool:
    return may_overlap(read.args[1], read.width // 8, store.args[1], store.args[2].width // 8)


def _read_through(roots: list[Term], chain: list[Term]) -> list[Term]:
    """Replace each load from a memory that the program never has by a choice among bytes."""
    real, new = set(chain), dict[Term, Term]()

    def byte(memory: Term, address: Term) -> Term:
        stores = []
        while memory.op is STORE:
            stores.append(memory)
            memory = memory.args[0]
        if memory.op is ITE:
            value = ite(memory.args[0], *(byte(arm, address) for arm in memory.args[1:]))
        else:
            value = load(memory, address, 8)
        for _, start, stored in (store.args for store in reversed(stores)):
            lows = range(0, stored.width, 8)[:: 1 if memory.byte_order == "little" else -1]
            for index, low in enumerate(lows):
                value = ite(eq(address, start + index), extract(stored, low, 8), value)
        return value

    for term in subterms(roots):
        args = [new[arg] for arg in term.args]
        if term.op is LOAD and term.args[0].args and term.args[0] not in real:
            data = [byte(args[0], args[1] + index) for index in range(term.width // 8)]
            new[term] = concat(*data[:: -1 if args[0].byte_order == "little" else 1])
        else:
            new[term] = rebuild(term, args)
    return [new[root] for root in roots]
