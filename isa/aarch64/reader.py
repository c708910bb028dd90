"""AArch64 assembly as compilers and disassemblers write it, in GNU's and in Apple's spelling."""

import re

from mcsynth.errors import InputError
from mcsynth.formats.assembly.body import SourceInstruction
from mcsynth.formats.assembly.expression import read_sum
from mcsynth.formats.assembly.labels import listed_address
from mcsynth.formats.assembly.listing import ListedRelocation
from mcsynth.formats.assembly.source import WrittenJump
from mcsynth.formats.assembly.statement import split_statement
from mcsynth.machine import ORIGIN, Control, Instruction
from mcsynth.term import Term, symbol

from . import symbols, words
from .branches import JUMP
from .conditions import CONDITIONS, SYNONYMS

BRANCH = re.compile(rf"b\.?({'|'.join((*CONDITIONS, *SYNONYMS))})")
_LANDINGS = ("bti c", "hint 34", "hint #34", "hint #0x22", "hint 0x22")
_SUFFIXES = {
    r"ADR_PREL_PG_HI21": "@PAGE",
    r"(ADD|LDST\d+)_ABS_LO12_NC": "@PAGEOFF",
    r"ADR_GOT_PAGE": "@GOTPAGE",
    r"LD64_GOT_LO12_NC": "@GOTPAGEOFF",
    r"(JUMP|CALL)26|CONDBR19|TSTBR14|(ADR_PREL_LO21|LD_PREL_LO19)": "",
}


class Aarch64Reader:
    semicolon_separates: bool | None = None  # it does for GNU as, and opens a comment for Apple's
    hash_marks_numbers = True
    always = JUMP

    def __init__(self, text: str) -> None:
        if re.search(r"@(GOT)?PAGE|\.build_version|^Lloh|^LBB|; %bb", text, re.M):
            self.semicolon_separates = False

    def is_mnemonic(self, word: str) -> bool:
        return words.is_mnemonic(word) or bool(BRANCH.fullmatch(word))

    def may_be_code(self, text: str) -> bool:
        mnemonic, operands = split_statement(text)
        first = "".join(operands[:1])
        is_operand = re.fullmatch(r"(?i)[bhsdqvxw]\d+(\..*)?|w?sp|[xw]zr", first)
        return bool(is_operand) or (self.is_mnemonic(mnemonic) and " " not in first)

    def is_code(self, text: str) -> bool:
        return self.is_mnemonic(split_statement(text)[0]) and self.may_be_code(text)

    def is_landing(self, written: SourceInstruction) -> bool:
        return written.plain in _LANDINGS

    def is_padding(self, written: SourceInstruction) -> bool:
        return written.plain in ("nop", "udf #0")

    def outside(self, text: str) -> Term:
        total = read_sum(text)
        return symbols.read(text, symbols.WHOLE) if total.names else _at(total.number)

    def read(self, written: SourceInstruction) -> Instruction | WrittenJump:
        mnemonic, operands, row = written.mnemonic, written.operands, written.row
        if branch := BRANCH.fullmatch(mnemonic):
            mnemonic = f"b.{SYNONYMS.get(branch[1], branch[1])}".removesuffix(".al")
        operands = [] if written.plain in ("ret x30", "ret lr") else operands
        whole = re.sub(r"<.*>", "<>", ",".join(operands)).split(",")  # a name may hold commas
        target = re.sub("^#(?=0x)", "", whole[-1].strip())  # other numbers after # are distances
        address = listed_address(target) if row.address is not None else None
        is_jump = bool(re.fullmatch(r"b(\.\w+)?|[ct]bn?z", mnemonic))
        place = _at(address or 0) if is_jump or address is not None else None
        found = words.read(mnemonic, whole if operands else [], place)
        if found.form.control in (Control.CALL, Control.INDIRECT_JUMP):
            raise InputError("it calls or jumps to code whose effects are not known")
        if is_jump:
            linked = map(linked_by, row.relocations)
            return found.form, next(linked, target), *found.operands[1:]
        if mnemonic == "adrp" and address == 0 and not row.relocations:
            raise InputError("an unlinked object shows a symbol as 0; list it with objdump -dr")
        return _as_encoded(found, written)


def _as_encoded(instruction: Instruction, written: SourceInstruction) -> Instruction:
    """Return what the instruction's word decodes to, with the relocation that a listing shows."""
    row, address = written.row, written.row.address or 0
    code = words.encode(instruction, address)
    values = [*map(linked_by, row.relocations), *(each.value for each in code.relocations)]
    word = int.from_bytes(code.data, "little")
    if len(row.data) == 4:  # some tools show the word, and others its bytes
        shown = [int.from_bytes(row.data, order) for order in ("big", "little")]
        same = [x for x in shown if words.decode(x, address) == words.decode(word, address)]
        if not same and not code.relocations:
            raise InputError("the bytes beside it are those of another instruction")
        word = next(iter(same), word)
    if len(values) > 1 or not (found := words.decode(word, address, *values)):
        raise InputError("a relocation does not cover one of its operands")
    return found


def linked_by(listed: ListedRelocation) -> Term:
    kind = listed.kind.removeprefix("R_AARCH64_")
    suffix = next((x for kinds, x in _SUFFIXES.items() if re.fullmatch(kinds, kind)), None)
    total = read_sum(listed.target)
    if suffix is None or listed.offset or [factor for _, factor in total.names] != [1]:
        raise InputError(f"the relocation {listed.kind} of {listed.target} is not modelled")
    return symbol(total.names[0][0] + suffix, 64) + total.number


def _at(address: int) -> Term:
    return symbol(ORIGIN, 64) + address
