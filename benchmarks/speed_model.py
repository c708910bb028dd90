"""The models of speed beside this processor.

python benchmarks/speed_model.py predict --count 200
python benchmarks/speed_model.py rewrites --count 200 --cpu znver5
"""

import random
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from statistics import median

import typer
from tricks import draw

import mcsynth
from mcsynth.corpus.harvest import Harvest
from mcsynth.corpus.packages import fetch_programs
from mcsynth.formats.binary import load_binary
from mcsynth.machine import Code, Control, Cost, Cpu, Isa, Program, find_isa
from mcsynth.machine.linker import link
from mcsynth.machine.liveness import written_by
from mcsynth.machine.operands import symbols_of
from mcsynth.machine.trial import PAGE
from mcsynth.measure.finalists import Unmeasurable, time_programs
from mcsynth.measure.inputs import placed_symbols, trial_of_spec
from mcsynth.measure.processor import time_in_turns
from mcsynth.spec import lift
from mcsynth.term import Valuation, leaves

X64, IA32 = find_isa("x64"), find_isa("ia32")
WITHIN, SAME = 0.15, 0.03
FEW, MANY = 200, 500  # iterations. The difference leaves out the mispredicted exit.
SPARE_PAGES = 16

app = typer.Typer()


def parse(text: str, isa: Isa = X64) -> Program:
    return isa.codec.parse(text, "benchmark").program if text else ()


def shown(program: Program, isa: Isa = X64) -> str:
    return "; ".join(map(isa.codec.format, program))


def real_windows(lengths: range, chance: random.Random) -> Iterator[Program]:
    harvest = Harvest(X64, fetch_programs(X64.name, outside=True))
    draws = (harvest.draw(lengths, chance, arithmetic=each) for each in (False, True))
    return (window.program for pair in zip(*draws, strict=False) for window in pair)


def real_loops(chance: random.Random, half: int) -> Iterator[Program]:
    """Yield the bodies of loops of one block, without their branches, from half of all shapes."""
    places, seen = [], set()
    for origin in fetch_programs(X64.name, outside=True):
        binary = load_binary(origin.path.read_bytes(), origin.path.name)
        text = next(each for each in binary.sections if each.name == ".text")
        data = binary.code_at(text.address, text.end - text.address)
        for branch in re.finditer(rb"[\x72-\x7f][\x80-\xf8]", data):
            start = branch.end() + branch[0][1] - 256
            places.append((data[start : branch.start()], text.address + start))
    for data, address in chance.sample(places, len(places)):
        try:
            body = X64.codec.decode(Code(data), address).program
        except mcsynth.InputError:
            continue
        shape = " ".join(each.form.mnemonic for each in body)
        is_straight = all(each.form.control is Control.NEXT for each in body)
        is_new = shape not in seen and zlib.crc32(shape.encode()) % 2 == half
        if is_straight and is_new and shape.endswith((" cmp", " test", " sub")):
            seen.add(shape)
            yield body


def cycles_of(body: Program, is_loop: bool, cost: Cost) -> tuple[float, float] | None:
    """Return the predicted and the measured cycles, or None if the code cannot run.

    A block is repeated with its pointers reset. A loop runs under a counter of its own.
    """
    try:
        spec = lift(X64, body)
    except mcsynth.InputError:
        return None
    symbols = placed_symbols(term for each in body for term in symbols_of(each))
    if not (trial := trial_of_spec(spec, symbols)) or trial.restored_bytes:
        return None
    if is_loop:
        used = {at for each in body for at in written_by(X64, each)} | {X64.stack_pointer}
        read = leaves([spec.memory, *(spec.goals[at].value for at in used if at in spec.goals)])
        read += leaves(each.address for each in spec.allowed)
        if not (free := [at for at in X64.registers if at not in used and at.initial not in read]):
            return None
        lap = body + parse(f"dec {free[0]}")
        predicted = cost.per_iteration(lap + parse("jne 1f\n1:"))
        near = range(-SPARE_PAGES * PAGE, SPARE_PAGES * PAGE, PAGE)
        pages = {at + step: bytes(PAGE) for at in trial.pages for step in near}
        trial = replace(trial, pages=pages | dict(trial.pages))
    else:
        resets = parse("\n".join(f"mov {at}, {trial.values[at]}" for at in trial.restored))
        predicted = cost.per_iteration(resets + body)
        trial = replace(trial, copies=200 // len(body))

    def linked(program: Program, address: int) -> bytes:
        origin = next((x for leaf, x in symbols.items() if leaf.name == "__origin"), 0)
        code = X64.codec.encode(program, address - origin)
        return link(X64, code, Valuation(symbols), address) or b"\x0f\x0b"

    def loop(iterations: int, address: int) -> bytes:
        start = linked(parse(f"mov {free[0]}, {iterations}"), address)
        start += X64.codec.padding(-(address + len(start)) % 64)
        data = linked(lap, address + len(start))
        return start + data + b"\x0f\x85" + (-len(data) - 6).to_bytes(4, "little", signed=True)

    if not is_loop:
        [measured] = time_in_turns(X64, trial, [partial(linked, body)])
        return measured and (predicted, measured.value)
    many, few = time_in_turns(X64, trial, [partial(loop, MANY), partial(loop, FEW)])
    return many and few and (predicted, (many.value - few.value) / (MANY - FEW))


@app.command()
def predict(count: int = 200, seed: int = 1, cpu: str = "native") -> None:
    """Compare the simulator with the processor, on blocks and loops of Debian's programs."""
    chance, cost, errors = random.Random(seed), Cost(X64, "speed", cpu=cpu), []
    for title, source in (
        ("blocks", real_windows(range(6, 41), chance)),
        ("loops", real_loops(chance, seed % 2)),
    ):
        own, skipped = [], 0
        while len(own) < count // 2 and (body := next(source, None)):
            if not (pair := cycles_of(body, title == "loops", cost)):
                skipped += 1
                continue
            own.append(abs(pair[0] / pair[1] - 1))
            if own[-1] > WITHIN:
                print(f"{pair[0]:.2f} predicted, {pair[1]:.2f} measured: {shown(body)}")
        errors += own
        print(f"{title}: {accuracy(own)}; {skipped} more could not run")
    print(f"all: {accuracy(errors)}")


def accuracy(errors: list[float]) -> str:
    close = sum(error <= WITHIN for error in errors)
    return f"{close} of {len(errors)} within {WITHIN:.0%}, median error {median(errors):.1%}"


def random_programs(chance: random.Random) -> Iterator[Program]:
    while True:
        yield parse("; ".join(draw(chance) for _ in range(chance.randint(2, 5))), IA32)


def verdicts(
    isa: Isa, programs: Iterator[Program], chance: random.Random, timeout: float, cpu: str | None
) -> Iterator[str]:
    """The flags are dead, and each register that is written before the last step may be."""
    for program in programs:
        early, last = (Cpu(isa).run(part).written for part in (program[:-1], program[-1:]))
        spare = (at for at in isa.registers if at in early and at not in (*last, isa.stack_pointer))
        scratch = ["flags", *(at.name for at in spare if chance.random() < 0.5)]
        options = {"isa": isa.name, "scratch": scratch, "cpu": cpu, "timeout": timeout}
        try:
            result = mcsynth.optimize(isa.codec.encode(program).data, no_cache=True, **options)
            if result.interrupted:
                return
            if result.saving <= 0:
                continue
            spec, new = lift(isa, program).with_scratch(isa.named(scratch)), result.best.program
            _, measured = time_programs(spec, program, [new])
        except (mcsynth.InputError, Unmeasurable):
            continue
        ratio = measured.after / measured.before if measured and measured.before else 1e9
        if ratio > 1 + SAME:
            print(f"{ratio:.2f} times as slow: {shown(program, isa)} => {shown(new, isa)}")
        yield "slower" if ratio > 1 + SAME else "faster" if ratio < 1 - SAME else "same"


@app.command()
def rewrites(count: int = 200, seed: int = 1, timeout: float = 0.2, cpu: str | None = None) -> None:
    """Time rewrites that the speed cost calls faster. `--cpu native` would hide the slower ones."""
    chance = random.Random(seed)
    for title, isa, programs in (
        ("real windows", X64, real_windows(range(2, 8), chance)),
        ("random programs", IA32, random_programs(chance)),
    ):
        print(
            title, dict(Counter(islice(verdicts(isa, programs, chance, timeout, cpu), count // 2)))
        )


if __name__ == "__main__":
    app()
