"""Whether code is taken as a spec's worth of straight-line code, or loaded as whole functions."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from ..errors import InputError
from ..formats.binary import is_binary
from ..machine import Isa
from ..machine.dataflow import dataflow
from ..machine.jumps import has_jumps
from ..machine.linkage import RUNS_OFF, Irregular
from ..machine.pools import POOL
from ..term import leaves
from .code import GivenCode, depends_on_place
from .code_target import likely_targets
from .context import ContextOptions, clobbering
from .convention import WINDOWS_ABI, origin_of_text
from .sources import Source

if TYPE_CHECKING:
    from ..unit import Unit

Options = TypeVar("Options", bound=ContextOptions)


def needs_no_unit(given: GivenCode, source: Source, options: ContextOptions) -> bool:
    """Whether code's spec says all: it has no frame, branch or data, and no file to link like."""
    isa, program, origin = given.isa, given.snippet.program, given.origin
    is_function = given.snippet.returns and isa.linkage and not options.get("stack_scratch")
    if not is_function or origin.own_convention or depends_on_place(given):
        return True
    stores = (store for each in program for store in dataflow(isa, each).stores)
    has_frame = any(isa.stack_pointer.initial in store.registers for store in stores)
    values = (each.value for each in given.code.relocations)
    has_constants = any(
        x.name.startswith(".L") and not x.name.startswith(POOL) for x in leaves(values)
    )
    return not (has_frame or has_constants or has_jumps(program) or source.is_complete_file())


def load_unit(source: Source, options: Options, isa: Isa | None) -> tuple[Unit, Options]:
    """Return the unit, and the options with the target and any ABI that the source shows."""
    from .units import unit_of  # snippets need none of this

    if not (isa or options.get("isa") or is_binary(source.read())):
        fitting = likely_targets([], lambda each: clobbering(each, options))
        loadable = [each for each in fitting if each.linkage]
        isa = loadable[0] if len(loadable) == 1 else None
    options = options.copy()
    if isa:
        options["isa"] = isa.name
    unit = unit_of(source, options.get("isa"))
    clobbering(unit.isa, options)
    is_windows = not is_binary(source.read()) and origin_of_text(source.text(), "").windows
    if is_windows and unit.names.is_from_paste and not options.get("abi"):
        with suppress(InputError):
            options["abi"] = unit.isa.convention(WINDOWS_ABI).name
    return unit, options


def require_functions(unit: Unit, source: Source) -> None:
    """Load all functions. Raise if there is none, or if the only pasted one does not load."""
    from .units import chosen_functions

    names = chosen_functions(unit, source)
    if not names:
        raise InputError("it holds no function", source.name)
    if not unit.definitions.keys() & names and len(names) == 1 and unit.names.is_from_paste:
        unit.definition(names[0])


def likelier(as_snippet: InputError, as_function: InputError, source: Source) -> InputError:
    """Return the error of the reading that got further."""
    if as_function.cause.startswith(RUNS_OFF):
        is_out_of_reach = "modelled" in as_snippet.cause or "loop" in as_snippet.cause
        hint = "; only a whole function, with its return, may have that" * is_out_of_reach
        return InputError(as_snippet.cause + hint, as_snippet.file, as_snippet.line)
    is_further = (as_function.line or 0) >= (as_snippet.line or 0) > 0
    is_about_function = source.is_complete_file() or isinstance(as_function, Irregular)
    if is_further or is_about_function:
        return InputError(as_function.cause, as_function.file or source.name, as_function.line)
    return as_snippet
