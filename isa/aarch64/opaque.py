"""The instructions that have no form: SIMD and floating point, atomics, hints and system ones.

Capstone's lists of accessed registers are unreliable, so only its text is used. An instruction
reads every register that it names, and uses any memory and hidden state, unless it is known not to.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial

import capstone

from mcsynth.errors import InputError
from mcsynth.machine import (
    Address,
    Code,
    Control,
    Cpu,
    Form,
    ImmediateKind,
    Instruction,
    Location,
    OpaqueEffect,
    Operand,
    RegisterKind,
    Relocation,
)
from mcsynth.machine.linkage import SIGNATURE
from mcsynth.term import TRUE, Term, const, extract, offset, zext

from . import symbols
from .registers import FLAGS, LR, NAMED, SCALARS, SP, STATE, V, X, require_aligned_stack

_REGISTER = re.compile(r"(?<![\w.#])(?:[xwvqdshb]\d\d?|w?sp)\b")
_BITS = {"b": 8, "h": 16, "s": 32, "d": 64, "q": 128, "v": 128}
_TRANSFER = re.compile(
    r"(?P<kind>ld|st)(?:u?r|n?p) (?P<data>[bhsdq]\d+(?:, [sdq]\d+)?), \[(?P<base>\w+)"
    r"(?:, #(?P<offset>-?\w+)|, (?P<index>[xw]\d+)(?:, (?P<extend>\w+)(?: #(?P<shift>\d))?)?)?\]"
    r"(?:(?P<before>!)|, #(?P<after>-?\w+))?"
)
_COPY = re.compile(r"fmov [sdwx]\d+, [sdwx]\d+|mov v\d+\.16b, v\d+\.16b")
# These neither round nor saturate, so they leave the floating-point environment alone.
_EXACT = re.compile(
    r"f(mov|abs|neg|csel)|[su]?mov|movi|mvni?|dup|add[pv]?|sub|mul|ml[as]|neg|and|bic|or[rn]|eor"
    r"|b(sl|i[ft])|cm\w\w|cmtst|cnt|ext|(zip|uzp|trn)[12]|tb[lx]|rev\d+|shl|xtn2?|crc32\w+"
    r"|[su](sh[lr]|shll2?|(add|sub|mul|ml[as])[lw]2?|addl[pv]|(max|min)[pv]?)"
)
# These keep nothing of a vector destination, unless it names a lane.
_OVERWRITES = re.compile(
    r"f?(mov|add|sub|mul|neg|abs)|movi|mvni?|dup|addp|and|eor|orn|cm\w\w|cnt|ext|(zip|uzp|trn)[12]"
    r"|tbl|shl|xtn|fdiv|[su](cvtf|sh[lr]|shll2?|(add|sub|mul)[lw]2?|max|min)"
)
_ACCUMULATES = re.compile(r"ml[as]|sra|s[lr]i|(su|us)qadd|sha")
_COMPARISONS = ("fcmp", "fcmpe", "fccmp", "fccmpe")
_IN_MEMORY = re.compile(r"(ld|st)(?!64b|g|2g|z)\w+|cas\w*|swp\w*")
_WRITES_NO_REGISTER = re.compile(r"st(?!l?x)\w+")
_HINTS = ("bti", "csdb", "yield", "prfm", "prfum")
_FENCES = ("dmb", "dsb", "isb", "clrex")
_SIGNING = {"paciasp": 1, "pacibsp": 1, "autiasp": -1, "autibsp": -1}
_READ_RANDOM = 0xD53B2400  # `mrs` of RNDR or RNDRRS, which says in the flags whether it succeeded
_TO_DEBUGGER = "brk #0xf000"  # the program goes on after it


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WordForm(Form):
    """One word. Its operands only show its general registers, and last any symbol."""

    word: int
    text: str


def decode(word: int, linked: Term | None = None) -> Instruction:
    """`linked` is the value of the word's relocation."""
    form = _form(word, linked is not None)
    registers = (kind.choices[0] for kind in form.kinds if isinstance(kind, RegisterKind))
    return Instruction(form, (*registers, *(symbols.operand_of(linked)[1:] if linked else ())))


def encode(instruction: Instruction) -> Code:
    if not isinstance(instruction.form, WordForm):
        raise InputError(f"{instruction.form.mnemonic} stands for no single instruction")
    terms = (each for each in instruction.operands if isinstance(each, Term))
    linked = (symbols.linked_value(each, symbols.PAGEOFF) or each for each in terms)
    data = instruction.form.word.to_bytes(4, "little")
    return Code(data, tuple(Relocation(0, 4, each) for each in linked))


def write(instruction: Instruction) -> str:
    if not isinstance(instruction.form, WordForm):
        return " ".join([instruction.form.mnemonic, *map(str, instruction.operands)])
    text = instruction.form.text
    for relocation in encode(instruction).relocations:
        text = with_symbol(text, re.sub(r"(.*)@(\w+)", r":\2:\1", symbols.write(relocation.value)))
    return text


def with_symbol(text: str, name: str) -> str:
    """Put a symbol in the text of an instruction whose field for it is 0."""
    return re.sub(
        r"(, #0)?\]|, #0(x0)?\b(, lsl #12)?",
        lambda x: f", {name}{']' * (']' in x[0])}",
        text,
        count=1,
    )


@cache
def _disassembler() -> capstone.Cs:
    return capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)


def disassembled(word: int) -> str:
    """Return the text of a word, which is empty if the word is not valid."""
    found = _disassembler().disasm_lite(word.to_bytes(4, "little"), 0)
    return "".join(f"{mnemonic} {operands}" for _, _, mnemonic, operands in found).strip()


@lru_cache(1 << 16)
def _form(word: int, is_linked: bool) -> WordForm:
    if not (text := disassembled(word)):
        raise InputError("it is not a valid instruction, or is of an extension that is not known")
    mnemonic = text.split()[0]
    if word >> 25 & 15 < 4 and mnemonic != "udf":
        raise InputError(f"{mnemonic} is of SVE or SME, whose registers are not known")
    if word & 0x3B000000 == 0x18000000:
        raise InputError(f"{mnemonic} reads from amid the code, so it cannot be moved")
    form = WordForm(mnemonic, (), _trap, opaque=True, word=word, text=text)
    kinds = (ImmediateKind(64, 64),) * is_linked
    if found := _TRANSFER.fullmatch(text):
        return replace(form, kinds=kinds, meaning=partial(_transfer, found))
    if _COPY.fullmatch(text):
        return replace(form, meaning=partial(_copy, *_REGISTER.findall(text)))
    if mnemonic in ("udf", "brk", "hlt") and text != _TO_DEBUGGER:
        return replace(form, mnemonic=text, control=Control.TRAP)
    if mnemonic in (*_SIGNING, "bti"):  # older assemblers know them only by number
        hint = f"hint #{word >> 5 & 127}"
        form = replace(form, mnemonic=hint, text=hint, synchronizes=True)
    if mnemonic in _SIGNING:
        return replace(form, meaning=partial(_sign, mnemonic))
    effect = _effect(word, mnemonic, text, is_linked)
    general = [RegisterKind((NAMED[x],)) for x in _REGISTER.findall(text) if x in NAMED]
    is_jump = word >> 25 == 0x6B or word >> 24 == 0x54
    return replace(
        form,
        kinds=(*general, *kinds),
        meaning=partial(_unknown, effect or _everything(text)),
        synchronizes=not effect or effect.ordered,
        control=Control.INDIRECT_JUMP if is_jump else Control.NEXT,
    )


def _effect(word: int, mnemonic: str, text: str, is_linked: bool) -> OpaqueEffect | None:
    """Return what an instruction reads and writes, if that is known."""
    names, name = _REGISTER.findall(text), _REGISTER.sub(lambda found: found[0][0], text)
    named = tuple(map(_location, names))
    if (
        (is_linked and mnemonic in ("adrp", "add", "ldr"))
        or word >> 25 & 7 == 7
        or mnemonic.startswith("crc32")
    ):
        return _computation(mnemonic, text, name, named, is_linked)
    if mnemonic in _HINTS or text == _TO_DEBUGGER:
        return OpaqueEffect(name, named, (), ordered=True)
    if mnemonic == "mrs" and named:
        is_steady = text.lower().endswith("tpidr_el0")
        state = (STATE,) * (not is_steady)
        flags = FLAGS * (word & ~0x3F == _READ_RANDOM)
        return OpaqueEffect(name, (STATE,), (*named, *flags, *state), ordered=not is_steady)
    if mnemonic in _FENCES or _IN_MEMORY.fullmatch(mnemonic):
        data, _, address = text.partition("[")
        count = len(_REGISTER.findall(data))
        written = named[: count * (not _WRITES_NO_REGISTER.fullmatch(mnemonic))]
        updated = named[count : count + 1] * (not address.endswith("]"))
        wholes = tuple(dict.fromkeys(each.whole for each in written + updated))
        return OpaqueEffect(name, (*named, *wholes), wholes, any_memory=True, ordered=True)
    return None


def _computation(
    mnemonic: str, text: str, name: str, named: Sequence[Location], is_linked: bool
) -> OpaqueEffect:
    """The first operand is the result, unless that is in the flags or the zero register."""
    first = text.split()[1]
    count = int(mnemonic not in _COMPARISONS and "zr" not in first)
    # A scalar result clears the rest of its register.
    is_whole = first[0] != "v" and not _ACCUMULATES.search(mnemonic)
    is_overwritten = is_whole or (_OVERWRITES.fullmatch(mnemonic) and "[" not in first)
    results = [at if at in NAMED.values() else at.whole for at in named[:count]]
    state = [STATE] * (not is_linked and not _EXACT.fullmatch(mnemonic))
    reads = [*named[count:], *results * (not is_overwritten), *state]
    reads += FLAGS * (mnemonic in ("fcsel", "fccmp", "fccmpe"))
    flags = FLAGS * (mnemonic in (*_COMPARISONS, "fjcvtzs"))
    return OpaqueEffect(name, tuple(reads), (*results, *flags, *state))


def _everything(text: str) -> OpaqueEffect:
    state = (*X, *FLAGS, *V, STATE)
    return OpaqueEffect(text, (*state, SP), state, any_memory=True, ordered=True)


def _location(name: str) -> Location:
    return NAMED.get(name) or SCALARS.get(name[0], V)[int(name[1:])]


def _unknown(effect: OpaqueEffect, cpu: Cpu, *operands: Operand) -> None:
    linked = tuple(each for each in operands if isinstance(each, Term))
    cpu.opaque(replace(effect, reads=effect.reads + linked))


def _trap(cpu: Cpu) -> None:
    cpu.fault_if(TRUE)


def _read(cpu: Cpu, name: str) -> Term:
    value = cpu[_location(name)]
    return extract(value, 0, _BITS.get(name[0], value.width))


def _set(cpu: Cpu, name: str, value: Term) -> None:
    whole = _location(name).whole
    cpu[whole] = zext(value, whole.width)


def _copy(to: str, source: str, cpu: Cpu) -> None:
    _set(cpu, to, _read(cpu, source))


def _transfer(parts: re.Match[str], cpu: Cpu, linked: Term | None = None) -> None:
    """Loads and stores have their exact meanings, so that saves and copies are followed."""
    base = NAMED[parts["base"]]
    require_aligned_stack(cpu, base)
    place = Address(0, linked or const(int(parts["offset"] or "0", 0), 64), base)
    if parts["index"]:
        scale, is_signed = 1 << int(parts["shift"] or 0), parts["extend"] == "sxtw"
        place = replace(place, index=NAMED[parts["index"]], scale=scale, signed_index=is_signed)
    address, bits = cpu.address(place), _BITS[parts["data"][0]]
    for index, name in enumerate(parts["data"].split(", ")):
        if parts["kind"] == "ld":
            _set(cpu, name, cpu.load(address + index * bits // 8, bits))
        else:
            cpu.store(address + index * bits // 8, _read(cpu, name))
    if parts["before"] or parts["after"]:
        cpu[base] = address + int(parts["after"] or "0", 0)


def _sign(mnemonic: str, cpu: Cpu) -> None:
    """A signature is an unknown addend. Each step must see the same address at the same level."""
    before, distance = cpu[LR], offset(cpu[SP], SP.initial)
    level = cpu[SP] - SP.initial if distance is None else const(distance, 64)
    cpu[LR] = after = before + SIGNATURE if _SIGNING[mnemonic] > 0 else before - SIGNATURE
    plain = before if _SIGNING[mnemonic] > 0 else after
    cpu.opaque(OpaqueEffect(mnemonic, (plain, level), (), ordered=True))
