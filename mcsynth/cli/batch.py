"""Runs a command on each of its inputs, delivers the results, and sets the exit status."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import typer

from ..api import Result, Source
from ..api.attempt import attempt
from ..errors import InputError
from ..files import check_destinations, is_stream, write_atomically
from ..parallel import INTERRUPTED, Lost, open_executor
from .formats import TEXT_FORMATS, Formatter, code_formatter, format_of, json_lines
from .options import CodeDestination, Destination, SearchArguments
from .remarks import remarks
from .terminal import write_output

log = logging.getLogger("mcsynth")

EXIT_STATUS = {"ok": 0, "refuted": 1, "none": 1, "error": 2, "undecided": 3}


def search_each(
    call: Callable[..., Result],
    sources: Sequence[Source],
    search: SearchArguments,
    destination: CodeDestination,
    **options: Any,
) -> NoReturn:
    """Run a search on each input. Several inputs share the cores, and one has them all."""
    formatter = code_formatter(destination, several=len(sources) > 1 or search.count > 1)
    options |= vars(search) | {"jobs": max(1, search.jobs // len(sources))}
    options["no_pool"] |= not destination.json and format_of(destination) not in TEXT_FORMATS
    run_each(partial(call, **options), sources, formatter, destination, search.jobs)


def run_each(
    work: Callable[[Source], Result],
    sources: Sequence[Source],
    formatter: Formatter,
    destination: Destination,
    jobs: int = 1,
    also_read: Sequence[str] = (),
) -> NoReturn:
    if destination.file:
        files = [source.name for source in sources if source.data is None]
        check_destinations([*files, *also_read], [destination.file])
    kept: list[bytes] = []
    deliver = kept.append if destination.file else write_output
    worst = 0
    for result in _results(work, sources, jobs):
        try:
            output = json_lines(result.records()) if destination.json else formatter(result)
        except InputError as error:
            result, output = Result(result.input, "error", message=f"{result.input}: {error}"), None
        for line in remarks(result):
            log.info("%s", line)
        if output is not None:
            deliver(output)
        worst = max(worst, *(EXIT_STATUS[each.status] for each in result.functions or [result]))
    if destination.file and kept:
        write_atomically(destination.file, b"".join(kept))
    raise typer.Exit(worst)


def _results(
    work: Callable[[Source], Result], sources: Sequence[Source], jobs: int
) -> Iterator[Result]:
    if (jobs := min(jobs, len(sources))) > 1:
        sources = [*map(_readable_anywhere, sources)]
    with open_executor(jobs) as executor:
        job = partial(attempt, work)
        results = executor.map(job, sources, was_interrupted=lambda done: done.interrupted)
        for source in sources:
            done = next(results, INTERRUPTED)
            yield (
                Result(source.title, "undecided", message=done.message)
                if isinstance(done, Lost)
                else done
            )


def _readable_anywhere(source: Source) -> Source:
    """Read a pipe now, such as a shell's `<(...)`, since no worker can open it."""
    is_ours = source.data is None and is_stream(source.name)
    return source.loaded() if is_ours else source
