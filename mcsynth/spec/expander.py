"""From expressions to formulas: names are looked up, sorts checked, definitions expanded."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from ..errors import InputError, suggestion
from ..machine import Isa, Location
from ..term import all_of, const, from_lanes, lanes, var
from ..term.functions import FUNCTIONS
from .limits import MOST_EXPANSION
from .names import ForeignName, predeclared, vector_names
from .syntax import Expression, Group, SpecText, head, keyword, numeral, shown
from .theory import (
    BOOL,
    GRANTS,
    LANE_BINDERS,
    SYNONYMS,
    Operator,
    SortSignature,
    checked_width,
    operators,
    sort_name,
)
from .trampoline import Call, run
from .written import Formula, application

_LITERAL = re.compile("#(?:x([0-9a-f]+)|b([01]+))")
_NUMBER = re.compile("-?(?:[0-9]{1,20}|0x[0-9a-f]{1,16})")
_BEYOND_QF_BV = ("forall", "exists", "lambda", "match", "as", "bv2int", "bv2nat", "ubv_to_int")

Scope = dict[str, Formula | None]


@dataclass(frozen=True, eq=False)
class DefinedFunction:
    """A `define-fun` with parameters; its body is the last item of `definition`."""

    parameters: dict[str, int]
    sort: int
    definition: Group
    source: SpecText


class Expander:
    """Holds the names of one spec. A user's names are case-sensitive, and come first."""

    def __init__(self, isa: Isa, source: SpecText) -> None:
        self.isa, self.source = isa, source
        self.constants: dict[str, Formula] = {}
        self.functions: dict[str, DefinedFunction] = {}
        self.operators = operators(isa.word)
        self.vectors: set[Location] = set()  # the vector registers that were named
        self._predeclared = predeclared(isa)
        self._called: set[str] = set()  # built-in functions, as they were spelt
        self._known: dict[object, Formula] = {}  # literals and calls seen before
        self._expansion = 0
        self._depth = 0  # of calls being expanded
        self._only_checking = False

    def formula(self, expression: Expression, within: Group, sort: int | None = None) -> Formula:
        return run(self._sorted(expression, within, {}, sort))

    def define(self, name: str, meaning: Formula | DefinedFunction, within: Group) -> None:
        if isinstance(meaning, DefinedFunction):
            self._check(meaning)
        if known := self._predeclared.get(name.upper()):
            if isinstance(meaning, Formula) and meaning.term is known.term:
                return
            cause = "is predeclared and cannot be defined; say what it ends as with assert"
        elif name in self.constants or name in self.functions:
            cause = "is defined twice"
        elif name in self._called:
            cause = "is defined after its built-in meaning was used"
        elif name[0] in '0123456789#":':
            cause = "is not a name"
        elif isinstance(meaning, DefinedFunction):
            self.functions[name] = meaning
            return
        else:
            self.constants[name] = meaning
            return
        raise self.source.error(f"{shown(name)} {cause}", within)

    def _check(self, function: DefinedFunction) -> None:
        """Find the errors in a body, without expanding the calls in it."""
        scope: Scope = {name: _some(sort) for name, sort in function.parameters.items()}
        self._only_checking = True
        run(self._sorted(function.definition[-1], function.definition, scope, function.sort))
        self._only_checking = False

    def _sorted(
        self, expression: Expression, within: Group, scope: Scope, sort: int | None
    ) -> Call[Formula]:
        found = yield self._any(expression, within, scope)
        if sort not in (None, found.term.width):
            sorts = f"is {sort_name(found.term.width)}, but must be {sort_name(sort or 0)}"
            raise self.source.error(f"{shown(expression)} {sorts}", within)
        return found

    def _any(self, expression: Expression, within: Group, scope: Scope) -> Call[Formula]:
        if isinstance(expression, str):
            return scope.get(expression) or self._atom(expression, within, scope)
        group, name = expression, head(expression)
        if self._depth:
            self._charge(len(group), group)
        if name == "let":
            return (yield self._let(group, scope))
        if name in LANE_BINDERS and group[0] not in self.functions:
            return (yield self._by_lanes(group, scope))
        if name == "!":
            return (yield self._annotated(group, scope))
        if name == "_":
            return self._decimal_literal(group)
        if not group or name in _BEYOND_QF_BV or head(group[0]) in _BEYOND_QF_BV:
            raise self.source.error(f"{shown(group)} is not a term of QF_BV", group)
        built_in = None if name and group[0] in self.functions else self.operators.get(name)
        if built_in and built_in.indices:
            raise self.source.error(f"write ((_ {name}{' N' * built_in.indices}) TERM)", group)
        args: list[Formula] = []
        for item in group[1:]:
            if not isinstance(item, str):
                args.append((yield self._any(item, group, scope)))
            elif name in GRANTS and len(args) == 1 and (size := numeral(item)) is not None:
                args.append(Formula(const(size, size.bit_length() + 1)))
            else:
                args.append(scope.get(item) or self._atom(item, group, scope))
        if name and (function := self.functions.get(str(group[0]))):
            return (yield self._call(function, args, group))
        return self._built_in(group, args)

    def _atom(self, name: str, within: Group, scope: Scope) -> Formula:
        found = self.constants.get(name) or self._predeclared.get(name.upper())
        if found := found or self._known.get(name):
            return found
        if name not in self.functions and (vector := vector_names(self.isa).get(name.upper())):
            self.vectors.add(vector[0])
            self._called.add(name)
            return vector[1]
        if literal := _LITERAL.fullmatch(name.lower()):
            digits, bits = (literal[1], 4) if literal[1] else (literal[2], 1)
            return self._literal(name, int(digits, 1 << bits), bits * len(digits), within)
        if _NUMBER.fullmatch(name.lower()):
            word = self.isa.word
            value = int(name, 16 if "x" in name.lower() else 10) % (1 << word)
            cause = f"{name} has no width: write #x{value:0{word // 4}x} or (_ bv{value} {word})"
            raise self.source.error(cause, within, name)
        if name in self.functions or name.lower() in self.operators:
            raise self.source.error(f"{shown(name)} needs arguments", within, name)
        known = [
            *self._predeclared,
            *vector_names(self.isa),
            *self.constants,
            *filter(scope.get, scope),
        ]
        hint = suggestion(re.sub("[`\xb4]", "'", name), known)
        if name in ("#", "//", "/*", "--"):
            hint = "; a comment starts with ;"
        line = self.source.line(within, name)
        raise ForeignName(f"unknown name {shown(name)}{hint}", self.source.file, line)

    def _decimal_literal(self, group: Group) -> Formula:
        if len(group) == 3 and keyword(group[1]).startswith("bv"):
            value, width = numeral(keyword(group[1])[2:]), numeral(group[2])
            if value is not None and width is not None:
                return self._literal((value, width), value, width, group)
        raise self.source.error(f"{shown(group)} is not a constant such as (_ bv5 32)", group)

    def _literal(self, key: object, value: int, width: int, within: Group) -> Formula:
        if key not in self._known:
            with self.source.blaming(within):
                if value >> checked_width(width):
                    raise InputError(f"{shown(within)} does not fit in {width} bits")
            self._known[key] = Formula(const(value, width))
        return self._known[key]

    def _let(self, group: Group, scope: Scope) -> Call[Formula]:
        if len(group) != 3:
            raise self.source.error("let takes a list of bindings and one term", group)
        if self._depth:
            self._charge(len(group[1]), group)
        bound: Scope = {}
        for name, expression in self.source.pairs(group[1], group, "a term").items():
            bound[name] = yield self._any(expression, group, scope)
        return (yield self._body(group, scope, bound))

    def _body(self, group: Group, scope: Scope, bound: Scope) -> Call[Formula]:
        shadowed = {name: scope.get(name) for name in bound}
        scope |= bound
        found = yield self._any(group[-1], group, scope)
        scope |= shadowed
        return found

    def _by_lanes(self, group: Group, scope: Scope) -> Call[Formula]:
        """Expand a body once for each lane. All vectors have as many lanes as the first one."""
        kind = head(group)
        if len(group) != 4 or not (width := numeral(group[1])) or not group[2]:
            raise self.source.error(f"write ({kind} WIDTH ((NAME VECTOR) ...) TERM)", group)
        columns: dict[str, list[Formula]] = {}
        count = 0
        for name, expression in self.source.pairs(group[2], group, "a vector").items():
            vector = yield self._any(expression, group, scope)
            bits = vector.term.width
            if not bits or bits % (count or width):
                wanted = f"{count} lanes" if count else f"lanes of {width} bits"
                cause = (
                    f"{shown(expression)} is {sort_name(bits)}, and cannot be split into {wanted}"
                )
                raise self.source.error(cause, group)
            count = count or bits // width
            self._charge(count, group)
            columns[name] = [
                Formula(x, "lane", [vector]) for x in lanes(vector.term, bits // count)
            ]
        results = []
        self._depth += 1
        for row in zip(*columns.values(), strict=True):
            results.append((yield self._body(group, scope, dict(zip(columns, row, strict=True)))))
        self._depth -= 1
        terms, sort = [each.term for each in results], results[0].term.width
        with self.source.blaming(group):
            if not sort or (kind == "every-lane" and sort != BOOL):
                raise InputError(f"the body of {kind} cannot be {sort_name(sort)}")
            checked_width(sort * count)
            term = from_lanes(terms) if kind == "lanewise" else all_of(terms)
            return application(kind, results, term)

    def _annotated(self, group: Group, scope: Scope) -> Call[Formula]:
        if len(group) < 3 or not keyword(group[2]).startswith(":"):
            raise self.source.error("! takes one term and attributes such as :named", group)
        found = yield self._any(group[1], group, scope)
        for attribute, name in pairwise(group[2:]):
            in_body = self._depth or self._only_checking
            if keyword(attribute) == ":named" and isinstance(name, str) and not in_body:
                self.define(name, found, group)
        return found

    def _call(
        self, function: DefinedFunction, args: Sequence[Formula], group: Group
    ) -> Call[Formula]:
        key = function, *args
        if known := self._known.get(key):
            return known
        with self.source.blaming(group):
            signature = SortSignature(tuple(function.parameters.values()))
            signature.check(shown(group[0]), [arg.term.width for arg in args])
        if self._only_checking:
            return _some(function.sort)
        scope: Scope = dict(zip(function.parameters, args, strict=True))
        caller, self.source = self.source, function.source
        self._depth += 1
        found = yield self._any(function.definition[-1], function.definition, scope)
        self._depth -= 1
        self._known[key], self.source = found, caller
        return found

    def _built_in(self, group: Group, args: Sequence[Formula]) -> Formula:
        spelt, indices = group[0], []
        if head(spelt) == "_" and len(spelt) > 2:
            spelt, indices = spelt[1], [numeral(index) for index in spelt[2:]]
        name = keyword(spelt)
        name = SYNONYMS.get(name, name)
        self._called.add(str(spelt) if name else name)
        key = name, *indices, *args
        if known := self._known.get(key):
            return known
        if name == "distinct":
            self._charge(len(args) * (len(args) - 1) // 2 - 1, group)
        try:
            if not (operator := self.operator(name)):
                raise InputError(self._not_a_function(spelt))
            if len(indices) != operator.indices or None in indices:
                form = f"(_ {name}{' N' * operator.indices})" if operator.indices else name
                raise InputError(f"write {form} for {shown(group[0])}")
            terms = [arg.term for arg in args]
            operator.signature.check(name, [term.width for term in terms])
            found = self._known[key] = application(name, args, operator.build(*indices, *terms))
        except InputError as error:
            raise self.source.error(error.cause, group) from None
        found.group = found.group or (None if self._depth or not found.args else group)
        return found

    def operator(self, name: str) -> Operator | None:
        """Return a built-in function, or one of the unknown ones that the target's vectors use."""
        if name in self.operators or not self.isa.vectors:
            return self.operators.get(name)
        self.isa.vector_forms()
        function = FUNCTIONS.get(name)
        return Operator(SortSignature(function.widths), function) if function else None

    def _not_a_function(self, spelt: Expression) -> str:
        name = shown(spelt)
        if not keyword(spelt) or name in self.constants or name.upper() in self._predeclared:
            return f"{name} is not a function: it has a pair of parentheses too many"
        usual = {"+": "bvadd", "-": "bvsub", "*": "bvmul", "<": "bvult", ">": "bvugt", "==": "="}
        usual |= {"<=": "bvule", ">=": "bvuge", "&": "bvand", "^": "bvxor", "!=": "distinct"}
        usual |= {"load": f"load{self.isa.word}"}
        known = [*self.operators, *LANE_BINDERS, *FUNCTIONS, *self.functions]
        return f"unknown function {name}{suggestion(usual.get(name, name), known)}"

    def _charge(self, operands: int, group: Group) -> None:
        self._expansion += operands
        if self._expansion > MOST_EXPANSION:
            cause = f"the spec expands past the limit of {MOST_EXPANSION:,} operands"
            raise self.source.error(cause, group)


def _some(sort: int) -> Formula:
    """Return a placeholder for any value of a sort."""
    return Formula(var("parameter", sort))
