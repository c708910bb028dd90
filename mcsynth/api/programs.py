"""Scan, rewrite and check whole files. Only bad input raises, and always `InputError`."""

from __future__ import annotations

import gc
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

from ..budget import Budget
from ..deadline import cut_off
from ..errors import InputError
from ..files import Output, check_destinations, reporting, write_atomically, write_together
from ..formats.binary import LTO_SECTIONS, LTO_WITHOUT_CODE, is_binary, load_binary
from ..formats.image import Binary
from ..machine import Cost, Isa
from ..program.analysis import Analysis, analyse
from ..program.certificate import certify, confirm, read_certificate
from ..program.profile import read_profile
from ..proof import Proved, Refuted
from ..rewrite.findings import Describer, Finding
from .context import Names
from .foreign_text import refuse_foreign_text
from .options import SearchOptions, features_of, validate
from .packs import PackFiles, packs_for
from .reports import (
    Checked,
    RewrittenAssembly,
    RewrittenBinary,
    RewrittenFunctions,
    Scanned,
    changed_functions,
)
from .results import Result
from .sources import Source

if TYPE_CHECKING:  # `check` must load nothing of the search
    from ..parallel import Executor
    from ..rewrite.assembly.source import AssemblyFile
    from ..rewrite.scan import Coverage, Occurrences, Scanner

File = Source | os.PathLike[str] | str
Read = TypeVar("Read")

_SNIFFED_BYTES = 256  # formats of programs and archives have a zero among so many
_SHARE_FOR_SCAN = 0.97  # of a scan's time; in the rest, the findings are described
_SHARE_FOR_SEARCH = 0.85  # of a rewrite's time; in the rest, the final bytes are checked


class FileOptions(TypedDict, total=False):
    isa: str | None
    cost: str
    cpu: str | None
    features: Names | None
    march: str | None
    profile: File | None
    timeout: float | None  # in all
    jobs: int
    scheduler: str | None
    no_cache: bool
    rules: PackFiles | None


def scan(binary: File, **options: Unpack[FileOptions]) -> Scanned:
    """Find the places in an ELF or PE file where cheaper code is proved to do the same."""
    start, source, budget = time.perf_counter(), loaded_file(binary), _budget(options)
    try:
        return _scan(source, options, budget, start)
    except TimeoutError as error:
        return Scanned(source.name, **_too_late(error, start))


def _scan(source: Source, options: FileOptions, budget: Budget, start: float) -> Scanned:
    from ..rewrite.scan_cache import KeptScan

    program = in_time(budget, lambda: loaded_program(source, options.get("isa")))
    if profile := options.get("profile"):
        options["profile"] = profile = loaded_file(profile)
    inputs = tuple(each.read() for each in (source, profile) if isinstance(each, Source))
    with _scanner(program.isa, options, budget, in_place=False) as scanner:
        timeout = options.get("timeout")
        kept = KeptScan(scanner, program.isa, inputs, math.inf if timeout is None else timeout)
        if not (survey := kept.recall(budget)):
            found = _occurrences(program, options, budget)
            gc.collect()  # the analysis has cycles, and the search needs its memory
            for_search = Budget(seconds=budget.seconds_left * _SHARE_FOR_SCAN)
            survey = scanner.survey(found, for_search)
            if not scanner.executor.has_stopped:
                kept.keep(survey, ran_out=for_search.exhausted)
    describer = Describer(program, _cost(program.isa, options), padded=False)
    findings = [
        describer.finding(window, change, place, len(survey.places[window]))
        for window, changes in survey.changes.items()
        for change in changes
        for place in survey.places[window]
    ]
    return Scanned(source.name, **_report(program.isa, survey.coverage, findings, scanner, start))


def _occurrences(program: Binary, options: FileOptions, budget: Budget) -> Occurrences:
    from ..rewrite.scan import Occurrences

    analysis = in_time(budget, lambda: analyse(program, budget=budget))
    return Occurrences(analysis, in_time(budget, lambda: _heat(analysis, options)), budget)


def rewrite_file(
    file: File,
    output: File,
    *,
    certificate: File | None = None,
    keep_stack: bool = False,
    keep_layout: bool = False,
    whole_functions: bool = False,
    **options: Unpack[FileOptions],
) -> Result:
    """Write `file` to `output` with every improvement that was found and proved.

    Unless `keep_stack`, assembly that is rewritten for size may push a word and pop it again.
    Unless `keep_layout`, its blocks and functions may share code and unwind entries.
    With `whole_functions`, its functions are first optimized whole, under the ABI.
    """
    start, source, budget = time.perf_counter(), loaded_file(file), _budget(options)
    paths = [Path(_source(each).name) for each in (output, certificate) if each is not None]
    inputs = [_source(each).name for each in (source, options.get("profile")) if each]
    check_destinations(inputs, paths)
    is_text = not is_binary(source.read())
    if is_text and b"\0" in source.read()[:_SNIFFED_BYTES]:
        raise InputError("this is neither assembly text nor a whole ELF file", source.name)
    if is_text and certificate:
        raise InputError("only a binary can have a certificate", source.name)
    if whole_functions and (not is_text or options.get("profile")):
        raise InputError("--whole-functions is for assembly, with no profile", source.name)
    try:
        if is_text and (profile := options.get("profile")):
            return _rewrite_hot_functions(source, loaded_file(profile), paths[0], options, start)
        if is_text:
            return _rewrite_assembly(
                source, paths[0], options, budget, start, keep_stack, keep_layout, whole_functions
            )
        return _rewrite_binary(source, paths, options, budget, start)
    except InputError:
        if is_text:
            refuse_foreign_text(source.text(), source.name)
        raise
    except TimeoutError as error:
        return RewrittenBinary(source.name, **_too_late(error, start))


def _rewrite_assembly(
    source: Source,
    path: Path,
    options: FileOptions,
    budget: Budget,
    start: float,
    keep_stack: bool,
    keep_layout: bool,
    whole_functions: bool,
) -> RewrittenAssembly:
    from ..rewrite.assembly.apply import Rewritten, rewrite_assembly, with_tails_merged
    from ..rewrite.assembly.source import read_assembly
    from ..rewrite.scan import Coverage

    old = in_time(budget, lambda: read_assembly(source.read(), source.name, options.get("isa")))
    with _scanner(old.isa, options, budget, in_place=False) as scanner:
        first, count = old, 0
        if whole_functions:
            first, count = _with_whole_functions(old, options, budget, scanner.executor)
        try:
            done = rewrite_assembly(first, scanner, budget, not keep_stack)
        except TimeoutError:
            if not count:
                raise
            done = Rewritten(first, [], Coverage(0, {}, 0, 0))
    shares = scanner.settings.cost == "size" and not keep_layout
    new, findings, coverage, _ = with_tails_merged(done) if shares else done
    if count:  # their lines are those of a text that the user never sees
        findings = [each.without_lines() for each in findings]
    write_atomically(path, new.data, mode=file_mode(source))
    message = f"its loaded sections had {old.object.size} bytes and now have {new.object.size}"
    if LTO_SECTIONS in old.object.data:
        discarded = f"{message}, but a link with -flto makes new code in its place"
        message = discarded if old.binary else LTO_WITHOUT_CODE
    return RewrittenAssembly(
        source.name,
        output=str(path),
        message=message,
        bytes_before=old.object.size,
        bytes_after=new.object.size,
        whole_functions=count,
        **_report(old.isa, coverage, findings, scanner, start),
    )


def _with_whole_functions(
    old: AssemblyFile, options: FileOptions, budget: Budget, executor: Executor
) -> tuple[AssemblyFile, int]:
    from .file_functions import with_whole_functions  # slow to import

    cost = options.get("cost", "speed")
    return with_whole_functions(old, cost, _search_options(options), budget, executor)


def _search_options(options: FileOptions) -> Any:
    return {key: x for key, x in options.items() if key in SearchOptions.__optional_keys__}


def _rewrite_hot_functions(
    source: Source, profile: Source, path: Path, options: FileOptions, start: float
) -> RewrittenFunctions:
    from ..rewrite.assembly.source import read_assembly
    from ..unit.text import encoded
    from .file_functions import optimize_hot

    if options.get("cost", "speed") != "speed":
        raise InputError("a profile of assembly is for --cost speed", source.name)
    old = read_assembly(source.read(), source.name, options.get("isa"))
    _cost(old.isa, options)  # reports an unknown core now
    old.isa.forms_with(features_of(options))
    done = optimize_hot(source, profile, _search_options(options), start) if old.binary else None
    results = done.functions if done else ()
    new = old
    if done and changed_functions(results):
        new = read_assembly(encoded(done.best.source_text()), source.name, old.isa.name)
    write_atomically(path, new.data, mode=file_mode(source))
    return RewrittenFunctions(
        source.name,
        "ok",
        old.isa.name,
        "" if done else "no function of it is hot in the profile",
        time.perf_counter() - start,
        interrupted=bool(done and done.interrupted),
        output=str(path),
        cost_name="speed",
        bytes_before=old.object.size,
        bytes_after=new.object.size,
        hot=results,
    )


def improved_for_build(
    text: bytes,
    name: str,
    assembler: tuple[str, ...],
    options: FileOptions,
    keep_layout: bool,
    whole_functions: bool,
) -> bytes:
    """Return a compiler's assembly, improved. It is searched only if there is a time-out."""
    from ..rewrite.assembly.apply import rewrite_assembly, with_tails_merged
    from ..rewrite.assembly.source import read_assembly

    seconds = options.get("timeout")
    old = read_assembly(text, name, options.get("isa"), assembler)
    with _scanner(old.isa, options, Budget(), in_place=False) as scanner:
        if whole_functions:
            old, _ = _with_whole_functions(old, options, Budget(), scanner.executor)
        done = rewrite_assembly(old, replace(scanner, searches=False), Budget(), True, quiet=True)
        if seconds:
            with suppress(TimeoutError):
                done = rewrite_assembly(done.file, scanner, Budget(seconds=seconds), True)
    shares = scanner.settings.cost == "size" and not keep_layout
    return (with_tails_merged(done) if shares else done).file.data


def _rewrite_binary(
    source: Source, paths: list[Path], options: FileOptions, budget: Budget, start: float
) -> RewrittenBinary:
    from ..rewrite.binary import apply_in_place
    from ..rewrite.scan import Occurrences

    analysis = in_time(budget, lambda: _analysed_in_place(source, options.get("isa"), budget))
    program, heat = analysis.binary, in_time(budget, lambda: _heat(analysis, options))
    for_search = Budget(seconds=budget.seconds_left * _SHARE_FOR_SEARCH)
    with _scanner(program.isa, options, budget, in_place=True) as scanner:
        survey = scanner.survey(Occurrences(analysis, heat, for_search), for_search)
    features = tuple(scanner.settings.features)
    applied = list(apply_in_place(analysis, survey, features, budget))
    new, proof = certify(program.isa, source.read(), (each.claim for each in applied), features)
    describer = Describer(program, _cost(program.isa, options), padded=True)
    findings = [
        describer.finding(window, change, place, len(survey.places[window]))
        for window, change, place, _ in applied
    ]
    certificates = [Output(path, proof.text().encode()) for path in paths[1:]]
    write_together([*certificates, Output(paths[0], new, file_mode(source))])
    report = _report(program.isa, survey.coverage, findings, scanner, start)
    if scanner.settings.cost == "size":
        report["message"] = "a binary keeps its layout, so no change makes it smaller"
    return RewrittenBinary(source.name, output=str(paths[0]), **report)


def check(old: File, new: File, certificate: File, *, timeout: float | None = None) -> Checked:
    """Whether `new` is `old` but for the listed changes, each of which is proved again."""
    start, budget = time.perf_counter(), _budget({"timeout": timeout})
    before, after, listed = map(loaded_file, (old, new, certificate))
    claims = read_certificate(listed.read(), listed.name)
    try:
        analysis = in_time(budget, lambda: _analysed_in_place(before, None, budget))
    except TimeoutError as error:
        return Checked(after.name, **_too_late(error, start))
    verdict = confirm(analysis, before.read(), after.read(), claims, budget)
    result = Checked(
        after.name,
        "ok",
        analysis.binary.isa.name,
        seconds=time.perf_counter() - start,
        changes=len(claims.changes),
        features=tuple(claims.features),
    )
    if isinstance(verdict, Refuted):
        state = {leaf.name: value for leaf, value in verdict.state.values.items()}
        state |= {f"Mem[{at:#x}]": byte for at, byte in verdict.state.memory.items()}
        return replace(result, status="refuted", message=verdict.reason, counterexample=state)
    if isinstance(verdict, Proved):
        return result
    return replace(result, status="undecided", message=verdict.reason)


def _source(file: File) -> Source:
    return file if isinstance(file, Source) else Source(os.fspath(file))


def loaded_file(file: File) -> Source:
    return _source(file).loaded()


def _budget(options: FileOptions) -> Budget:
    validate(options, FileOptions)
    timeout = options.get("timeout")
    return Budget() if timeout is None else Budget(seconds=timeout)


def loaded_program(source: Source, wanted: str | None) -> Binary:
    program = load_binary(source.read(), source.name)
    if wanted and wanted.lower() != program.isa.name:
        raise InputError(f"it is for {program.isa.name}, not for {wanted}", source.name)
    return program


def in_time(budget: Budget, reading: Callable[[], Read]) -> Read:
    with cut_off(budget):
        return reading()
    raise TimeoutError("the time ran out before all of it was read")


def _analysed_in_place(source: Source, isa: str | None, budget: Budget) -> Analysis:
    program = loaded_program(source, isa)
    if program.kind == "pe":
        raise InputError("a PE file can be scanned, but not rewritten", program.file)
    return analyse(program, in_place=True, budget=budget)


def _heat(analysis: Analysis, options: FileOptions) -> Mapping[int, int]:
    profile = options.get("profile")
    return read_profile(_source(profile).text(), _source(profile).name, analysis) if profile else {}


@contextmanager
def _scanner(isa: Isa, options: FileOptions, budget: Budget, in_place: bool) -> Iterator[Scanner]:
    from ..opt.rules.cache import open_cache
    from ..parallel import open_executor
    from ..rewrite.scan import Scanner
    from ..search import Settings

    cost, features = _cost(isa, options), features_of(options)
    isa.forms_with(features)  # reports an unknown one now
    settings = Settings(
        cost=cost.name, cpu=cost.cpu, features=features, packs=packs_for(isa, options.get("rules"))
    )
    with open_executor(options.get("jobs", 1), options.get("scheduler"), budget) as executor:
        yield Scanner(settings, open_cache(options.get("no_cache", False)), executor, in_place)


def _cost(isa: Isa, options: FileOptions) -> Cost:
    return Cost(isa, options.get("cost", "speed"), cpu=options.get("cpu"))


def file_mode(source: Source) -> int | None:
    """Return the permissions, without set-user-ID: the new file may have another owner."""
    with reporting("read", source.name):
        return os.stat(source.name).st_mode & 0o777 if os.path.isfile(source.name) else None


def _too_late(error: TimeoutError, start: float) -> dict[str, Any]:
    message = f"{error}; give a longer --timeout"
    return {"status": "undecided", "message": message, "seconds": time.perf_counter() - start}


def _report(
    isa: Isa, coverage: Coverage, findings: list[Finding], scanner: Scanner, start: float
) -> dict[str, Any]:
    """Return the fields of a `Scanned`."""
    findings.sort(key=lambda f: (-f.samples, -f.saving * f.occurrences, f.before, f.address))
    return {
        "status": "ok",
        "isa": isa.name,
        "interrupted": scanner.executor.interrupted,
        "findings": tuple(findings),
        "cost_name": scanner.settings.cost,
        **coverage._asdict(),
        "seconds": time.perf_counter() - start,
    }
