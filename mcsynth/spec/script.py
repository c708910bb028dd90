"""The commands of a spec file. None of them reaches a solver or a file."""

from dataclasses import dataclass

from ..errors import InputError, suggestion
from ..machine import Isa
from ..term import symbol
from .expander import DefinedFunction, Expander
from .names import (
    SYMBOL_MARK,
    ForeignName,
    objection,
    one_slip_from,
    predeclared,
    target_with_vector,
    vector_names,
)
from .syntax import Expression, Group, SpecText, head, keyword, numeral, shown, unquoted
from .theory import (
    BOOL,
    GRANTS,
    LANE_BINDERS,
    MEMORY,
    SYNONYMS,
    VECTOR_WIDTHS,
    checked_width,
    sort_name,
)
from .written import Formula

_SETTINGS = (
    "isa",
    "scratch",
    "live-out",
    "accesses",
    "features",
    "red-zone",
    "upper-bits",
    "expect-cost",
    "expect-status",
)
# Other keys are passed over, but these would be taken for settings.
_ELSEWHERE = {
    **dict.fromkeys(("arch", "target"), "use :isa"),
    **dict.fromkeys(("clobber", "clobbers", "dead"), "use :scratch"),
    **dict.fromkeys(("pre", "assume"), "write (define-fun pre () Bool TERM)"),
    **{key: f"use --{key}" for key in ("abi", "cost", "stack-scratch", "max-bytes", "max-cost")},
}
_LISTS = ("scratch", "live-out", "features")
# These only ask a solver to talk, so leaving them out loses nothing of the spec.
_SILENT = ("set-info", "set-logic", "check-sat", "echo", "exit")
_SILENT_OPTIONS = (":produce-", ":print-", ":incremental", ":model", ":pp.")
_FORMS = {
    "assert": "(assert TERM)",
    "declare-const": "(declare-const NAME SORT)",
    "declare-fun": "(declare-fun NAME () SORT)",
    "define-const": "(define-const NAME SORT TERM)",
    "define-fun": "(define-fun NAME (PARAMETERS) SORT TERM)",
    "define-sort": "(define-sort NAME () SORT)",
}


@dataclass(frozen=True, slots=True)
class Assertion:
    """A formula, and the command that it stands in."""

    formula: Formula
    source: SpecText
    command: Group

    def error(self, cause: str) -> InputError:
        return self.source.error(cause, self.command)


def read_info(source: SpecText) -> dict[str, str]:
    """The `set-info` values, keyed without the colon. Lists that are set twice add up."""
    info: dict[str, str] = {}
    for command in source.top:
        if isinstance(command, str) or head(command) != "set-info":
            continue
        if len(command) < 2 or not keyword(command[1]).startswith(":"):
            raise source.error("write (set-info :KEY VALUE)", command)
        key = keyword(command[1])[1:]
        atoms = [each for item in command[2:] for each in ([item] if keyword(item) else item)]
        value = " ".join(unquoted(each) if isinstance(each, str) else shown(each) for each in atoms)
        if key not in _SETTINGS and (meant := one_slip_from(key, _SETTINGS)):
            raise source.error(f"unknown key :{shown(key)}; did you mean :{meant}?", command)
        if key in _ELSEWHERE:
            raise source.error(f":{key} is no setting; {_ELSEWHERE[key]}", command)
        if key == "accesses" and value not in ("written", "granted"):
            raise source.error(':accesses is "written" or "granted"', command)
        if key == "red-zone" and value not in ("true", "false"):
            raise source.error(":red-zone is true or false", command)
        if key == "upper-bits" and value not in ("free", "kept", "cleared"):
            raise source.error(":upper-bits is free, kept or cleared", command)
        if key in _LISTS and key in info:
            value = f"{info[key]} {value}"
        elif key in _SETTINGS and info.get(key, value) != value:
            raise source.error(f":{key} is set twice", command)
        info[key] = value
    return info


class Script:
    """Runs declarations and definitions, and keeps what they declare."""

    def __init__(self, isa: Isa, source: SpecText) -> None:
        self.isa = isa
        self.expander = Expander(isa, source)
        self.definitions: dict[str, Assertion] = {}  # those without parameters
        self._sorts: dict[str, int] = {}

    def statements(self, source: SpecText, sort: int | None = BOOL) -> list[Assertion]:
        """What `source` asserts. A bare term, as z3py prints one, counts as asserted."""
        self.expander.source = source
        found, ended = [], False
        for item in source.top:
            name, command = head(item), item if isinstance(item, Group) else source.top
            if name in _SILENT or name.startswith("get-"):
                ended |= name == "exit"
                _refuse_hidden_commands(source, command)
            elif ended:
                raise source.error(f"{shown(item)} stands after (exit)", command)
            elif name == "set-option":
                if len(command) != 3 or not keyword(command[1]).startswith(_SILENT_OPTIONS):
                    raise source.error(f"a spec cannot set solver options: {shown(item)}", command)
                _refuse_hidden_commands(source, command)
            elif name in _FORMS and len(command) != len(_FORMS[name].split()):
                raise source.error(f"write {_FORMS[name]}", command)
            elif name in _FORMS and name != "assert":
                with source.blaming(command):
                    self._introduce(name, command, source)
            elif name == "assert" or self._starts_term(item):
                term = command[1] if name == "assert" else item
                found.append(Assertion(self.expander.formula(term, command, sort), source, command))
            else:
                hint = suggestion(name, [*_FORMS, *_SILENT]) if name != "check-sat-assuming" else ""
                raise source.error(f"{shown(command[0])} is not a command of specs{hint}", command)
        return found

    def _starts_term(self, item: Expression) -> bool:
        name = head(item)
        known = name in self.expander.operators or name in SYNONYMS
        return (
            known
            or name in ("", "let", "!", "_", *LANE_BINDERS)
            or item[0] in self.expander.functions
        )

    def _introduce(self, kind: str, command: Group, source: SpecText) -> None:
        name = command[1]
        parameters = Group() if kind.endswith("const") else command[2]
        if not isinstance(name, str) or isinstance(parameters, str):
            raise InputError(f"write {_FORMS[kind]}")
        if name.lower() in GRANTS:
            return  # given a meaning for the sake of a plain solver
        if kind == "define-sort":
            self._sorts[name] = self._sort(command[-1])
        elif kind.startswith("declare"):
            self._declare(name, [self._sort(each) for each in parameters], command)
        elif parameters:
            if name.lower() == "pre":
                raise InputError("pre takes no parameters: write (define-fun pre () Bool TERM)")
            pairs = source.pairs(parameters, command, "a sort")
            sorts = {parameter: self._sort(sort) for parameter, sort in pairs.items()}
            function = DefinedFunction(sorts, self._sort(command[-2]), command, source)
            self.expander.define(name, function, command)
        else:
            formula = self.expander.formula(command[-1], command, self._sort(command[-2]))
            self.expander.define(name, formula, command)
            self.definitions[name] = Assertion(formula, source, command)

    def _declare(self, name: str, parameters: list[int], command: Group) -> None:
        sort, known = self._sort(command[-1]), predeclared(self.isa).get(name.upper())
        if parameters:
            if not (operator := self.expander.operator(name.lower())):
                raise InputError(f"{shown(name)} has no body: give it one with define-fun")
            operator.signature.check(name, parameters)
        elif known:
            if known.term.width != sort:
                sorts = f"{sort_name(known.term.width)} on {self.isa.name}, not {sort_name(sort)}"
                raise ForeignName(f"{name} is {sorts}")
        elif (vector := vector_names(self.isa).get(name.upper())) and vector[0].width == sort:
            pass
        elif vector and name.endswith("'"):
            raise InputError(f"{name} is {sort_name(vector[0].width)}, not {sort_name(sort)}")
        elif not vector and sort in VECTOR_WIDTHS and (owner := target_with_vector(name)):
            raise ForeignName(f"{name} is a register of {owner}")
        elif name.lower() == "pre":
            raise InputError("pre needs a body: write (define-fun pre () Bool TERM)")
        elif sort == MEMORY:
            raise InputError(f"the only arrays are Mem and Mem', not {shown(name)}")
        elif doubt := objection(name, self.isa):
            raise ForeignName(f"cannot declare {shown(name)}: {doubt}")
        else:
            unknown = symbol(name.removeprefix(SYMBOL_MARK) or name, sort)
            if getattr(self.expander.constants.get(name), "term", None) is not unknown:
                self.expander.define(name, Formula(unknown), command)

    def _sort(self, sort: Expression) -> int:
        if head(sort) == "array" and len(sort) == 3:
            if (self._scalar_sort(sort[1]), self._scalar_sort(sort[2])) == (self.isa.word, 8):
                return MEMORY
            word = f"(_ BitVec {self.isa.word})"
            raise ForeignName(f"memory on {self.isa.name} is (Array {word} (_ BitVec 8))")
        return self._scalar_sort(sort)

    def _scalar_sort(self, sort: Expression) -> int:
        if isinstance(sort, str) and sort in self._sorts:
            return self._sorts[sort]
        if keyword(sort) == "bool":
            return BOOL
        is_bits = head(sort) == "_" and len(sort) == 3 and keyword(sort[1]) == "bitvec"
        if is_bits and (width := numeral(sort[2])) is not None:
            return checked_width(width)
        raise InputError(f"unknown sort {shown(sort)}; there are Bool and (_ BitVec N)")


def _refuse_hidden_commands(source: SpecText, command: Group) -> None:
    """A misplaced parenthesis must not hide an assertion in a command that is passed over."""
    for item in command:
        if head(item) in _FORMS:
            raise source.error(f"{shown(item)} stands inside {head(command)}", command)
