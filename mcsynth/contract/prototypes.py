"""The results and arguments of C and C++ functions, read from DWARF with pyelftools."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from typing import TYPE_CHECKING, Any, NamedTuple

from ..machine import Isa, Location, RegisterClass

if TYPE_CHECKING:
    from elftools.dwarf.die import DIE

_MOST_BYTES = 8 << 20  # of .debug_info; pyelftools reads about one MiB a second
_C = {0x01, 0x02, 0x0C, 0x1D, 0x2C}
_CPP = {0x04, 0x19, 0x1A, 0x21, 0x2A, 0x2B}
_TRANSPARENT = ("typedef", "const_type", "volatile_type", "restrict_type")
_POINTERS = ("pointer_type", "reference_type", "rvalue_reference_type")
_FLOAT, _INTEGERS = 0x04, {0x02, 0x05, 0x06, 0x07, 0x08, 0x10}  # DW_ATE_*
_CALL_SITES = ("DW_TAG_call_site", "DW_TAG_GNU_call_site")
_OTHER_CONVENTIONS = (
    "-mregparm",
    "-mabi=ms",
    "-msseregparm",
    "-fcall-",
    "-msoft-float",
    "-mno-fp-ret-in-387",
)
_MOST_TYPEDEFS = 16
_FIRST_REGISTER_OP = 0x50  # DW_OP_reg0


@dataclass(frozen=True)
class Prototype:
    """Where the usual convention puts a function's values. None means that it is not known."""

    results: tuple[Location, ...] | None = None
    arguments: tuple[Location, ...] | None = None
    stack_bytes: int = 0
    is_unusual: bool = False  # its values were seen elsewhere, as under `ms_abi` or `regparm`
    is_variadic: bool | None = None
    names_convention: bool = False  # other than the usual one, so any register may be in use


class _Scalar(NamedTuple):
    size: int
    is_float: bool = False


def read_prototypes(elf: bytes, isa: Isa) -> dict[tuple[str, bool], Prototype]:
    """Return the prototypes by their symbols' names, and by whether those are local.

    Debugging information that is missing, damaged or very large gives none.
    """
    from elftools.elf.elffile import ELFFile

    found: dict[tuple[str, bool], Prototype] = {}
    try:
        file = ELFFile(BytesIO(elf))
        section = file.get_section_by_name(".debug_info")
        if not section or section.data_size > _MOST_BYTES or not isa.flow:
            return {}
        for unit in file.get_dwarf_info(follow_links=False).iter_CUs():
            for key, prototype in _UnitReader(isa, unit).prototypes():
                found[key] = agreed(found.get(key, prototype), prototype)
    except Exception:  # pyelftools raises errors of any type on damaged input
        return {}
    return found


def agreed(a: Prototype, b: Prototype) -> Prototype:
    """Return what two declarations of one function agree on."""
    results = a.results if a.results == b.results else None
    is_same = (a.arguments, a.stack_bytes) == (b.arguments, b.stack_bytes)
    arguments = a.arguments if is_same else None
    is_variadic = b.is_variadic if a.is_variadic is None else a.is_variadic or bool(b.is_variadic)
    is_unusual, is_named = a.is_unusual or b.is_unusual, a.names_convention or b.names_convention
    return Prototype(results, arguments, a.stack_bytes, is_unusual, is_variadic, is_named)


class _UnitReader:
    """Reads the subprograms of one compilation unit."""

    def __init__(self, isa: Isa, unit: Any) -> None:
        from elftools.dwarf.locationlists import LocationParser

        self._isa, self._unit, self._convention = isa, unit, isa.convention()
        self._locations: Any = LocationParser(unit.dwarfinfo.location_lists())
        self._language = _value(unit.get_top_DIE(), "language")
        producer = _value(unit.get_top_DIE(), "producer") or b""
        self._is_usual = not any(flag.encode() in producer for flag in _OTHER_CONVENTIONS)

    def prototypes(self) -> Iterator[tuple[tuple[str, bool], Prototype]]:
        for entry in self._unit.iter_DIEs() if self._language in _C | _CPP else ():
            function, passed = entry, _children(entry, "formal_parameter")
            if entry.tag in _CALL_SITES:
                function = _target(entry, "call_origin") or _target(entry, "abstract_origin")
                passed = _children(entry, "call_site_parameter", "GNU_call_site_parameter")
            if function and function.tag == "DW_TAG_subprogram" and (key := self._key(function)):
                yield key, self._checked(self._prototype(function), passed)

    def _key(self, function: DIE) -> tuple[str, bool] | None:
        """A C++ function with no linkage name has its plain one only if it is `extern "C"`."""
        is_local = not _inherited(function, "external")
        linked = _inherited(function, "linkage_name") or _inherited(function, "MIPS_linkage_name")
        is_plain = self._language in _C or (
            not is_local and _origins(function)[-1] in self._outermost
        )
        name = linked or (is_plain and _inherited(function, "name"))
        return (name.decode(errors="replace"), is_local) if name else None

    def _prototype(self, function: DIE) -> Prototype:
        names_convention = _inherited(function, "calling_convention") not in (None, 1)
        if names_convention or not self._is_usual:
            return Prototype(is_unusual=True, names_convention=names_convention)
        origins = _origins(function)
        listing = next((x for x in origins if not _has(x, "abstract_origin")), function)
        parameters = list(_children(listing, "formal_parameter"))
        # Compilers also declare built-in and other external functions by their names alone.
        is_stated = _inherited(function, "prototyped") or (self._language in _CPP and parameters)
        # So they do with thunks, and with every function under -g1. No type is then not `void`.
        is_bare = _has(listing, "declaration") or _inherited(function, "artificial")
        if not is_stated and (is_bare or not self._has_types):
            return Prototype()
        typed = next((each for each in origins if _has(each, "type")), None)
        results = self._results(self._scalar(typed)) if typed else ()
        is_variadic = any(_children(listing, "unspecified_parameters"))
        # GCC lists for each variant of a constructor the hidden parameters of them all.
        has_hidden = any(_inherited(each, "artificial") for each in parameters[1:])
        is_listed = (is_stated or self._language in _CPP) and not (is_variadic or has_hidden)
        if results is None or not is_listed:  # a result in memory would be a hidden argument
            return Prototype(results, is_variadic=is_variadic)
        found = self._with_arguments(results, [self._scalar(each) for each in parameters])
        return replace(found, is_variadic=False)

    @cached_property
    def _outermost(self) -> set[DIE]:
        return set(_children(self._unit.get_top_DIE(), "subprogram"))

    @cached_property
    def _has_types(self) -> bool:
        return any(_has(entry, "type") for entry in self._unit.iter_DIEs())

    def _results(self, value: _Scalar | None) -> tuple[Location, ...] | None:
        if not value:
            return None
        kind, word = _class_of(value), self._isa.word // 8
        registers = [at for at in self._convention.results if at.register_class is kind]
        if value.is_float:
            return (registers[0],)
        return tuple(self._part(at, value.size) for at in registers[: -(-value.size // word)])

    def _with_arguments(
        self, results: tuple[Location, ...], values: list[_Scalar | None]
    ) -> Prototype:
        registers, stack_bytes, word = list[Location](), 0, self._isa.word // 8
        left = list(self._convention.arguments if self._convention.passes_in_registers else ())
        for value in values:
            if not value or (left and value.size > word):
                return Prototype(results)
            if register := next((at for at in left if at.register_class is _class_of(value)), None):
                left.remove(register)
                registers.append(self._part(register, max(value.size, 4)))  # callers extend to 4
            else:
                stack_bytes += -(-value.size // word) * word
        return Prototype(results, tuple(registers), stack_bytes)

    def _checked(self, prototype: Prototype, parameters: Iterator[DIE]) -> Prototype:
        """Give up the arguments if one arrives in a register that the prototype does not use."""
        expected = {at.whole for at in prototype.arguments or ()}
        seen = {self._first_register(each) for each in parameters}
        stray = (seen - expected).intersection(self._convention.clobbered)
        is_unusual = stray and (prototype.arguments is not None or not self._may_be_usual(stray))
        return replace(prototype, arguments=None, is_unusual=True) if is_unusual else prototype

    def _may_be_usual(self, registers: set[Location | None]) -> bool:
        """Whether a function whose arguments are not known may get them in these registers."""
        return self._convention.passes_in_registers and not registers.isdisjoint(
            self._convention.arguments[:1]
        )

    def _first_register(self, parameter: DIE) -> Location | None:
        """Return the general register in which a parameter's life begins, if it does in one."""
        if not (attribute := parameter.attributes.get("DW_AT_location")):
            return None
        found = self._locations.parse_from_attribute(attribute, self._unit["version"], parameter)
        entries = found if isinstance(found, list) else [found]
        code = next((each.loc_expr for each in entries if hasattr(each, "loc_expr")), ())
        number = code[0] - _FIRST_REGISTER_OP if code else -1
        registers = self._isa.flow().numbered if self._isa.flow else ()
        return registers[number] if 0 <= number < len(registers) else None

    def _scalar(self, holder: DIE) -> _Scalar | None:
        """Return the type of an entry, if it is a number or a pointer of at most 8 bytes."""
        kind = _target(holder, "type")
        for _ in range(_MOST_TYPEDEFS):
            if kind and str(kind.tag).removeprefix("DW_TAG_") in _TRANSPARENT:
                kind = _target(kind, "type")
        tag = str(kind.tag).removeprefix("DW_TAG_") if kind else ""
        if tag in _POINTERS:
            return _Scalar(self._isa.word // 8)
        size, encoding = (kind and _value(kind, name) for name in ("byte_size", "encoding"))
        is_number = tag == "base_type" and encoding in {_FLOAT, *_INTEGERS}
        if size in (1, 2, 4, 8) and (is_number or tag == "enumeration_type"):
            return _Scalar(size, encoding == _FLOAT)
        return None

    def _part(self, register: Location, size: int) -> Location:
        """Return the smallest low part of a register that holds so many bytes."""
        parts = (at for at in self._isa.parts + self._isa.opaque_parts if at.parent is register)
        fitting = (at for at in parts if not at.low and at.width >= 8 * size)
        return min(fitting, key=lambda at: at.width, default=register)


def _class_of(value: _Scalar) -> RegisterClass:
    return RegisterClass.VECTOR if value.is_float else RegisterClass.GENERAL


def _has(entry: DIE, name: str) -> bool:
    return f"DW_AT_{name}" in entry.attributes


def _value(entry: DIE, name: str) -> Any:
    return entry.attributes[f"DW_AT_{name}"].value if _has(entry, name) else None


def _target(entry: DIE, name: str) -> DIE | None:
    return entry.get_DIE_from_attribute(f"DW_AT_{name}") if _has(entry, name) else None


def _children(entry: DIE, *tags: str) -> Iterator[DIE]:
    """Yield the children with one of the tags. Those of a template's pack count too.

    pyelftools' own walk follows links to siblings, which in a damaged file can form a cycle.
    """
    child, depth = entry, 1 if entry.has_children else 0
    while depth:
        child = entry.cu.get_DIE_from_refaddr(child.offset + child.size)
        if depth == 1 and child.tag == "DW_TAG_GNU_formal_parameter_pack":
            yield from _children(child, *tags)
        elif depth == 1 and str(child.tag).removeprefix("DW_TAG_") in tags:
            yield child
        depth += bool(child.has_children) - child.is_null()


def _origins(entry: DIE) -> list[DIE]:
    """Return an entry, and the abstract ones and declarations that it completes."""
    chain = [entry]
    while origin := _target(chain[-1], "abstract_origin") or _target(chain[-1], "specification"):
        if origin in chain:
            break
        chain.append(origin)
    return chain


def _inherited(entry: DIE, name: str) -> Any:
    return next((_value(each, name) for each in _origins(entry) if _has(each, name)), None)
