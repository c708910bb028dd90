"""Assembly as people have it gives the clean text's program, or says why not."""

import pytest

from mcsynth.errors import InputError
from mcsynth.machine import find_isa, targets


def read(text, isa="ia32"):
    codec = find_isa(isa).codec
    return "; ".join(map(codec.format, codec.parse(text, "in.s").program))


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
        ("ia32", "MOV EAX, DWORD PTR [EBP+8]; INC EAX", "mov eax, dword ptr [ebp+8]; inc eax"),
        ("ia32", "mov [eax], byte 0xff", "mov byte ptr [eax], -1"),
        ("ia32", "8B 45 08  mov eax,dword ptr [x]", "mov eax, dword ptr [ebp+8]"),
        ("ia32", "pushl endp\nmovl %eax, proc", "push dword ptr [endp]; mov dword ptr [proc], eax"),
        ("ia32", "jmp ends\ninc eax\nends: nop", "jmp <+1 instructions>; nop"),
        ("ia32", "d9:\t72 00\tjb db <f+0xdb>\ndb:\t90\tnop", "jb <+1 instructions>; nop"),
        ("ia32", "add PROC\ninc eax\nret 0\nadd ENDP", "inc eax"),
        ("ia32", "83 C0 10  add eax,10", "add eax, 0x10"),
        ("ia32", "8049000:\taddl $10, %eax\n8049003:\tnop", "add eax, 0xa; nop"),
        ("ia32", "00401000  mov eax,dword ptr [ebp+10h]", "mov eax, dword ptr [ebp+0x10]"),
        ("ia32", "0:\t40\tinc %eax\n2:\t42\tinc %edx", "inc eax; inc edx"),
        ("ia32", "/*\n0:\t40\tinc %eax\n*/\ndec eax", "dec eax"),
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
        ("ia32", "gs: mov eax, [ebx]", 1, "prefix gs"),
        ("ia32", "mov eax, cr0", 1, "not modelled"),
        ("ia32", "lock inc dword ptr [eax]", 1, "prefix lock"),
        ("ia32", "lock; incl (%eax)", 1, "prefix lock"),
        ("ia32", "top: dec eax\njmp eax", 2, "indirect jump"),
        ("ia32", "retf", 1, "near returns"),
        ("ia32", "ret\ninc eax", 2, "follows the return"),
        ("ia32", "inc eax; dec ebx\nnop", 1, "comment or another instruction"),
        ("ia32", ".intel_syntax noprefix\ninc eax; icn ebx", 2, "# a comment"),
        ("ia32", "movl eax, ebx", 1, "Intel syntax amid"),
        ("ia32", "inc eax; icn ebx", 1, "did you mean inc"),
        ("ia32", "movl %eax, %ebx\nmov eax, ebx", 2, "Intel syntax amid"),
        ("ia32", '.include "other.s"', 1, ".include is not supported"),
        ("ia32", "nop\n#if 0\ninc eax\n#endif", 2, "#if may be a comment or for the C"),
        ("ia32", "#define N 4\nadd $N, %eax", 1, "#define may be"),
        ("x64", "mov eax, DWORD PTR ns::g[rip]", 1, "without demangling"),
        ("ia32", '.incbin "other.s"', 1, ".incbin is not supported"),
        ("ia32", ".fill 1000000000", 1, "data in the code"),
        ("ia32", ".rept 1000000000\nnop\n.endr", 1, ".rept is not supported"),
        ("ia32", "f: .byte 0x40\nnop", 1, "would be executed"),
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
        ("ia32", "00401000  ADD EAX,10", 1, "10 may be hex"),
        ("ia32", "00401000 | ret 10 |", 1, "10 may be hex"),
        ("ia32", "shl eax,10\nmov dword ptr ss:[ebp-4],eax", 1, "10 may be hex"),
        ("ia32", "mov eax,dword ptr ss:[esp+C]", 1, "C may be hex"),
        ("ia32", "00A21003  mov eax,dword ptr [x]", 1, "name for a local"),
        ("ia32", "MOV EAX,dword ptr [EBP + param_1]", 1, "param_1 is unknown"),
        ("ia32", "mov eax, dword [var_4h]", 1, "var_4h is unknown"),
        ("ia32", "MOV EAX,[LOCAL.1]", 1, "LOCAL.1 is unknown"),
        ("ia32", "00401000 | 83C0 10 | add eax,20 |", 1, "its bytes say add eax, 0x10"),
        ("ia32", "0:\t74 00\tjne 2 <f+0x2>", 1, "its bytes say je"),
        ("ia32", "0:\t40\tinc %eax\ndec %ebx", 2, "has no address"),
        ("ia32", "0:\t40\tinc %eax\n+1:\t4b\tdec %ebx", 2, "not laid out"),
        ("ia32", "0:\t40\tinc %eax\n...\n9:\t42\tinc %edx", 2, "leaves code out"),
        ("ia32", "0x1004 <+4>:\tinc %eax\n0x1002 <+2>:\tnop", 2, "addresses go back"),
        ("ia32", "f.o: file format elf32-i386\n0:\t68 04 00 00 00\tpush $0x4", 2, "objdump -dr"),
        ("ia32", "push byte 0xff", 1, "with its sign or without"),
        ("ia32", ".model flat\nmov eax, [4]", 2, "MASM takes"),
        ("ia32", ".model flat\nk equ 4\nmov eax, K", 3, "spell them alike"),
        ("ia32", "f proc uses ebx\nret", 1, "proc is not supported"),
        ("ia32", "inc eax\n.p2align 4,0xcc\nret", 2, "data in the code"),
        ("ia32", "00401000 55 push ebp\n00401001 90", 2, "no instruction beside"),
        ("ia32", "je Done\ninc eax\ndone: ret", 1, "did you mean done"),
        ("ia32", "jnee done\ndone:", 1, "did you mean jne"),
        ("ia32", "mvol %eax, %ebx", 1, "did you mean movl"),
        ("ia32", "je 1f\nret 4\n1: ret", 3, "different numbers"),
        ("ia32", "inc eax\n.section .text.b\nret", 3, "another function or section"),
        ("ia32", "f: ret\ng: ret", 2, "--function: f, g"),
        ("x64", "0:\te9 00 00 00 00\tjmp 5 <g>\n5:\tc3\tret", 1, "objdump -dr"),
        ("x64", "mov ah, sil", 1, "no modelled form"),
        ("x64", "add rax, 0xffffffff", 1, "32 bits with a sign"),
        ("x64", "push eax", 1, "no modelled form"),
        ("x64", "mov eax, [rip+16]", 1, "name a symbol"),
        ("x64", "nop\nendbr64", 2, "only stand first"),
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


SEVERAL = """
global f, g, h
f:  test eax, eax
    jz .done
    inc eax
.done: ret
g:  jz .done
    fsin
.done: dec ebx
    ret
h:  jz .done
    inc ecx
.done: inc edx
last: ret
"""


@pytest.mark.parametrize(
    ("text", "function", "meant"),
    [
        (SEVERAL, "f", "test eax, eax; jz 1f; inc eax; 1: ret"),
        (SEVERAL, "h", "jz 1f; inc ecx; 1: inc edx; ret"),
        ("f(int):\n inc eax\n ret\nint g<int>(int):\n dec eax\n ret", "g<int>", "dec eax; ret"),
        ("a$ = 4\nf PROC\nret\nf ENDP\na$ = 8\ng PROC\npush a$\nret\ng ENDP", "g", "push 8; ret"),
        ("0 <f>:\n0:\t40\tinc %eax\n1:\tc3\tret\n0 <g>:\n0:\tc3\tret", "f", "inc eax; ret"),
    ],
)
def test_a_function_is_picked_by_name(text, function, meant):
    codec = find_isa("ia32").codec
    assert codec.parse(text, "in.s", function).program == codec.parse(meant, "meant.s").program


@pytest.mark.parametrize(
    ("text", "function", "cause"),
    [
        (SEVERAL, "g", "fsin is not a modelled"),
        (SEVERAL, "lsat", "did you mean last"),
        ("f(int):\n ret\nf(long):\n ret", "f", r"may be f\(int\) or f\(long\)"),
        (".data\nt: .long 1\n.text\nf: ret", "t", "is data"),
        ("global f, g\nf: inc eax\ng: ret", "f", "runs on into another function"),
    ],
)
def test_what_is_no_whole_function_is_refused(text, function, cause):
    with pytest.raises(InputError, match=cause):
        find_isa("ia32").codec.parse(text, "in.s", function)
