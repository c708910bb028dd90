"""Timing an input beside the code that may replace it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..errors import InputError
from ..ir import Contract, Function
from ..ir.layout import in_block_order
from ..machine import ORIGIN, Control, Isa, Program
from ..machine.linker import link
from ..machine.operands import symbols_of
from ..machine.trial import Measured, Trial
from ..spec import Spec
from ..term import Term, Valuation, symbol
from .inputs import guessed_trials, placed_symbols, trial_of_spec, vectors_in, with_pools
from .processor import CodeAt, time_in_turns, time_once

_INSTRUCTIONS_IN_A_LAP, _CALLS_IN_A_LAP = 200, 4


class Unmeasurable(Exception):
    """The input itself cannot be timed, for the reason in the argument."""


def time_programs(spec: Spec, old: Program, new: Sequence[Program]) -> list[Measured | None]:
    """Time `old` and then each new program. None stands for one that crashed or hung."""
    programs = [old, *new]
    symbols = _symbols(spec.isa, programs, [spec.pre, *(each.address for each in spec.allowed)])
    vectors = vectors_in(each for program in programs for each in program)
    if not (trial := trial_of_spec(spec, symbols, vectors)):
        raise Unmeasurable("no input was found for which its memory can be mapped")
    trial = replace(trial, copies=max(1, _INSTRUCTIONS_IN_A_LAP // max(len(old), 1)))
    return _compared(
        spec.isa,
        with_pools(trial, symbols),
        [partial(_linked, spec.isa, x, symbols) for x in programs],
    )


def time_functions(
    old: Function, new: Sequence[Function], contract: Contract, pre: Term
) -> list[Measured | None]:
    """Time whole functions, on the first guess at their arguments on which `old` returns."""
    isa, programs = old.isa, [_runnable(each) for each in (old, *new)]
    symbols = _symbols(isa, programs, [pre])
    codes = [partial(_linked, isa, each, symbols) for each in programs]
    for trial in guessed_trials(old, contract, pre, symbols):
        trial = with_pools(trial, symbols)
        if time_once(isa, replace(trial, copies=_CALLS_IN_A_LAP), codes[0]):
            return _compared(isa, replace(trial, copies=_CALLS_IN_A_LAP), codes)
    raise Unmeasurable("it does not return on any arguments that were tried")


def _runnable(function: Function) -> Program:
    """Code that could reach the system, or code that is not here, is never run."""
    for each in (x for block in function.blocks.values() for x in block.instructions):
        if each.form.control in (Control.CALL, Control.JUMP, Control.INDIRECT_JUMP):
            raise Unmeasurable("it calls other code, or jumps through a pointer")
        if each.form.opaque and each.form.synchronizes and each.form.control is not Control.TRAP:
            raise Unmeasurable(f"{each.form.mnemonic} may have effects outside the process")
    first = {function.entry: function.blocks[function.entry]}
    return in_block_order(replace(function, blocks=first | dict(function.blocks)))


def _symbols(isa: Isa, programs: Sequence[Program], terms: Sequence[Term]) -> dict[Term, int]:
    if not isa.harness:
        raise Unmeasurable(f"code for {isa.name} is not run on the processor")
    named = (
        x for code in programs for each in code if not each.form.jumps for x in symbols_of(each)
    )
    return placed_symbols([*named, *terms])


def _linked(isa: Isa, program: Program, symbols: dict[Term, int], address: int) -> bytes:
    origin = symbols.get(symbol(ORIGIN, isa.word), 0)
    try:
        data = link(isa, isa.codec.encode(program, address - origin), Valuation(symbols), address)
    except InputError as error:
        raise Unmeasurable(error.cause) from None
    if data is None:
        raise Unmeasurable("its symbols cannot be linked")
    return data


def _compared(isa: Isa, trial: Trial, codes: Sequence[CodeAt]) -> list[Measured | None]:
    """The input runs twice in each round, which shows the noise."""
    before, *others, again = time_in_turns(isa, trial, [*codes, codes[0]])
    if not (before and again):
        raise Unmeasurable("it does not run on this processor")
    least, apart = min(before.value, again.value), abs(before.value - again.value)
    return [
        each and Measured(*(round(x, 2) for x in (least, each.value, max(apart, each.noise))))
        for each in (before._replace(value=least), *others)
    ]
