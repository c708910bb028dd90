"""Child processes that end when this one does, in whatever way, and that Ctrl-C does not reach."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

# Its input closes when this process ends. A thread in the child would have to wait for the GIL.
_GUARD = ("/bin/sh", "-c", "read _; kill -KILL 0")


class Child:
    """A process in a group of its own, which it shares with its guard and with all it starts."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self._guard = Popen(_GUARD, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, process_group=0)
        try:
            self.process = Popen(command, process_group=self._guard.pid, **options)
        except BaseException:
            self._guard.communicate()
            raise

    def end(self) -> None:
        with self._guard, self.process, suppress(ProcessLookupError, PermissionError):
            if self._guard.returncode is None:  # or its number may be another's by now
                os.killpg(self._guard.pid, signal.SIGKILL)


class Python(Child):
    """Its arguments end with our `sys.path`, and its standard input is the end of `connection`."""

    def __init__(self, arguments: Sequence[str], **options: Any) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, *arguments, *sys.path]
            super().__init__(command, stdin=theirs.fileno(), **options)

    def end(self) -> None:
        super().end()
        self.connection.close()


def serving(module: str) -> list[str]:
    """The arguments for a `Python` that calls `serve(connection)` of a module."""
    start = "import sys; sys.path = sys.argv[1:]; from multiprocessing.connection import Connection"
    return ["-c", f"{start}; from {module} import serve; serve(Connection(0))"]
