"""Giving each operation its registers, and so its own small spec."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...machine import Location, Program
from ...term import Term, leaves, load, offset, resize, store, substitute
from ...term.operators import LOAD, STORE
from .order import FLAG_WORD, Order, WordOperation, load_in


class OutOfRegisters(Exception):
    pass


class Part(NamedTuple):
    """Set each location to its term, and memory too if given; only `scratch` may change else."""

    results: tuple[tuple[Location, Term], ...]
    memory: Term | None
    scratch: tuple[Location, ...]

    @property
    def terms(self) -> list[Term]:
        return [*(term for _, term in self.results), *filter(None, [self.memory])]


class Allocator:
    def __init__(self, order: Order, general: Sequence[Location], spills: bool) -> None:
        self._order, self._general, self._isa = order, general, order.spec.isa
        self._parts: list[Part | Program] = []
        self._holds: dict[Location, WordOperation] = {}
        self._spilled: dict[WordOperation, Term] = {}
        self._uses: dict[WordOperation, list[int]] = {}
        self._loose = tuple(flag for flag in self._isa.status_flags if flag not in order.kept)
        self._stack = self._isa.stack_pointer.initial  # what the stack pointer is now
        self._slots: list[Term] = []
        if spills and order.spec.temporaries:
            start, size = order.spec.temporaries
            step = self._isa.word // 8
            self._slots = [start + at for at in range(0, size - step + 1, step)]

    def run(self, operations: list[WordOperation]) -> list[Part | Program]:
        pointer = self._isa.stack_pointer
        results = {op.result: op for op in operations if op.result and op.result is not pointer}
        for index, operation in reversed(list(enumerate(operations))):
            for operand in operation.operands.values():
                uses = self._uses.setdefault(operand, [])
                if operation.result in results:
                    uses.insert(0, len(operations))
                else:
                    uses.append(index)
        self._enter(operations)
        for operation in operations:
            if operation.result is pointer:
                self._switch_stack(operation)
            elif not operation.result and operation not in self._entered:
                self._compute(operation)
        self._leave(results)
        self._move_stack(self._order.final_stack)
        return self._parts

    def _enter(self, operations: list[WordOperation]) -> None:
        """Note where the inputs are, make room on the stack, and fetch flags while they last."""
        isa, order = self._isa, self._order
        inputs = {op.term: op for op in operations if not op.result and not op.operands}
        self._holds = {at: inputs[at.initial] for at in self._general if at.initial in inputs}
        self._entered = set(self._holds.values())
        self._pointer = inputs.get(isa.stack_pointer.initial)
        levels = (access.level for access in order.spec.allowed)
        lowest = order.spec.temporaries and order.spec.temporaries[0] + order.spec.red_zone
        depths = (offset(at, self._stack) or 0 for at in levels if self._slots or at is not lowest)
        self._move_stack(self._stack + min((0, *depths)))
        if self._pointer:
            self._entered.add(self._pointer)
        if isa.flag_idiom and (saved := inputs.get(order.saved_flags)):
            place, loose = isa.flag_idiom.place.whole, self._loose
            self._loose = ()
            self._vacate(place)
            self._parts.append(isa.flag_idiom.save)
            self._holds[place], self._loose = saved, loose
            self._entered.add(saved)
        special = {
            at.initial for at in isa.locations if at not in (*self._general, isa.stack_pointer)
        }
        loose, self._loose = self._loose, ()
        for operation in operations:
            fetches = not operation.operands and special.intersection(leaves([operation.term]))
            if fetches and not operation.result and not load_in(operation.term):
                self._compute(operation)
                self._entered.add(operation)
        self._loose = loose

    def _move_stack(self, target: Term) -> None:
        pointer, distance = self._isa.stack_pointer, offset(target, self._stack)
        if distance:
            self._parts.append(Part(((pointer, pointer.initial + distance),), None, ()))
            self._stack = target

    def _switch_stack(self, operation: WordOperation) -> None:
        """Give the stack pointer a value that has nothing to do with its present one."""
        source = next(iter(operation.operands.values()), None)
        term = self._term_for(source) if source else operation.term
        if self._spilled:
            raise OutOfRegisters
        self._slots = []
        if (old := self._pointer) and self._uses.get(old):
            self._set(self._free()[0], self._term_for(old), old)
        self._parts.append(Part(((self._isa.stack_pointer, term),), None, ()))
        self._pointer, self._stack = None, operation.term
        self._retire([source] if source else [])

    def _retire(self, operands: list[WordOperation]) -> None:
        for operand in operands:
            self._uses[operand].pop()
            if not self._uses[operand]:
                self._spilled.pop(operand, None)
                self._holds = {at: held for at, held in self._holds.items() if held is not operand}

    def _free(self, count: int = 1, pinned: Sequence[WordOperation] = ()) -> list[Location]:
        """The free registers, after spilling what is needed last until there are `count`."""
        while len(free := [at for at in self._general if at not in self._holds]) < count:
            victims = [at for at, held in self._holds.items() if held not in pinned]
            slots = [slot for slot in self._slots if slot not in self._spilled.values()]
            if not victims or not slots:
                raise OutOfRegisters
            victim = max(victims, key=lambda at: self._uses[self._holds[at]][-1])
            held = self._holds.pop(victim)
            if held not in self._spilled:
                self._spilled[held] = slots[0]
                memory = store(self._isa.initial_memory, self._on_stack(slots[0]), victim.initial)
                self._parts.append(Part((), memory, ()))
        return free

    def _on_stack(self, address: Term) -> Term:
        return self._isa.stack_pointer.initial + (offset(address, self._stack) or 0)

    def _term_for(self, operation: WordOperation) -> Term:
        """How to get a value from the present state."""
        if operation is self._pointer:
            return self._on_stack(operation.term)
        for register, held in self._holds.items():
            if held is operation:
                return register.initial
        slot = self._on_stack(self._spilled[operation])
        return load(self._isa.initial_memory, slot, self._isa.word)

    def _set(self, register: Location, term: Term, held: WordOperation) -> None:
        if term is not register.initial:
            self._parts.append(Part(((register, term),), None, ()))
        self._holds[register] = held

    def _vacate(self, register: Location) -> None:
        if register in self._holds:
            free = self._free()[0]
            if register in self._holds:
                self._set(free, register.initial, self._holds.pop(register))

    def _compute(self, operation: WordOperation) -> None:
        term, operands = operation.term, list(operation.operands.values())
        for operand in operands:
            if self._term_for(operand).op is LOAD:
                self._set(self._free(1, operands)[0], self._term_for(operand), operand)
        dying = [operand for operand in operands if len(self._uses[operand]) == 1]
        reusable = [at for at, held in self._holds.items() if held in dying]
        # With spill slots, keep room for the registers that some instructions insist on.
        roomy = len(self._slots) > len(self._spilled) + 2
        self._free(2 if roomy else int(not reusable and term.op is not STORE), operands)
        names = {word: self._term_for(operand) for word, operand in operation.operands.items()}
        loads = {read: names[word] for word in names if (read := load_in(word))}
        names |= {read: resize(name, read.width) for read, name in loads.items()}
        self._retire(operands)
        free = self._free(0)
        access = term if term.op is STORE else load_in(term)
        memory, order = self._isa.initial_memory, self._order
        if access:
            base, displacement = order.base_of(access)
            address = names.get(base, base) + displacement
            if access.op is STORE:
                value = order.word(term.args[2])
                stored = store(memory, address, resize(names.get(value, value), term.args[2].width))
                self._parts.append(Part((), stored, (*free, *self._loose)))
                return
            names = {access: load(memory, address, access.width)}
        goal = [at for at in free if order.goals.get(at) is term]
        target = (goal or reusable or free)[0]
        scratch = (*(at for at in free if at is not target), *self._loose)
        self._parts.append(Part(((target, substitute([term], names)[0]),), None, scratch))
        self._holds[target] = operation

    def _leave(self, results: dict[Location, WordOperation]) -> None:
        """Put every value in its place, by instructions that leave the flags alone."""
        idiom = self._isa.flag_idiom
        sources = {at: next(iter(op.operands.values()), op) for at, op in results.items()}

        def term_for(source: WordOperation) -> Term:
            return source.term if source.term.is_const else self._term_for(source)

        for location in [at for at in sources if at not in self._general]:
            source = sources.pop(location)
            if location is FLAG_WORD and idiom:
                place = idiom.place.whole
                if self._holds.get(place) is not source or source in sources.values():
                    home = [at for at, held in self._holds.items() if held is source]
                    if home and source not in sources.values():
                        self._exchange(place, home[0])
                    else:
                        self._vacate(place)
                        self._set(place, term_for(source), source)
                self._parts.append(idiom.restore)
                del self._holds[place]
            else:
                value = resize(term_for(source), location.width)
                self._parts.append(Part(((location, value),), None, tuple(self._free(0))))
        while sources := {at: op for at, op in sources.items() if self._holds.get(at) is not op}:
            needed = [op for op in sources.values() if [*self._holds.values()].count(op) == 1]
            ready = next((at for at in sources if self._holds.get(at) not in needed), None)
            if ready:
                self._set(ready, term_for(sources[ready]), sources[ready])
            else:
                # Only cycles are left.
                target = next(at for at, op in sources.items() if op in needed)
                self._exchange(
                    target, next(r for r, h in self._holds.items() if h is sources[target])
                )

    def _exchange(self, a: Location, b: Location) -> None:
        if a not in self._holds:
            self._set(a, b.initial, self._holds.pop(b))
            return
        self._parts.append(Part(((a, b.initial), (b, a.initial)), None, tuple(self._free(0))))
        self._holds[a], self._holds[b] = self._holds[b], self._holds[a]
