"""PowerPC assembly as gas and objdump write it."""

from mcsynth.errors import InputError
from mcsynth.formats.assembly.body import SourceInstruction
from mcsynth.formats.assembly.statement import split_statement
from mcsynth.machine import Instruction
from mcsynth.term import const, symbol

from . import syntax
from .table import RETURN

_HALVES = {"R_PPC_ADDR16_LO": "@l", "R_PPC_ADDR16_HI": "@h", "R_PPC_ADDR16_HA": "@ha"}


class PowerPcReader:
    semicolon_separates: bool | None = True
    hash_marks_numbers = False

    def is_mnemonic(self, word: str) -> bool:
        return word in syntax.MNEMONICS or word in ("b", "bl")

    def may_be_code(self, text: str) -> bool:
        mnemonic, operands = split_statement(text)
        is_word = mnemonic in syntax.MNEMONICS or len(operands) != 1 or operands[0][-1:].isdigit()
        return is_word and not any(" " in each for each in operands)

    def is_code(self, text: str) -> bool:
        return is_powerpc(text) or split_statement(text)[0] == "nop"

    def is_landing(self, written: SourceInstruction) -> bool:
        return False

    def is_padding(self, written: SourceInstruction) -> bool:
        return written.mnemonic == "nop"

    def read(self, written: SourceInstruction) -> Instruction:
        if written.mnemonic == "blr" and not written.operands:
            return RETURN
        instruction, row = syntax.read(written.mnemonic, written.operands), written.row
        for listed in row.relocations:
            if listed.kind not in _HALVES or listed.offset != 2:
                raise InputError(f"the relocation {listed.kind} is not modelled")
            name = listed.target + _HALVES[listed.kind]
            if not syntax.HALF_OF_SYMBOL.fullmatch(name):
                raise InputError(f"the relocation's target {listed.target} is no symbol")
            return syntax.with_symbol(instruction, symbol(name, 32))
        listed_lis = row.address is not None and instruction.form.mnemonic == "lis"
        if listed_lis and instruction.operands[1] is const(0, 32):
            raise InputError("an unlinked object shows a symbol as 0; list it with objdump -dr")
        return instruction


def is_powerpc(statement: str) -> bool:
    mnemonic, operands = split_statement(statement)
    try:
        is_known = mnemonic in syntax.MNEMONICS and bool(syntax.read(mnemonic, operands).operands)
    except InputError:
        return False
    return is_known or statement.lower() == "blr"
