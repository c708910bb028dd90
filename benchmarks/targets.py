"""Hacker's Delight on x86-64 and PowerPC against gcc -O2, and on AArch64 against clang -O2.

python benchmarks/targets.py
python benchmarks/targets.py --only 'p0[1-3]' --suite ppc32

The specs are those of specs/hackers-delight, moved to each target's argument registers. PowerPC
needs Debian's gcc-powerpc-linux-gnu. Returns are not counted, but conditional ones are.
"""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import typer
from to_c import compiled, to_c

import mcsynth
from mcsynth.machine import find_isa
from mcsynth.spec import read_spec

SPECS = Path(__file__).parent.parent / "specs" / "hackers-delight"
INPUTS = ("EAX", "EDX", "ECX", "EBX")


@dataclass(frozen=True)
class Suite:
    isa: str
    arguments: tuple[str, ...]
    result: str
    compiler: tuple[str, ...]
    width: int = 32


X64_GCC = ("gcc", "-O2", "-m64", "-fcf-protection=none")
ARM_CLANG = ("clang", "-O2", "--target=aarch64-linux-gnu", "-ffreestanding")
SUITES = {
    "x64": Suite("x64", ("EDI", "ESI", "EDX", "ECX"), "EAX", X64_GCC),
    "x64-wide": Suite("x64", ("RDI", "RSI", "RDX", "RCX"), "RAX", X64_GCC, 64),
    "ppc32": Suite("ppc32", ("R3", "R4", "R5", "R6"), "R3", ("powerpc-linux-gnu-gcc", "-O2")),
    "aarch64": Suite("aarch64", ("W0", "W1", "W2", "W3"), "W0", ARM_CLANG),
    "aarch64-wide": Suite("aarch64", ("X0", "X1", "X2", "X3"), "X0", ARM_CLANG, 64),
}


def wide_literal(digits: str) -> str:
    """A pattern of bytes goes on; a number that counts down from the word size follows it."""
    if digits == digits[:2] * 4:
        return digits * 2
    number = int(digits, 16)
    return f"{number + 32 if 16 < number <= 32 else number:016x}"


def widened(text: str) -> str:
    # A ladder of shifts that ends at half the word needs one more rung.
    rung = r"\(let \(\(t \(bvor t \(bvlshr t #x00000010\)\)\)\)(.*)"
    last = "(let ((t (bvor t (bvlshr t (_ bv32 64)))))"
    text = re.sub(rung, lambda m: m[0].replace(m[1], f" {last}{m[1]})"), text, flags=re.S)
    text = text.replace("extract 63 32", "extract 127 64").replace("extend 32", "extend 64")
    return re.sub(r"#x(\w{8})\b", lambda match: f"#x{wide_literal(match[1])}", text)


def moved(text: str, suite: Suite) -> str:
    """The spec of a function: the ABI says what else may change."""
    text = re.sub(r"\(set-info :scratch .*\)", f'(set-info :isa "{suite.isa}")', text)
    names = dict(zip(INPUTS, suite.arguments, strict=True)) | {"EAX'": suite.result + "'"}
    text = re.sub(r"\bE[A-D]X\b'?", lambda match: names[match[0]], text)
    isa = find_isa(suite.isa)
    result = isa.by_name[suite.result].whole
    scratch = " ".join(at.name for at in (*isa.convention().scratch, result))
    return f'(set-info :scratch "{scratch}")\n{widened(text) if suite.width == 64 else text}'


def compilers_code(text: str, suite: Suite) -> list[str]:
    if suite.width == 32:
        source = to_c(read_spec(text).spec, INPUTS)
    else:
        source = to_c(read_spec(moved(text, suite)).spec, suite.arguments)
    return compiled(source, suite.compiler, find_isa(suite.isa).toolchain.return_text)


def run(name: str, paths: list[Path], seconds: float, cheapest: bool) -> None:
    suite, ours, theirs, longer = SUITES[name], 0, 0, []
    for path in paths:
        text = path.read_text()
        code = compilers_code(text, suite)
        aim = None if cheapest else len(code)
        result = mcsynth.synthesize(
            moved(text, suite), max_cost=aim, timeout=seconds, jobs=1, no_cache=True
        )
        length = result.best.instructions if result.status == "ok" else None
        row = f"{name:9} {path.stem} {length or '-':>3} {len(code):>3} {result.seconds:6.2f} s"
        if length and length <= len(code):
            ours, theirs = ours + length, theirs + len(code)
        else:
            longer.append(path.stem)
            row += f"  {result.message}\n    {suite.compiler[0]}: {'; '.join(code)}"
        print(row, flush=True)
    matched = f"{len(paths) - len(longer)} of {len(paths)} no longer than {suite.compiler[0]}'s"
    print(f"{name}: {matched} ({ours} instructions against {theirs}); others: {' '.join(longer)}")


def main(
    seconds: float = 20, only: str = "", suite: list[str] | None = None, cheapest: bool = False
) -> None:
    """A search stops once it matches the compiler, unless --cheapest is given."""
    paths = [path for path in sorted(SPECS.glob("*.smt2")) if re.search(only, path.stem)]
    # Not one of the tasks: it loads the solvers and the kernels.
    mcsynth.synthesize("(assert (= |EAX'| (bvmul EDX #x00000067)))", scratch="flags", no_cache=True)
    for name in suite or SUITES:
        if shutil.which(compiler := SUITES[name].compiler[0]):
            run(name, paths, seconds, cheapest)
        else:
            print(f"{name}: skipped, for want of {compiler}")


if __name__ == "__main__":
    typer.run(main)
