"""What a target is, and how one is found."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Protocol

from ..errors import InputError, choices, suggestion
from ..term import ByteOrder, Term, memory
from .convention import Convention
from .core import Core
from .instruction import Code, Form, Instruction, Operand, Program, Relocation, Snippet, Syntax
from .linkage import Linkage
from .location import Location
from .toolchain import Toolchain

if TYPE_CHECKING:
    from .flow import Flow
    from .patching import Patching
    from .trial import Harness
    from .wordgraph import Backend

DEFAULT_ISA = "ia32"

# The symbol for address 0 of the code's image: operands that count from the program counter use it.
ORIGIN = "__origin"


class Codec(Protocol):
    """Converts between instructions, bytes and text, and raises `InputError` where it cannot."""

    def encode(self, program: Program, address: int = 0) -> Code:
        """The shortest encoding, for code that starts `address` bytes after `ORIGIN`."""

    def decode(self, code: Code, address: int = 0) -> Snippet:
        """Decode code that is modelled throughout."""

    def decode_one(
        self,
        data: bytes,
        address: int = 0,
        relocations: Sequence[Relocation] = (),
        vectors: bool = False,
    ) -> tuple[int, Instruction]:
        """The size of the first instruction, and the instruction, which may be opaque.

        A direct target is a symbol or counts from `ORIGIN`. Relocations count from the start of
        `data`. Vector instructions are opaque, but for `vectors`.
        Only a target with `branching` needs this method.
        """

    def sweep(self, data: bytes, address: int = 0) -> Iterator[tuple[int, int, Instruction | None]]:
        """Each instruction's address and size, and the instruction if it is modelled."""

    def parse(self, text: str, file: str, function: str = "") -> Snippet:
        """Read all of an assembly text, or one function of it."""

    def recognizes(self, text: str) -> bool:
        """Whether assembly text shows that it is for this target and not for another."""

    def format(self, instruction: Instruction, syntax: Syntax = "intel") -> str: ...

    def padding(self, size: int) -> bytes:
        """The fewest no-ops that fill `size` bytes."""


@dataclass(frozen=True)
class Emulator:
    """How Unicorn runs a target: its constants for the processor and for each location."""

    arch: int
    mode: int
    model: int | None
    program_counter: int
    places: Mapping[Location, tuple[int, int]]  # Unicorn's register and the lowest bit in it
    mistaken: Collection[str] = ()  # mnemonics on which Unicorn differs from a processor
    # Unicorn's register for each part of a vector register that it has, and the features it runs.
    vector_places: Mapping[Location, int] = field(default_factory=dict)
    vector_features: Collection[str] = ()
    # Code around every run, for state that Unicorn gives no access to.
    prologue: bytes = b""
    epilogue: bytes = b""


@dataclass(frozen=True)
class Branching:
    """A target's jumps, which are not among its `forms`."""

    always: Form
    call: Form  # of a symbol, whose function follows the ABI and is not looked into
    returning: Callable[[int], Instruction]  # a return that pops so many bytes of arguments
    opposites: Mapping[Form, Form]  # each jump that only tests flags, and the one that negates it
    # A call as the processor does it, given its return address: it notes that address and jumps.
    step_into: Callable[[Instruction, Term], Instruction]
    # Given a scratch register, a start, an end and a distance: code, and a branch that is taken if
    # the end less the start is below that distance, without sign.
    if_nearer: Callable[[Location, Operand, Operand, int], tuple[Program, Instruction]] | None = (
        None
    )
    # As `opposites`, for the jumps that only test their further operands.
    operand_opposites: Mapping[Form, Form] = field(default_factory=dict)

    @cached_property
    def negations(self) -> dict[Form, Form]:
        """Each jump that does nothing but test, and the one that negates it."""
        return {**self.opposites, **self.operand_opposites}


@dataclass(frozen=True)
class FlagIdiom:
    """Code that packs the status flags into `place`, and code that sets them from it."""

    place: Location
    save: Program
    restore: Program


class LazyForms(Sequence[Form]):
    """A table of forms that is built on first use, since a text is shown to every target."""

    def __init__(self, build: Callable[[], tuple[Form, ...]]) -> None:
        self._forms = cache(build)

    def __getitem__(self, index: Any) -> Any:
        return self._forms()[index]

    def __iter__(self) -> Iterator[Form]:
        return iter(self._forms())

    def __len__(self) -> int:
        return len(self._forms())

    def __repr__(self) -> str:
        return repr(self._forms())


@dataclass(frozen=True, eq=False, repr=False)
class Isa:
    name: str
    word: int
    byte_order: ByteOrder
    registers: tuple[Location, ...]  # whole ones, in the order in which to prefer them
    parts: tuple[Location, ...]
    flags: tuple[Location, ...]
    status_flags: tuple[Location, ...]  # what `flags` means; the other flags are always live
    stack_pointer: Location
    forms: Sequence[Form]
    codec: Codec
    toolchain: Toolchain = field(default_factory=Toolchain)
    emulator: Callable[[], Emulator] | None = None
    flag_idiom: FlagIdiom | None = None
    # Code for single words that no search would soon find: the result in the first register, a
    # temporary in the next. The planner proves one before it uses it.
    recipes: tuple[Program, ...] = ()
    # Hints for the guided search: values that code goes through on its way to a term.
    stepping_stones: Callable[[Term], Iterator[Term]] | None = None
    fault: str = "a divide fault"  # what a message calls the fault that the meanings may raise
    has_zero_register: bool = False  # then each use of it that searches should try is a form
    chains_comparisons: bool = False  # a comparison may depend on the flags of an earlier one
    cores: Callable[[], Mapping[str, Core]] | None = None  # by name; the first is the default
    harness: Harness | None = None  # without it, code cannot be timed on the processor
    flow: Callable[[], Flow] | None = None  # without it, whole programs cannot be analysed
    branching: Branching | None = None  # without it, all code is straight-line
    patching: Callable[[], Patching] | None = None  # without it, programs cannot be patched
    linkage: Callable[[], Linkage] | None = None  # without it, functions may not call or loop
    backend: Callable[[], Backend] | None = None  # without it, long code is not compiled anew
    # Commands that turn a whole file into an ELF object with all its labels; the usual one first.
    assemblers: tuple[tuple[str, ...], ...] = ()
    # The features of each kind of processor that `--march` can name.
    feature_sets: Mapping[str, Callable[[], tuple[str, ...]]] = field(default_factory=dict)
    # By mnemonic, what a processor without an instruction's feature runs in its place.
    fallbacks: Mapping[str, str] = field(default_factory=dict)
    shortest_instruction: int = 1  # in bytes
    frees_released_stack: bool = False
    conventions: tuple[Convention, ...] = ()  # the first is the usual one
    opaque_locations: tuple[Location, ...] = ()  # whole ones that only opaque instructions use
    opaque_parts: tuple[Location, ...] = ()
    vector_count: int = 0  # how many of the vector registers among those have modelled forms
    # For each width of a vector register's part, the feature that brings it.
    vector_features: Mapping[int, str] = field(default_factory=dict)
    vector_forms: Callable[[], tuple[Form, ...]] = tuple  # built when first needed
    implied_features: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # directly

    @cached_property
    def red_zone(self) -> int:
        return self.conventions[0].red_zone if self.conventions else 0

    def convention(self, name: str | None = None) -> Convention:
        """The calling convention of that name, or the usual one."""
        named = {each.name: each for each in self.conventions}
        if (key := (name or next(iter(named), "")).lower()) not in named:
            raise InputError(f"{self.name} has no ABI {name!r}{choices(key, named)}")
        return named[key]

    @cached_property
    def locations(self) -> tuple[Location, ...]:
        """The whole state of a scalar spec but memory."""
        return self.registers + self.flags

    @cached_property
    def vectors(self) -> tuple[Location, ...]:
        """The whole vector registers that specs can name. A spec holds all of them or none."""
        return tuple(at for at in self.opaque_locations if at.is_vector)[: self.vector_count]

    @cached_property
    def vector_parts(self) -> tuple[Location, ...]:
        return tuple(at for at in self.opaque_parts if at.whole in self.vectors)

    @cached_property
    def vectors_by_name(self) -> dict[str, Location]:
        return {at.name: at for at in self.vector_parts + self.vectors}

    @cached_property
    def by_name(self) -> dict[str, Location]:
        return {location.name: location for location in self.locations + self.parts}

    @cached_property
    def initial_memory(self) -> Term:
        return memory("Mem", self.byte_order)

    @cached_property
    def final_memory(self) -> Term:
        return memory("Mem'", self.byte_order)

    @property
    def has_only_a_carry(self) -> bool:
        """Whether comparisons must become words by arithmetic, for want of flags to read."""
        return len(self.status_flags) <= 1

    @cached_property
    def features(self) -> tuple[str, ...]:
        scalar = {form.feature for form in self.forms if form.feature}
        return tuple(sorted(scalar.union(self.implied_features)))

    def parts_of(self, register: Location) -> list[Location]:
        parts = self.vector_parts if register.is_vector else self.parts
        return [part for part in parts if part.parent is register]

    def named(
        self, names: str | Sequence[str], opaque: bool = False, vectors: bool = False
    ) -> list[Location]:
        """The locations in a list such as "eax, cl flags".

        With `vectors` the list may name vector registers, and with `opaque` any other state too.
        """
        found, known = list[Location](), self.by_name
        if vectors:
            known = known | self.vectors_by_name
        if opaque:
            known = known | {at.name: at for at in self.opaque_locations + self.opaque_parts}
        for name in split_names(names):
            if name.lower() == "flags":
                found += self.status_flags
            elif name.upper() in known:
                found.append(known[name.upper()])
            else:
                hint = suggestion(name, [*known, "flags"])
                raise InputError(f"{self.name} has no register or flag {name!r}{hint}")
        return found

    def implied(self, features: Collection[str]) -> frozenset[str]:
        """Return `features` and all those that they need. Two features `a` and `b` give `a+b`."""
        needed = (self.implied(self.implied_features.get(name, ())) for name in features)
        found = frozenset(features).union(*needed)
        return found.union(x for x in self.implied_features if found.issuperset(x.split("+")))

    def vector_forms_with(self, features: Collection[str]) -> tuple[Form, ...]:
        """The vector forms that may be emitted when the given optional features are present."""
        if not (present := self.implied(features).intersection(self.implied_features)):
            return ()
        return tuple(form for form in self.vector_forms() if form.feature in present)

    def forms_with(self, features: Collection[str]) -> tuple[Form, ...]:
        """The forms that may be emitted when the given optional features are present."""
        for name in features:
            if name not in self.features:
                raise InputError(
                    f"{self.name} has no feature {name!r}{choices(name, self.features)}"
                )
        present = self.implied(features)
        return tuple(form for form in self.forms if not form.feature or form.feature in present)

    def __reduce__(self) -> tuple[Callable[[str], Isa], tuple[str]]:
        return find_isa, (self.name,)

    def __repr__(self) -> str:
        return self.name


def split_names(names: str | Sequence[str]) -> list[str]:
    return (names if isinstance(names, str) else " ".join(names)).replace(",", " ").split()


@cache
def targets() -> dict[str, Callable[[], Callable[[], Isa]]]:
    """Return, for each installed target, what loads its factory. The default's kin come first."""
    from importlib.metadata import entry_points

    entries = entry_points(group="mcsynth.isa")
    loaded = {entry.module for entry in entries if entry.name == DEFAULT_ISA}
    return {x.name: x.load for x in sorted(entries, key=lambda x: x.module not in loaded)}


def isa_where(fits: Callable[[Isa], bool]) -> Isa | None:
    """Targets are built only until one fits, the default first."""
    names = sorted(targets(), key=lambda name: name != DEFAULT_ISA)
    return next(filter(fits, map(find_isa, names)), None)


@cache
def find_isa(name: str) -> Isa:
    if name != name.lower():
        return find_isa(name.lower())
    if name not in targets():
        raise InputError(f"unknown ISA {name!r}{choices(name, sorted(targets()))}")
    return targets()[name]()()
