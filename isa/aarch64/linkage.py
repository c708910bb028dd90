"""The sequences that linkers and jump tables need in one piece.

The four instructions that fetch a thread's variable through its descriptor become one.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from mcsynth.errors import InputError
from mcsynth.formats.assembly.transcript import transcribe
from mcsynth.machine import Codec, Cpu, ImmediateKind, Instruction, Location, OpaqueEffect, Syntax
from mcsynth.machine.linkage import Dispatch, Irregular, Modifier, Placed, PseudoForm, Transcript
from mcsynth.machine.operands import registers_of, symbols_of
from mcsynth.term import Term

from . import symbols
from .flow import (
    ADD_IMMEDIATE,
    ADR_WORDS,
    LOAD_EXCLUSIVE,
    Class,
    is_in,
    trips_erratum,
    wipes_secret,
    words_in,
)
from .opaque import WordForm
from .registers import FLAGS, LR, X
from .relocations import ADR, MODIFIERS
from .transcriber import Aarch64Transcriber

_DESCRIPTOR = "@tlsdesc"
_FETCH = (
    "adrp x0, :tlsdesc:{name}",
    "ldr {holder}, [x0, :tlsdesc_lo12:{name}]",
    "add x0, x0, :tlsdesc_lo12:{name}",
    ".tlsdesccall {name}",
    "blr {holder}",
)
_BRANCH_TO_REGISTER, _ADD_REGISTER = (0xFFFFFC1F, 0xD61F0000), (0xFF000000, 0x8B000000)
_INDEXED_LOAD = 0x3F200C00, 0x38200800
_LONGEST_DISPATCH = 4  # instructions


class Aarch64Linkage:
    modifiers: Mapping[int, Modifier] = MODIFIERS
    relocated_call = ""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec

    def transcribe(self, text: str, file: str, function: str) -> Transcript:
        return transcribe(Aarch64Transcriber(text), text, file, function)

    def glue(self, code: Sequence[Placed]) -> list[Placed]:
        glued: list[Placed] = []
        for each in code:
            glued.append(each)
            form = each.instruction.form
            if isinstance(form, WordForm) and is_in(form.word, LOAD_EXCLUSIVE):
                raise Irregular("no access may come between its exclusive ones", each.address)
            if _name(each).endswith(f"{_DESCRIPTOR}call"):
                glued[-4:] = [self._fetch(glued[-4:])]
            elif form.mnemonic == "mov" and self._wipes_secret(glued[-3:]):
                glued[-1] = each._replace(instruction=_kept(each.instruction))
            elif len(glued) > 1 and self._avoids_erratum(*glued[-2:]):
                glued[-2] = glued[-2]._replace(instruction=_kept(glued[-2].instruction))
        for each in glued:
            if _DESCRIPTOR in _name(each) and not isinstance(each.instruction.form, PseudoForm):
                raise Irregular("it fetches a thread's variable in an unusual way", each.address)
        return glued

    def _fetch(self, steps: Sequence[Placed]) -> Placed:
        first, last = steps[0], steps[-1]
        holder, variable = next(registers_of(last.instruction)), first.instruction.operands[-1]
        if isinstance(variable, Term) and _name(first).endswith(_DESCRIPTOR):
            fetch = Instruction(_fetch_form(holder), (variable,))
            given = [self._codec.format(each.instruction) for each in steps]
            if given == [each for each in self.lines(fetch, "att", "", False) if each[0] != "."]:
                return Placed(first.address, last.end - first.address, fetch)
        raise Irregular("it fetches a thread's variable in an unusual way", last.address)

    def _wipes_secret(self, steps: Sequence[Placed]) -> bool:
        if len(steps) < 3 or not steps[0].instruction.form.mnemonic.startswith("ldr"):
            return False
        try:
            code = self._codec.encode(tuple(each.instruction for each in steps))
        except InputError:
            return False
        return wipes_secret(*words_in(code.data))

    def _avoids_erratum(self, first: Placed, second: Placed) -> bool:
        """Whether a compiler may have put a no-op there to part an access from a multiply-add."""
        if first.instruction.form.mnemonic != "nop" or _name(second):
            return False
        return trips_erratum(b"", self._codec.encode((second.instruction,)).data)

    def dispatches(self, data: bytes, address: int) -> Iterator[Dispatch]:
        code = words_in(data)

        def writer(before: int, register: int, kind: Class, reach: int) -> int:
            earlier = range(before - 1, max(before - reach, -1), -1)
            return next(
                (n for n in earlier if is_in(code[n], kind) and code[n] % 32 == register % 32), -1
            )

        for jump in (n for n, word in enumerate(code) if is_in(word, _BRANCH_TO_REGISTER)):
            add = writer(jump, code[jump] >> 5, _ADD_REGISTER, _LONGEST_DISPATCH * 4)
            adr = writer(add, code[add] >> 5, ADR_WORDS, _LONGEST_DISPATCH)
            load = writer(add, code[add] >> 16, _INDEXED_LOAD, _LONGEST_DISPATCH)
            table = writer(load, code[load] >> 5, ADD_IMMEDIATE, len(code))
            if min(add, adr, load, table) >= 0:
                extends = code[add] >> 21 & 1
                is_signed = bool((code[add] >> 15 if extends else code[load] >> 23) & 1)
                places = (
                    address + 4 * table,
                    address + 4 * adr,
                    address + 4 * adr + ADR.read(code[adr]),
                )
                yield Dispatch(
                    *places, 1 << (code[load] >> 30), 1 << (code[add] >> 10 & 7), is_signed
                )

    def lines(
        self, instruction: Instruction, syntax: Syntax, label: str, moves_frame: bool
    ) -> list[str]:
        if not isinstance(form := instruction.form, PseudoForm):
            return [self._codec.format(instruction)]
        if not form.size:
            return []
        [variable] = instruction.operands
        assert isinstance(variable, Term)
        name = symbols.write(variable).replace(_DESCRIPTOR, "")
        return [each.format(name=name, holder=form.mnemonic.split()[1]) for each in _FETCH]

    def helpers(self, instruction: Instruction, syntax: Syntax) -> Iterator[str]:
        return iter(())

    def hidden_arguments(self, call: Instruction) -> tuple[Location, ...]:
        return ()

    def is_thread_local_call(self, call: Instruction) -> bool:
        return False


@cache
def _fetch_form(holder: Location) -> PseudoForm:
    """The routine that it calls keeps every other register."""

    def fetch(cpu: Cpu, variable: Term) -> None:
        cpu.opaque(OpaqueEffect("offset of a thread's variable", (variable,), (X[0],)))
        cpu.undefine(holder, LR, *FLAGS)

    name = f"tlsdesc {holder.name.lower()}"
    return PseudoForm(name, (ImmediateKind(64, 64),), fetch, size=16, length=4)


@cache
def _kept(instruction: Instruction) -> Instruction:
    """Passes leave an opaque instruction alone, even if it looks dead."""
    return Instruction(replace(instruction.form, opaque=True), instruction.operands)


def _name(placed: Placed) -> str:
    return "".join(each.name for each in symbols_of(placed.instruction))
