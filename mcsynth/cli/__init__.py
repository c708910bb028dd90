"""The command line: a thin module for each command."""

import gc
import os
import signal
import sys
from contextlib import suppress

from ..interrupts import Terminated, listen, stop_listening


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Without `arguments` it is the whole process, and handles signals."""
    words = sys.argv[1:] if arguments is None else arguments
    if words[:1] == ["cc"]:  # it runs for every command of a build, and ends the process
        from ..cc.launcher import launch

        launch(words[1:])
    if arguments is not None:
        return _run(arguments)
    # NumPy would start a thread for each core, for linear algebra that is never used.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    try:
        try:
            listen()
            _run(sys.argv[1:])
        finally:
            stop_listening()
    except KeyboardInterrupt:
        _end_by(signal.SIGINT, "interrupted")
    except Terminated as request:
        _end_by(request.number, "terminated")
    finally:
        _skip_last_collection()


def _run(arguments: list[str]) -> None:
    from .app import run  # only now, so that Ctrl-C cannot cut its imports short

    run(arguments)


def _skip_last_collection() -> None:
    """Skip the garbage collection at exit, which takes a quarter of a short run."""
    gc.freeze()
    if lief := sys.modules.get("lief"):
        lief.disable_leak_warning()


def _end_by(number: int, remark: str) -> None:
    """End the process by a signal, since only that makes a shell leave its loop."""
    with suppress(OSError):
        os.write(2, f"{remark}\n".encode())
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    sys.exit(128 + number)  # the first process of a container is not ended by it
