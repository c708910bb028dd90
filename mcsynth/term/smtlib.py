"""Terms as SMT-LIB text that is as long as their graph is large, and keeps their structure."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import count

from .functions import UnknownFunction
from .node import Term, node, subterms
from .operators import (
    AND,
    CONCAT,
    CONST,
    EQ,
    EXTRACT,
    ITE,
    LOAD,
    NOT,
    OR,
    SEXT,
    SLT,
    STORE,
    ULT,
    XOR,
    Op,
)

_LOGIC = {NOT: "not", AND: "and", OR: "or", XOR: "xor"}
_SIMPLE_NAME = re.compile(r"[A-Za-z_&][\w.$@&]*", re.ASCII)
# A shared term up to this long is repeated, and any term beyond that long gets a name.
_REPEATED, _LONGEST = 24, 160


class _Notation(Op):
    """An operator whose name is a format for its arguments' texts."""


def notation(text: str, args: Iterable[Term], width: int) -> Term:
    """Return a term that is only for printing: as `text`, with its arguments in place of `{}`."""
    return node(_Notation(text), tuple(args), width)


class Printer:
    """Spells out `roots` over `definitions`, the `define-fun`s of shared or long subterms.

    Terms in `names` are called so, and other leaves by their own names. A term of width 1 is a
    Bool. Loads and stores are `load32`, `store8` and so on, over addresses of `word` bits.
    """

    def __init__(self, roots: Iterable[Term], word: int, names: Mapping[Term, str]) -> None:
        roots = list(roots)
        self._defined: list[tuple[str, str, str]] = []  # name, sort and text
        self._word = word
        self._texts = {term: quoted(name) for term, name in names.items()}
        self._bits: set[Term] = set()  # of width 1, but spelt as a (_ BitVec 1)
        terms = subterms(roots, known=names)
        uses = Counter(roots) + Counter(arg for term in terms for arg in term.args)
        taken = {*names.values(), *(term.name for term in terms)}
        fresh = (name for number in count(1) if (name := f"t{number}") not in taken)
        for term in terms:
            self._texts[term] = text = self._spell(term)
            if term.args and len(text) > (_REPEATED if uses[term] > 1 else _LONGEST):
                name = next(fresh)
                self._defined.append((name, self.sort(term), self[term]))
                self._texts[term] = name
                self._bits.discard(term)

    def __getitem__(self, term: Term) -> str:
        text = self._texts[term]
        return f"(= {text} #b1)" if term in self._bits else text

    @property
    def definitions(self) -> list[str]:
        return [f"(define-fun {name} () {sort} {text})" for name, sort, text in self._defined]

    def closed(self, term: Term) -> str:
        """Spell a term with `let`s in place of the definitions."""
        bindings = [f"(let (({name} {text})) " for name, _, text in self._defined]
        return "".join(bindings) + self[term] + ")" * len(bindings)

    def sort(self, term: Term) -> str:
        if not term.width:
            return f"(Array (_ BitVec {self._word}) (_ BitVec 8))"
        return "Bool" if term.width == 1 else f"(_ BitVec {term.width})"

    def _as_bits(self, term: Term) -> str:
        if term.width != 1 or term in self._bits:
            return self._texts[term]
        return f"#b{term.value}" if term.op is CONST else f"(ite {self[term]} #b1 #b0)"

    def _spell(self, term: Term) -> str:
        op, args = term.op, term.args
        if not args:
            return quoted(term.name) if term.name else _literal(term)
        if op in (ITE, EQ) or (op in _LOGIC and term.width == 1):
            return f"({_LOGIC.get(op, op.name)} {' '.join(self[arg] for arg in args)})"
        if isinstance(op, _Notation):
            return op.name.format(*(self[arg] for arg in args))
        if isinstance(op, UnknownFunction):
            return f"({op.name} {' '.join(self[arg] for arg in args)})"
        name = op.name
        if op is EXTRACT:
            name = f"(_ extract {term.value + term.width - 1} {term.value})"
        elif op is SEXT or (op is CONCAT and args[0].op is CONST and not args[0].value):
            kind = "sign" if op is SEXT else "zero"
            name, args = f"(_ {kind}_extend {term.width - args[-1].width})", args[-1:]
        elif op in (LOAD, STORE):
            name += str(term.width or args[2].width)
        if term.width == 1 and op not in (ULT, SLT):
            self._bits.add(term)
        return f"({name} {' '.join(map(self._as_bits, args))})"


def quoted(name: str) -> str:
    return name if _SIMPLE_NAME.fullmatch(name) else f"|{name}|"


def _literal(constant: Term) -> str:
    if constant.width == 1:
        return "true" if constant.value else "false"
    if constant.width % 4:
        return f"(_ bv{constant.value} {constant.width})"
    return f"#x{constant.value:0{constant.width // 4}x}"
