"""Assembly as people have it gives the clean text's program, or says why not."""

import shutil
import subprocess

import pytest

from mcsynth.errors import InputError
from mcsynth.machine import find_isa, targets

FUNCTION = (
    "push ebp; mov ebp, esp; mov eax, [ebp+8]; add eax, 10; mov dword ptr [ebp-4], 26; pop ebp"
)

LISTINGS = {
    "gcc": """
        .file "f.c"
        .section .rodata
    .LC0:
        .string "a; b # c /* d"
        .text
        .globl f
        .type f, @function
    f:
    .LFB0:
        .cfi_startproc
        pushl %ebp  /* the frame,
                       saved */
        movl %esp, %ebp; movl 8(%ebp), %eax  # the argument
        addl $012, %eax
        movl $26, -4(%ebp)
        popl %ebp
        rep ret
        .size f, .-f
        .section .note.GNU-stack,"",@progbits
    """,
    "Compiler Explorer": """
    .LC0:
        .long 5
    f(int, char const*):   # @f(int, char const*)
        push    ebp
        mov     ebp, esp
        mov     eax, DWORD PTR 8[ebp]
        add     eax, 10
        mov     DWORD PTR [ebp-4], 26
        pop     ebp
        ret
    """,
    "as -al": """GAS LISTING f.s \t\t\tpage 1

   1              \tf:
   2 0000 55       \t\tpushl %ebp
   3 0001 89E5     \t\tmovl %esp, %ebp
   4 0003 8B4508   \t\tmovl 8(%ebp), %eax
   5 0006 83C00A   \t\taddl $10, %eax
   6 0009 C745FC1A \t\tmovl $26, -4(%ebp)
   6      000000
   7 0010 5D       \t\tpopl %ebp
   8 0011 C3       \t\tret
    """,
    "nasm -l": """
     1                                  section .text
     2 00000000 55                      f: push ebp
     3 00000001 89E5                    mov ebp, esp
     4 00000003 8B4508                  mov eax, [ebp+8]
     5 00000006 83C00A                  ADD eax, 1010b
     6 00000009 C745FC1A000000          mov dword [ebp-4], 26
     7
     8 00000010 5D                      pop ebp
     9 00000011 C3                      ret
    """,
    "a book, with bytes and typographic dashes": """
    a1 equ 10
    55                    push ebp
    89 e5                 mov ebp, esp
    8B 45 08              mov eax, [ebp+8]
    83 c0 0a              add eax, a1
    c7 45 fc 1a 00 00 00  mov dword ptr [ebp \u2212 4], 26
    5d                    pop ebp
    c3                    ret
    """,
    "NASM": """
    BITS 32
    %define ARGUMENT ebp+8
    TEN equ 2*5
    section .text
    global f
    f:  push ebp        ; don't lose it
        mov ebp, esp    ; mov ebp, 0
        ; inc eax
        mov eax, [ARGUMENT]
        add eax, byte TEN
        mov dword [ebp - 4], 026
        pop ebp
        ret
    section .data
    table: dd 1, 2
    """,
    "MASM": """
    .686P
    include listing.inc
    .model flat
    PUBLIC _f
    _TEXT SEGMENT
    _b$ = -4      ; size = 4
    _a$ = 8       ; size = 4
    _f PROC       ; COMDAT
    ; Line 3
        push ebp
        mov ebp, esp
        mov eax, DWORD PTR _a$[ebp]
        add eax, 0Ah
        mov DWORD PTR _b$[ebp], 26 ; 0000001aH
    $LN1@f:
        pop ebp
        ret 0
    _f ENDP
    _TEXT ENDS
    END
    """,
    "objdump": """
    a.out:     file format elf32-i386

    Disassembly of section .text:

    08049000 <f>:
     8049000:\t55                   \tpush   %ebp
     8049001:\t89 e5                \tmov    %esp,%ebp
     8049003:\t8b 45 08             \tmov    0x8(%ebp),%eax
     8049006:\t83 c0 0a             \tadd    $0xa,%eax
     8049009:\tc7 45 fc 1a \tmovl   $0x1a,-0x4(%ebp)
     804900d:\t00 00 00
     8049010:\t5d                   \tpop    %ebp
     8049011:\tc3                   \tret
     8049012:\t8d b6 00 00 00 00    \tlea    0x0(%esi),%esi
     8049018:\t66 90                \txchg   %ax,%ax
    """,
    "gdb": """
    (gdb) disassemble f
    Dump of assembler code for function f:
       0x08049000 <+0>:\tpush   ebp
    => 0x08049001 <+1>:\tmov    ebp,esp
       0x08049003 <+3>:\tmov    eax,DWORD PTR [ebp+0x8]
       0x08049006 <f+6>:\t83 c0 0a\tadd    eax,0xa
       0x08049009 <+9>:\tmov    DWORD PTR [ebp-0x4],0x1a
       0x08049010 <+16>:\tpop    ebp
       0x08049011 <+17>:\tret
    End of assembler dump.
    """,
    "IDA": """
    .text:00401000 ; =============== S U B R O U T I N E ===============
    .text:00401000
    .text:00401000 sub_401000      proc near     ; CODE XREF: _main+3↓p
    .text:00401000 var_4           = dword ptr -4
    .text:00401000 arg_0           = dword ptr  8
    .text:00401000 55              push    ebp
    .text:00401001 8B EC           mov     ebp, esp
    .text:00401003                 mov     eax, [ebp+arg_0]
    .text:00401006                 add     eax, 0Ah
    .text:00401009 C7 45 FC 1A 00+ mov     [ebp+var_4], 1Ah
    .text:00401010                 pop     ebp
    .text:00401011                 retn
    .text:00401011 sub_401000      endp
    """,
    "ndisasm": """
    00000000  55                push ebp
    00000001  89E5              mov ebp,esp
    00000003  8B4508            mov eax,[ebp+0x8]
    00000006  83C00A            add eax,byte +0xa
    00000009  C745FC1A000000    mov dword [ebp-0x4],0x1a
    00000010  5D                pop ebp
    00000011  C3                ret
    """,
    "capitals": FUNCTION.upper() + "; RET",
}


def read(text, isa="ia32"):
    codec = find_isa(isa).codec
    return "; ".join(map(codec.format, codec.parse(text, "in.s").program))


@pytest.mark.parametrize("name", LISTINGS)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_every_listing_gives_the_same_function(name, saved):
    codec = find_isa("ia32").codec
    snippet = codec.parse(saved(LISTINGS[name]), "in.s")
    assert snippet.program == codec.parse(FUNCTION, "clean.s").program
    assert snippet.returns
    assert [each for each in targets() if find_isa(each).codec.recognizes(LISTINGS[name])] == [
        "ia32"
    ]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (".data\ntable: .long 1\n.text\nf:\n.LFB0:\nagain: incl table\nret", "f"),
        ("message: db 1\n  f:\n inc eax\n ret", "f"),
        ("_f PROC\n inc eax\n ret 0\n_f ENDP", "_f"),
        ("Dump of assembler code for function f:\n 0x08049000 <+0>:\tret", "f"),
        ("08049000 <f>:\n 8049000:\tc3\tret", "f"),
        ("add:\tinc eax\n ret", "add"),
        ("inc eax\nend: ret", ""),
    ],
)
def test_a_function_is_named_by_its_own_label(text, name):
    assert find_isa("ia32").codec.parse(text, "in.s").name == name


def test_lines_are_those_of_the_file():
    snippet = find_isa("ia32").codec.parse("\n# note\ninc eax\n/*\n*/\ndec ebx\n", "in.s")
    assert (snippet.lines, snippet.returns) == ((3, 6), False)


@pytest.mark.parametrize(
    ("isa", "text", "meant"),
    [
        ("ia32", "mov eax, 10", "mov eax, 0xa"),
        (
            "ia32",
            "mov al, 'A'; or al, 1<<4; and al, ~0b11",
            "mov al, 0x41; or al, 0x10; and al, -4",
        ),
        ("ia32", "cmp al, ';'; cmp al, ','", "cmp al, 0x3b; cmp al, 0x2c"),
        ("ia32", "lea eax, [ebx+esp]", "lea eax, [esp+ebx]"),
        ("ia32", "lea eax, [4*ecx+ebx-2*3]", "lea eax, [ebx+ecx*4-6]"),
        ("ia32", "lea eax, [ecx*5]", "lea eax, [ecx+ecx*4]"),
        ("ia32", "mov eax, dword [ebx]", "mov eax, dword ptr [ebx]"),
        ("ia32", "mov eax, ds:0x804a01c", "mov eax, dword ptr [0x804a01c]"),
        ("ia32", "mov eax, dword ptr ss:[ebp]", "mov eax, dword ptr [ebp]"),
        ("ia32", "push dword 0x78; push [eax]", "push 0x78; push dword ptr [eax]"),
        ("ia32", "sal eax; setz al; cmovnae eax, ebx", "shl eax, 1; sete al; cmovb eax, ebx"),
        ("ia32", "imul eax, 3; test eax, [ebx]", "imul eax, eax, 3; test dword ptr [ebx], eax"),
        ("ia32", "shl eax, 33", "shl eax, 1"),
        ("ia32", "cltd; incl x; pushl 4", "cdq; inc dword ptr [x]; push dword ptr [4]"),
        ("ia32", "setb %al; setl (%eax); sbbb $1, %al", "setb al; setl byte ptr [eax]; sbb al, 1"),
        ("ia32", "movzbl (%eax), %ecx", "movzx ecx, byte ptr [eax]"),
        ("ia32", "rep bsfl %eax, %ecx; shldl %eax, %edx", "tzcnt ecx, eax; shld edx, eax, cl"),
        ("ia32", "movl t@GOTOFF+4(%ebx,%eax,4), %eax", "mov eax, dword ptr [ebx+eax*4+t@GOTOFF+4]"),
        ("ia32", "pushl $.LC0", "push offset .LC0"),
        ("ia32", "push OFFSET FLAT:.LC0", "push offset .LC0"),
        ("ia32", "mov eax, DWORD PTR t[0+eax*4]", "mov eax, dword ptr [eax*4+t]"),
        ("ia32", ".intel_syntax noprefix\nmov eax, x", "mov eax, dword ptr [x]"),
        ("ia32", "global f\nmov eax, x", "mov eax, offset x"),
        ("ia32", "inc eax ; count it\ndec ebx ; dec ecx", "inc eax; dec ebx"),
        ("ia32", "incl %eax ; one more\ndecl %ebx; decl %ecx", "inc eax; dec ebx; dec ecx"),
        ("ia32", "incl %eax; incl %ecx /* one more */\nnop", "inc eax; inc ecx; nop"),
        ("ia32", "pushl 4\n.intel_syntax noprefix\npush 4", "push dword ptr [4]; push 4"),
        ("ia32", "\x1b[32minc\x1b[m \x1b[1;31meax\x1b[m", "inc eax"),
        ("x64", "0x9 <+4>:\tincl 0x1(%rip) # 0x10 <n+06>", "inc dword ptr [rip+__origin+0x10]"),
        ("ia32", "push offset @x", 'push offset "@x"'),
        ("ia32", "1: inc eax\nadd: dec eax", "inc eax; dec eax"),
        ("ia32", ".set N, 1+2\nmovl N*4(%eax), %eax", "mov eax, dword ptr [eax+0xc]"),
        ("ia32", ".text:00401000 inc dword_403000", "inc dword ptr [dword_403000]"),
        ("x64", "movslq %edi, %rax; cltq; leaveq", "movsxd rax, edi; cdqe; leave"),
        ("x64", "mov rax, QWORD PTR x[rip+8]", "mov rax, qword ptr [rip+x+8]"),
        ("x64", "default rel\nlea rax, [x]\nmov rcx, x", "lea rax, [rip+x]; movabs rcx, offset x"),
        ("x64", "and rsp, 0xfffffffffffffff0", "and rsp, -0x10"),
        ("x64", ".text:0000000140001000 mov rax, cs:x", "mov rax, qword ptr [rip+x]"),
        ("x64", "0x1129 <+4>:\tincl 0x2ee1(%rip) # 0x4010 <n+4>", "inc dword ptr [rip+n+4]"),
        ("x64", "10:\tff 05 01 00 00 00 \tincl 0x1(%rip)", "inc dword ptr [rip+__origin+0x17]"),
    ],
)
def test_spellings(isa, text, meant):
    assert read(text, isa) == meant


@pytest.mark.parametrize(
    ("isa", "text", "line", "cause"),
    [
        ("ia32", "nop\nmov eax, [ebx", 2, "']' is missing"),
        ("ia32", "mov al, 0x1ff", 1, "does not fit in 8 bits"),
        ("ia32", "mov eax, [ebx+0x100000004]", 1, "does not fit in 32 bits"),
        ("ia32", "push dword ptr 0x78", 1, "a number or an address"),
        ("ia32", "push word 0x78", 1, "no modelled form"),
        ("ia32", "pushf", 1, "not a modelled instruction"),
        ("ia32", "inc [eax]", 1, "size of the memory operand"),
        ("ia32", "mov eax, bx", 1, "no modelled form"),
        ("ia32", "movb %eax, %ebx", 1, "no modelled form"),
        ("ia32", "mov eax, [ebx-ecx]", 1, "no modelled form"),
        ("ia32", "mov eax, [bx]", 1, "no modelled form"),
        ("ia32", "mov eax, [esp*2]", 1, "no modelled form"),
        ("ia32", "mov eax, ebx+1", 1, "brackets"),
        ("ia32", "mov eax, ebxx", 1, "did you mean ebx"),
        ("ia32", "xorr eax, ebx", 1, "did you mean xor"),
        ("ia32", "mov eax,", 1, "missing"),
        ("ia32", "mov eax, 010", 1, "octal"),
        ("ia32", "mov eax, 1<<2+1", 1, "unexpected"),
        ("ia32", "mov eax, [rbx]", 1, "is the ISA right"),
        ("ia32", "bits 16\nmov ax, 1", 2, "16-bit"),
        ("ia32", "mov eax, fs:[0]", 1, "segment prefix fs"),
        ("ia32", "movl %gs:20, %eax", 1, "segment prefix gs"),
        ("ia32", "gs: mov eax, [ebx]", 1, "not a modelled"),
        ("ia32", "mov eax, cr0", 1, "not modelled"),
        ("ia32", "lock inc dword ptr [eax]", 1, "prefix lock"),
        ("ia32", "lock; incl (%eax)", 1, "prefix lock"),
        ("ia32", "top: dec eax\njmp eax", 2, "indirect jump"),
        ("ia32", "ret 8", 1, "a plain ret"),
        ("ia32", "ret\ninc eax", 2, "follows the return"),
        ("ia32", "inc eax; dec ebx\nnop", 1, "comment or another instruction"),
        ("ia32", ".intel_syntax noprefix\ninc eax; icn ebx", 2, "# a comment"),
        ("ia32", "movl eax, ebx", 1, "Intel syntax amid"),
        ("ia32", "inc eax; icn ebx", 1, "did you mean inc"),
        ("ia32", "movl %eax, %ebx\nmov eax, ebx", 2, "Intel syntax amid"),
        ("ia32", '.include "other.s"', 1, ".include is not supported"),
        ("ia32", '.incbin "other.s"', 1, ".incbin is not supported"),
        ("ia32", ".fill 1000000000", 1, ".fill is not supported"),
        ("ia32", "f: .byte 0x40\nnop", 2, "would be executed"),
        ("ia32", "nop\ndb 0x40", 2, "data in the code"),
        ("ia32", "nop\n/* nop", 2, "never closed"),
        ("ia32", "mov eax, [ebx+N]\nN equ 4", 2, "used before"),
        ("ia32", "mov eax, [ebp+var_4]", 1, "var_4 is unknown"),
        ("ia32", "addl $_GLOBAL_OFFSET_TABLE_, %ebx", 1, "linker"),
        ("ia32", "movl $a-b, %ebx", 1, "one symbol"),
        ("ia32", "movl $., %ebx", 1, "unexpected"),
        ("ia32", "0:\t40 \tinc %ebx", 1, "its bytes say inc eax"),
        ("ia32", "0:\ta1 00 00 00 00 \tmov 0x0,%eax", 1, "objdump -dr"),
        ("ia32", "0:\t68 00 00 00 00 \tpush $0x0", 1, "objdump -dr"),
        ("ia32", "mov eax, " + "(" * 5000, 1, "more than"),
        ("x64", "mov ah, sil", 1, "no modelled form"),
        ("x64", "add rax, 0xffffffff", 1, "32 bits with a sign"),
        ("x64", "push eax", 1, "no modelled form"),
        ("x64", "mov eax, [rip+16]", 1, "name a symbol"),
        ("x64", "endbr64\nret", 1, "only stand first"),
        ("x64", "0:\t8b 05 00 00 00 00 \tmov 0x0(%rip),%eax # 6 <f+0x6>", 1, "objdump -dr"),
    ],
)
def test_what_cannot_be_read_is_refused(isa, text, line, cause):
    with pytest.raises(InputError) as raised:
        read(text, isa)
    assert (raised.value.file, raised.value.line) == ("in.s", line)
    assert cause in raised.value.cause


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("mov eax, ebx # not rax", ["ia32"]),
        ("inc eax; lea eax, [rdi+1]", ["x64"]),
        ("addq %r8, %r9", ["x64"]),
        ("add r8, r9", ["x64"]),
        ("mov r8d, 1", ["x64"]),
        ("square(int):\n mov eax, edi\n imul eax, edi\n ret", ["x64"]),
        ("0000000000001129 <f>:\n 1129:\t31 c0\txor %eax,%eax", ["x64"]),
        ("f:\n xorl %eax, %eax\n retq", ["x64"]),
        ("push edi; mov edi, ecx; mov eax, edi; pop edi; ret", ["ia32"]),
        ("mov eax, [edi]; ret", ["ia32"]),
        ("mov eax, edi", ["ia32"]),
        ("nop", []),
        ("add r8, r9, r10", ["ppc32"]),
        ("stwu %r8, -4(%r1)", ["ppc32"]),
        ("f: neg 3,3\n blr", ["ppc32"]),
        ("mullw r8, r9, r10; neg r8, r9", ["ppc32"]),
    ],
)
def test_text_shows_its_target(text, shown):
    assert [name for name in targets() if find_isa(name).codec.recognizes(text)] == shown


SYMBOLIC = {
    "ia32": "movl x+4, %eax; movl $y-8, z@GOTOFF+2(%ebx,%ecx,4); movl w@GOT(%ebx), %eax",
    "x64": "movl $7, x+4(%rip); movq y@GOTPCREL(%rip), %rax; movl $z, %eax; movabsq $z+1, %rax;"
    "movq $z, t(,%rax,8)",
}


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs binutils")
@pytest.mark.parametrize("isa", SYMBOLIC)
@pytest.mark.parametrize("options", ["-dr", "-drw", "-dr -Mintel"])
def test_relocation_lines_give_the_symbols_back(isa, options, gas):
    listing = subprocess.check_output(
        ["objdump", *options.split(), gas(find_isa(isa), SYMBOLIC[isa])], text=True
    )
    assert read(listing, isa) == read(SYMBOLIC[isa], isa)
