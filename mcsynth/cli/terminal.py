"""Standard output, which holds only results, and standard error, which holds all else."""

import logging
import sys
from contextlib import suppress

from ..files import reporting


def write_output(data: bytes) -> None:
    with reporting("write", "standard output"):
        try:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        except OSError:
            with suppress(OSError):
                sys.stdout.close()  # or Python would try again, and complain, as it ends
            raise


class _Remarks(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # `sys.stderr` is looked up each time, because a progress bar redirects it.
        with suppress(OSError):
            print(self.format(record), file=sys.stderr, flush=True)


def log_to_terminal() -> None:
    logger = logging.getLogger("mcsynth")
    logger.handlers = [_Remarks()]
    logger.setLevel(logging.INFO)
