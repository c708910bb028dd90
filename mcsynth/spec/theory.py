"""The functions that a spec may call, one row each, in the basic operators of terms."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import combinations, pairwise

from ..errors import InputError
from ..term import (
    TRUE,
    Term,
    all_of,
    any_of,
    ashr,
    binary,
    concat,
    const,
    eq,
    extract,
    ite,
    load,
    msb,
    sext,
    slt,
    store,
    ult,
    zext,
)
from ..term.lanewise import Slicer
from ..term.operators import SDIV, SREM, UDIV, UREM
from .limits import MOST_BITS

# A sort is a width; Bool and (_ BitVec 1) are one sort. The negative ones are patterns.
MEMORY, BOOL = 0, 1
BITS = -1  # any bit-vector
LIKE_BITS = -2  # a bit-vector as wide as the others marked so
LIKE = -3  # of the same sort as the others marked so


@dataclass(frozen=True, slots=True)
class SortSignature:
    """An operator's argument sorts. The last may repeat from `fewest` to `most` times."""

    sorts: tuple[int, ...]
    fewest: int = 1
    most: float = 1

    def check(self, name: str, widths: Sequence[int]) -> None:
        fixed = len(self.sorts) - 1
        if not self.fewest <= len(widths) - fixed <= self.most:
            count = f"{fixed + self.fewest}{' or more' if self.most > 1 else ''}"
            count += f" or {fixed + 1}" if self.fewest < self.most == 1 else ""
            plural = "s" * (count != "1")
            raise InputError(f"{name} takes {count} argument{plural}, not {len(widths)}")
        like = None
        for index, width in enumerate(widths):
            wanted = self.sorts[min(index, fixed)]
            if wanted <= LIKE_BITS and like is not None:
                wanted = like
            if width != wanted and wanted != LIKE and (wanted >= 0 or width == MEMORY):
                raise InputError(
                    f"argument {index + 1} of {name} is {sort_name(width)}, "
                    f"but must be {sort_name(wanted)}"
                )
            if wanted <= LIKE_BITS:
                like = width


@dataclass(frozen=True, slots=True)
class Operator:
    """An SMT-LIB operator. `build` takes its indices, then its arguments."""

    signature: SortSignature
    build: Callable[..., Term]
    indices: int = 0


def sort_name(sort: int) -> str:
    names = {MEMORY: "a memory", BOOL: "a Bool"}
    return "a bit-vector" if sort < 0 else names.get(sort, f"{sort} bits wide")


def checked_width(width: int) -> int:
    if not 1 <= width <= MOST_BITS:
        raise InputError(f"a width must be from 1 to the limit of {MOST_BITS} bits")
    return width


def _folded(operation: Callable[[Term, Term], Term]) -> Callable[..., Term]:
    return lambda *terms: reduce(operation, terms)


def _concat(*parts: Term) -> Term:
    checked_width(sum(part.width for part in parts))
    return concat(*parts)


def _extract(high: int, low: int, a: Term) -> Term:
    if not low <= high < a.width:
        raise InputError(f"cannot extract bits {high} down to {low} from {a.width} bits")
    return extract(a, low, high - low + 1)


def _lane(width: int, index: int, a: Term) -> Term:
    if not width or a.width % width or index >= a.width // width:
        raise InputError(f"{a.width} bits have no lane {index} of {width} bits")
    return Slicer()(a, index * width, width)


def _repeat(count: int, a: Term) -> Term:
    checked_width(count * a.width)
    return a if count == 1 else concat(*[_repeat(count // 2, a)] * 2, *[a] * (count % 2))


def _rotate_left(a: Term, count: Term) -> Term:
    if a.width & (a.width - 1) or count.is_const:
        count = binary(UREM, count, a.width)
    else:
        count &= a.width - 1
    return a << count | a >> (a.width - count)


def _rotate_right(a: Term, count: Term) -> Term:
    return _rotate_left(a, a.width - binary(UREM, count, a.width))


def _signed_modulus(a: Term, b: Term) -> Term:
    remainder = binary(SREM, a, b)
    return ite(eq(remainder, 0) | eq(msb(a), msb(b)), remainder, remainder + b)


def _signed_product(a: Term, b: Term) -> Term:
    return sext(a, 2 * a.width) * sext(b, 2 * a.width)


def _product_too_high(a: Term, b: Term) -> Term:
    return ~slt(_signed_product(a, b), 1 << a.width - 1)


def _product_too_low(a: Term, b: Term) -> Term:
    return slt(_signed_product(a, b), -1 << a.width - 1)


def _product_carries(a: Term, b: Term) -> Term:
    return ~eq(extract(zext(a, 2 * a.width) * zext(b, 2 * a.width), a.width, a.width), 0)


def _is_lowest(a: Term) -> Term:
    return eq(a, 1 << a.width - 1)


_ANY_NUMBER = float("inf")
_UNARY = SortSignature((BITS,))
_BINARY = SortSignature((LIKE_BITS, LIKE_BITS))
_CHAIN = SortSignature((LIKE_BITS,), 1, _ANY_NUMBER)
_COMPARED = SortSignature((LIKE,), 2, _ANY_NUMBER)
_CONDITIONS = SortSignature((BOOL,), 2, _ANY_NUMBER)

_OPERATORS = {
    "not": Operator(SortSignature((BOOL,)), Term.__invert__),
    "and": Operator(SortSignature((BOOL,), 0, _ANY_NUMBER), lambda *terms: all_of(terms)),
    "or": Operator(SortSignature((BOOL,), 0, _ANY_NUMBER), lambda *terms: any_of(terms)),
    "xor": Operator(_CONDITIONS, _folded(Term.__xor__)),
    "=>": Operator(_CONDITIONS, lambda *terms: ~all_of(terms[:-1]) | terms[-1]),
    "=": Operator(_COMPARED, lambda *terms: all_of(eq(*pair) for pair in pairwise(terms))),
    "distinct": Operator(
        _COMPARED, lambda *terms: all_of(~eq(*pair) for pair in combinations(terms, 2))
    ),
    "ite": Operator(SortSignature((BOOL, LIKE, LIKE)), ite),
    "concat": Operator(SortSignature((BITS,), 1, _ANY_NUMBER), _concat),
    "bvnot": Operator(_UNARY, Term.__invert__),
    "bvneg": Operator(_UNARY, Term.__neg__),
    "bvand": Operator(_CHAIN, _folded(Term.__and__)),
    "bvor": Operator(_CHAIN, _folded(Term.__or__)),
    "bvxor": Operator(_CHAIN, _folded(Term.__xor__)),
    "bvadd": Operator(_CHAIN, _folded(Term.__add__)),
    "bvmul": Operator(_CHAIN, _folded(Term.__mul__)),
    "bvsub": Operator(SortSignature((LIKE_BITS,), 2, _ANY_NUMBER), _folded(Term.__sub__)),
    "bvnand": Operator(_BINARY, lambda a, b: ~(a & b)),
    "bvnor": Operator(_BINARY, lambda a, b: ~(a | b)),
    "bvxnor": Operator(_BINARY, lambda a, b: ~(a ^ b)),
    "bvcomp": Operator(_BINARY, eq),
    "bvudiv": Operator(_BINARY, partial(binary, UDIV)),
    "bvurem": Operator(_BINARY, partial(binary, UREM)),
    "bvsdiv": Operator(_BINARY, partial(binary, SDIV)),
    "bvsrem": Operator(_BINARY, partial(binary, SREM)),
    "bvsmod": Operator(_BINARY, _signed_modulus),
    "bvshl": Operator(_BINARY, Term.__lshift__),
    "bvlshr": Operator(_BINARY, Term.__rshift__),
    "bvashr": Operator(_BINARY, ashr),
    "bvult": Operator(_BINARY, ult),
    "bvugt": Operator(_BINARY, lambda a, b: ult(b, a)),
    "bvule": Operator(_BINARY, lambda a, b: ~ult(b, a)),
    "bvuge": Operator(_BINARY, lambda a, b: ~ult(a, b)),
    "bvslt": Operator(_BINARY, slt),
    "bvsgt": Operator(_BINARY, lambda a, b: slt(b, a)),
    "bvsle": Operator(_BINARY, lambda a, b: ~slt(b, a)),
    "bvsge": Operator(_BINARY, lambda a, b: ~slt(a, b)),
    "bvnego": Operator(_UNARY, _is_lowest),
    "bvuaddo": Operator(_BINARY, lambda a, b: ult(a + b, a)),
    "bvsaddo": Operator(_BINARY, lambda a, b: msb((a ^ (a + b)) & (b ^ (a + b)))),
    "bvssubo": Operator(_BINARY, lambda a, b: msb((a ^ b) & (a ^ (a - b)))),
    "bvumulo": Operator(_BINARY, _product_carries),
    "bvsmulo": Operator(_BINARY, lambda a, b: _product_too_high(a, b) | _product_too_low(a, b)),
    "bvsdivo": Operator(_BINARY, lambda a, b: _is_lowest(a) & eq(b, -1)),
    "extract": Operator(_UNARY, _extract, indices=2),
    "lane": Operator(_UNARY, _lane, indices=2),
    "zero_extend": Operator(_UNARY, lambda n, a: zext(a, checked_width(a.width + n)), indices=1),
    "sign_extend": Operator(_UNARY, lambda n, a: sext(a, checked_width(a.width + n)), indices=1),
    "repeat": Operator(_UNARY, _repeat, indices=1),
    "rotate_left": Operator(
        _UNARY, lambda n, a: _rotate_left(a, const(n % a.width, a.width)), indices=1
    ),
    "rotate_right": Operator(
        _UNARY, lambda n, a: _rotate_left(a, const(-n % a.width, a.width)), indices=1
    ),
    # What Z3 and cvc5 print beyond the standard.
    "ext_rotate_left": Operator(_BINARY, _rotate_left),
    "ext_rotate_right": Operator(_BINARY, _rotate_right),
    "bvumul_noovfl": Operator(_BINARY, lambda a, b: ~_product_carries(a, b)),
    "bvsmul_noovfl": Operator(_BINARY, lambda a, b: ~_product_too_high(a, b)),
    "bvsmul_noudfl": Operator(_BINARY, lambda a, b: ~_product_too_low(a, b)),
    "bvredor": Operator(_UNARY, lambda a: ~eq(a, 0)),
    "bvredand": Operator(_UNARY, lambda a: eq(a, -1)),
    "bit2bool": Operator(_UNARY, lambda n, a: _extract(n, n, a), indices=1),
}

SYNONYMS = {
    "implies": "=>",
    "iff": "=",
    "if": "ite",
    "bvite": "ite",
    "bvultbv": "bvult",
    "bvsltbv": "bvslt",
    "bvusubo": "bvult",
    **{f"{name}_i": name for name in ("bvudiv", "bvurem", "bvsdiv", "bvsrem", "bvsmod")},
}

ACCESS_WIDTHS = (8, 16, 32, 64)
VECTOR_WIDTHS = (128, 256)
LOADS = {"select": 8} | {f"load{width}": width for width in ACCESS_WIDTHS + VECTOR_WIDTHS}
STORES = {"store": 8} | {f"store{width}": width for width in ACCESS_WIDTHS + VECTOR_WIDTHS}
LANE_BINDERS = ("lanewise", "every-lane")
GRANTS = ("may-read", "may-write")


def split_span(address: Term, size: int) -> Iterator[tuple[Term, int]]:
    """Split `size` bytes at an address into pieces that one load each can name."""
    while size > 0:
        piece = max(width // 8 for width in ACCESS_WIDTHS if width // 8 <= size)
        yield address, piece
        address, size = address + piece, size - piece


@cache
def operators(word: int) -> dict[str, Operator]:
    """Return the operators by name, for a target whose addresses have `word` bits."""
    table = dict(_OPERATORS)
    for name, width in LOADS.items():
        table[name] = Operator(SortSignature((MEMORY, word)), partial(load, width=width))
    for name, width in STORES.items():
        table[name] = Operator(SortSignature((MEMORY, word, width)), store)
    grant = Operator(SortSignature((word, BITS, word), fewest=0), lambda *_: TRUE)
    return table | dict.fromkeys(GRANTS, grant)
