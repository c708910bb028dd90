"""Adding up one column of a multi-word sum, so that its carries form chains with the next."""

from __future__ import annotations

from dataclasses import dataclass

from ...machine.wordgraph import NO_VALUE
from ...proof.polynomial import combine
from .builder import Chain, GraphBuilder

CONSTANT = NO_VALUE  # the key of a sum's constant
ValueSum = dict[int, int]  # a coefficient for each value of the graph


@dataclass
class _Addend:
    sign: int
    value: int
    time: float
    chain: Chain | None
    bit: int = NO_VALUE  # the carry that is added with it


def add_up(builder: GraphBuilder, column: ValueSum) -> tuple[int, ValueSum]:
    """Return a column's word and what it carries out. Its values have coefficients 1 and -1."""
    info, zero = builder.info, builder.constant(0)
    present = [(sign, value) for value, sign in column.items() if value != CONSTANT]
    bits = sorted((x for x in present if x[1] in builder.bits), key=lambda x: info[x[1]].time)
    words = (x for x in present if x[1] not in builder.bits)
    addends = [_Addend(sign, x, info[x].time, info[x].chain) for sign, x in words]
    addends.sort(key=lambda each: (each.time, not (each.chain and each.chain.is_upper), each.value))
    addends.sort(key=lambda each: each.value in builder.late)
    carried, number = divmod(column.get(CONSTANT, 0), 1 << builder.word)
    if number:
        is_negative = any(sign < 0 for sign, _ in bits) and any(x.sign > 0 for x in addends)
        value = builder.constant(-number & builder.ones if is_negative else number)
        time = max((each.time for each in addends), default=info[value].time)
        addends.append(_Addend(-1 if is_negative else 1, value, time, None))
        carried += is_negative
    first = next((each for each in addends if each.sign > 0), None)
    addends.sort(key=lambda each: each is not first)
    for sign, bit in _without_slot(builder, addends[first is not None :], bits):
        if not _absorbed(builder, addends, sign, bit):
            later = (at for at, each in enumerate(addends) if each.time > info[bit].time)
            at = next(later, len(addends))
            addends.insert(at, _Addend(sign, zero, info[bit].time, info[bit].chain, bit))
    is_seeded = bool(addends) and addends[0].sign > 0 and addends[0].bit == NO_VALUE
    word, carry = addends.pop(0).value if is_seeded else zero, {CONSTANT: carried}
    for each in addends:
        word = builder.add(each.sign, word, each.value, each.bit, each.chain)
        carry = combine((1, carry), (each.sign, known_or(builder, word + 1)))
    return word, combine((1, carry))


def known_or(builder: GraphBuilder, value: int) -> ValueSum:
    """Return a value as a sum, which is a constant if its bounds allow only one."""
    number = builder.info[value].number
    return {CONSTANT: number.low} if number.is_constant else {value: 1}


def _without_slot(
    builder: GraphBuilder, addends: list[_Addend], bits: list[tuple[int, int]]
) -> list[tuple[int, int]]:
    """Give each carry to an addend of its chain, its row or no row; return those that are left."""

    def affinity(addend: _Addend, chain: Chain | None) -> int:
        if addend.chain is None or chain is None:
            return 3 if addend.chain is chain else 1
        return 3 if addend.chain == chain else 2 * (addend.chain.row == chain.row)

    for wanted in 3, 2, 1:
        for sign, bit in list(bits):
            for each in addends:
                is_free = each.bit == NO_VALUE and each.sign == sign
                if is_free and affinity(each, builder.info[bit].chain) == wanted:
                    each.bit = bit
                    bits.remove((sign, bit))
                    break
    return bits


def _absorbed(builder: GraphBuilder, addends: list[_Addend], sign: int, bit: int) -> bool:
    """Add a carry to a word of its row that has room for it, as the high word of a product has."""
    chain = builder.info[bit].chain
    for each in addends:
        has_room = builder.info[each.value].number.high < builder.ones
        is_related = chain and each.chain and each.chain.row == chain.row
        if is_related and has_room and each.sign == sign and builder.info[each.value].number.high:
            each.value = builder.add(1, each.value, builder.constant(0), bit, chain)
            return True
    return False
