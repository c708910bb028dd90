"""Judges that share nothing with the prover: a processor, Unicorn, and Z3 on a spec's text."""

import re
import shutil
import subprocess
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import processor
import z3
from processor import ARENA, CODE_ADDRESS, Ending

from mcsynth.machine import ORIGIN, Code
from mcsynth.machine.emulate import emulate
from mcsynth.machine.jumps import format_program
from mcsynth.search.bounds.requirements import observe
from mcsynth.term import symbol

SYMBOLS = {"cell": ARENA.start + 202, "table": ARENA.start + 204}

_TOOLS = {
    "ia32": ("as --32", "ld -m elf_i386"),
    "x64": ("as --64", "ld"),
    "ppc32": ("powerpc-linux-gnu-as -many -mregnames", "powerpc-linux-gnu-ld"),
    "aarch64": ("aarch64-linux-gnu-as", "ld.lld --no-relax"),
}
NATIVE = ("ia32", "x64")


def has_assembler(isa):
    return all(shutil.which(tool.split()[0]) for tool in _TOOLS[isa.name])


def assembled(isa, lines):
    """What GNU as and ld make of a source file."""
    (assembler, linker), symbols = (
        _TOOLS[isa.name],
        (f"--defsym={n}={v}" for n, v in (SYMBOLS | {ORIGIN: CODE_ADDRESS}).items()),
    )
    with TemporaryDirectory() as folder:
        Path(folder, "code.s").write_text("\n".join(lines) + "\n")
        for command in (
            f"{assembler} --fatal-warnings code.s -o code.o",
            f"{linker} -e0 -Ttext={CODE_ADDRESS:#x} {' '.join(symbols)} --oformat=binary code.o",
        ):
            done = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True)
            assert not done.returncode, (done.stderr, lines)
        return Code(Path(folder, "a.out").read_bytes())


@lru_cache(64)
def _linked(isa, code):
    if not code.relocations:
        return code
    return assembled(isa, format_program(isa, isa.codec.decode(code).program, "att"))


def emulated(isa, code, state):
    if isa.name not in NATIVE:  # where `assembled` puts it
        state = replace(state, values=state.values | {symbol(ORIGIN, isa.word): CODE_ADDRESS})
        code = _linked(isa, code)
    run = emulate(isa, code, state)
    changed = run and {at: byte for at, byte in run.written.items() if byte != state.byte(at)}
    return run and Ending(run.values, changed, int(run.faulted), {})


def endings(isa, codes, observations):
    """A list for each code; on the real processor where the target has one."""
    states = [each.state for each in observations]
    if isa.name not in NATIVE:
        return [[emulated(isa, code, state) for state in states] for code in codes]
    linked = [_linked(isa, code).data for code in codes]
    ends = iter(processor.run(isa, [(data, state) for data in linked for state in states]))
    return [[next(ends) for _ in states] for _ in codes]


def strays(isa, code, seen):
    """The bytes that Unicorn sees the code access, though the spec does not allow it."""
    run = emulate(isa, code, seen.state)
    return [
        at
        for start, size, writes in (run.accesses if run else ())
        for at in range(start, start + size)
        if not seen.within(at, [*(seen.writable if writes else seen.readable), *seen.free])
    ]


def runnable(spec, states):
    """What the spec asks in those states that meet `pre` and allow nothing outside the arena."""
    return [each for each in observe(spec, states) if fits(spec.isa, each.addresses)]


def fits(isa, addresses):
    return isa.name not in NATIVE or all(at in ARENA for at in addresses)


def differences(isa, seen, wanted, got):
    """Where two endings differ, leaving out what the spec leaves free."""
    if wanted.signal or got.signal:
        return ["a fault"]
    cared = zip(isa.locations, seen.care, strict=True)
    bytes_ = {at for at, _ in wanted.changed.items() ^ got.changed.items()}
    return [at for at, care in cared if (wanted.values[at] ^ got.values[at]) & care] + [
        at for at in bytes_ if not seen.within(at, seen.free)
    ]


def accessors(word, byte_order):
    """`load32` and its kin, for a plain solver."""
    address, lines = f"(_ BitVec {word})", []
    array = f"(Array {address} (_ BitVec 8))"
    for size in 1, 2, 4, 8:
        places = [f"(bvadd a (_ bv{n} {word}))" for n in range(size)]
        places = places if byte_order == "little" else places[::-1]
        loaded, stored, sort = f"(select m {places[0]})", "m", f"(_ BitVec {8 * size})"
        for n, place in enumerate(places):
            loaded = f"(concat (select m {place}) {loaded})" if n else loaded
            stored = f"(store {stored} {place} ((_ extract {8 * n + 7} {8 * n}) v))"
        parameters = f"(m {array}) (a {address})"
        lines += [f"(define-fun load{8 * size} ({parameters}) {sort} {loaded})"]
        lines += [f"(define-fun store{8 * size} ({parameters} (v {sort})) {array} {stored})"]
    return "\n".join(lines)


def satisfiable(script):
    """`None` if Z3 cannot soon tell."""
    solver = z3.SimpleSolver()
    solver.set(rlimit=300_000)
    solver.from_string(script)
    return {"sat": True, "unsat": False}.get(str(solver.check()))


def meets_text(isa, text, seen, ending):
    """Whether one run meets a spec that has a command on each line, and the frame rule."""
    scratch = isa.named(" ".join(re.findall(r':scratch "(.*)"', text)))
    lines = [line for line in text.splitlines() if not re.search(r"\(may-|\(set-info", line)]
    text = re.sub(r"\|?(\w+')\|?", r"|\1|", "\n".join(lines))
    before = dict(zip(isa.locations, seen.initial, strict=True))
    named = [at for at in isa.by_name.values() if re.search(rf"\b{at.name}\b", text)]
    changes = {at: before[at] ^ ending.values[at] for at in isa.locations}
    for at in *scratch, *(at for at in named if f"|{at.name}'|" in text):
        changes[at.whole] &= ~at.mask
    if ending.signal or any(changes.values()) or (ending.changed and "Mem'" not in text):
        return False

    script = [accessors(isa.word, isa.byte_order)]
    for at in named:
        for name, values in (at.name, before), (f"|{at.name}'|", ending.values):
            value = (values[at.whole] & at.mask) >> at.low
            sort, literal = f"(_ BitVec {at.width})", f"(_ bv{value} {at.width})"
            if at.width == 1:
                sort, literal = "Bool", str(bool(value)).lower()
            script.append(f"(define-fun {name} () {sort} {literal})")
    for name, value in SYMBOLS.items():
        declared = rf"\(declare-(const {name}|fun {name} \(\)) .*"
        defined = f"(define-fun {name} () (_ BitVec {isa.word}) (_ bv{value} {isa.word}))"
        text = re.sub(declared, defined, text)
    array = f"(Array (_ BitVec {isa.word}) (_ BitVec 8))"
    initial = {at: seen.state.byte(at) for at in (*seen.addresses, *ending.changed)}
    for name, content in ("Mem", initial), ("|Mem'|", initial | ending.changed):
        memory = f"((as const {array}) #x00)"
        for at, byte in content.items():
            memory = f"(store {memory} (_ bv{at} {isa.word}) (_ bv{byte} 8))"
        script.append(f"(define-fun {name} () {array} {memory})")
    return satisfiable("\n".join([*script, text, "(assert pre)" * ("fun pre " in text)]))
