"""Functions as an assembly file of their own, with copies of the constants that they need."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ..formats.assembly.writing import (
    STACK_NOTE,
    byte_lines,
    constant_lines,
    indented,
    property_lines,
    quoted,
    size_directive,
    word_directive,
)
from ..formats.linking import Symbol
from ..formats.sections import Section
from ..ir import reachable
from ..machine import CONSTANT, Syntax
from .decoding import Binding
from .definition import Definition
from .names import UNWIND_TABLES, Constant, Names, is_anchor
from .printer import Printed, Style
from .unit import Unit

_MADE_ANEW = (*UNWIND_TABLES, ".note")


def style_alone(
    unit: Unit, definition: Definition, syntax: Syntax, unwinds: bool, aligns: bool
) -> Style:
    bases, name = definition.decoded.bases, definition.name

    def spelled(binding: Binding) -> str:
        base = bases.get(binding)
        is_alias = base and base.is_local and unit.names.is_code(base)
        return base.name if base and is_alias else binding.name

    stem = name if quoted(name) == name else f"function{definition.symbol.address:x}"
    return Style(syntax, f".L{stem}", spelled, unwinds, aligns)


def needed_symbols(unit: Unit, definitions: Iterable[Definition]) -> list[Symbol]:
    """Return all that functions refer to, directly or through constants."""
    roots = (base for each in definitions for base in each.decoded.bases.values())
    return _with_pointed_at(unit.names, roots)


def _with_pointed_at(names: Names, roots: Iterable[Symbol]) -> list[Symbol]:
    def pointed_at(base: Symbol) -> Iterator[Symbol]:
        pointers = names.constant(base).pointers if names.is_constant(base) else ()
        return (each.target.base for each in pointers)

    return reachable(roots, pointed_at)


def private_names(unit: Unit, definition: Definition) -> list[str]:
    """Return what a function can only refer to from within its own file.

    A copy of a constant would not do if other code has its address, and could tell them apart.
    """
    names, parts = unit.names, definition.decoded.parts

    def is_private(base: Symbol) -> bool:
        if not names.is_constant(base):
            is_own = base.address == definition.symbol.address
            return base.is_local and base.section is not None and not is_own
        if base.is_stub or not base.name or (base.name.startswith(".L") and not is_anchor(base)):
            return False
        places = (place for at in names.extent(base) for place in names.referrers.get(at, ()))
        is_shared = any(not any(place in part for part in parts) for place in places)
        return is_shared or names.name(base).count(".") > CONSTANT.count(".")

    found = filter(is_private, needed_symbols(unit, [definition]))
    return list(dict.fromkeys(each.name or names.name(each) for each in found))


def file_lines(
    unit: Unit, functions: Mapping[str, Printed], syntax: Syntax, is_whole: bool = False
) -> list[str]:
    """With `is_whole` the file takes the place of an object: it gets all its data as well."""
    isa, names = unit.isa, unit.names
    assert isa.linkage
    definitions = [unit.definition(name) for name in functions]
    lines = list(isa.toolchain.preamble) if syntax == "intel" else []
    for definition in definitions:
        lines += _function_lines(unit, definition, functions[definition.name], is_whole)
    code = (
        x for each in definitions for block in each.function.blocks.values() for x in block.body
    )
    helpers = dict.fromkeys(tuple(isa.linkage().helpers(each, syntax)) for each in code)
    lines += [line for helper in helpers for line in helper]
    needed = needed_symbols(unit, definitions)
    for index, section in unit.binary.numbered.items() if is_whole else ():
        if whole := _exported_section(unit, index, section):
            constant = names.constant(whole)
            needed += _with_pointed_at(names, (each.target.base for each in constant.pointers))
            lines += _section_lines(names, whole, constant)
    for name, base in {names.name(each): each for each in needed}.items():
        if names.is_constant(base):
            lines += _constant_lines(names, name, names.constant(base))
        elif base.section is None or not (is_whole or name in functions):
            lines += _attributes(base, is_defined=False)
    return [*lines, *property_lines(unit.binary.property_note, isa.word), *STACK_NOTE]


def _function_lines(
    unit: Unit, definition: Definition, printed: Printed, keeps_local: bool
) -> Iterator[str]:
    first = definition.symbol
    assert first.section is not None
    section = unit.binary.numbered[first.section]
    yield (
        ".text" if section.name == ".text" else f'.section {quoted(section.name)}, "ax", @progbits'
    )
    start = first.address - section.address
    alignment = min(section.alignment, start & -start or section.alignment)
    yield from [f".balign {alignment}"] * (alignment > 1)
    used = {each.name for each in definition.decoded.bases.values()}
    there = unit.names.at[first.address]
    symbols = [each for each in there if each.is_function or not each.is_local or each.name in used]
    for each in symbols:
        is_exported = each.is_local and each == first and not keeps_local
        yield from _attributes(each._replace(is_local=False) if is_exported else each, True)
    yield from (f"{quoted(each.name)}:" for each in symbols)
    yield from map(indented, printed.code)
    yield from (size_directive(each.name) for each in symbols)
    for name, lines in printed.tables.items():
        yield from (".section .rodata", f".balign {definition.decoded.tables[name].modifier.size}")
        yield from map(indented, lines)
    if printed.exceptions:
        yield '.section .gcc_except_table, "a", @progbits'
        yield from map(indented, printed.exceptions)


def _attributes(symbol: Symbol, is_defined: bool) -> Iterator[str]:
    name = quoted(symbol.name)
    if symbol.is_weak and (is_defined or symbol.section is None):
        yield f".weak {name}"
    elif is_defined and not symbol.is_local:
        yield f".globl {name}"
    if symbol.visibility != "default":
        yield f".{symbol.visibility} {name}"
    if is_defined and symbol.is_function:
        is_chosen = symbol.is_replaceable and not symbol.is_weak
        yield f".type {name}, @{'gnu_indirect_function' if is_chosen else 'function'}"


def _constant_lines(names: Names, name: str, constant: Constant) -> Iterator[str]:
    section = '.data.rel.ro, "aw"' if constant.pointers else ".rodata"
    data = _data_lines(names, constant, range(len(constant.data)))
    return constant_lines(name, section, constant.alignment, data)


def _exported_section(unit: Unit, index: int, section: Section) -> Symbol | None:
    """Return a section of data as one symbol, unless copies of constants take its place."""
    symbols = [each for each in unit.names.symbols if each.section == index]
    is_data = not unit.binary.section_at(section.address) and not section.name.startswith(
        _MADE_ANEW
    )
    is_needed = not section.read_only or any(not each.is_local for each in symbols)
    end = max([section.end, *(each.address + each.size for each in symbols)])
    if is_data and is_needed and (symbols or section.data):
        return Symbol("", section.address, end - section.address, index)
    return None


def _section_lines(names: Names, whole: Symbol, constant: Constant) -> Iterator[str]:
    assert whole.section is not None
    section, position = names.binary.numbered[whole.section], 0
    flags = "a" + "w" * (not section.read_only or bool(constant.pointers))
    is_usual = section.name.startswith((".data", ".bss", ".tdata", ".tbss", ".init_", ".fini_"))
    yield f".section {quoted(section.name)}" + f', "{flags}"' * (not is_usual)
    yield f".balign {section.alignment}"
    for each in (each for each in names.symbols if each.section == whole.section):
        yield from _data_lines(names, constant, range(position, each.address - whole.address))
        position, name = each.address - whole.address, quoted(each.name)
        yield from (*_attributes(each, True), f".type {name}, @object", f"{name}:")
        yield from [f".size {name}, {each.size}"] * bool(each.size)
    yield from _data_lines(names, constant, range(position, max(whole.size, section.size)))


def _data_lines(names: Names, constant: Constant, span: range) -> Iterator[str]:
    position = span.start
    for offset, modifier, (base, addend) in constant.pointers:
        if offset in span:
            yield from byte_lines(constant.data[position:offset], offset - position)
            target = quoted(names.name(base)) + modifier.suffix + f"{addend:+}" * bool(addend)
            yield f"{word_directive(modifier.size)} {target}{'-.' * modifier.relative}"
            position = offset + modifier.size
    yield from byte_lines(constant.data[position : span.stop], span.stop - position)
