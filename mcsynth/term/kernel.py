"""The compiled interpreter of tapes. Importing it loads Numba, so do that only when needed."""

from typing import Any

import numpy as np

from .jit import compiled, inlined, internal
from .tape import (
    ADD,
    AND,
    ASHR,
    EQ,
    ITE,
    LSHR,
    MUL,
    MUL_HIGH,
    OR,
    RESULT,
    SDIV,
    SHL,
    SLT,
    SUB,
    UDIV,
    ULT,
    XOR,
    Array,
)


@compiled
def run(code: Array, at: int, rows: Array, where: Array, bind: Array, out: int, lanes: int) -> int:
    """Run the tape that starts `at` into row `out`, and return its length.

    Input number `i` is in row `where[bind[i]]`.
    """
    start = at
    lane = rows.dtype.type
    top = lane(np.iinfo(rows.dtype).bits - 1)
    sign, zero = lane(lane(1) << top), lane(0)
    while True:
        step = code[np.uint64(at)]
        op, a, b = step[0], _row(rows, where, bind, step[2]), _row(rows, where, bind, step[3])
        result = rows[np.uint64(out if step[1] == RESULT else step[1])]
        if op == ADD:
            for i in range(lanes):
                result[i] = a[i] + b[i]
        elif op == SUB:
            for i in range(lanes):
                result[i] = a[i] - b[i]
        elif op == MUL:
            for i in range(lanes):
                result[i] = a[i] * b[i]
        elif op == AND:
            for i in range(lanes):
                result[i] = a[i] & b[i]
        elif op == OR:
            for i in range(lanes):
                result[i] = a[i] | b[i]
        elif op == XOR:
            for i in range(lanes):
                result[i] = a[i] ^ b[i]
        elif op == SHL:
            for i in range(lanes):
                result[i] = lane(a[i] << (b[i] & top)) & lane(zero - lane(b[i] <= top))
        elif op == LSHR:
            for i in range(lanes):
                result[i] = lane(a[i] >> (b[i] & top)) & lane(zero - lane(b[i] <= top))
        elif op == ASHR:
            for i in range(lanes):
                fill = lane(zero - (a[i] >> top))
                result[i] = lane(a[i] ^ fill) >> (min(b[i], top) & top) ^ fill
        elif op == EQ:
            for i in range(lanes):
                result[i] = a[i] == b[i]
        elif op == ULT:
            for i in range(lanes):
                result[i] = a[i] < b[i]
        elif op == SLT:
            for i in range(lanes):
                result[i] = lane(a[i] ^ sign) < lane(b[i] ^ sign)
        elif op == ITE:
            c = _row(rows, where, bind, step[4])
            for i in range(lanes):
                result[i] = c[i] ^ (b[i] ^ c[i]) & lane(zero - a[i])
        elif op == MUL_HIGH:
            for i in range(lanes):
                result[i] = _multiply_high(np.uint64(a[i]), np.uint64(b[i]), top)
        else:
            for i in range(lanes):
                result[i] = _divide(op, np.uint64(a[i]), np.uint64(b[i]), np.uint64(top))
        at += 1
        if step[1] == RESULT:
            return at - start


@inlined
def _row(rows: Array, where: Array, bind: Array, operand: int) -> Any:
    if operand < 0:
        return rows[np.uint64(where[np.uint64(bind[np.uint64(~operand)])])]
    return rows[np.uint64(operand)]


@internal
def _multiply_high(a: Any, b: Any, top: Any) -> Any:
    if top < 32:
        return a * b >> np.uint64(top + 1)
    half, low = np.uint64(32), np.uint64(0xFFFFFFFF)
    middle = (a >> half) * (b & low) + ((a & low) * (b & low) >> half)
    other = (a & low) * (b >> half) + (middle & low)
    return (a >> half) * (b >> half) + (middle >> half) + (other >> half)


@internal
def _divide(op: int, a: Any, b: Any, top: Any) -> Any:
    ones, signed = ~np.uint64(0) >> (np.uint64(63) - top), np.uint64(op >= SDIV)
    a_sign, b_sign = ones * (a >> top) * signed, ones * (b >> top) * signed
    a, b = (a ^ a_sign) - a_sign & ones, (b ^ b_sign) - b_sign & ones
    quotient = a // b if b else ones
    if op in (UDIV, SDIV):
        return (quotient ^ a_sign ^ b_sign) - (a_sign ^ b_sign)
    return (a - quotient * b ^ a_sign) - a_sign
