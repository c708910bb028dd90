"""The standard streams: output holds only results, and error all else."""

import logging
import sys
from contextlib import suppress
from typing import BinaryIO, TextIO

from ..files import printable, read_within_limit, reporting


def read_input() -> bytes:
    with reporting("read", "standard input"):
        return read_within_limit(_bytes_of(sys.stdin), "standard input")


def write_output(data: bytes) -> None:
    with reporting("write", "standard output"):
        output = _bytes_of(sys.stdout)
        output.write(data)
        output.flush()


def drop_output() -> None:
    """Drop output that could not be written, or Python would complain of it at exit."""
    try:
        _bytes_of(sys.stdout).flush()
    except OSError:
        with suppress(OSError, AttributeError):
            sys.stdout.close()


def _bytes_of(stream: TextIO | None) -> BinaryIO:
    if stream is None:
        raise OSError("it is closed")
    return stream.buffer


class _Remarks(logging.Handler):
    """Logs each message to standard error as one line, unless it reports a bug."""

    def emit(self, record: logging.LogRecord) -> None:
        lines = self.format(record).split("\n") if record.exc_info else [record.getMessage()]
        # `sys.stderr` is looked up each time, because a progress bar redirects it.
        if sys.stderr:
            with suppress(OSError):
                print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def log_to_terminal() -> None:
    logger = logging.getLogger("mcsynth")
    logger.handlers = [_Remarks()]
    logger.setLevel(logging.INFO)
