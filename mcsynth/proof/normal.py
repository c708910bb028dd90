"""The normaliser: terms that are equal by algebra become one term.

Each term gets keys (its wires, its polynomial, a memory's contents), and stands for all later
terms with one of those keys. Terms keep the shape they were written in, which solvers like better
than an expanded normal form.
"""

from collections.abc import Hashable

from ..term import (
    FALSE,
    Term,
    binary,
    concat,
    const,
    eq,
    extract,
    ite,
    msb,
    rebuild,
    sext,
    subterms,
    zext,
)
from ..term.operators import CONST, DIVISIONS, EQ, LOAD, SDIV, SREM, UDIV, ULT, XOR
from .stores import Stores
from .sums import Sums
from .wires import Wiring, only_shifts


class Normaliser:
    """Rewrites terms to a normal form. Given `word`, it splits wider terms into limbs."""

    def __init__(self, word: int | None = None) -> None:
        self._word = word
        self._wiring = Wiring()
        self._sums = Sums(self._wiring, self)
        self._stores = Stores(self._wiring, self._sums)
        self._normal: dict[Term, Term] = {}
        self._first: dict[Hashable, Term] = {}

    def __len__(self) -> int:
        return len(self._normal)

    def __call__(self, root: Term) -> Term:
        """A term that is equal to `root` in every state."""
        normal = self._normal
        for term in () if root in normal else subterms([root], known=normal):
            built = rebuild(term, [normal[arg] for arg in term.args])
            if built not in normal:
                if all(arg in normal for arg in built.args):
                    normal[built] = built  # stands while its rules ask for other terms
                    normal[built] = self._representative(built)
                else:
                    self(built)
            normal[term] = normal[built]
        return normal[root]

    def limbs(self, term: Term) -> dict[int, Term]:
        """The normal pieces of a computed term wider than a word, by their lowest bits."""
        word = self._word or term.width
        if term.width <= word or only_shifts(term):
            return {}
        lows = range(0, term.width, word)
        return {low: self(extract(term, low, min(word, term.width - low))) for low in lows}

    def _representative(self, term: Term) -> Term:
        wiring = self._wiring
        if not term.width:
            return self._first.setdefault(self._stores[term], term)
        if term.op is CONST:
            return term
        if simpler := self._rewritten(term):
            return self(simpler)
        if term.op is LOAD:
            wiring[term] = self._stores.read(term)
        keys: list[Hashable] = [wiring[term]]
        if keys[0] in self._first:
            return self._first[keys[0]]
        if wiring.only_moves_bits(term) and (term.op is LOAD or wiring.loses_a_source(term)):
            direct = wiring.term(wiring[term])
            if direct is not term:
                return self(direct)
        plain = self._sums.plain_form(term)
        if plain is None:
            keys.append(self._sums.key(term.width, (1, self._sums[term])))
        elif plain is not term:
            return self(plain)
        elif term.op is EQ and term.args[0].width:
            a, b = (self._sums[arg] for arg in term.args)
            sides = (self._sums.key(term.args[0].width, (s, a), (-s, b)) for s in (1, -1))
            keys.append(frozenset(sides))
        first = self._first.get(keys[-1]) or self._of_shared_limbs(term)
        self._first.update(dict.fromkeys(keys, first))
        return first

    def _of_shared_limbs(self, term: Term) -> Term:
        limbs = self.limbs(term)
        whole = concat(*reversed(limbs.values())) if limbs else term
        if whole is not term:
            self._normal.setdefault(whole, whole)
        return whole

    def _rewritten(self, term: Term) -> Term | None:
        if term.op in (EQ, ULT) and term.args[0].width:
            return self._comparison(term, *term.args)
        if term.op in DIVISIONS:
            return self._division(term, *term.args)
        return None

    def _comparison(self, term: Term, a: Term, b: Term) -> Term | None:
        if a.width == 1:
            return ~(a ^ b) if term.op is EQ else ~a & b
        if term.op is ULT and a is const(0, a.width):
            return ~eq(b, 0)
        if term.op is ULT and b is const(1, a.width):
            return eq(a, 0)
        pairs = list(zip(self._wiring[a], self._wiring[b], strict=True))
        if term.op is EQ:
            if any(x == y ^ 1 for x, y in pairs):
                return FALSE
            if a.op is XOR and b is const(0, a.width):
                return eq(*a.args)
            first, second = self._sums[a], self._sums[b]
            if all(first.get(key) == second.get(key) for key in first | second if key):
                return const(first == second, 1)
        # Bits that both sides share cannot decide a comparison.
        differing = [index for index, (x, y) in enumerate(pairs) if x != y] or [0]
        low, width = differing[0], differing[-1] - differing[0] + 1
        if width == a.width:
            return None
        return binary(term.op, extract(a, low, width), extract(b, low, width))

    def _division(self, term: Term, a: Term, b: Term) -> Term | None:
        op, width, half = term.op, term.width, term.width // 2
        signed = op in (SDIV, SREM)
        if not signed and b.op is CONST and b.value.bit_count() == 1:
            return a >> b.value.bit_length() - 1 if op is UDIV else a & b.value - 1
        operands = self._wiring[a], self._wiring[b]
        if half < 2 or any(set(w[half:]) != {w[half - 1] if signed else 0} for w in operands):
            return None
        a, b = extract(a, 0, half), extract(b, 0, half)
        narrow = binary(op, a, b)
        if op is UDIV:
            return concat(sext(eq(b, 0), width - half), narrow)
        if op is SDIV:
            overflows = eq(a, 1 << half - 1) & eq(b, -1)
            return concat(sext(ite(overflows, FALSE, msb(narrow)), width - half), narrow)
        return sext(narrow, width) if signed else zext(narrow, width)
