"""A bug that is planted in a compiled function and shows on the processor is never proved."""

import os
import re
import shutil
import subprocess
from functools import cache

import pytest
from properties.function_runs import (
    HERE,
    compiled,
    contract_for,
    differ,
    digests,
    loaded,
    result_masks,
)

from mcsynth.budget import Budget
from mcsynth.errors import InputError
from mcsynth.proof import Proved, validate

pytestmark = pytest.mark.skipif(
    os.uname().machine != "x86_64" or not (shutil.which("gcc") and shutil.which("clang")),
    reason="it compiles and runs x86 code",
)
MUTANTS = int(os.getenv("MCSYNTH_MUTANTS", "40"))  # in each case
WORK = 0.3
ORDINARY, LOOPING = ((HERE / name).read_text() for name in ("ordinary.c", "looping.c"))
CONDITIONS = "e ne l le g ge b be a ae s ns"
ALIKE = [
    each.split()
    for each in (
        "%rax %rbx %rcx %rdx %rsi %rdi %rbp %rsp %r8 %r12",
        "%eax %ebx %ecx %edx %esi %edi %ebp %esp",
        "%al %bl %cl %dl %ah",
        "addl subl andl orl xorl adcl cmpl testl movl leal",
        "addq subq andq orq xorq cmpq movq leaq",
        "sall shll shrl sarl roll",
        "movzbl movsbl movzwl movswl",
        "negl notl incl decl",
        "divl idivl mull imull",
        "unary binary note",
        "counter limit",
        "call jmp",
        *(re.sub(r"\w+", rf"{stem}\g<0>", CONDITIONS) for stem in ("j", "set", "cmov")),
        re.sub(r"\w+", r"cmov\g<0>l", CONDITIONS),
    )
]
LABEL = r"\.L[\w$]+"


@cache
def build(compiler, isa):
    assembly = compiled(compiler, isa, ORDINARY + LOOPING)
    return assembly, loaded(assembly, isa)


def lines_of(assembly, name):
    """Return a function's labels, instructions and jump tables."""
    body = re.search(rf"(?ms)^{name}:.*?$(.*?)^\s*\.size\s+{name},", assembly)[1]
    for table in dict.fromkeys(re.findall(r"\.LJTI\w+", body)):  # clang's follow the function
        entries = re.search(rf"(?m)^{table}:\n(\s+\.(long|quad).*\n)+", assembly)[0]
        body += f"\t.section .rodata\n{entries}\t.text\n"
    lines = (line.partition("#")[0].rstrip() for line in body.splitlines())
    return [x for x in lines if x and not re.match(r"\s*\.(cfi|loc|file|p2align)", x)]


def mutated(lines, random):
    lines, labels = list(lines), re.findall(r"(?m)^(\.L(?:BB|\d+:)\w*)", "\n".join(lines))
    places = [at for at, x in enumerate(lines) if re.match(r"\s+([a-z]|\.long|\.quad)", x)]
    at, kind = random.choice(places), random.randrange(8)
    if kind == 0:
        del lines[at]
    elif kind == 1:
        lines.insert(at, lines[at])
    elif kind == 2:
        other = places[max(places.index(at) - random.choice([1, 1, 2]), 0)]
        lines[at], lines[other] = lines[other], lines[at]
    else:
        token = random.choice([*re.finditer(rf"{LABEL}|%?[a-z]\w*|-?(?<![\w.])\d+", lines[at])])
        if re.fullmatch(r"-?\d+", token[0]):
            choices = [str(int(token[0]) + step) for step in (-8, -4, -1, 1, 4, 8, 16)]
        else:
            families = [*ALIKE, [each.rstrip(":") for each in labels]]
            choices = next((each for each in families if token[0] in each), [token[0]])
        lines[at] = lines[at][: token.start()] + random.choice(choices) + lines[at][token.end() :]
    return lines


def as_function(name, lines):
    text = "\n".join(lines)
    own = set(re.findall(rf"(?m)^({LABEL}):", text))
    text = re.sub(LABEL, lambda label: label[0] + f"_{name}" * (label[0] in own), text)
    return (
        f".text\n.globl {name}\n.type {name}, @function\n{name}:\n{text}\n.size {name}, .-{name}\n"
    )


def with_those_that_assemble(assembly, isa, texts):
    lines = [("", line) for line in assembly.splitlines()]
    lines += [(name, line) for name, text in texts.items() for line in text.splitlines()]
    command = ["as", "--64" if isa == "x64" else "--32", "-o", os.devnull]
    source = "".join(f"{line}\n" for _, line in lines)
    errors = subprocess.run(command, input=source, capture_output=True, text=True).stderr
    wrong = {lines[int(at) - 1][0] for at in re.findall(r":(\d+): (?:Error|Warning)", errors)}
    return {name: text for name, text in texts.items() if name not in wrong}


@pytest.mark.cases(1, "Refuted")
def test_no_mutant_that_runs_otherwise_is_proved(random, tally, tmp_path):
    isa, level = random.choice(["x64", "ia32"]), random.choice(["-O0", "-O1", "-O2", "-Os"])
    compiler = random.choice(["gcc -fno-reorder-blocks-and-partition", "clang -fno-unroll-loops"])
    assembly, unit = build(f"{compiler} {level} {random.choice(['-fpie', '-fno-pie'])}", isa)
    names = [name for name in unit.definitions if not name.startswith("__")]
    names = [name for name in names if name not in ("interpolate", "scaled")]  # results not seen
    weights = [len(unit.definition(name).function.blocks) for name in names]
    originals, texts, seen = {}, {}, set()
    for name in dict.fromkeys(random.choices(names, weights, k=MUTANTS // 10)):
        lines = lines_of(assembly, name)
        for number, each in enumerate([lines, *(mutated(lines, random) for _ in range(20))]):
            if (name, *each) not in seen:
                seen.add((name, *each))
                originals[mutant := f"{name}_{number}"] = name
                texts[mutant] = as_function(mutant, each)
    texts = with_those_that_assemble(assembly, isa, texts)
    assembly += "".join(texts.values())
    # The copy that has the number 0 is unchanged.
    subjects = [(x, x.endswith("_0"), result_masks(unit, originals[x])) for x in texts]
    ran, mutants = digests(assembly, isa, subjects, tmp_path), loaded(assembly, isa)
    for mutant in texts:
        if not differ(ran[f"{originals[mutant]}_0"], ran[mutant]):
            continue
        old = unit.definition(originals[mutant])
        try:
            new = mutants.definition(mutant).as_successor_of(old)
        except InputError:
            tally["refused"] += 1
            continue
        contract = contract_for(unit, old.name)
        verdict = validate(old.function, new.function, old.completed(contract, new), Budget(WORK))
        tally[type(verdict).__name__] += 1
        assert not isinstance(verdict, Proved), texts[f"{old.name}_0"] + texts[mutant]
