"""Our parsers must turn any bytes into a result or an `InputError`.

With atheris installed: python tests/fuzz.py spec -max_total_time=60
"""

import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

if __name__ == "__main__":
    import atheris

    instrumenting = atheris.instrument_imports(include=["mcsynth"])
else:
    instrumenting = nullcontext()

with instrumenting:
    from mcsynth.api.code import read_code
    from mcsynth.api.sources import Source
    from mcsynth.errors import InputError
    from mcsynth.machine import find_isa, targets
    from mcsynth.spec import read_spec, write_spec

    TARGETS = [find_isa(name) for name in targets()]

SPECS = Path(__file__).parents[1] / "specs"


def spec(data):
    """What is read can be written, and read again."""
    with suppress(InputError):
        text = write_spec(read_spec(data.decode(errors="replace")).spec)
        try:
            read_spec(text)
        except InputError as error:
            raise AssertionError(text) from error


def assembly(data):
    with suppress(InputError):
        [given] = read_code([Source("code.s", data)], None, lambda isa: None)
        given.isa.codec.decode(given.code)


def machine_code(data):
    """What is decoded can be printed and encoded."""
    for isa in TARGETS:
        with suppress(InputError):
            [given] = read_code([Source("code.bin", data)], isa.name, lambda isa: None)
            for instruction in given.snippet.program:
                isa.codec.format(instruction)
            isa.codec.encode(given.snippet.program)


SEEDS = {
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
        b"stwu r7,-4(r1)\nrlwinm. 3,4,1,0,30\nlis r9,table@ha\nblr\n",
        b"0x89, 0xd8, \\x40 90",
    ],
    machine_code: [
        bytes.fromhex(text)
        for text in ("89d87402f7d8c3", "488d04bf660fa4d803c4e278f3cb", "94e1fffc5483083d4e800020")
    ],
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
