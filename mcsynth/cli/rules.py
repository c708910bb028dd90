from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from .. import api
from ..api.rules import PARTS, PackReport
from .batch import run_each
from .formats import text_lines
from .options import (
    ALL_CORES,
    Cost,
    Cpu,
    Destination,
    Features,
    Isa,
    Jobs,
    Json,
    NoCache,
    file_source,
    option,
    output_option,
    with_groups,
)
from .remarks import amount, outcome
from .whole_files import Deadline, Scheduler

command = typer.Typer(no_args_is_help=True, help="Learn, check and show packs of general rules.")

PackName = Annotated[
    str, typer.Argument(metavar="PACK", help="A file, or a built-in pack such as x64-size.")
]


@command.command()
def learn(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Binaries or assembly.")],
    output: Annotated[Path, output_option("--output -o", "PACK", "Write the rules here.")],
    isa: Isa = None,
    cost: Cost = "size",
    cpu: Cpu = None,
    features: Features = None,
    parts: Annotated[int, option("--parts", "N", "Search so many pieces of code.", min=0)] = PARTS,
    sample: Annotated[
        int | None, option("--sample", "N", "Read about N instructions of each file.", min=1)
    ] = None,
    timeout: Deadline = None,
    jobs: Jobs = ALL_CORES,
    scheduler: Scheduler = None,
    no_cache: NoCache = False,
    json: Json = False,
) -> None:
    """Search the commonest code of some programs, and keep each gain as a proved rule."""

    def work(_: api.Source) -> PackReport:
        return api.learn_rules(
            [*map(file_source, files)],
            output,
            isa=isa,
            cost=cost,
            cpu=cpu,
            features=features,
            parts=parts,
            sample=sample,
            timeout=timeout,
            jobs=jobs,
            scheduler=scheduler,
            no_cache=no_cache,
        )

    run_each(work, [api.Source(str(output))], lambda _: None, Destination(json))


@command.command()
@with_groups
def check(
    pack: PackName,
    destination: Destination,
    timeout: Deadline = None,
    jobs: Jobs = ALL_CORES,
    scheduler: Scheduler = None,
) -> None:
    """Prove each rule of a pack again, and print those that fail."""
    work = partial(api.check_rules, timeout=timeout, jobs=jobs, scheduler=scheduler)
    run_each(work, [file_source(pack)], _failures, destination)


@command.command()
@with_groups
def show(pack: PackName, destination: Destination) -> None:
    """Print the rules of a pack."""
    run_each(api.show_rules, [file_source(pack)], _listing, destination)


def _listing(result: api.Result) -> bytes | None:
    if not isinstance(result, PackReport):
        return None
    return text_lines(x for n, rule in enumerate(result.rules, 1) for x in _numbered(n, rule))


def _failures(result: api.Result) -> bytes | None:
    if not isinstance(result, PackReport):
        return None
    return text_lines(
        line
        for number, reason in result.unproved
        for line in (*_numbered(number, result.rules[number - 1]), f"    not proved: {reason}")
    )


def _numbered(number: int, rule: object) -> list[str]:
    return f"{number}. {rule}".splitlines()


@outcome.register
def _pack(result: PackReport, head: str) -> list[str]:
    seconds = f"{result.seconds:.2f} s{', interrupted' * result.interrupted}"
    return [f"{head} {amount(len(result.rules), 'rule')}, {result.message} ({seconds})"]
