"""Random programs that use few registers and nearby addresses, so that their steps interact."""

from dataclasses import replace
from functools import cache
from itertools import groupby

from instances import instance, operand, state_for
from processor import ARENA, has_feature
from properties.oracles import SYMBOLS

from mcsynth.machine import Address, Instruction, MemoryKind, RegisterKind
from mcsynth.machine.jumps import format_program, jump
from mcsynth.term import const, symbol


@cache
def roles(isa):
    """The registers that hold data, and those that hold addresses."""
    words = [each for each in isa.registers if each is not isa.stack_pointer]
    return words[:4], [*words[4:6], isa.stack_pointer]


@cache
def _forms_by_mnemonic(isa):
    usable = sorted((form for form in isa.forms if has_feature(form.feature)), key=_family)
    return [list(forms) for _, forms in groupby(usable, _family)]


def _family(form):
    """Conditions count as one mnemonic, or they would crowd out the rest."""
    name = form.family.name.partition(".")[0] if hasattr(form, "family") else form.mnemonic
    return next((stem for stem in ("cmov", "set") if name.startswith(stem)), name)


def _near(random, isa, kind):
    data, pointers = roles(isa)
    if isinstance(kind, RegisterKind):
        return random.choice([each for each in kind.choices if each.whole in data] or kind.choices)
    if isinstance(kind, MemoryKind) and kind.width and kind.displacement.bits:
        distance = const(random.choice((0, 0, 4, 4, 8, -4, 1, 2)), kind.displacement.width)
        if kind.displacement.fits(distance.value):
            return Address(kind.width, distance, random.choice(pointers))
    if isinstance(kind, MemoryKind) and None not in (*kind.bases, *kind.indexes):
        indexes = [each for each in kind.indexes if each.whole in data]
        near = {"base": random.choice(pointers), "index": random.choice(indexes)}
        return replace(operand(random, kind), **near)
    return operand(random, kind)


def instruction(random, isa):
    form = random.choice(random.choice(_forms_by_mnemonic(isa)))
    if random.random() < 0.05:
        return instance(random, form)
    return Instruction(form, tuple(_near(random, isa, kind) for kind in form.kinds))


def program(random, isa, length, jumps=False):
    steps = [instruction(random, isa) for _ in range(length)]
    if jumps and isa.branching:
        if random.random() < 0.3:  # out of order, as compilers lay code out
            always, (first, second, *rest) = isa.branching.always, steps
            return (jump(always, 2), second, jump(always, 2), first, jump(always, -4), *rest)
        for _ in range(random.randint(1, 2)):
            at, test = random.randrange(len(steps)), random.choice(list(isa.branching.opposites))
            steps.insert(at, jump(test, random.randint(1, len(steps) - at)))
    return tuple(steps)


def with_symbols(random, isa, original):
    """One pointer starts as a symbol, or a symbol takes its place in addresses."""
    pointer, name = roles(isa)[1][0].name.lower(), random.choice(list(SYMBOLS))
    near = f"rip+{name}" if isa.word == 64 else name
    text = "\n".join(format_program(isa, original, "intel"))
    if isa.name == "aarch64":
        page, low = f"adrp {pointer}, {name}+4", f":lo12:{name}+4"
        return isa.codec.parse(f"{page}\nadd {pointer}, {pointer}, {low}\n{text}", "code").program
    text = random.choice(
        (
            f"lea {pointer}, [{near}+4]\n{text}",
            f"mov {pointer}, offset {name}\n{text}",
            text.replace(f"[{pointer}", f"[{near}"),
            text.replace(f"[{pointer}", f"[{name}"),
        )
    )
    return isa.codec.parse(text, "code").program


def mutant(random, isa, original):
    steps, at = list(original), random.randrange(len(original))
    old = steps[at]
    match random.randrange(6) if old.operands and not old.form.jumps else random.randrange(4):
        case 0:
            del steps[at]
        case 1:
            steps.insert(random.randrange(len(steps)), steps.pop(at))
        case 2:
            steps.insert(at, random.choice((old, instruction(random, isa))))
        case 3:
            forms = isa.branching.opposites if old.form.jumps else isa.forms
            alike = [form for form in forms if form.kinds == old.form.kinds]
            alike = [form for form in alike if has_feature(form.feature)]
            steps[at] = replace(old, form=random.choice(alike or [old.form]))
        case _:
            operands, which = list(old.operands), random.randrange(len(old.operands))
            operands[which] = _near(random, isa, old.form.kinds[which])
            steps[at] = replace(old, operands=tuple(operands))
    return tuple(steps)


def states(random, isa, count):
    """The pointers lie in the processor's arena, and often overlap."""
    found = [state_for(random, isa) for _ in range(count)]
    for state in found:
        state.values |= {symbol(name, isa.word): value for name, value in SYMBOLS.items()}
        spread = random.choice((1, 6, 100))
        for pointer in roles(isa)[1]:
            state.values[pointer.initial] = ARENA.start + 200 + random.randrange(spread)
    return found


def runs_here(program):
    return all(has_feature(each.form.feature) for each in program)
