"""Change what a binary does. Only bad input raises, and always `InputError`."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from ..budget import Budget
from ..errors import InputError
from ..files import check_destinations, write_atomically
from ..machine import Cost, Isa, split_names
from ..patching.apply import patched
from ..patching.behaviour import Behaviour, behaviour_of_snippet, behaviour_of_spec
from ..patching.compiler import PatchCompiler
from ..patching.edits import PatchEdit
from ..patching.elf import ElfFile
from ..patching.sites import When, find_sites
from ..patching.subject import Subject
from ..patching.synthesis import NoCodeFound
from ..program.analysis import analyse
from ..search import Settings
from ..spec.spec import bits_of
from .code import read_code
from .context import Condition, ContextOptions, Names, assumed, precondition
from .hex_text import hex_bytes
from .options import validate
from .programs import File, file_mode, in_time, loaded_file, loaded_program
from .reports import Patched
from .sources import CodeLike, Source, SpecLike, as_source


class PatchOptions(TypedDict, total=False):
    isa: str | None
    scratch: Names | None
    pre: Condition | Sequence[Condition] | None
    cost: str
    cpu: str | None
    features: Names | None
    timeout: float | None
    jobs: int
    no_cache: bool


def patch(
    binary: File,
    output: os.PathLike[str] | str | None = None,
    *,
    at: str | int | Sequence[str | int] | None = None,
    match: str | Sequence[str] | None = None,
    before: SpecLike | CodeLike | None = None,
    after: SpecLike | CodeLike | None = None,
    instead: SpecLike | CodeLike | None = None,
    expect: bytes | str | None = None,
    dry_run: bool = False,
    **options: Unpack[PatchOptions],
) -> Patched:
    """Write `binary` to `output`, with a spec or snippet run before, after or instead of code.

    If any site is refused, or no code is found for it, nothing is written.
    """
    start, source = time.perf_counter(), loaded_file(binary)
    validate(options, PatchOptions)
    ways: dict[When, SpecLike | CodeLike | None]
    ways = {"before": before, "after": after, "instead": instead}
    given = [(when, as_source(what).loaded()) for when, what in ways.items() if what is not None]
    places = [at] if isinstance(at, str | int) else at or ()
    patterns = [match] if isinstance(match, str) else match or ()
    if len(given) != 1:
        raise InputError("give the new behaviour with one of --before, --after and --instead")
    if not places and not patterns:
        raise InputError("say where to patch, with --at or --match")
    if output is None and not dry_run:
        raise InputError("name the new file with -o, or ask for --dry-run")
    [(when, what)] = given
    path = None if dry_run or output is None else Path(output)
    check_destinations([source.name, what.name], [path] if path else [])

    timeout = options.get("timeout")
    budget, target = Budget() if timeout is None else Budget(seconds=timeout), None

    def work() -> tuple[bytes, list[PatchEdit]]:
        nonlocal target
        program = loaded_program(source, options.get("isa"))
        if program.kind in ("object", "pe"):
            raise InputError("only a linked ELF program or library can be patched", source.name)
        isa, target = program.isa, program.isa.name
        analysis = analyse(program, in_place=True, budget=budget)
        subject = Subject(analysis, ElfFile(source.read(), isa.word))
        sites = find_sites(subject, when, places, patterns, _bytes(expect or b""))
        behaviour = _behaviour(subject, what, {"pre": options.get("pre")})
        compiler = PatchCompiler(subject, _settings(isa, options, behaviour), budget)
        scratch = bits_of(isa, isa.named(options.get("scratch") or ()))
        return patched(subject, behaviour, sites, compiler, scratch)

    try:
        data, edits = in_time(budget, work)
    except (NoCodeFound, TimeoutError, KeyboardInterrupt) as stop:
        message, seconds = str(stop) or "interrupted", time.perf_counter() - start
        if isinstance(stop, TimeoutError):
            message = "the time ran out before all sites were patched; give a longer --timeout"
        return Patched(source.name, "undecided", target, message, seconds, not str(stop))
    if path:
        write_atomically(path, data, mode=file_mode(source))
    seconds, written = time.perf_counter() - start, str(path) if path else None
    return Patched(source.name, "ok", target, seconds=seconds, edits=tuple(edits), output=written)


def _settings(isa: Isa, options: PatchOptions, behaviour: Behaviour) -> Settings:
    cost = Cost(isa, options.get("cost", "speed"), cpu=options.get("cpu"))
    features = split_names([*split_names(options.get("features") or ()), behaviour.features])
    isa.forms_with(features)  # reports an unknown one now
    return Settings(cost.name, cost.cpu, features, jobs=options.get("jobs", 1))


def _behaviour(subject: Subject, source: Source, context: ContextOptions) -> Behaviour:
    if source.holds_spec():
        return behaviour_of_spec(subject, source.text(), source.name, assumed(context))
    [code] = read_code([source], subject.isa.name, lambda _: None)
    return behaviour_of_snippet(subject, code.snippet, code.name, precondition(code.isa, context))


def _bytes(expected: bytes | str) -> bytes:
    return expected if isinstance(expected, bytes) else hex_bytes(expected, "--expect")
