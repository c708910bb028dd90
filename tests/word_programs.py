"""Multi-word arithmetic in x86-64 assembly, for the tests of its proofs and its re-synthesis."""

from dataclasses import replace

from mcsynth.machine import find_isa

X64 = find_isa("x64")
REGISTERS = "rax rbx rcx rdx r8 r9 r10 r11"
NUMBERS = 0, 1, -1, 5, 19, 0x7FFFFFFF, 0xFFFFFFFF, 1 << 32, (1 << 51) - 1, -0xFFFFFFFF


def parsed(lines):
    return X64.codec.parse("\n".join(lines), "test").program


def schoolbook(words, by_rows):
    """`[rdi] = [rsi] * [rcx]`, cut to `words` words, which are summed in R8 and up."""
    total = [f"r{8 + n}" for n in range(words)]
    lines = [f"mov {each}, 0" for each in total]
    pairs = [(i, j) for i in range(words) for j in range(words - i)]
    for i, j in pairs if by_rows else sorted(pairs, key=sum):
        lines += [f"mov rax, [rsi+{8 * j}]", f"mul qword ptr [rcx+{8 * i}]"]
        if by_rows:
            lines += ["add rax, rbx", "adc rdx, 0"] * (j > 0)
            lines += [f"add {total[i + j]}, rax", "adc rdx, 0", "mov rbx, rdx"]
        else:
            addends = zip(("add", "adc", "adc"), total[i + j :], ("rax", "rdx", "0"), strict=False)
            lines += [f"{mnemonic} {word}, {addend}" for mnemonic, word, addend in addends]
    return parsed(lines + [f"mov [rdi+{8 * n}], {each}" for n, each in enumerate(total)])


def random_arithmetic(random, length, memory=True, odd=False):
    """With `odd`, also operations that only the prover knows."""
    lines = ["cmp rax, rbx"]
    for _ in range(length):
        a, b, c = (random.choice(REGISTERS.split()) for _ in range(3))
        cell = f"qword ptr [{random.choice(['rsi', 'rdi'])}+{8 * random.randrange(3)}]"
        source = cell if memory and random.random() < 0.3 else b
        small, count = random.choice(NUMBERS[:6]), random.choice([1, 13, 32, 51, 63])
        adding = random.choice(["add", "adc", "adc", "sub", "sbb"])
        choices = [
            *[[f"{adding} {a}, {source}"]] * 5,
            *[[f"{adding} {a}, {small}"], [f"mulx {a}, {c}, {source}"]] * 2,
            [f"adcx {a}, {source}"],
            [f"add {c}, {a}", f"xor {a}, {a}", f"adox {a}, {b}", f"adox {c}, {source}"],
            [f"mov {a}, {random.choice(NUMBERS)}"],
            [f"mov {a}, {source}"],
            [f"cmov{random.choice(['b', 'ae'])} {a}, {source}"],
            [f"sbb {a}, {a}", f"and {b}, {a}", f"not {a}", f"and {c}, {a}", f"or {b}, {c}"],
            [f"sbb {a}, {a}", f"xor {b}, {c}", f"and {b}, {a}", f"xor {b}, {c}"],
            [f"{random.choice(['and', 'or', 'xor'])} {a}, {source}"],
            [f"{random.choice(['shl', 'shr', 'sar'])} {a}, {count}"],
            [f"{random.choice(['shld', 'shrd'])} {a}, {b}, {count}"],
            [f"imul {a}, {source}, {small}"],
            [f"imul {a}, {source}"],
            ["setb al", "movzx eax, al"],
            ["setb bl", f"cmp {a}, {b}", "add bl, 255"],
            [f"neg {a}"],
        ]
        choices += [[f"mov {cell}, {a}"]] * 2 * memory
        if odd:
            choices += [["add eax, ebx"], ["movsx rcx, dl"], [f"imul {a}"], ["shr r8, cl"]]
            choices += [[f"cmp {a}, {b}", f"cmov{x} {a}, {c}"] for x in ("e", "l", "be")]
        lines += random.choice(choices)
    return parsed(lines)


def mutant(random, program):
    """Drop an instruction, swap two, or make one take a carry or not."""
    at = random.randrange(len(program) - 1)
    old, opposite = program[at], {"add": "adc", "adc": "add"}.get(program[at].form.mnemonic)
    if opposite and random.random() < 0.5:
        form = next(x for x in X64.forms if x.mnemonic == opposite and x.accepts(old.operands))
        return (*program[:at], replace(old, form=form), *program[at + 1 :])
    return program[:at] + (program[at + 1], old)[: random.choice([1, 2])] + program[at + 2 :]
