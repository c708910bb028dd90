"""For runs over many inputs, where one failure must not stop the others."""

import time
from collections.abc import Callable

from ..errors import InputError, explanation
from .results import Result
from .sources import Source


def attempt(work: Callable[[Source], Result], source: Source) -> Result:
    start = time.perf_counter()
    try:
        return work(source)
    except InputError as error:
        message = str(error) if error.file else f"{source.title}: {error.cause}"
    except Exception as error:
        message = f"{source.title}: {explanation(error)}"
    return Result(source.title, "error", message=message, seconds=time.perf_counter() - start)
