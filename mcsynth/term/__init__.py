"""Bit-vector and memory terms: interned, simplified as built, and evaluated."""

from .bits import (
    bit,
    insert,
    leading_zeros,
    msb,
    parity,
    popcount,
    resize,
    swap_bytes,
    trailing_zeros,
)
from .build import (
    all_of,
    any_of,
    ashr,
    concat,
    eq,
    extract,
    ite,
    load,
    rebuild,
    sext,
    slt,
    store,
    substitute,
    ult,
    zext,
)
from .evaluate import Samples, Valuation, Vector, broadcast, evaluate
from .lanewise import from_lanes, lanes
from .linear import base_and_offset, linear_form, may_overlap, offset, symbol_plus_number
from .node import (
    FALSE,
    TRUE,
    ByteOrder,
    Term,
    TermsWhere,
    binary,
    const,
    leaves,
    memory,
    subterms,
    symbol,
    to_signed,
    var,
)
