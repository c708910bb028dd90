"""For runs over many inputs, where one failure must not stop the others."""

import logging
import time
from collections.abc import Callable

from ..errors import InputError
from .results import Result
from .sources import Source

log = logging.getLogger("mcsynth")


def attempt(work: Callable[[Source], Result], source: Source) -> Result:
    start = time.perf_counter()
    try:
        return work(source)
    except InputError as error:
        message = str(error) if error.file else f"{source.title}: {error.cause}"
    except Exception as error:
        log.exception("mcsynth has a bug; please report this:")
        message = f"{source.title}: internal error: {error!r}"
    return Result(source.title, "error", message=message, seconds=time.perf_counter() - start)
