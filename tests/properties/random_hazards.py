"""Random C and C++ whose machine code hides what the source promised. It runs under observer.c.

A hazard is one such construct. Each program draws a few, and mixes them into the statements of
random_c, which may in turn nest in them.
"""

from properties import random_c

HAZARDS = "addresses", "volatile", "shared", "sigsetjmp", "wipes", "exceptions", "assembly"

_PROGRAM = """\
#include <setjmp.h>
#include <stdint.h>
#ifdef __cplusplus
struct Guard {{ unsigned &total, step; ~Guard() {{ total = total * 3 + step; }} }};
extern "C" {{
#endif
{declarations}
extern sigjmp_buf recovery; extern volatile unsigned *nowhere; extern void *device;
extern unsigned *probe;
void share(void *, __SIZE_TYPE__), get_key(unsigned *, int);
void expect(uintptr_t, uintptr_t), got(uintptr_t, uintptr_t);
void explicit_bzero(void *, __SIZE_TYPE__);
void *volatile copies[] = {{{symbols}}};
{functions}
typedef unsigned function(unsigned, unsigned, struct record *, unsigned *);
function *functions[] = {{{names}, 0}};
unsigned call(unsigned a, unsigned b, function *callee) {{ {call} }}
unsigned checksum(void) {{ return g ^ t ^ h ^ record.x ^ words[0]; }}
#ifdef __cplusplus
}}
#endif
"""

# Static, exported and imported data, and a function.
_SYMBOLS = "words", "(words + 3)", "&g", "bytes", "&h", "&record.y", "&device", "share"
_NARROW_TYPES = "unsigned char", "unsigned short", "unsigned", "unsigned", "unsigned"
_ORDERS = "__ATOMIC_RELAXED", "__ATOMIC_SEQ_CST"


class Writer(random_c.Writer):
    def __init__(self, random):
        super().__init__(random)
        self.hazards, self.used = random.sample(HAZARDS, random.randint(2, 3)), set()
        self.language = "c++" if "exceptions" in self.hazards else "c"
        self.computed_gotos = self.language == "c"  # none may leave a `try` or skip a destructor
        self.recovers = False  # whether the current function has called sigsetjmp

    def text(self):
        functions = "\n".join(self.function(f"f{n}") for n in range(self.random.randint(2, 3)))
        call = "return callee(a, b, &record, words);"
        if self.language == "c++":
            call = f"try {{ {call} }} catch (unsigned thrown) {{ return ~thrown; }}"
        return _PROGRAM.format(
            declarations=random_c.DECLARATIONS,
            symbols=", ".join(f"(void *){symbol}" for symbol in _SYMBOLS),
            functions=functions,
            names=", ".join(self.callees),
            call=call,
        )

    def body(self):
        random, start, end = self.random, "volatile unsigned v = 0, w = b;", "d += v ^ w;"
        # There is one jump buffer, so only one function of a program fills it.
        self.recovers = "sigsetjmp" in set(self.hazards) - self.used
        if self.recovers:
            self.used.add("sigsetjmp")
            start += ' if (sigsetjmp(recovery, 1)) { printf("recovered %x\\n", v); return w; }'
        elif "volatile" not in self.hazards:
            start = end = ""
        statements = [self.hazard(random.choice((0, 0, 1))) for _ in range(random.randint(1, 2))]
        statements += [self.statement(random.choice((0, 0, 1, 2)))] * (random.random() < 0.5)
        random.shuffle(statements)
        if "wipes" in self.hazards and random.random() < 0.7:  # just before the frame is released
            end += f" {self._wipes(0, 'a += b * 3 + c + d;')} return a;"
            self.used.add("wipes")
        return "\n    ".join((start, *statements, end))

    def statement(self, depth):
        return self.hazard(depth) if self.random.random() < 0.25 else super().statement(depth)

    def hazard(self, depth):
        usable = [each for each in self.hazards if each != "sigsetjmp"]
        usable += ["sigsetjmp"] * 3 * self.recovers
        name = self.random.choice(usable)
        self.used.add(name)
        return f"{{ {getattr(self, f'_{name}')(depth)} }}"

    def _nested(self, depth):
        return self.statement(depth - 1) if depth else ""

    def _several(self, *shapes):
        """Return a few statements, each drawn from `shapes` with values of its own."""
        drawn = self.random.choices(shapes, k=self.random.randint(2, 5))
        return " ".join(shape() for shape in drawn)

    def _addresses(self, depth):
        checks = (f"{{ {self._address_check()} }}" for _ in range(2))
        return f" {self._nested(depth)} ".join(checks)

    def _address_check(self):
        """Compute twice with an address: as the linker gives it, and as read from memory."""
        random = self.random
        kind = random.choice(("unsigned", "unsigned", "uintptr_t", "uintptr_t", "unsigned short"))
        shape = random.choice(("x", "x", "x", f"x + {random.choice((1, 100, 4096))}"))
        for _ in range(random.choice((0, 1, 1, 1, 2))):
            other = random.choice(("a", "b", "y", "(unsigned)(uintptr_t)q", self.value(0)))
            operands = random.sample((f"({shape})", other), 2)
            shape = f" {random.choice('+--**^^&|<')} ".join(f"({each} + 0u)" for each in operands)
        numbers = random.sample(range(len(_SYMBOLS)), 2)
        linked = [f"({kind})(uintptr_t){_SYMBOLS[n]}" for n in numbers]
        copied = [f"({kind})(uintptr_t)copies[{n}]" for n in numbers]
        # The calls keep the compiler from mixing the two computations.
        first, second = (f"{kind} x = {x}, y = {y};" for x, y in (copied, linked))
        results = f"({kind})({shape}), {random.choice('y0')}"
        return f"{{ {first} expect({results}); }} {{ {second} got({results}); }}"

    def _volatile_statement(self):
        random = self.random
        name, number = random.choice("vvw"), random.randint(1, 99)
        stores = f"{name} = {number};", f"{name} = {self.value(0)};", f"{name} += {number};"
        return random.choice((*stores, stores[0], f"c += {name};"))

    def _volatile(self, depth):
        return self._several(self._volatile_statement, lambda: self._nested(depth))

    def _sigsetjmp(self, depth):
        """Choose the pointer first, so that the stores and the faults are in straight-line code."""
        random = self.random
        pointer = f"volatile unsigned *risky = ({self.value(1)} ^ b) % 3 ? q : nowhere;"
        accesses = random.choices(("*risky = a;", "c += *risky;", "*risky |= 4;"), k=2)
        steps = (f"{self._volatile_statement()} {access}" for access in accesses)
        last = f"v = {random.randint(100, 199)};"
        return f"{pointer} {' '.join(steps)} {last} {self._nested(depth)}"

    def _shared(self, depth):
        """Access volatile or atomic objects that another thread changes, mostly in the frame."""
        random = self.random
        kind = f"volatile {random.choice(_NARROW_TYPES)}"
        declaration = random.choice(
            (
                f"{kind} s[3];",
                f"{kind} s[3];",
                f"{kind} s[3] __attribute__((aligned(32)));",
                f"{kind} *s = ({kind} *)__builtin_alloca(12 + (a & 16));",
                f"{kind} *s = ({kind} *)device;",
            )
        )

        def access():
            at, order, x = f"s[{random.choice('0012')}]", random.choice(_ORDERS), self.value(0)
            loads = f"c = c * 2 + {at};", f"d ^= __atomic_load_n(&{at}, {order});"
            others = (
                f"(void)({at} + 0);",
                f"b += {at} == {at};",
                f"{at} = {x};",
                f"{at} += {x};",
                f"__atomic_store_n(&{at}, {x}, {order});",
                f"d += __atomic_{random.choice(('fetch_add', 'exchange_n'))}(&{at}, {x}, {order});",
            )
            return random.choice((*loads, *loads, *others))

        return (
            f"{declaration} s[0] = a; s[1] = 1; s[2] = b; share((void *)s, 3 * sizeof *s); "
            f"{self._several(access)} {self._several(access)} {self._nested(depth)} share(0, 0);"
        )

    def _wipes(self, depth, work=""):
        random = self.random
        words = random.choice((1, 2, 3, 4, 4, 6))
        unrolled = " ".join(f"((volatile unsigned *)key)[{n}] = 0;" for n in range(words))
        wipe = random.choice(
            (
                *[unrolled] * 3,
                f"for (int n = 0; n < {words}; n++) ((volatile unsigned *)key)[n] = 0;",
                '__builtin_memset(key, 0, sizeof key); __asm__("" :: "r"(key) : "memory");',
                "explicit_bzero(key, sizeof key);",
            )
        )
        use = f"c += (key[a % {words}] + key[0]) ^ {self.value(0)}; {work}"
        return f"unsigned key[{words}]; get_key(key, {words}); {use} {self._nested(depth)} {wipe}"

    def _exceptions(self, depth):
        random = self.random
        throw = f"if (({self.value(1)} ^ a) % 3 == 1) throw (unsigned){self.value(1)};"
        work = " ".join(random.sample((throw, self._nested(depth), self._nested(depth)), 3))
        # siglongjmp may not skip a destructor.
        if not self.recovers and random.random() < 0.5:
            work = f"Guard guard{{{random.choice('abg')}, (unsigned){self.value(0)}}}; {work}"
        handler = f"c += thrown; {self._nested(depth)} {random.choice(('', '', 'throw;'))}"
        caught = f"try {{ {work} }} catch (unsigned thrown) {{ {handler} }}"
        return caught if not self.recovers and random.random() < 0.7 else work

    def _assembly(self, depth):
        """Templates give both syntaxes. Those that read `probe` have inputs they never name."""
        random, x, y = self.random, f"(unsigned){self.value(1)}", f"(unsigned){self.value(0)}"
        operation, place = random.choice(("add", "xor", "sub")), random.choice("abg")
        binary = f"{operation} {{%1, %0|%0, %1}}"
        statement = random.choice(
            (
                f'("{binary}" : "+r"({place}) : "{random.choice(("r", "rm", "c"))}"({x}) : "cc")',
                f'("{binary}" : "+m"({place}) : "r"({x}) : "cc")',
                f'("cmp {{%2, %1|%1, %2}}" : "=@ccb"({place}) : "r"({x}), "r"({y}))',
                f'("test %0, %0; jz 1f; not %0\\n1:" : "+r"({place}) :: "cc")',
                f'("" : "+r"({place}) :: "memory")',
                f'("{{cmpl $0, %0|cmp %0, 0}}" :: "m"(*probe), "a"({x}), "d"({y}) : "cc")',
                f'("test {{%1, %0|%0, %1}}" :: "m"(*probe), "a"({x}), "d"({y}) : "cc")',
            )
        )
        return f"__asm__ volatile{statement}; {self._nested(depth)}"
