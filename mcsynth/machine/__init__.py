"""What any ISA is made of: locations, forms, instructions, symbolic state and costs."""

from .cost import Cost, Price
from .cpu import Access, Cpu
from .instruction import (
    Address,
    Code,
    Form,
    ImmediateKind,
    Instruction,
    Kind,
    MemoryKind,
    Operand,
    Program,
    RegisterKind,
    Relocation,
)
from .isa import (
    DEFAULT_ISA,
    ORIGIN,
    UNLINKED,
    Codec,
    Emulator,
    FlagIdiom,
    Isa,
    Snippet,
    Syntax,
    WideResult,
    find_isa,
    isa_where,
    split_names,
    targets,
)
from .location import Location
from .toolchain import Debian, Disassembler, Toolchain
