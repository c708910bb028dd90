"""What any ISA is made of: locations, forms, instructions, symbolic state and costs."""

from .convention import Convention
from .cost import Cost, Price
from .cpu import Access, Cpu, OpaqueEffect
from .instruction import (
    CONSTANT,
    LONGEST_INSTRUCTION,
    UNLINKED,
    Address,
    Code,
    Control,
    Form,
    ImmediateKind,
    Instruction,
    Kind,
    MemoryKind,
    Operand,
    Program,
    RegisterKind,
    Relocation,
    Snippet,
    Syntax,
)
from .isa import (
    DEFAULT_ISA,
    ORIGIN,
    Branching,
    Codec,
    Emulator,
    FlagIdiom,
    Isa,
    LazyForms,
    find_isa,
    isa_where,
    split_names,
    targets,
)
from .location import Location, RegisterClass
from .toolchain import Debian, Disassembler, Toolchain
