"""Compiled instruction selection: each operation in turn, as its choices and the flags allow."""

from mcsynth.term.jit import inlined, internal

from .registers import (
    bind,
    copy_to,
    destination,
    emit,
    free_register,
    in_register,
    is_immediate,
    is_needed,
    is_spare,
    place_of,
    release,
    save_flag,
    source,
    take_register,
    unbind,
    vacate,
)
from .state import (
    ADC,
    ADCX,
    ADD,
    ADOX,
    AND,
    BASE_OF_B,
    BIT,
    BT,
    CACHES_A,
    CACHES_B,
    CLC,
    CLEAR,
    CLEARED,
    CMOVB,
    CMOVO,
    FACTS,
    FIRST_CELL,
    FIRST_SLOT,
    FITS,
    I_ADD,
    I_AND,
    IMUL,
    IMUL3,
    IN_CF,
    IN_OF,
    INPUT,
    IS_POWER,
    IS_SCALE,
    KEEPS_FLAGS,
    LEA,
    LEFT,
    LIMIT,
    LOAD,
    MOV,
    MUL,
    MULTIPLY,
    MULX,
    NEVER,
    NEVER_CARRIES,
    NO_CARRY,
    NO_OPERAND,
    NOTHING,
    OP,
    POWER,
    RAX,
    RDX,
    REGISTERS,
    RSP,
    SBB,
    SCALE,
    SELECT,
    SHL,
    STORE,
    SUB,
    SUBTRACT,
    SWAPS,
    TEST,
    USES_OF,
    XOR,
    ZERO,
    A,
    B,
    Workspace,
)


@internal
def select_instructions(w: Workspace) -> None:
    """Fill `code` from `order` and `choices`."""
    _start(w)
    killed = 0
    for position in range(w.steps):
        index = w.order[position]
        node, w.position, w.choice = w.nodes[index], position, w.choices[index]
        w.last_needed[2 * index] = w.last_needed[2 * index + 1] = position
        for column in range(A, BASE_OF_B + 1):
            if node[column] >= 0:
                w.last_needed[node[column]] = position
                w.next_use[node[column]] = w.later_uses[position, column]
        if node[OP] == ADD:
            _add(w, index)
        elif node[OP] == MULTIPLY:
            _multiply(w, index)
        elif node[OP] == SELECT:
            _select(w, index)
        elif node[OP] == STORE:
            killed = _store(w, index, killed)
        else:
            _clobbering(w, index)
    _finish(w)


@internal
def _start(w: Workspace) -> None:
    """Find every value's uses, and put the inputs in their registers."""
    for value in range(2 * w.size):
        w.next_use[value] = NEVER
        w.last_needed[value] = w.register_of[value] = w.slot_of[value] = -1
    for place in range(FIRST_SLOT + w.slots):
        w.holders[place] = -1
    w.length = w.stores = w.slots = 0
    w.flags[IN_CF] = w.flags[IN_OF] = NOTHING
    for value in w.results:
        if value >= 0:
            w.next_use[value] = w.steps
            if w.nodes[value >> 1, OP] == LOAD:
                w.next_use[w.nodes[value >> 1, A]] = w.steps
    for position in range(w.steps - 1, -1, -1):
        node = w.nodes[w.order[position]]
        for column in range(A, BASE_OF_B + 1):
            w.later_uses[position, column] = w.next_use[max(node[column], 0)]
        for column in range(A, BASE_OF_B + 1):
            if node[column] >= 0:
                w.next_use[node[column]] = position
    for index in range(w.size):
        if w.nodes[index, OP] == INPUT:
            bind(w, 2 * index, w.nodes[index, LIMIT])


@internal
def _finish(w: Workspace) -> None:
    """Put the results in their registers. One that is done holds the last value, which stays."""
    done, end = 2 * w.size - 1, w.steps
    w.next_use[done], w.flags[IN_CF], w.flags[IN_OF] = end, NOTHING, NOTHING
    for register in range(RSP):
        if w.results[register] >= 0 and w.holders[register] == w.results[register]:
            w.holders[register] = done
    for register in range(RSP):
        value = w.results[register]
        if value < 0 or w.holders[register] == done:
            continue
        w.position = w.last_needed[done] = end + register
        vacate(w, register)
        w.holders[register] = done
        if w.nodes[value >> 1, OP] == LOAD:
            base = w.nodes[value >> 1, A]
            if max(w.register_of[value], w.slot_of[value], w.register_of[base]) < 0:
                emit(w, MOV, register, w.slot_of[base], NO_OPERAND)
                emit(w, MOV, register, FIRST_CELL + REGISTERS * (value >> 1) + register, NO_OPERAND)
                continue
        copy_to(w, register, place_of(w, value))
        if w.register_of[value] >= 0 and w.holders[w.register_of[value]] == value:
            unbind(w, w.register_of[value])
        w.register_of[value] = register


@inlined
def _is_live(w: Workspace, flag: int) -> bool:
    bit = w.flags[flag]
    return bool(bit >= 0 and w.next_use[bit] < NEVER)


@internal
def _lose_flags(w: Workspace) -> None:
    save_flag(w, IN_CF)
    save_flag(w, IN_OF)
    w.flags[IN_CF] = w.flags[IN_OF] = NOTHING


@internal
def _in_flag(w: Workspace, bit: int, takes_overflow: int) -> int:
    """Return the flag that holds a carry, after it is brought back from a register if need be."""
    if w.flags[IN_OF] == bit:
        if takes_overflow:
            return IN_OF
        uses, w.next_use[bit] = w.next_use[bit], 0
        save_flag(w, IN_OF)
        w.next_use[bit] = uses
    if w.flags[IN_CF] != bit:
        _lose_flags(w)
        emit(w, BT, place_of(w, bit), NO_OPERAND, NO_OPERAND)
        w.flags[IN_CF] = bit
    return IN_CF


@internal
def _clear(w: Workspace, flag: int) -> None:
    """Make a flag 0, and keep the other if it is live."""
    save_flag(w, flag)
    keeps_other = _is_live(w, IN_CF + IN_OF - flag)
    if w.flags[flag] == CLEARED or (w.flags[flag] == NO_CARRY and keeps_other):
        return
    if not keeps_other:
        register = free_register(w)
        if register >= 0:
            unbind(w, register)
        emit(w, CLEAR if register >= 0 else TEST, register % REGISTERS, NO_OPERAND, NO_OPERAND)
        w.flags[IN_CF] = w.flags[IN_OF] = CLEARED
    elif flag == IN_CF:
        emit(w, CLC, NO_OPERAND, NO_OPERAND, NO_OPERAND)
    else:
        register = take_register(w)
        emit(w, ZERO, register, NO_OPERAND, NO_OPERAND)
        emit(w, ADOX, register, register, NO_OPERAND)


@inlined
def _commuted(w: Workspace, a: int, b: int) -> bool:
    """Whether `b` should be the operand that is overwritten."""
    if is_spare(w, a) != is_spare(w, b):
        return is_spare(w, b)
    if is_immediate(w, a) != is_immediate(w, b):
        return is_immediate(w, a)
    return bool(w.choice & SWAPS)


@internal
def _add(w: Workspace, index: int) -> None:
    a, b, bit, choice = w.nodes[index, A], w.nodes[index, B], w.nodes[index, BIT], w.choices[index]
    word, carry = 2 * index, 2 * index + 1
    if _commuted(w, a, b):
        a, b = b, a
    is_plain = bit < 0 and w.next_use[carry] == NEVER
    could_copy = w.register_of[a] >= 0 and (w.register_of[b] >= 0 or is_immediate(w, b))
    if is_plain and (
        _is_live(w, IN_CF) or _is_live(w, IN_OF) or (could_copy and not is_spare(w, a))
    ):
        first = in_register(w, a)
        second = ~(b >> 1) if is_immediate(w, b) else in_register(w, b)
        release(w, a)
        release(w, b)
        bind(w, word, take_register(w))
        emit(w, LEA, w.register_of[word], first, second)
        return
    flag = IN_OF if choice & USES_OF and w.has_adx and not is_plain else IN_CF
    if bit >= 0:
        flag = _in_flag(w, bit, 1)
    keeps_other = _is_live(w, IN_OF) or (choice & KEEPS_FLAGS != 0 and not is_plain)
    is_single = flag == IN_OF or (w.has_adx != 0 and keeps_other)
    addend = source(w, b, not is_single, choice & CACHES_B)
    if choice & CACHES_A:
        source(w, a, 1, 1)
    total = destination(w, a, word)
    if not is_single:
        _lose_flags(w)
        emit(w, ADC if bit >= 0 else I_ADD, total, addend, NO_OPERAND)
    else:
        if bit >= 0:
            save_flag(w, flag)
        else:
            _clear(w, flag)
        emit(w, ADCX if flag == IN_CF else ADOX, total, addend, NO_OPERAND)
    w.flags[flag] = NO_CARRY if w.nodes[index, FACTS] & NEVER_CARRIES else carry


@internal
def _clobbering(w: Workspace, index: int) -> None:
    """Emit a subtraction, a shift or a bitwise operation, none of which can keep a flag."""
    op, a, b, bit = w.nodes[index, OP], w.nodes[index, A], w.nodes[index, B], w.nodes[index, BIT]
    if AND <= op <= XOR and _commuted(w, a, b):
        a, b = b, a
    if bit >= 0:
        _in_flag(w, bit, 0)
    other = source(w, b, 1, w.choices[index] & CACHES_B)
    result = destination(w, a, 2 * index)
    _lose_flags(w)
    if op == SUBTRACT:
        emit(w, SBB if bit >= 0 else SUB, result, other, NO_OPERAND)
        w.flags[IN_CF] = 2 * index + 1
    elif op <= XOR:
        emit(w, I_AND + op - AND, result, other, NO_OPERAND)
        w.flags[IN_CF] = w.flags[IN_OF] = CLEARED
    else:
        emit(w, SHL + op - LEFT, result, other, NO_OPERAND)


@internal
def _select(w: Workspace, index: int) -> None:
    a, b = w.nodes[index, A], w.nodes[index, B]
    mnemonic = CMOVB if _in_flag(w, w.nodes[index, BIT], 1) == IN_CF else CMOVO
    if not _commuted(w, a, b):
        a, b, mnemonic = b, a, mnemonic + 1
    other = source(w, a, 0, w.choices[index] & CACHES_A)
    emit(w, mnemonic, destination(w, b, 2 * index), other, NO_OPERAND)


@internal
def _multiply(w: Workspace, index: int) -> None:
    a, b, choice = w.nodes[index, A], w.nodes[index, B], w.choices[index]
    low, high = 2 * index, 2 * index + 1
    keeps_flags = w.has_bmi2 and (_is_live(w, IN_CF) or _is_live(w, IN_OF))
    if w.next_use[high] == NEVER and (w.nodes[b >> 1, FACTS] & IS_SCALE or not keeps_flags):
        _multiply_low(w, index)
        return
    fixed = RDX if w.has_bmi2 else RAX
    if w.register_of[a] != fixed and (w.register_of[b] == fixed or choice & SWAPS):
        a, b = b, a
    if w.has_bmi2:
        if w.register_of[a] != RDX:
            vacate(w, RDX)
            w.holders[RDX] = low  # so that the base of a cell does not take it
            place = place_of(w, a)
            emit(w, MOV, RDX, place, NO_OPERAND)
            if 0 <= place < RSP:
                unbind(w, place)
            bind(w, a, RDX)
        factor = source(w, b, 0, choice & CACHES_B)
        release(w, a)
        release(w, b)
        bind(w, high, take_register(w))
        if w.next_use[low] < NEVER:
            bind(w, low, take_register(w))
        upper = w.register_of[high]
        emit(w, MULX, upper, w.register_of[low] if w.next_use[low] < NEVER else upper, factor)
        return
    _lose_flags(w)
    is_there = w.register_of[a] == RAX and is_spare(w, a) and a != b
    if not is_there:
        vacate(w, RAX)
    bind(w, low, RAX)
    vacate(w, RDX)
    bind(w, high, RDX)
    if not is_there:
        emit(
            w,
            MOV,
            RAX,
            source(w, a, 1, choice & CACHES_A) if a != b else place_of(w, a),
            NO_OPERAND,
        )
    emit(w, MUL, RAX if a == b else source(w, b, 0, choice & CACHES_B), NO_OPERAND, NO_OPERAND)
    w.flags[IN_CF] = w.flags[IN_OF] = NOTHING


@internal
def _multiply_low(w: Workspace, index: int) -> None:
    a, b, low = w.nodes[index, A], w.nodes[index, B], 2 * index
    facts = w.nodes[b >> 1, FACTS]
    if facts & IS_POWER and not facts & IS_SCALE:
        result = destination(w, a, low)
        _lose_flags(w)
        emit(w, POWER, result, ~(b >> 1), NO_OPERAND)
    elif facts & FITS:
        if not facts & IS_SCALE:
            _lose_flags(w)
        factor = (
            in_register(w, a) if facts & IS_SCALE else source(w, a, 0, w.choices[index] & CACHES_A)
        )
        release(w, a)
        bind(w, low, take_register(w))
        emit(w, SCALE if facts & IS_SCALE else IMUL3, w.register_of[low], factor, ~(b >> 1))
    else:
        if _commuted(w, a, b):
            a, b = b, a
        factor = source(w, b, 0, w.choices[index] & CACHES_B)
        result = destination(w, a, low)
        _lose_flags(w)
        emit(w, IMUL, result, factor, NO_OPERAND)


@internal
def _store(w: Workspace, index: int, killed: int) -> int:
    """`killed` counts the loads whose cells may have been overwritten; return the new count."""
    w.stores += 1
    while killed < w.load_count and w.nodes[w.loads[killed], LIMIT] <= w.stores:
        value, killed = 2 * w.loads[killed], killed + 1
        if is_needed(w, value) and w.register_of[value] < 0 and w.slot_of[value] < 0:
            base = w.nodes[value >> 1, A]
            before, w.last_needed[base] = w.last_needed[base], w.position
            in_register(w, value)
            w.last_needed[base] = before
    a = w.nodes[index, A]
    stored = ~(a >> 1) if is_immediate(w, a) else in_register(w, a)
    cell = FIRST_CELL + REGISTERS * index + in_register(w, w.nodes[index, B])
    emit(w, MOV, cell, stored, NO_OPERAND)
    return killed
