"""Random C with no undefined behaviour, and random ways to compile it."""

_TYPES = ("unsigned char", "unsigned short", "unsigned", "unsigned", "unsigned long long")
_PLACES = ("a", "b", "c", "d", "g", "h", "bytes[a & 15]", "p->x", "p->y", "p->z", "*q", "q[1]", "t")

DECLARATIONS = """\
int printf(const char *, ...), memcmp(const void *, const void *, __SIZE_TYPE__);
struct record { unsigned pad[70], x; unsigned short y; unsigned long long z; } record;
static unsigned g = 5, words[8]; unsigned long long h; unsigned char bytes[16];
static __thread unsigned t;
"""

_PROGRAM = """\
{functions}
int main(void) {{
    static const unsigned edges[] = {{0, 1, 2, 3, 7, 128, 65535, -1u / 2, 1u << 31, -1u, 12345}};
    for (unsigned n = 0; n < 121; n++) {{
        unsigned *q = n & 1 ? words : record.pad + 68;
        unsigned result = {last}(edges[n % 11], edges[n / 11], &record, q);
        printf("%x %x %llx %x %x %llx %x %x\\n", result, g, h, record.x, record.y, record.z,
               words[0] ^ words[1] ^ t, bytes[n & 15]);
    }}
    return 0;
}}
"""


def compiler(random, word):
    name = random.choice(("gcc", "clang"))
    flags = [name, f"-m{word}", "-w", random.choice(("-O0", "-O1", "-O2", "-O2", "-O3", "-Os"))]
    flags += random.choice((["-fno-pie", "-no-pie"], ["-fPIE", "-pie"], ["-fPIC", "-pie"]))
    rare = ["-g", "-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-plt"]
    rare += ["-fstack-protector-all", "-ffunction-sections", "-Wl,-z,pack-relative-relocs", "-s"]
    rare += ["-mcmodel=large"] * (word == 64) + ["-mstackrealign"]
    if name == "gcc":
        rare += [random.choice(("-fcf-protection", "-mfunction-return=thunk-inline"))]
    else:
        rare += ["-fcf-protection"]
    return flags + [flag for flag in rare if random.random() < 0.15]


class Writer:
    computed_gotos = True

    def __init__(self, random):
        self.random, self.callees, self.labels = random, [], 0

    def text(self):
        functions = [self.function(f"f{number}") for number in range(self.random.randint(1, 2))]
        return DECLARATIONS + _PROGRAM.format(functions="\n".join(functions), last=self.callees[-1])

    def body(self):
        return " ".join(self.statement(2) for _ in range(self.random.randint(2, 3)))

    def function(self, name):
        random, body = self.random, self.body()
        self.callees.append(name)
        return (
            f"__attribute__((noinline)) {random.choice(('static', ''))} unsigned {name}"
            "(unsigned a, unsigned b, struct record *p, unsigned *q) {\n"
            f"    {random.choice(_TYPES)} c = a ^ 9; {random.choice(_TYPES)} d = b;\n"
            f"    {body}\n    return a + b * 3 + c + d;\n}}"
        )

    def value(self, depth):
        random = self.random
        if not depth:
            number = random.choice((0, 1, 2, 7, 128, 255, 1000, 0xFFFF0000))
            return f"{number}u" if random.random() < 0.3 else f"({random.choice(_PLACES)} + 0u)"
        x, y, z = (self.value(random.randrange(depth)) for _ in range(3))
        shapes = (
            *(f"{x} {operator} {y}" for operator in "++-*&|^<"),
            f"{x} {random.choice(('<<', '>>'))} ({y} & 31)",
            f"{x} {random.choice('/%')} ({y} | 1)",
            f"(unsigned)((int){x} {random.choice(('/ 7', '>> 3', '% 16', f'< (int){y}'))})",
            f"{x} > {y} ? {z} : {x}",
            f"({random.choice((*_TYPES, 'signed char'))}){x}",
            f"(unsigned)((double)(unsigned short){x} * 0.5)",
        )
        return f"(({random.choice(shapes)}) + 0u)"

    def statement(self, depth):
        random, self.labels = self.random, self.labels + 1
        name, place, test = f"n{self.labels}", random.choice(_PLACES), self.value(1)
        kind = random.randrange(9) if depth else None

        def parts(count):
            return [self.statement(random.randrange(depth)) for _ in range(count)]

        match kind:
            case 0:
                return "if ({}) {{ {} }} else {{ {} }}".format(test, *parts(2))
            case 1:
                return f"for (int {name} = {test} & 3; {name}--;) {{ {' '.join(parts(2))} }}"
            case 2:
                ending = random.choice(("", "break;"))
                cases = (f"case {n}: {self.statement(0)} {ending}" for n in range(6))
                return f"switch ({test} % 7) {{ {' '.join(cases)} }}"
            case 3 if self.computed_gotos:
                table = (
                    f"static void *{name}[] = {{&&{name}a, &&{name}b}}; goto *{name}[{test} & 1];"
                )
                return "{{ {0} {1}a: {{ {2} }} {1}b: {{ {3} }} }}".format(table, name, *parts(2))
            case 4 | 5 if self.callees:
                return f"c = {random.choice(self.callees)}({test}, b, p, q);"
            case 6:
                return f"d += !memcmp(bytes, q, {test} & 7);"
        return (
            f"{place} {random.choice(('=', '+=', '^=', '|='))} {self.value(random.randint(1, 2))};"
        )
