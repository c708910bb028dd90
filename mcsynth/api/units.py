"""Whole functions from code in any form that users have it."""

from __future__ import annotations

import re
from functools import lru_cache

from ..errors import InputError
from ..formats.assembly.lines import refuse_oversized
from ..formats.assembly.transcript import UNNAMED
from ..formats.binary import is_binary, is_object, load_binary
from ..machine import Code, Isa, find_isa
from ..machine.linkage import Transcript
from ..unit import Unit, read_unit
from ..unit.linked import transcribe_linked
from ..unit.unit import unit_of_transcript
from .code import content_of
from .code_target import likely_targets
from .sources import Source

_FOR_GAS = re.compile(rb"(?m)^[ \t]*+\.globa?l[ \t]")


@lru_cache(2)
def unit_of(source: Source, isa: str | None) -> Unit:
    """Load a source that has its data. Pasted text is first converted for the assembler."""
    data, isa = source.read(), isa or source.isa
    if is_object(data):
        return read_unit(data, source.name, isa)
    if is_binary(data):
        binary = load_binary(data, source.name)
        if not source.function or (isa and find_isa(isa) is not binary.isa):
            raise InputError("choose a function of this binary with --function", source.name)
        transcript = transcribe_linked(binary, source.function)
        return unit_of_transcript(transcript, source.name, binary.isa, has_unseen_callers=True)
    refuse_oversized(source.text(), source.name)
    errors = []
    if source.is_complete_file() or _FOR_GAS.search(data):
        try:
            unit = read_unit(data, source.name, isa)
            chosen_functions(unit, source)  # a plain label may name one too
            return unit
        except InputError as error:
            errors.append(error)
    content = content_of(source).code
    likely = [find_isa(isa)] if isa else likely_targets([content], lambda _: None)
    for target in likely if isinstance(content, str) else likely[:1]:
        try:
            transcript = _transcript(source, content, target)
            return unit_of_transcript(transcript, source.name, target, has_unseen_callers=False)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _transcript(source: Source, content: str | Code, isa: Isa) -> Transcript:
    if not isa.linkage:
        raise InputError(f"whole functions are not loaded from {isa.name}", source.name)
    if isinstance(content, str):
        return isa.linkage().transcribe(content, source.name, source.function or "")
    opening = f".globl {UNNAMED}", f"{UNNAMED}:"
    return Transcript([(line, 0) for line in (*opening, *(f".byte {x}" for x in content.data))], {})


def chosen_functions(unit: Unit, source: Source) -> list[str]:
    return [unit.canonical(source.function)] if source.function else list(unit.functions)
