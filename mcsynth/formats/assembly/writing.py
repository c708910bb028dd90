"""Names, data and directives as text for the GNU assembler."""

import re
from collections.abc import Iterable, Iterator, Mapping

from ...machine.pools import PoolEntry

_PER_LINE = 16  # bytes
_PLAIN_TEXT = re.compile(rb"[ !#-\[\]-~\n]{2,}\0")
# Without it, linking a function in makes the program's stack executable.
STACK_NOTE = ('.section .note.GNU-stack, ""', ".text")


def indented(line: str) -> str:
    return line if line.endswith(":") else f"    {line}"


def quoted(name: str) -> str:
    is_plain = name.replace(".", "_").replace("$", "_").isidentifier() and name[0] != "$"
    return name if is_plain else f'"{name}"'


def word_directive(size: int) -> str:
    return {1: ".byte", 2: ".2byte", 8: ".quad"}.get(size, ".long")


def size_directive(name: str) -> str:
    """Return the line that ends the definition of a symbol."""
    return f".size {quoted(name)}, .-{quoted(name)}"


def byte_lines(data: bytes, size: int) -> Iterator[str]:
    """Yield the directives for some data. `size` counts only if the data has nothing but zeros."""
    if not any(data):
        yield from [f".zero {size}"] * (size > 0)
    elif _PLAIN_TEXT.fullmatch(data):
        yield '.string "' + data[:-1].decode().replace("\n", "\\n") + '"'
    else:
        for at in range(0, len(data), _PER_LINE):
            yield ".byte " + ", ".join(map(str, data[at : at + _PER_LINE]))


def property_lines(note: bytes, word: int) -> Iterator[str]:
    """Copy a property note. One object without it turns off its protections for a whole program."""
    if note:
        yield from ('.pushsection .note.gnu.property, "a", %note', f".balign {word // 8}")
        yield from (*map(indented, byte_lines(note, len(note))), ".popsection")


def pool_lines(pool: Mapping[str, PoolEntry], back: str = ".text") -> Iterator[str]:
    """Define the entries of a little-endian constant pool, and go `back` to the code."""
    yield from [".section .rodata"] * bool(pool)
    for label, entry in pool.items():
        yield from (f".balign {entry.alignment}", f"{label}:")
        size = 1 if len(entry.data) % 4 else 4
        words = (entry.data[at : at + size][::-1].hex() for at in range(0, len(entry.data), size))
        yield (".byte " if size == 1 else ".long ") + ", ".join(f"0x{word}" for word in words)
    yield from [back] * bool(pool)


def constant_lines(name: str, section: str, alignment: int, data: Iterable[str]) -> Iterator[str]:
    """Define a constant unless the file has it already, since several results may need the same."""
    yield from (f".ifndef {name}", f".section {section}", f".balign {alignment}", f"{name}:")
    yield from map(indented, data)
    yield from (size_directive(name), ".endif")
