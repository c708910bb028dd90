"""Change what a binary does. Only bad input raises, and always `InputError`."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from ..budget import Budget
from ..errors import InputError
from ..files import check_destinations, write_atomically
from ..formats.binary import is_binary
from ..machine import Cost, Isa, split_names
from ..patching.additions import Additions, Extras
from ..patching.apply import patched
from ..patching.behaviour import Behaviour, behaviour_of_snippet, behaviour_of_spec
from ..patching.compiler import PatchCompiler
from ..patching.edits import PatchEdit
from ..patching.elf import ElfFile
from ..patching.exits import NEXT
from ..patching.objects import read_object
from ..patching.sites import When, find_sites
from ..patching.subject import Subject
from ..patching.synthesis import NoCodeFound
from ..program.analysis import analyse
from ..search import Settings
from ..spec.spec import bits_of
from .code import read_code
from .context import Condition, ContextOptions, Names, assumed, precondition
from .hex_text import hex_bytes
from .options import features_of, validate
from .programs import File, file_mode, in_time, loaded_file, loaded_program
from .reports import Patched
from .sources import CodeLike, Source, SpecLike, as_source

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_CALL = re.compile(r"(?im)(^|[;:])\s*call[lq]?\s")


class PatchOptions(TypedDict, total=False):
    isa: str | None
    scratch: Names | None
    pre: Condition | Sequence[Condition] | None
    cost: str
    cpu: str | None
    features: Names | None
    march: str | None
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
    data: Mapping[str, int] | Names | None = None,
    strings: Mapping[str, str | bytes] | None = None,
    link: File | Sequence[File] | None = None,
    dry_run: bool = False,
    **options: Unpack[PatchOptions],
) -> Patched:
    """Write `binary` to `output`, with a spec or snippet run before, after or instead of code.

    It may name zeroed `data`, given by its size, `strings`, which get a final zero byte, and what
    the object files in `link` define. If any site is refused, or no code is found for it,
    nothing is written.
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
    files = link if isinstance(link, Sequence) and not isinstance(link, str) else [link]
    objects = [loaded_file(each) for each in files if each is not None]
    sizes, texts = _sizes(data or {}), _texts(strings or {})
    check_destinations([each.name for each in (source, what, *objects)], [path] if path else [])

    timeout = options.get("timeout")
    budget, target = Budget() if timeout is None else Budget(seconds=timeout), None

    addresses: dict[str, int] = {}

    def work() -> tuple[bytes, list[PatchEdit]]:
        nonlocal target
        program = loaded_program(source, options.get("isa"))
        if program.kind in ("object", "pe"):
            raise InputError("only a linked ELF program or library can be patched", source.name)
        isa, target = program.isa, program.isa.name
        analysis = analyse(program, in_place=True, budget=budget)
        subject = Subject(analysis, ElfFile(source.read(), isa.word))
        sites = find_sites(subject, when, places, patterns, _bytes(expect or b""))
        extras = Extras(sizes, texts, [read_object(isa, x.read(), x.name) for x in objects])
        behaviour, additions = _behaviour(subject, extras, what, {"pre": options.get("pre")})
        addresses.update({name: additions.defined[name].address for name in sizes})
        compiler = PatchCompiler(additions, _settings(isa, options, behaviour), budget)
        scratch = bits_of(isa, isa.named(options.get("scratch") or ()))
        return patched(additions, behaviour, sites, compiler, scratch)

    try:
        new, edits = in_time(budget, work)
    except (NoCodeFound, TimeoutError, KeyboardInterrupt) as stop:
        message, seconds = str(stop) or "interrupted", time.perf_counter() - start
        if isinstance(stop, TimeoutError):
            message = "the time ran out before all sites were patched; give a longer --timeout"
        return Patched(source.name, "undecided", target, message, seconds, not str(stop))
    if path:
        write_atomically(path, new, mode=file_mode(source))
    seconds, written = time.perf_counter() - start, str(path) if path else None
    return Patched(
        source.name,
        "ok",
        target,
        seconds=seconds,
        edits=tuple(edits),
        output=written,
        data=addresses,
    )


def _settings(isa: Isa, options: PatchOptions, behaviour: Behaviour) -> Settings:
    cost = Cost(isa, options.get("cost", "speed"), cpu=options.get("cpu"))
    features = split_names([*features_of(options), behaviour.features])
    isa.forms_with(features)  # reports an unknown one now
    return Settings(cost.name, cost.cpu, features, jobs=options.get("jobs", 1))


def _behaviour(
    subject: Subject, extras: Extras, source: Source, context: ContextOptions
) -> tuple[Behaviour, Additions]:
    if source.holds_spec():
        return behaviour_of_spec(subject, extras, source.text(), source.name, assumed(context))
    if source.suffix != ".bin" and not is_binary(source.read()) and _CALL.search(source.text()):
        snippet, name = subject.patching.parse_with_calls(source.text(), source.name), source.name
    else:
        [code] = read_code([source], subject.isa.name, lambda _: None)
        snippet, name = code.snippet, code.name
    return behaviour_of_snippet(subject, extras, snippet, name, precondition(subject.isa, context))


def _sizes(data: Mapping[str, int] | Names) -> dict[str, int]:
    """Read sizes by name, from a mapping or from texts of the form NAME:BYTES."""
    texts = [f"{name}:{size}" for name, size in data.items()] if isinstance(data, Mapping) else data
    sizes: dict[str, int] = {}
    for name, _, size in (each.partition(":") for each in split_names(texts)):
        if not re.fullmatch(r"[1-9][0-9]{0,19}|0x0*[1-9a-fA-F][0-9a-fA-F]*", size):
            raise InputError(f"give {name} a size of at least one byte, as {name}:8", "--data")
        if name in sizes:
            raise InputError(f"{name} is given twice", "--data")
        sizes[_checked_name(name, "--data")] = int(size, 0)
    return sizes


def _texts(strings: Mapping[str, str | bytes]) -> dict[str, bytes]:
    return {_checked_name(name, "--string"): os.fsencode(x) + b"\0" for name, x in strings.items()}


def _checked_name(name: str, option: str) -> str:
    if not _NAME.fullmatch(name) or name == NEXT:
        raise InputError(
            f"{name!r} cannot be a name: use letters, digits and _, and not next", option
        )
    return name


def _bytes(expected: bytes | str) -> bytes:
    return expected if isinstance(expected, bytes) else hex_bytes(expected, "--expect")
