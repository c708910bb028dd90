"""Right and wrong pairs of functions, each with its verdict.

A case is `verdict | old | new | options`. The verdict is `ok`, words of the refutation, `unproved`
for a wrong pair that may stay undecided, or `unrefuted` for a right one that may. Read-only data
follows its function after `::`.
"""

import shutil
from pathlib import Path

import pytest

from mcsynth import verify
from mcsynth.api.sources import Source

pytestmark = pytest.mark.skipif(not shutil.which("as"), reason="needs as")
ALLOWED = {
    "ok": {"ok"},
    "unproved": {"refuted", "undecided"},
    "unrefuted": {"ok", "undecided"},
}


def listed_cases():
    for path in sorted((Path(__file__).parent / "functions").glob("*.txt")):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if line and not line.startswith("#"):
                expected, old, new, *options = line.split(" | ")
                yield pytest.param(expected, old, new, options, id=f"{path.stem}:{number}")


def as_file(name, text):
    code, _, data = text.partition(" :: ")
    opening = ".intel_syntax noprefix; .text; .globl f; .type f, @function; f:"
    statements = f"{opening}; {code}; .size f, .-f; .section .rodata; {data}".split(";")
    lines = (each.strip().replace(": ", ":\n") + "\n" for each in statements)
    return Source(name, "".join(lines).encode())


@pytest.mark.parametrize(("expected", "old", "new", "options"), list(listed_cases()))
def test_listed_pair(expected, old, new, options):
    given = {"isa": "x64", "returns": "eax", "callee": []}
    for name, value in (option.split("=", 1) for option in options):
        given[name] = [*given[name], value] if name == "callee" else value
    result = verify(as_file("old.s", old), as_file("new.s", new), **given)
    assert result.status in ALLOWED.get(expected, {"refuted"}), result.message
    assert expected in ALLOWED or expected in result.message
