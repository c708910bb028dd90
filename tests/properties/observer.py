"""Run a program under observer.c, and compare what two runs showed."""

import subprocess
from collections import defaultdict
from pathlib import Path

from program.building import tool


def library(word, folder):
    path, source = folder / f"observer{word}.so", Path(__file__).with_suffix(".c")
    if not path.exists():
        tool("gcc", f"-m{word}", "-O1", "-fPIC", "-shared", "-Wl,-z,now", source, "-o", path)
    return path


def observe(program):
    """Return the lines of the program's output, by the oracle that their first word names."""
    done = subprocess.run([program], capture_output=True, text=True, timeout=60)
    lines = defaultdict(list, status=[str(done.returncode)])
    for line in done.stdout.splitlines():
        oracle, _, rest = line.partition(" ")
        lines[oracle].append(rest)
    return lines


def differences(old, new):
    """Return the names of the oracles by which the new run is wrong."""
    if old["status"] != new["status"]:
        return ["status"]
    exact = "results", "addresses", "recovered", "shared", "registers"
    holds = {oracle: old[oracle] == new[oracle] for oracle in exact}
    holds["stores"] = _keeps_stores(old["stores"], new["stores"])
    # A new push may overwrite a copy of the key that the compiler left behind.
    holds["keys"] = all(int(a) >= int(b) for a, b in zip(old["keys"], new["keys"], strict=True))
    return [oracle for oracle, held in holds.items() if not held]


def _keeps_stores(old, new):
    """Pushes may come and go. Every other store stays, in its order."""
    remaining = (line.split()[1] for line in new)
    return all(place in remaining for kind, place in map(str.split, old) if kind != "push")
