"""Our parsers must turn any bytes into a result or an `InputError`.

With the `fuzz` extra installed: python tests/fuzz.py spec -max_total_time=60
"""

import re
import subprocess
import sys
from contextlib import nullcontext, suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from elftools.elf.elffile import ELFFile

if __name__ == "__main__":
    import atheris

    instrumenting = atheris.instrument_imports(include=["mcsynth"])
else:
    instrumenting = nullcontext()

with instrumenting:
    from mcsynth.api.code import read_code
    from mcsynth.api.contract import contract_of
    from mcsynth.api.sources import Source
    from mcsynth.api.units import unit_of
    from mcsynth.budget import Budget
    from mcsynth.contract import read_prototypes
    from mcsynth.corpus.report import read_baseline
    from mcsynth.errors import InputError
    from mcsynth.formats.binary import load_binary
    from mcsynth.formats.image import Binary
    from mcsynth.formats.sections import FunctionExtent, Section
    from mcsynth.formats.unwind import read_frames
    from mcsynth.machine import Cost, find_isa, targets
    from mcsynth.machine.jumps import format_program
    from mcsynth.opt.rules.encoding import decode_rule
    from mcsynth.opt.rules.index import RuleIndex, with_rules
    from mcsynth.opt.rules.pack import Pack, built_in_packs, read_pack
    from mcsynth.opt.rules.text import rule_text
    from mcsynth.program.analysis import analyse
    from mcsynth.program.certificate import Claim, certify, confirm, read_certificate
    from mcsynth.program.profile import read_profile
    from mcsynth.spec import read_spec, write_spec
    from mcsynth.unit import read_unit
    from mcsynth.unit.validation import require_replaceable
    from mcsynth.unit.writer import Writer

    TARGETS = [find_isa(name) for name in targets()]

SPECS = Path(__file__).parents[1] / "specs"
LISTINGS = Path(__file__).parent / "isa" / "listings"

OLD = bytes.fromhex("b800000000 b902000000 c3")
TEXT = Section(".text", 0x1000, OLD, 0, (FunctionExtent("f", 0x1000, len(OLD)),))
ANALYSIS = analyse(
    Binary("code", find_isa("x64"), "position-independent", (TEXT,), starts={0x1000: "f"})
)
CLAIM = Claim(0x1000, 0, "b800000000", "31c00f1f00", 0, 10)
NEW, PROOF = certify(find_isa("x64"), OLD, [CLAIM], ["popcnt"])
X64 = find_isa("x64")
[RULES] = built_in_packs(X64, "size")
FOR_RULES = "mov eax, [rbx+8]; add rsi, 1; mov ecx, eax; lea edx, [rcx*4]; cmp edx, 1; mov edi, -1"


THROWING = b"""int g(int, double); extern long t[];
int f(int x) { try { return g(x, 1.5) + t[x]; } catch (int e) { return e; } }
long s(int x, long y) { switch (x) { case 0: return y; case 1: return g(1, y); case 2: return -y;
case 3: return y * 9; case 5: return t[y]; } return 7; }"""


def compiled(*options):
    with NamedTemporaryFile() as file:
        command = "gcc", "-xc++", "-O2", "-fPIC", *options, "-", "-o", file.name
        subprocess.run(command, input=THROWING, check=True)
        return Path(file.name).read_bytes()


OBJECT, WITH_DWARF = compiled("-c"), compiled("-shared", "-nostdlib", "-g")
TABLES = {each.name: each for each in load_binary(OBJECT, "f.o").numbered.values()}
FRAMES, HANDLERS = TABLES[".eh_frame"], TABLES[".gcc_except_table"]
DEBUG_INFO = ELFFile(BytesIO(WITH_DWARF)).get_section_by_name(".debug_info")


def spec(data):
    """What is read can be written, and read again."""
    with suppress(InputError):
        text = write_spec(read_spec(data.decode(errors="replace")).spec)
        try:
            read_spec(text)
        except InputError as error:
            raise AssertionError(text) from error


def assembly(data):
    """What is read can be printed, and gives the same bytes when read again."""
    try:
        [given] = read_code([Source("code.s", data)], None, lambda isa: None)
        codec = given.isa.codec
        program = codec.decode(given.code).program
    except InputError:
        return
    text = "\n".join(format_program(given.isa, program, "att"))
    if not given.code.relocations:  # a symbol may have the name of something else
        assert codec.encode(codec.parse(text, "").program) == codec.encode(program), text


def listing(data):
    assembly(data)


def hex_text(data):
    with suppress(InputError):
        read_code([Source("code.hex", data)], "x64", lambda isa: None)


def certificate(data):
    with suppress(InputError):
        confirm(ANALYSIS, OLD, NEW, read_certificate(data, "proof.json"), Budget(1))


def profile(data):
    with suppress(InputError):
        heat = read_profile(data.decode(errors="replace"), "profile", ANALYSIS)
        assert set(heat) <= {0x1000, 0x1005, 0x100A}


def baseline(data):
    with suppress(InputError), NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        read_baseline(Path(file.name))


def machine_code(data):
    """What is decoded can be printed and encoded."""
    for isa in TARGETS:
        with suppress(InputError):
            [given] = read_code([Source("code.bin", data)], isa.name, lambda isa: None)
            for instruction in given.snippet.program:
                isa.codec.format(instruction)
            isa.codec.encode(given.snippet.program)


def pack(data):
    with suppress(InputError):
        assert read_pack(bytes(read := read_pack(data, "pack")), "pack") == read


def rule(data):
    """Any number is a rule, which can be printed and matched. A checksum would hide this."""
    record = int.from_bytes(data[:255], "little")
    for isa in TARGETS:
        rule_text(decode_rule(isa, len(isa.forms), record))
    index = RuleIndex([Pack(X64, len(X64.forms), (record,))])
    with_rules(index, Cost(X64, "size"), X64.codec.parse(FOR_RULES, "").program, {})


def unwind_tables(data):
    """The exception table comes first, and has a fixed size."""
    size = len(HANDLERS.data)
    handlers, frames = replace(HANDLERS, data=data[:size]), replace(FRAMES, data=data[size:])
    with suppress(InputError):
        for frame in read_frames(X64, frames, [handlers]):
            assert frame.rows(X64)
            for site in frame.call_sites:
                for selector in frame.exceptions.selectors(X64, site.action):
                    frame.exceptions.type_indexes(X64, selector)


def debug_information(data):
    start, size = DEBUG_INFO["sh_offset"], DEBUG_INFO["sh_size"]
    elf = WITH_DWARF[:start] + data[:size].ljust(size, b"\0") + WITH_DWARF[start + size :]
    for prototype in read_prototypes(elf, X64).values():
        assert {at.whole for at in prototype.results or ()} <= {*X64.convention().results}


def whole_functions(data):
    """Each function that loads has a contract, and can be printed."""
    if re.search(rb"(?i)\.(inc|rep|irp|fill|zero|skip|space|org|ds|dcb|nops|macro)", data):
        return  # the system's assembler would read files, or write without end
    with suppress(InputError):
        _print_all(unit_of(Source("code.s", data), None))


def object_file(data):
    if data.startswith(b"\x7fELF"):
        with suppress(InputError):
            _print_all(unit := read_unit(data, "f.o"))
            list(analyse(unit.binary).sites(8))


def _print_all(unit):
    for definition in unit.definitions.values():
        contract, _ = contract_of(unit, definition, {})
        with suppress(InputError):
            require_replaceable(definition, contract)
            Writer(unit, "alone").print(definition, definition.function, contract)


SEEDS = {
    unwind_tables: [HANDLERS.data + FRAMES.data],
    debug_information: [DEBUG_INFO.data()],
    object_file: [OBJECT],
    whole_functions: [
        compiled("-S"),
        b"f:\n push rbx\n call g\n1: dec eax\n jnz 1b\n pxor xmm0, xmm0\n pop rbx\n ret\n",
        b"00000000 <f>:\n   0:\te8 fc ff ff ff \tcall   1 <f+0x1>\n\t\t\t1: R_386_PC32\tg\n"
        b"   5:\tc3 \tret\n",
    ],
    spec: [
        *(path.read_bytes() for path in sorted(SPECS.glob("basics/*.smt2"))),
        b"(define-fun f ((a Bool)) Bool (not a))(assert (let ((b (f ZF))) (! (= CF' b) :named n)))",
        b"(declare-const t (_ BitVec 32))(assert (=> ZF (may-read t 4 ESP)))(assert (= EAX' t))",
        b"(define-fun pre () Bool CF)(assert (bvult (select Mem' EDI) ((_ extract 7 0) EAX')))",
        b'(set-info :isa "x64")(assert (= AX\' (concat (select Mem RBX) ((_ repeat 8) ZF))))',
    ],
    assembly: [
        b"f:\n mov eax, dword ptr [ebx+4*ecx+table-0Ah]\n jz 1f\n shl eax, (1+2)*3\n1: ret\n",
        b"leaq -8(%rdi,%rsi,2), %rax # note\nmovl $0x10, cell(%rip)\n.p2align 4\n",
        b"00000000 <f>:\n   0:\t8b 04 24 \tmov    (%esp),%eax\n\t\t\t1: R_386_32\ttable\n",
        b"ldp x8, x9, [x0, #16]!\nadd w1, w2, w3, uxtb #2\nadrp x0, t\nldr x0, [x0, :lo12:t]\n",
        b"vpshufd $0x1b, (%rsi), %ymm0\npand .L0(%rip), %xmm1\n.section .rodata\n.L0: .quad 1, 2\n",
        b"stwu r7,-4(r1)\nrlwinm. 3,4,1,0,30\nlis r9,table@ha\nblr\n",
    ],
    listing: [path.read_bytes() for path in sorted(LISTINGS.iterdir())],
    hex_text: [
        b"0x89, 0xd8, \\x40 90 # note",
        b'static const unsigned char code[] = "\\x89\\xd8"; /* mov */\n',
        b"unsigned char f[3] = { 0x89, 0xd8,\n 0xc3 };\n",
    ],
    certificate: [PROOF.text().encode()],
    profile: [
        b"my prog 25 [001] 3500.74: 250000 cpu-clock:ppp:  55550001005 f+0x5 (/opt/code)\n",
        b"p 25 3500.7: PERF_RECORD_MMAP2 25/25: [0x7001000(0x1000) @ 0 fe:00 2 0]: r-xp /opt/code\n"
        b"p 25 3500.8: 1 cycles:\n\t 7001005 [unknown] (/opt/code)\n\t 1000 f+0x0 (/opt/code)\n",
        b"# callgrind format\npositions: instr line\nevents: Ir Dr\nob=(1) /opt/code\nfn=(2) f\n"
        b"0x1000 3 7 1\n+10 +1 2\ncalls=2 +99 0\n* * 900\njump=1 -5 *\n* *\n-5 * 4\n",
    ],
    baseline: [b'{"version": 1, "cases": {"a": {"status": "ok", "cost": 1, "seconds": 0.28}}}'],
    pack: [bytes(Pack(X64, RULES.forms, RULES.records[:3]))],
    rule: [record.to_bytes(255, "little").rstrip(b"\0") for record in RULES.records[:60]],
    machine_code: [
        bytes.fromhex(text)
        for text in ("89d87402f7d8c3", "488d04bf660fa4d803c4e278f3cb", "94e1fffc5483083d4e800020")
    ]
    + [bytes.fromhex("c5fd70061b660fdbc8"), bytes.fromhex("0824c1a9410823 0bc0035fd6")],
}


def main(name, *options):
    [entry] = (each for each in SEEDS if each.__name__ == name)
    with TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[entry]):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], *options, corpus], entry)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
