"""Making a better object from a compiler's assembly."""

from __future__ import annotations

import gc
import logging
import os
import re
import shlex
from io import StringIO
from pathlib import Path

from .request import OTHER_TARGET, Compilation, Improvement, optimization_level

_LISTING = re.compile(r"-a[cdghilmns]*(=.*)?")  # it is for the final text alone


def improved(job: Compilation) -> Improvement:
    """Do a job. It writes nothing in the build, and any failure becomes a warning."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    is_short = job.request.timeout is None and not job.request.options.get("whole_functions")
    gc.disable() if is_short else gc.set_threshold(100_000)
    log, handler = logging.getLogger("mcsynth"), logging.StreamHandler(said := StringIO())
    log.addHandler(handler)
    try:
        outcome = _improved(job)
    except Exception as error:
        return Improvement.failure(job.output, getattr(error, "cause", repr(error)))
    finally:
        log.removeHandler(handler)
    return Improvement(outcome.data, outcome.warning or said.getvalue().partition("\n")[0])


def _improved(job: Compilation) -> Improvement:
    from ..api.programs import improved_for_build
    from ..formats.system_assembler import run_assembler, target_of_object

    request, command, text, output = job
    if not (target := target_of_object(Path(output).read_bytes())) or not target.assemblers:
        return Improvement(warning=OTHER_TARGET)
    # At link time gcc knows the level from the objects, even if the command names none.
    level = request.level or optimization_level(shlex.split(os.getenv("COLLECT_GCC_OPTIONS", "")))
    cost = request.cost or ("size" if level in ("-Os", "-Oz") else "speed")
    options = {"isa": target.name, "cost": cost, "timeout": request.timeout, **request.options}
    options["no_cache"] = request.no_cache or request.timeout is None
    unlisted = (word for word in command if not _LISTING.fullmatch(word))
    with_labels = (*unlisted, "-Wa,-L" if request.is_clang else "-L")
    switches = (bool(options.pop(name, False)) for name in ("keep_layout", "whole_functions"))
    new = improved_for_build(text, output, with_labels, options, *switches)  # type: ignore[arg-type]
    return Improvement() if new == text else Improvement(run_assembler(tuple(command), new, output))
