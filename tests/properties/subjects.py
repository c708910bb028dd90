"""Random code with random options, and what those options mean, worked out apart from mcsynth."""

from dataclasses import dataclass, field, replace

from properties import programs
from properties.oracles import differences, endings, fits, runnable

from mcsynth.api.code import GivenCode
from mcsynth.api.context import spec_of_code
from mcsynth.errors import InputError
from mcsynth.machine import Code, Isa, Location, Program
from mcsynth.machine.jumps import format_program
from mcsynth.search.bounds.requirements import observe
from mcsynth.spec import Spec, lift
from mcsynth.term import TRUE


@dataclass
class Options:
    """`given` are keywords of the API; the rest is what they should come to."""

    given: dict
    free: list[Location] = field(default_factory=list)
    bounds: dict[Location, int] = field(default_factory=dict)  # assumed: each is at most so much


def options(random, isa):
    data, pointers = programs.roles(isa)
    parts = [each for each in isa.parts if each.whole in data]
    some = random.sample(data, random.randrange(4)) + random.sample(parts, len(parts[:1]))
    some = some[: len(some) - (random.random() < 0.7)]
    some += random.choice(([], isa.status_flags, isa.status_flags, isa.status_flags[1:]))
    drawn, names = Options({"isa": isa.name}), [each.name.lower() for each in some]
    match random.randrange(6):
        case 0:
            abi = drawn.given["abi"] = random.choice([each.name for each in isa.conventions])
            drawn.free = list(isa.convention(abi).scratch)
        case 1:
            drawn.given["live_out"] = [*names, *(each.name for each in pointers)]
            live = {each.whole for each in (*some, *pointers)}
            drawn.free = [at for at in (*isa.registers, *isa.status_flags) if at not in live]
            partly = (each for each in some if each.parent and each.parent not in some)
            drawn.free += [_Rest(each.whole, each.whole.mask & ~each.mask) for each in partly]
        case _:
            drawn.given["scratch"], drawn.free = names, some
    if random.random() < 0.25:
        register, most = random.choice(data), random.choice((0, 1, 31, 255, 2**31 - 1))
        drawn.given["pre"] = f"(bvule {register.name} (_ bv{most} {isa.word}))"
        drawn.bounds[register] = most
    if random.random() < 0.15:
        drawn.given["stack_scratch"] = random.choice((8, 16))
    return drawn


@dataclass
class _Rest:
    """The bits of a register beside a part of it."""

    whole: Location
    mask: int


def bounded_states(random, isa, drawn, count):
    states = programs.states(random, isa, count)
    for state in states:
        state.values |= {at.initial: state.value(at.initial) & m for at, m in drawn.bounds.items()}
    return states


@dataclass
class Subject:
    isa: Isa
    program: Program
    code: Code
    options: Options
    spec: Spec  # as the commands make it

    def __repr__(self):
        return f"{text_of(self.isa, self.program, 'intel')!r} {self.options.given}"

    def as_input(self, random):
        syntax = random.choice(("intel", "att", *[None] * (not self.code.relocations)))
        return text_of(self.isa, self.program, syntax) if syntax else self.code.data

    def runs(self, random, count):
        """Observations, each with how the code ends. Only a real fault or a stray access is left
        out, so a precondition that is too strong shows."""
        isa, drawn = self.isa, self.options
        states = bounded_states(random, isa, drawn, count)
        if self.spec.temporaries:  # it is assumed that nothing else is there
            states = [each.state for each in observe(self.spec, states)]
        spec = lift(isa, self.program, pre=self._pre)
        if isa.name != "aarch64" or "[sp" not in repr(self):  # Unicorn allows a misaligned stack
            spec = replace(spec, pre=TRUE)
        seen = runnable(spec, states)
        [ends] = endings(isa, [self.code], seen)
        pairs = zip(seen, ends, strict=True)
        return [(self._freed(each), end) for each, end in pairs if end and not end.signal]

    @property
    def _pre(self):
        return self.spec.pre if self.options.bounds else TRUE

    def _freed(self, seen):
        care = dict(zip(self.isa.locations, seen.care, strict=True))
        for each in self.options.free:
            care[each.whole] &= ~each.mask
        free = list(seen.free)
        if self.spec.temporaries:
            [granted] = observe(self.spec, [seen.state])
            start, size = granted.free[-1]
            top = seen.state.value(self.isa.stack_pointer.initial) - self.spec.red_zone
            assert self.spec.has_red_zone or self.options.given.get("abi") == "win64"
            assert size == self.options.given["stack_scratch"]
            assert start + size <= top or len(set(self.spec.stack_values)) > 2
            free.append((start, size))
        return replace(seen, care=list(care.values()), free=free)

    def differing(self, runs, codes):
        """For each code, where it first ends otherwise than this does, if anywhere."""
        runs = [run for run in runs if fits(self.isa, (at for at, _ in run[0].free))]
        for ends in endings(self.isa, codes, [seen for seen, _ in runs]):
            pairs = zip(runs, ends, strict=True)
            found = (differences(self.isa, *run, end) for run, end in pairs if end)
            yield next(filter(None, found), [])


def text_of(isa, program, syntax):
    return "\n".join(format_program(isa, program, syntax)) + "\n"


def subject(random, isa, length, jumps=False):
    while True:
        drawn, program = options(random, isa), programs.program(random, isa, length, jumps)
        try:
            if isa.flow and random.random() < 0.2:
                program = programs.with_symbols(random, isa, program)
            code = isa.codec.encode(program)
            snippet = isa.codec.decode(code)
            spec, _ = spec_of_code(GivenCode("code", isa, snippet), drawn.given)
        except InputError:
            continue
        return Subject(isa, snippet.program, code, drawn, spec)
