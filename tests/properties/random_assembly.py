"""Random x86 programs as people write them by hand: flags live across jumps, calls and returns.

A program calls its last function from several states, and prints registers and memory each time.
It never faults, reads an undefined flag, or lets an address of code reach its output.
"""

from dataclasses import replace

from instances import edgy
from properties import programs

from mcsynth.errors import InputError
from mcsynth.machine import Address, Cpu
from mcsynth.machine.liveness import live_before
from mcsynth.term import FALSE, leaves, linear_form
from mcsynth.term.operators import UNDEFINED

_STATES, _FAR, _FRAME = 24, 1000, 32
_CONDITIONS = {"c": "CF", "z": "ZF", "s": "SF", "o": "OF", "p": "PF", "a": "CF ZF", "l": "SF OF"}
# Code that is easy to improve if enough is dead. a, b: 32-bit data; A, B: whole; P: a pointer.
_SLOPPY = (
    *("mov {a}, 0", "mov {A}, {n}", "mov {a}, {b}", "add {A}, 1", "sub {a}, -1", "cmp {A}, 0"),
    *("imul {a}, {b}, 4", "and {a}, 255", "mov {A}, {B}; add {A}, {n}", "add {a}, 128", "cmc"),
    *("mov {a}, [{P}+4]; mov [{P}+4], {a}", "mov {a}, [{P}]; add {a}, {b}; mov [{P}], {a}"),
    *("adc {A}, {B}", "sbb {a}, {a}", "shl {a}, 1", "neg {A}; not {A}", "movzx {a}, cl"),
    *("mov [{P}+1000], {a}; mov [{P}+1004], {b}; xor [{P}+1008], {a}", "mov dword ptr [{P}], 0"),
    *("mov [{cell}+4], {a}; add {b}, [{cell}+8]; or [{cell}], {b}", "lea {A}, [{cell}+{n}]"),
    *("lea {A}, [{cell}]; mov {b}, [{A}+4]", "lea {P}, [{cell}+8]"),
    "xor edx, edx; and ecx, 127; inc ecx; div ecx",
    "mov ecx, {n}; cdq; idiv ecx",
)


class Writer:
    """`unknown` holds the flags that may be undefined where the text has come to."""

    def __init__(self, random, isa):
        self.random, self.isa, self.syntax = random, isa, random.choice(("intel", "att"))
        self.data, (*self.pointers, self.stack) = programs.roles(isa)
        self.word, self.wide = isa.word // 8, isa.word == 64
        self.spare, self.near = ("rbp", "rip+") if self.wide else ("ebp", "")
        self.lines, self.tables, self.labels = [], [], 0
        self.callees = {}  # the flags that each needs defined, and those that it leaves unknown

    def text(self):
        for number in range(self.random.choice((1, 2, 2, 3))):
            self.function(f"f{number}")
        header = [".intel_syntax noprefix"] * (self.syntax == "intel")
        return "\n".join([*header, ".text", *self.lines, self.driver(), *self.tables, ""])

    def put(self, text):
        for each in self.isa.codec.parse(text.replace("; ", "\n"), "").program:
            self.lines.append("\t" + self.isa.codec.format(each, self.syntax))
            self.unknown = self.after(each)

    def after(self, instruction):
        cpu = Cpu(self.isa).run([instruction])
        return {
            flag
            for flag in self.isa.status_flags
            if cpu.undefined.get(flag, FALSE) is not FALSE
            or self.unknown & self.needs(instruction, [flag])
        }

    def needs(self, instruction, results):
        return set(live_before(self.isa, instruction, {at: at.mask for at in results}))

    def is_safe(self, instruction):
        cpu, flags = Cpu(self.isa).run([instruction]), self.isa.status_flags
        results = [at for at in cpu.written if at not in flags]
        values = [cpu.memory, *(cpu.written[at] for at in results)]
        readable = {*self.data, *self.pointers, self.stack, *flags}
        reach = {at.initial: range(-8, _FAR + 24) for at in self.pointers}
        reach[self.stack.initial] = range(self.locals, self.locals + _FRAME - 8)
        forms = [linear_form(each.address) for each in cpu.accesses]
        return (
            cpu.faults is FALSE
            and set(results) <= set(self.data)
            and not any(leaf.op is UNDEFINED for leaf in leaves(values))
            and self.needs(instruction, cpu.written) <= readable
            and not self.needs(instruction, results) & self.unknown
            and all(
                any(
                    addends == {base: 1}
                    and (offset - span.start) % (1 << self.isa.word) < len(span)
                    for base, span in reach.items()
                )
                for addends, offset in forms
            )
        )

    def step(self):
        random, codec = self.random, self.isa.codec
        while random.random() < 0.45:
            drawn, far = programs.instruction(random, self.isa), random.choice((0, _FAR))
            operands = (
                replace(
                    at,
                    displacement=at.displacement + (self.locals if at.base is self.stack else far),
                )
                if isinstance(at, Address)
                else at
                for at in drawn.operands
            )
            drawn = replace(drawn, operands=tuple(operands))
            try:
                codec.encode((drawn,))
            except InputError:
                continue
            if self.is_safe(drawn):
                return self.put(codec.format(drawn))
        (A, B), P = random.sample(self.data, 2), random.choice(self.pointers).name
        names = {"A": A.name, "B": B.name, "a": f"E{A.name[1:]}", "b": f"E{B.name[1:]}", "P": P}
        names = {key: name.lower() for key, name in names.items()}
        text = random.choice(_SLOPPY)
        if text.startswith(("adc", "sbb", "cmc")):
            self.define("CF")
        return self.put(
            text.format(**names, n=random.choice((1, 4, 7, 8)), cell=f"{self.near}cell")
        )

    def define(self, flags):
        if self.unknown & set(self.isa.named(flags)):
            self.put("cmp eax, ecx")

    def label(self):
        self.labels += 1
        return f".L{self.labels}"

    def branch(self, target):
        condition = self.random.choice(list(_CONDITIONS))
        self.define(_CONDITIONS[condition])
        self.lines.append(f"\tj{self.random.choice(('', 'n'))}{condition} {target}")

    def indirect(self, mnemonic):
        self.lines.append(f"\t{mnemonic} {'*%' * (self.syntax == 'att')}{self.spare}")

    def block(self, depth):
        kinds = [self.choice, self.choice, self.loop, self.switch, self.barrier, self.early_return]
        kinds += [self.call, self.call, self.call, self.saving] * (not self.locals)
        for _ in range(self.random.randint(1 + depth, 2 + depth)):
            if depth and self.random.random() < 0.25 * depth:
                self.random.choice(kinds)(depth - 1)
            else:
                self.step()

    def choice(self, depth):
        other, end = self.label(), self.label()
        self.branch(other)
        skipped = self.unknown
        self.block(depth)
        self.lines += [f"\tjmp {end}"] * (has_else := self.random.random() < 0.4) + [f"{other}:"]
        if has_else:
            skipped, self.unknown = self.unknown, skipped
            self.block(depth)
        self.lines.append(f"{end}:")
        self.unknown = self.unknown | skipped

    def loop(self, depth):
        head = self.label()
        counter = f"dword ptr [{self.near}count{self.labels}]"
        self.tables.append(f".lcomm count{self.labels}, 4")
        self.put(f"mov {counter}, {self.random.randint(2, 3)}")
        self.lines += [".p2align 4"] * (self.random.random() < 0.2) + [f"{head}:"]
        first = self.unknown
        self.block(depth)
        self.define([flag.name for flag in self.unknown - first])
        self.put(f"dec {counter}")
        self.lines.append(f"\tjnz {head}")

    def switch(self, depth):
        table, end, *cases = (self.label() for _ in range(4))
        entry, code = self.random.choice(_TABLES[self.isa.word])
        self.put(f"mov ebp, e{self.random.choice(self.data).name[1:].lower()}; and ebp, 1")
        self.put(code.format(table=table))
        self.indirect("jmp")
        entries = [entry.format(case=case, table=table) for case in self.random.sample(cases, 2)]
        self.tables += [".section .rodata", f"{table}:", *entries]
        entered, ended = set(self.isa.status_flags), set()
        for case in cases:
            self.lines.append(f"{case}:")
            self.unknown = entered
            self.block(depth)
            self.lines += [f"\tjmp {end}"] * (self.random.random() < 0.3)
            ended |= self.unknown
        self.lines.append(f"{end}:")
        self.unknown = ended

    def barrier(self, _):
        """Instructions that are not modelled, some of which read flags."""
        self.define("CF")
        operand = f"%eax, cell{'(%rip)' * self.wide}"
        operand = operand if self.syntax == "att" else f"[{self.near}cell], eax"
        self.lines.append(self.random.choice(("\tnop", "\tpause", f"\tlock adc {operand}")))

    def saving(self, depth):
        pushed, popped = (self.random.choice(self.data).name for _ in range(2))
        self.move_stack(f"push {pushed}", self.word)
        self.block(depth)
        self.move_stack(f"pop {popped}", -self.word)

    def call(self, _):
        if self.callees:
            callee = self.random.choice(list(self.callees))
            needed, unknown = self.callees[callee]
            self.define(needed)
            if self.random.random() < 0.25:
                self.put(f"lea {self.spare}, [{self.near}{callee}]")
                self.indirect("call")
            else:
                self.lines.append(f"\tcall {callee}")
            self.unknown = unknown

    def early_return(self, _):
        on = self.label()
        self.branch(on)
        self.lines += [".cfi_remember_state"] * self.described
        depth = self.depth
        self.leave()
        self.depth = depth
        self.lines += [f"{on}:"] + [".cfi_restore_state"] * self.described

    def move_stack(self, text, distance):
        self.put(text)
        self.depth += distance
        self.lines += [f".cfi_adjust_cfa_offset {distance}"] * self.described

    def leave(self):
        stack = self.stack.name
        if self.depth:
            self.move_stack(f"lea {stack}, [{stack}+{self.depth}]", -self.depth)
        self.lines.append("\tret")
        self.returned |= self.unknown

    def function(self, name):
        random, stack, flags = self.random, self.stack.name, set(self.isa.status_flags)
        needed = random.choice(([], ["flags"]))
        self.unknown, self.returned, self.depth = set() if needed else flags, set(), 0
        self.described = random.random() < 0.5
        self.locals = -_FRAME if self.wide and random.random() < 0.25 else 0  # in the red zone
        self.lines += [f".type {name}, @function", f"{name}:"] + [".cfi_startproc"] * self.described
        if not self.locals:
            self.move_stack(f"lea {stack}, [{stack}-{_FRAME}]", _FRAME)
        self.lines.append("#APP")  # which spares the search
        for offset in range(self.locals, self.locals + _FRAME, self.word):
            self.put(f"mov [{stack}{offset:+}], {random.choice(self.data).name}")
        self.lines.append("#NO_APP")
        if not self.locals and random.random() < 0.7:
            self.block(0)
            self.call(0)
        self.block(2)
        self.leave()
        self.lines += [".cfi_endproc"] * self.described + [f".size {name}, .-{name}"]
        self.callees[name] = needed, self.returned

    def driver(self):
        random, size = self.random, ".quad" if self.wide else ".long"
        shown = [each.name for each in (*self.data, *self.pointers, self.stack)]
        states = [
            [edgy(random, self.isa.word) for _ in self.data]
            + [f"cell+{random.randrange(12)}" for _ in self.pointers]
            + [random.getrandbits(12) & 0x8D5]
            for _ in range(_STATES)
        ]
        stack, length = self.stack.name, "end-seen"
        write, leave = (
            (
                "mov edi, 1; lea esi, seen; mov edx, {}; mov eax, 1; syscall",
                "xor edi, edi; mov eax, 60; syscall",
            )
            if self.wide
            else (
                "mov ebx, 1; lea ecx, seen; mov edx, {}; mov eax, 4; int 0x80",
                "xor ebx, ebx; mov eax, 1; int 0x80",
            )
        )
        calls = (
            f"""mov {stack}, [next]; {"; ".join(f"pop {name}" for name in shown[:-1])}; popf
            mov [seen], {stack}; lea {stack}, top; call {callee}
            {"; ".join(f"mov [seen+{8 * n + 8}], {name}" for n, name in enumerate(shown))}
            {write.format(f"offset {length}")}"""
            for callee in self.callees
        )
        return f"""#APP
        .intel_syntax noprefix; .section .text.driver, "ax"; .globl _start
        .type _start, @function
        _start: {"; ".join(calls)}
        mov eax, [seen]; mov [next], eax; cmp eax, offset seen; jb _start; {leave}
        .byte 0xff, 0xff; .size _start, .-_start  # with bad bytes, so that it is left
        .data; .skip 1024; top: next: {size} states
        states: {size} {", ".join(str(value) for state in states for value in state)}
        seen: .skip 96; cell: .byte {", ".join(map(str, random.randbytes(64)))}
        .skip {_FAR - 64}, 0x5a; .byte {", ".join(map(str, random.randbytes(64)))}; end:
        .section .note.GNU-stack, ""
#NO_APP"""


# An entry, and code that turns an index in the spare register into the address of its case.
_TABLES = {
    32: [
        (".long {case}", "mov ebp, [{table}+ebp*4]"),
        (".long {case}-{table}", "mov ebp, [{table}+ebp*4]; add ebp, offset {table}"),
        (".long {case}-.", "lea ebp, [{table}+ebp*4]; add ebp, [ebp]"),
    ],
    64: [
        (".quad {case}", "mov rbp, [{table}+rbp*8]"),
        (
            ".long {case}-{table}",
            "lea r11, [rip+{table}]; movsxd rbp, dword ptr [r11+rbp*4]; add rbp, r11",
        ),
        (".quad {case}-{table}", "lea r11, [rip+{table}]; mov rbp, [r11+rbp*8]; add rbp, r11"),
        (".long {case}-.", "lea r11, [{table}+rbp*4]; movsxd rbp, dword ptr [r11]; add rbp, r11"),
    ],
}
