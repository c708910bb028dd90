"""Operations that SSE2 lacks, from their spec alone, beside the code of clang -O2.

python benchmarks/vectors.py benchmarks/sse2-lacks.txt [--only REGEX] [--seconds 10]

The search is not told how long clang's code is. Both may use constant pools and any register.
"""

import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from tricks import rows, run_command

C_SOURCE = """
typedef __UINT{bits}_TYPE__ U __attribute__((vector_size(16)));
typedef __INT{bits}_TYPE__ S __attribute__((vector_size(16)));
#define pick(m, x, y) ((U)(m) & (U)(x) | ~(U)(m) & (U)(y))
U f(U a, U b) {{ S sa = (S)a, sb = (S)b; return (U)({result}); }}
"""
SCRATCH = ",".join([*(f"xmm{n}" for n in range(1, 16)), "rax", "rcx", "rdx", "flags"])


def spec_of(bits: str, result: str) -> str:
    if result[0].isdigit():
        places = [divmod(int(each), 16) for each in reversed(result.split())]
        parts = (f"((_ lane 8 {lane}) XMM{register})" for register, lane in places)
        return f"(assert (= XMM0' (concat {' '.join(parts)})))"
    zero, word = f"(_ bv0 {bits})", f"(_ BitVec {bits})"
    mask = f"(define-fun mask ((c Bool)) {word} (ite c (bvnot {zero}) {zero}))"
    return f"{mask}\n(assert (= XMM0' (lanewise {bits} ((a XMM0) (b XMM1)) {result})))"


def clang_length(bits: str, result: str, in_c: str) -> int:
    if in_c == "shuffle":
        in_c = f"__builtin_shufflevector(a, b, {result.replace(' ', ', ')})"
    command = ["clang", "-O2", "-S", "-xc", "-o-", "-"]
    source = C_SOURCE.format(bits=bits, result=in_c)
    text = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    return len(re.findall(r"^\t(?!ret)[a-z]", text, re.MULTILINE))


def main(table: Path, seconds: float = 10, only: str = "") -> None:
    lengths = []
    for name, bits, result, in_c in rows(table, only):
        with TemporaryDirectory() as folder:
            (spec := Path(folder, "spec.smt2")).write_text(spec_of(bits, result))
            options = f"--isa x64 --scratch {SCRATCH} --cost length --timeout {seconds}"
            found = run_command("synth", spec, *options.split())
        ours = found["instructions"] if found["status"] == "ok" else float("inf")
        lengths.append((ours, theirs := clang_length(bits, result, in_c)))
        code = "; ".join(found.get("asm") or [found["message"]])
        print(
            f"{'ok' if ours <= theirs else 'LONGER':6} {name:32} {ours}/{theirs}: {code}",
            flush=True,
        )
    shorter, longer = sum(a < b for a, b in lengths), sum(a > b for a, b in lengths)
    print(f"of {len(lengths)}, {shorter} are shorter than clang's and {longer} longer or not found")


if __name__ == "__main__":
    typer.run(main)
