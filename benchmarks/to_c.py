"""A spec's result as a C function, and the instructions that a compiler makes of it.

Shifts and divisions are C's own, unguarded, as a programmer would write them. That can only
favour the compiler.
"""

import re
import subprocess
from collections.abc import Sequence

from mcsynth.machine import Location
from mcsynth.spec import Spec
from mcsynth.term import Term, leaves, subterms
from mcsynth.term import operators as ops

# a, b and c are the arguments; sa and sb the first two, read as signed.
_EXPRESSIONS = {
    ops.NOT: "~{a}",
    ops.AND: "{a} & {b}",
    ops.OR: "{a} | {b}",
    ops.XOR: "{a} ^ {b}",
    ops.ADD: "{a} + {b}",
    ops.SUB: "{a} - {b}",
    ops.MUL: "{a} * {b}",
    ops.UDIV: "{a} / {b}",
    ops.UREM: "{a} % {b}",
    ops.SDIV: "{sa} / {sb}",
    ops.SREM: "{sa} % {sb}",
    ops.SHL: "{a} << {b}",
    ops.LSHR: "{a} >> {b}",
    ops.ASHR: "{sa} >> {b}",
    ops.EQ: "{a} == {b}",
    ops.ULT: "{a} < {b}",
    ops.SLT: "{sa} < {sb}",
    ops.ITE: "{a} ? {b} : {c}",
    ops.CONCAT: "({type}){a} << {last_width} | {b}",
    ops.SEXT: "{sa}",
    ops.EXTRACT: "{a} >> {low}",
}
_TYPES = {32: "int", 64: "long long", 128: "__int128"}
# Nothing but the function's own work: no frame, no landing pad, no alignment.
_BARE = "-fomit-frame-pointer -fno-pic -fno-asynchronous-unwind-tables -fno-stack-protector"


def result_of(spec: Spec) -> tuple[Location, Term]:
    """The one register that a spec changes, and its new value."""
    goals = spec.goals.items()
    [result] = [(at, g.value) for at, g in goals if not g.is_free and g.value is not at.initial]
    return result


def to_c(spec: Spec, arguments: Sequence[str], attribute: str = "") -> str:
    """The function `f` of the target's words. `arguments` names the registers that carry them.

    Inputs in other registers become further arguments. `attribute` sets a calling convention.
    """
    _, result = result_of(spec)
    inputs = [place.initial for place in spec.isa.named(arguments)]
    inputs += [leaf for leaf in leaves([result, spec.pre]) if leaf not in inputs]
    names = {leaf: leaf.name.lower() for leaf in inputs}
    word = _type(spec.isa.word)
    parameters = ", ".join(f"{word} {name}" for name in names.values())
    lines = []
    for term in subterms([spec.pre, result], known=set(names)):
        names[term] = f"t{len(lines)}"
        lines.append(f"{_type(term.width)} {names[term]} = {_expression(term, names)};")
        if term is spec.pre:
            lines.append(f"if (!{names[term]}) __builtin_unreachable();")
    body = "".join(f"    {line}\n" for line in [*lines, f"return {names[result]};"])
    return f"{attribute} {word} f({parameters}) {{\n{body}}}\n".lstrip()


def compiled(source: str, command: Sequence[str], returns: str = "ret") -> list[str]:
    """The instructions that a compiler's `command` gives, but for the returns."""
    assembly = subprocess.run(
        [*command, *_BARE.split(), "-S", "-o-", "-xc", "-"],
        input=source,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    lines = [re.split(r"//|#(?![-\d])", line)[0].split() for line in assembly.splitlines()]
    code = [words for words in lines if words and words[0][0] != "." and words[0][-1] != ":"]
    return [" ".join(words) for words in code if not words[0].startswith(returns)]


def _container(width: int) -> int:
    return min(bits for bits in _TYPES if bits >= width)


def _type(width: int, sign: str = "unsigned") -> str:
    return f"{sign} {_TYPES[_container(width)]}"


def _literal(value: int, width: int) -> str:
    high = f"({_type(width)}){value >> 64:#x}u << 64 | " if value >> 64 else ""
    return f"({high}{value % (1 << 64):#x}u)"


def _signed(term: Term, name: str) -> str:
    spare, signed = _container(term.width) - term.width, _type(term.width, "signed")
    return f"(({signed})({name} << {spare}) >> {spare})" if spare else f"({signed}){name}"


def _expression(term: Term, names: dict[Term, str]) -> str:
    if term.is_const:
        return _literal(term.value, term.width)
    if term.op is ops.NOT and term.width == 1:
        return f"!{names[term.args[0]]}"
    fields = {"type": _type(term.width), "low": term.value, "last_width": term.args[-1].width}
    for letter, arg in zip("abc", term.args, strict=False):
        fields |= {letter: names[arg], f"s{letter}": _signed(arg, names[arg])}
    text = _EXPRESSIONS[term.op].format(**fields)
    whole = term.width == _container(term.width) or term.op in ops.COMPARISONS
    return text if whole else f"({text}) & {_literal(term.ones, term.width)}"
