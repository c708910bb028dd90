"""Other ways to say a term, closer to what machines do. They are hints: nothing here is trusted."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ..machine import Isa
from ..proof.normal import Normaliser
from ..spec import Goal, Spec
from ..term import (
    Term,
    ashr,
    binary,
    concat,
    const,
    eq,
    extract,
    ite,
    linear_form,
    load,
    rebuild,
    sext,
    store,
    subterms,
    ult,
    zext,
)
from ..term.operators import (
    ADD,
    AND,
    ASHR,
    CONCAT,
    DIVISIONS,
    EQ,
    ITE,
    LOAD,
    LSHR,
    MUL,
    NOT,
    OR,
    SDIV,
    SHL,
    SLT,
    SREM,
    STORE,
    SUB,
    UDIV,
    ULT,
    UREM,
)
from ..term.words import Words, multiply_high

_MOST_HINTED_TERMS, _MOST_CONDITIONS = 150, 16


def dependents(terms: Iterable[Term], sources: Iterable[Term]) -> set[Term]:
    """The `sources`, and those of `terms`, which lists arguments first, that depend on one."""
    found = set(sources)
    for term in terms:
        if not found.isdisjoint(term.args):
            found.add(term)
    return found


def rewritten(roots: list[Term], rule: Callable[[Term], Term]) -> list[Term]:
    """Apply a rule to every subterm, after its arguments."""
    new: dict[Term, Term] = {}
    for term in subterms(roots):
        new[term] = rule(rebuild(term, [new[arg] for arg in term.args]))
    return [new[root] for root in roots]


def results(spec: Spec) -> list[Term]:
    """The values that the spec asks for."""
    stored = (term.args[2] for term in subterms([spec.memory]) if term.op is STORE)
    return [*spec.goal_values, *stored]


def hints(spec: Spec) -> list[Term]:
    word = spec.isa.word
    roots = [term for term in results(spec) if term.args]
    if len(terms := subterms(roots)) > _MOST_HINTED_TERMS:
        return []
    found = list(map(Normaliser(), roots))
    if any(term.width not in (0, 1, 8, 16, 32, word) for term in terms):
        words = Words(word)
        limbs = [limb for root in roots for limb in words[root]]
        found += limbs if len(subterms(limbs)) <= _MOST_HINTED_TERMS else []
    for term in subterms(roots + found):
        if term.width in (8, 16, 32, word) and term.args:
            found += _alternatives(term, spec.isa)
    return found + logic_in_registers(terms, spec.isa)


def logic_in_registers(terms: list[Term], isa: Isa) -> list[Term]:
    """Conditions that are joined by AND and OR, each as 0 or 1 in the narrowest register."""
    width = (
        isa.word
        if isa.has_only_a_carry
        else min(part.width for part in (*isa.parts, *isa.registers))
    )
    joined = [arg for term in terms if term.width > 1 for arg in term.args if arg.width == 1]
    joined = [term for term in joined if term.op in (AND, OR, NOT)]
    for term in joined:
        joined += [arg for arg in term.args if term.op in (AND, OR, NOT) and arg not in joined]
    is_compound = any(term.op in (AND, OR) for term in joined) and len(joined) <= _MOST_CONDITIONS
    return [zext(term, width) for term in joined] if is_compound else []


def _alternatives(term: Term, isa: Isa) -> Iterator[Term]:
    op, width = term.op, term.width
    if (total := made_total(term)) is not term:
        yield total
    if op in (ADD, SUB, MUL, SHL):
        addends, constant = linear_form(term)
        total = const(0, width)
        for addend, factor in sorted(addends.items(), key=lambda pair: pair[1] >> width - 1):
            total = total - addend if factor == term.ones else total + addend * factor
        yield total + constant
    if op in DIVISIONS and term.args[1].is_const and term.args[1].value:
        x, divisor = term.args
        quotient = quotient_by_reciprocal(x, divisor, signed=op in (SDIV, SREM))
        yield quotient if op in (UDIV, SDIV) else x - quotient * divisor
    elif op in (UREM, SREM):  # not every target has an instruction for it
        x, divisor = term.args
        yield x - binary(UDIV if op is UREM else SDIV, x, divisor) * divisor
    for condition in (arg for arg in term.args if arg.width == 1):
        yield (truth := _truth(condition, width, isa))
        if op is ITE and (isa.has_only_a_carry or any(arm.is_const for arm in term.args)):
            _, a, b = term.args
            yield from (b + (-truth & (a - b)), b ^ (-truth & (a ^ b)), a + (truth - 1 & (b - a)))


def made_total(term: Term) -> Term:
    """The same value, with no shift by the width or more, and no division that could fault."""
    op, width = term.op, term.width
    if op in (SHL, LSHR, ASHR) and not term.args[1].is_const and width & (width - 1) == 0:
        x, count = term.args
        beyond = ashr(x, width - 1) if op is ASHR else const(0, width)
        return ite(ult(count, width), binary(op, x, count & width - 1), beyond)
    if op is ASHR and term.args[1].is_const:
        return ashr(term.args[0], min(term.args[1].value, width - 1))
    if op not in DIVISIONS:
        return term
    x, divisor = term.args
    if op in (SDIV, SREM):
        if divisor.is_const and divisor.signed not in (0, -1):
            return term
        x_sign, sign = ashr(x, width - 1), ashr(divisor, width - 1)
        sizes = (x ^ x_sign) - x_sign, (divisor ^ sign) - sign
        sign = x_sign ^ sign if op is SDIV else x_sign
        return (made_total(binary(UDIV if op is SDIV else UREM, *sizes)) ^ sign) - sign
    zero = zext(eq(divisor, 0), width)
    result = binary(op, x, divisor | zero)
    return result | (-zero if op is UDIV else x & -zero)


def quotient_by_reciprocal(x: Term, divisor: Term, signed: bool) -> Term:
    return _signed_quotient(x, divisor.signed) if signed else _quotient(x, divisor.value)


def _quotient(x: Term, divisor: int) -> Term:
    """Granlund and Montgomery's division by a reciprocal."""
    width, zeros = x.width, (divisor & -divisor).bit_length() - 1
    if divisor == 1 << zeros:
        return x >> zeros
    for early in (0, zeros):
        odd = divisor >> early
        for shift in range(odd.bit_length()):
            magic = -(-(1 << width + shift) // odd)
            if magic >> width == 0 and magic * odd - (1 << width + shift) <= 1 << shift + early:
                return multiply_high(x >> early, const(magic, width)) >> shift
    shift = divisor.bit_length()
    high = multiply_high(x, const(-(-(1 << width + shift) // divisor), width))
    return ((x - high >> 1) + high) >> shift - 1


def _signed_quotient(x: Term, divisor: int) -> Term:
    width, size = x.width, abs(divisor)
    if size & (size - 1) == 0:
        shift = size.bit_length() - 1
        quotient = ashr(x + (ashr(x, width - 1) >> width - shift), shift)
    else:
        shift = next(s for s in range(width) if -(1 << width + s) % size <= 2 << s)
        magic = const(-(-(1 << width + shift) // size), width)
        high = extract(sext(x, 2 * width) * sext(magic, 2 * width), width, width)
        quotient = ashr(high + x if magic.signed < 0 else high, shift) - ashr(x, width - 1)
    return -quotient if divisor < 0 else quotient


def without_choice(term: Term, isa: Isa) -> Term:
    """The same word, by masks and arithmetic if the target cannot choose by its flags."""
    if not isa.has_only_a_carry:
        return term
    if term.op is ITE:
        condition, a, b = term.args
        return b ^ (-_truth(condition, term.width, isa) & (a ^ b))
    if term.op is CONCAT and term is zext(condition := term.args[1], term.width):
        return _truth(condition, term.width, isa) if condition.width == 1 else term
    return term


def _truth(condition: Term, width: int, isa: Isa) -> Term:
    """A comparison as 0 or 1: by arithmetic, unless the target's flags can show it."""
    if condition.op is NOT and isa.has_only_a_carry:
        return _truth(condition.args[0], width, isa) ^ 1
    shown = not isa.has_only_a_carry or (isa.status_flags and condition.op is not SLT)
    if shown or condition.op not in (EQ, ULT, SLT) or condition.args[0].width != width:
        return zext(condition, width)
    a, b = condition.args
    if condition.op is EQ:
        return (~(a ^ b) & (a ^ b) - 1) >> width - 1
    decider = b if condition.op is ULT else a
    return ((a - b) ^ ((a ^ b) & ((a - b) ^ decider))) >> width - 1


def with_word_accesses(spec: Spec) -> Spec:
    """The same spec with no load or store wider than a word."""
    word, little = spec.isa.word, spec.isa.byte_order == "little"
    terms = subterms([spec.memory, *(goal.value for goal in spec.goals.values())])
    widths = (t.args[2].width if t.op is STORE else t.width for t in terms if t.op in (LOAD, STORE))
    if all(width <= word for width in widths):
        return spec

    def pieces(address: Term, width: int) -> list[tuple[Term, int]]:
        lows = range(0, width, word)
        return [(address + (low if little else width - word - low) // 8, low) for low in lows]

    def split(term: Term) -> Term:
        if term.op is LOAD and term.width > word:
            parts = [load(term.args[0], at, word) for at, _ in pieces(term.args[1], term.width)]
            return concat(*reversed(parts))
        if term.op is STORE and term.args[2].width > word:
            term, address, value = term.args
            for at, low in pieces(address, value.width):
                term = store(term, at, extract(value, low, word))
        return term

    *values, memory = rewritten([*(goal.value for goal in spec.goals.values()), spec.memory], split)
    pairs = zip(spec.goals.items(), values, strict=True)
    return replace(
        spec, goals={at: Goal(new, goal.care) for (at, goal), new in pairs}, memory=memory
    )
