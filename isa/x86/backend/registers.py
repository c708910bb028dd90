"""Compiled register allocation in one pass: the value that is needed last makes room."""

from mcsynth.term.jit import inlined, internal

from .state import (
    CLEAR,
    CLEARED,
    CONSTANT,
    FACTS,
    FIRST_CELL,
    FIRST_SLOT,
    FITS,
    IN_CF,
    IN_OF,
    IS_ZERO,
    LIMIT,
    LOAD,
    MOV,
    MOVZX,
    NEVER,
    NO_OPERAND,
    OP,
    OVERWRITES,
    RAX,
    RDX,
    REGISTERS,
    RSP,
    SETB,
    SETO,
    SPARES_STORES,
    A,
    Workspace,
)


@inlined
def emit(w: Workspace, mnemonic: int, x: int, y: int, z: int) -> None:
    row = w.code[w.length]
    row[0], row[1], row[2], row[3] = mnemonic, x, y, z
    w.length += 1


@inlined
def is_needed(w: Workspace, value: int) -> bool:
    """Whether this operation or a later one uses the value."""
    return value >= 0 and (w.next_use[value] < NEVER or w.last_needed[value] == w.position)


@inlined
def has_home(w: Workspace, value: int) -> bool:
    """Whether a value can leave its register without a store."""
    node = w.nodes[value >> 1]
    is_cell = node[OP] == LOAD and w.stores < node[LIMIT]
    return bool(is_cell or node[OP] == CONSTANT or w.slot_of[value] >= 0)


@inlined
def is_immediate(w: Workspace, value: int) -> bool:
    return bool(w.nodes[value >> 1, FACTS] & FITS)


@inlined
def bind(w: Workspace, value: int, register: int) -> None:
    unbind(w, register)
    w.holders[register], w.register_of[value] = value, register


@inlined
def unbind(w: Workspace, register: int) -> None:
    if w.holders[register] >= 0:
        w.register_of[w.holders[register]], w.holders[register] = -1, -1


@internal
def free_register(w: Workspace) -> int:
    """Return a register with nothing needed, or -1. RAX and RDX are kept for multiplications."""
    for register in range(1, RSP):
        if register != RDX and not is_needed(w, w.holders[register]):
            return register
    if not is_needed(w, w.holders[RAX]):
        return RAX
    return -1 if is_needed(w, w.holders[RDX]) else RDX


@internal
def spill(w: Workspace, register: int) -> None:
    value = w.holders[register]
    if is_needed(w, value) and not has_home(w, value):
        slot = FIRST_SLOT
        while slot < FIRST_CELL - 3 and is_needed(w, w.holders[slot]):
            slot += 1
        w.holders[slot], w.slot_of[value] = value, slot
        w.slots = max(w.slots, slot + 1 - FIRST_SLOT)
        emit(w, MOV, slot, register, NO_OPERAND)
    unbind(w, register)


@internal
def take_register(w: Workspace) -> int:
    """Return a free register, after a spill if there is none. The operation's own values stay."""
    best, furthest, position = free_register(w), -1, w.position
    if best < 0:
        bonus = 64 if w.choice & SPARES_STORES else 2
        for register in range(RSP):
            value = w.holders[register]
            distance = (w.next_use[value] - position) * (bonus if has_home(w, value) else 1)
            if w.last_needed[value] != position and distance > furthest:
                best, furthest = register, distance
    spill(w, best)
    return best


@internal
def vacate(w: Workspace, register: int) -> None:
    """Move what is still needed out of a register."""
    value = w.holders[register]
    is_in_use = value >= 0 and w.last_needed[value] == w.position
    if is_in_use or (is_needed(w, value) and not has_home(w, value) and free_register(w) >= 0):
        other = take_register(w)
        emit(w, MOV, other, register, NO_OPERAND)
        unbind(w, register)
        bind(w, value, other)
    spill(w, register)


@internal
def place_of(w: Workspace, value: int) -> int:
    """Return a value as an operand of any kind."""
    node = value >> 1
    if w.register_of[value] >= 0:
        return int(w.register_of[value])
    if w.slot_of[value] >= 0:
        return int(w.slot_of[value])
    if w.nodes[node, OP] == CONSTANT:
        return ~node
    base = w.nodes[node, A]
    if w.register_of[base] < 0:
        register = take_register(w)
        emit(w, MOV, register, w.slot_of[base], NO_OPERAND)
        bind(w, base, register)
    return int(FIRST_CELL + REGISTERS * node + w.register_of[base])


@internal
def copy_to(w: Workspace, register: int, place: int) -> None:
    is_zero = place < 0 and w.nodes[~place, FACTS] & IS_ZERO
    if is_zero and not (is_needed(w, w.flags[IN_CF]) or is_needed(w, w.flags[IN_OF])):
        emit(w, CLEAR, register, NO_OPERAND, NO_OPERAND)
        w.flags[IN_CF] = w.flags[IN_OF] = CLEARED
    else:
        emit(w, MOV, register, place, NO_OPERAND)


@internal
def in_register(w: Workspace, value: int) -> int:
    place = place_of(w, value)
    if not 0 <= place < REGISTERS:
        register = take_register(w)
        copy_to(w, register, place)
        bind(w, value, register)
    return int(w.register_of[value])


@internal
def source(w: Workspace, value: int, takes_immediate: int, caches: int) -> int:
    """Return a value as an instruction's last operand. If it `caches`, a register keeps it."""
    if w.nodes[value >> 1, OP] == CONSTANT:
        return (
            ~(value >> 1) if takes_immediate and is_immediate(w, value) else in_register(w, value)
        )
    return in_register(w, value) if caches and w.next_use[value] < NEVER else place_of(w, value)


@inlined
def is_spare(w: Workspace, value: int) -> bool:
    """Whether a value is in a register that the operation may overwrite."""
    is_dropped = w.choice & OVERWRITES != 0 and has_home(w, value)
    return 0 <= w.register_of[value] < RSP and (w.next_use[value] == NEVER or is_dropped)


@internal
def destination(w: Workspace, value: int, result: int) -> int:
    """Return a register that holds a value, and is about to be overwritten with `result`."""
    register = int(w.register_of[value])
    if not is_spare(w, value):
        place = place_of(w, value)
        register = take_register(w)
        copy_to(w, register, place)
    bind(w, result, register)
    return register


@internal
def release(w: Workspace, value: int) -> None:
    """Free the register of a value that no later operation uses, for this one's result."""
    if value >= 0 and w.next_use[value] == NEVER and 0 <= w.register_of[value] < RSP:
        unbind(w, w.register_of[value])


@internal
def save_flag(w: Workspace, flag: int) -> None:
    """Put the carry that a flag holds in a register, if a later operation uses it."""
    bit = w.flags[flag]
    if bit >= 0 and w.next_use[bit] < NEVER and w.register_of[bit] < 0 and w.slot_of[bit] < 0:
        register = take_register(w)
        emit(w, SETB if flag == IN_CF else SETO, register, NO_OPERAND, NO_OPERAND)
        emit(w, MOVZX, register, register, NO_OPERAND)
        bind(w, bit, register)
