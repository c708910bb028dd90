"""Other names for instructions with certain operands, which are read and printed."""

from collections.abc import Iterator, Sequence

from .conditions import ALWAYS, CONDITIONS

Statement = Sequence[str]  # a mnemonic and its operands

# A letter stands for an operand, * for all the rest, and ! for the opposite of a condition.
_ALIASES = {
    "cmp *": "subs zr *",
    "cmn *": "adds zr *",
    "tst *": "ands zr *",
    "neg d *": "sub d zr *",
    "negs d *": "subs d zr *",
    "ngc d *": "sbc d zr *",
    "ngcs d *": "sbcs d zr *",
    "mvn d *": "orn d zr *",
    "mul d a b": "madd d a b zr",
    "mneg d a b": "msub d a b zr",
    "smull d a b": "smaddl d a b zr",
    "umull d a b": "umaddl d a b zr",
    "smnegl d a b": "smsubl d a b zr",
    "umnegl d a b": "umsubl d a b zr",
    "cset d c": "csinc d zr zr !c",
    "csetm d c": "csinv d zr zr !c",
    "cinc d a c": "csinc d a a !c",
    "cinv d a c": "csinv d a a !c",
    "cneg d a c": "csneg d a a !c",
}
# These are only read. A w before a letter takes the lower half of the register.
_SPELLINGS = {
    "bfc d *": "bfi d zr *",
    "uxtb d a": "uxtb wd a",
    "uxth d a": "uxth wd a",
    "uxtw d a": "mov wd a",
    "rev64 d a": "rev d a",
    "mov d a b": "orr d zr a b",
}
_OPPOSITES = {name: CONDITIONS[code ^ 1] for code, name in enumerate(CONDITIONS[:ALWAYS])}

_READ = [(alias.split(), basic.split()) for alias, basic in (_ALIASES | _SPELLINGS).items()]
_PRINTED = [(basic.split(), alias.split()) for alias, basic in _ALIASES.items()]

MNEMONICS = frozenset(alias[0] for alias, _ in _READ)


def expanded(statement: Statement) -> Statement:
    return next(_rewritten(statement, _READ), statement)


def abbreviated(statement: Statement) -> Statement:
    return next(_rewritten(statement, _PRINTED), statement)


def _rewritten(
    statement: Statement, rules: list[tuple[list[str], list[str]]]
) -> Iterator[Statement]:
    mnemonic, *operands = statement
    for (old, *pattern), (new, *result) in rules:
        if old == mnemonic and (bound := _bound(pattern, operands)):
            bound["zr"] = ["wzr" if operands[0].lower().startswith("w") else "xzr"]
            bound["wd"] = [each.lower().replace("x", "w") for each in bound.get("d", ())]
            if all(name in bound for name in result):
                yield [new, *(operand for name in result for operand in bound[name])]


def _bound(pattern: list[str], operands: list[str]) -> dict[str, list[str]] | None:
    bound = {}
    if pattern[-1] == "*":
        pattern, bound["*"] = pattern[:-1], operands[len(pattern) - 1 :]
        operands = operands[: len(pattern)]
    if len(pattern) != len(operands) or bound.get("*") == []:
        return None
    for name, operand in zip(pattern, operands, strict=True):
        if bound.setdefault(name, [operand]) != [operand] or (name == "zr" and operand[1:] != "zr"):
            return None
        if name in ("c", "!c") and operand in _OPPOSITES:
            bound["!c" if name == "c" else "c"] = [_OPPOSITES[operand]]
    return bound
