"""A process that improves one file of a build after another, and so starts only once.

An idle worker listens on the first free one of a row of Linux's abstract sockets, and gives the
name up while it works. A stand-in that finds none starts its own, so a build has as many workers as
it has files at once. A worker serves only processes with the same rights and limits as itself.
"""

from __future__ import annotations

import fcntl
import marshal
import os
import re
import resource
import signal
import socket
import struct
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .request import Compilation, Improvement, Request

_MOST_IDLE = 256
_MOST_KILOBYTES = 400_000  # a worker that has grown to this takes no further file
_AT_START = ("PYTHON", "LD_")  # variables that act only when a process starts
_RIGHTS = re.compile(r"(?m)^(?:[UG]id|Groups|Cap\w+|NoNewPrivs|Seccomp\w*|Cpus_allowed):.*")


def improved_by_worker(job: Compilation, linger: float) -> Improvement:
    """Give a job to an idle worker, or else to a new one that then waits `linger` seconds."""
    for name in _names():
        with socket.socket(socket.AF_UNIX) as connection, suppress(OSError, EOFError):
            connection.setblocking(False)  # whoever holds the name might never answer
            connection.connect(name)
            if _is_peer_alike(connection):
                return _ask(connection, job)
    ours, theirs = socket.socketpair()
    try:
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(linger)]
            null = subprocess.DEVNULL  # a build would wait for a process that holds its output
            subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=null, stderr=null, start_new_session=True
            )
        return _ask(ours, job)
    except (OSError, EOFError):
        return Improvement.failure(job.output, "its worker ended early; --linger 0 may show why")


def _ask(connection: socket.socket, job: Compilation) -> Improvement:
    connection.setblocking(True)
    plain = tuple(job.request), *job[1:]
    connection.sendall(marshal.dumps((plain, os.getcwd(), dict(os.environ))))
    with connection.makefile("rb") as answer:
        return Improvement(*marshal.loads(answer.read()))


def _serve(first: socket.socket, linger: float) -> None:
    names, connection = list(_names()), first
    signal.signal(signal.SIGIO, lambda *_: sys.exit())
    while True:
        with connection:
            # It answers before it listens, so that a suspended build holds up no other. It
            # listens before it hangs up, so that the build's next file finds it.
            connection.sendall(marshal.dumps(tuple(_do_job(connection))))
            is_small = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < _MOST_KILOBYTES
            listener = _listener(names) if is_small else None
            connection.shutdown(socket.SHUT_WR)  # the first is also open as standard input
        if not listener:
            return
        with listener:
            listener.settimeout(min(linger, 1e6))
            connection = listener.accept()[0]
        if not _is_peer_alike(connection):
            return


def _do_job(connection: socket.socket) -> Improvement:
    import tempfile

    from .improver import improved

    with connection.makefile("rb") as question:
        (request, *rest), folder, environment = marshal.load(question)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # it follows the environment
    # If the build is interrupted, the connection closes, and SIGIO ends the work.
    fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC)
    outcome = improved(Compilation(Request(*request), *rest))
    fcntl.fcntl(connection, fcntl.F_SETFL, 0)
    os.chdir("/")
    return outcome


def _listener(names: list[str]) -> socket.socket | None:
    listener = socket.socket(socket.AF_UNIX)
    for name in names:
        with suppress(OSError):
            listener.bind(name)
            listener.listen()
            return listener
    listener.close()
    return None


def _names() -> Iterator[str]:
    """Yield the names of the workers that run this installation in these surroundings."""
    with suppress(OSError):  # without /proc there are none, and a worker does one job
        own = Path(__file__)
        settings = sorted(each for each in os.environ.items() if each[0].startswith(_AT_START))
        key = [sys.executable, own, own.stat().st_mtime_ns, settings, _surroundings(os.getpid())]
        digest = zlib.crc32(ascii(key).encode())
        yield from (f"\0mcsynth-{os.getuid()}-{digest:x}-{n}" for n in range(_MOST_IDLE))


def _is_peer_alike(connection: socket.socket) -> bool:
    """Whether the other end is the same user's, in the same sandbox. Anyone can use a name."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    process, user, _ = struct.unpack("iII", credentials)
    return user == os.geteuid() and _surroundings(process) == _surroundings(os.getpid())


def _surroundings(process: int) -> list[object]:
    home = Path(f"/proc/{process}")
    return [
        _RIGHTS.findall((home / "status").read_text(errors="replace")),
        [(home / name).read_bytes() for name in ("limits", "cgroup")],
        [os.readlink(home / name) for name in ("root", "ns/mnt", "ns/user")],
        os.getpriority(os.PRIO_PROCESS, process),
    ]


if __name__ == "__main__":
    with suppress(OSError, EOFError, SystemExit):  # among them, that no file came in time
        _serve(socket.socket(fileno=os.dup(0)), float(sys.argv[1]))
    os._exit(0)  # freeing all objects would take longer than a small file
