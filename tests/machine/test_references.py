"""New code refers to a symbol only as the old code does."""

import pytest

from mcsynth.machine import find_isa
from mcsynth.machine.references import links_like, references


@pytest.mark.parametrize(
    ("target", "old", "new", "links"),
    [
        ("x64", "lea rax, [rip+a]", "mov ecx, [rip+a+8]", True),
        ("x64", "lea rax, [rip+a]", "lea rax, [rip+b]", False),
        ("x64", "lea rax, [rip+a]", "movabs rax, offset a", False),
        ("x64", "lea rax, [rip+a]", "xor eax, offset a", False),
        ("x64", "lea rax, [rip+a]", "lea rax, [rip+a+0x7fff0000]", False),
        ("x64", "movabs rax, offset a", "lea rax, [rip+a]", False),
        ("x64", "mov rax, offset a", "push offset a", True),
        ("x64", "mov rax, offset a", "mov eax, offset a", False),
        ("x64", "mov eax, offset a", "add ecx, offset a+4", True),
        ("x64", "mov eax, offset a", "mov eax, offset a-4", False),
        ("ia32", "mov eax, [a]", "push offset a-0x1000000", True),
        ("ia32", "lea eax, [ebx+a@GOTOFF]", "add ebx, offset a@GOTOFF", True),
        ("ia32", "mov eax, [ebx+a@GOT]", "add ecx, [esi+a@GOT]", True),
        ("ia32", "mov eax, [ebx+a@GOT]", "add ebx, offset a@GOT", False),
    ],
)
def test_links_like(target, old, new, links):
    isa = find_isa(target)
    before, after = (isa.codec.parse(text, "test").program for text in (old, new))
    assert links_like(isa, after, references(isa, before)) == links
