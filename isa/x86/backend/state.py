"""How the compiled code keeps a graph, a schedule and the instructions made from it."""

from typing import Any

import numpy as np

# The columns of `nodes`. A load's base is in `A`, and it is valid until `LIMIT` stores are made.
OP, A, B, BIT, BASE_OF_A, BASE_OF_B, LIMIT, FACTS = range(8)
INPUT, CONSTANT, LOAD, STORE, ADD, SUBTRACT, MULTIPLY, SELECT, AND, OR, XOR, LEFT, RIGHT = range(13)
# The bits of `FACTS`: of a constant, and of an addition.
IS_ZERO, FITS, IS_SCALE, IS_POWER, NEVER_CARRIES = 1, 2, 4, 8, 16

# The bits of a node's choices.
USES_OF, SWAPS, KEEPS_FLAGS, CACHES_A, CACHES_B, SPARES_STORES, OVERWRITES = (
    1 << n for n in range(7)
)
CHOICES = 7

IN_CF, IN_OF = range(2)  # the elements of `flags`
NEVER = 1 << 28  # the position of a use that does not come
# What a flag may hold in place of a value. `NO_CARRY` is 0 too, but only once an addition is done.
NOTHING, CLEARED, NO_CARRY = -1, -2, -3

# An operand is a register, a slot of the frame, a cell, or the complement of a constant's node.
REGISTERS, FIRST_SLOT, FIRST_CELL = 16, 16, 1024  # a cell counts `REGISTERS * node + base`
RAX, RDX, RSP = 0, 2, 15  # as the target orders them
NO_OPERAND = -NEVER

MNEMONICS = [
    "mov",
    "add",
    "adc",
    "sub",
    "sbb",
    "and",
    "or",
    "xor",
    "imul",
    "adcx",
    "adox",
    "cmovb",
    "cmovae",
    "cmovo",
    "cmovno",
    "shl",
    "shr",
    "lea",
    "scale",
    "imul3",
    "mulx",
    "mul",
    "zero",
    "clear",
    "setb",
    "seto",
    "movzx",
    "bt",
    "clc",
    "test",
    "power",
]
(
    MOV,
    I_ADD,
    ADC,
    SUB,
    SBB,
    I_AND,
    I_OR,
    I_XOR,
    IMUL,
    ADCX,
    ADOX,
    CMOVB,
    CMOVAE,
    CMOVO,
    CMOVNO,
    SHL,
    SHR,
    LEA,
    SCALE,  # lea, to multiply by 2, 3, 5 or 9
    IMUL3,
    MULX,
    MUL,
    ZERO,  # a move of 0, which keeps the flags
    CLEAR,  # xor of a register with itself
    SETB,
    SETO,
    MOVZX,
    BT,
    CLC,
    TEST,
    POWER,  # shl, to multiply by a power of two
) = range(len(MNEMONICS))


# The columns of the table of what each mnemonic uses. Flags are masks.
WRITTEN_OPERANDS, READS_FIRST, FLAGS_READ, FLAGS_WRITTEN = range(4)

MOST_NODES = 4096
_ROWS_A_NODE = 24  # more instructions than any operation takes

# One record, so that compiled functions pass a single pointer and know where everything is.
WORKSPACE = np.dtype(
    [
        *((name, np.int64) for name in ("size", "steps", "load_count", "capacity", "seed")),
        *((name, np.int64) for name in ("has_adx", "has_bmi2")),
        # While instructions are selected: counts so far, and the operation's position and choices.
        *((name, np.int64) for name in ("length", "stores", "slots", "position", "choice")),
        ("flags", np.int64, 2),  # the carry that each holds
        ("results", np.int32, REGISTERS),  # the value for each register, or -1
        ("holders", np.int32, FIRST_CELL),  # the value in each register and slot
        ("nodes", np.int32, (MOST_NODES, FACTS + 1)),
        ("loads", np.int32, MOST_NODES),  # the nodes, by `LIMIT`
        ("order", np.int32, MOST_NODES),  # the `steps` nodes that are no input, constant or load
        ("choices", np.int32, MOST_NODES),  # by node
        # By position and column: the next use of that operand after this one.
        ("later_uses", np.int32, (MOST_NODES, BASE_OF_B + 1)),
        # By value. It is `last_needed` at the latest position so far that uses or makes it.
        *(
            (name, np.int32, 2 * MOST_NODES)
            for name in ("next_use", "last_needed", "register_of", "slot_of")
        ),
        ("code", np.int32, (_ROWS_A_NODE * MOST_NODES, 4)),  # a mnemonic and three operands
    ],
    align=True,
)
Workspace = Any
