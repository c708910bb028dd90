"""What the source imports, counting imports that are deferred or only for types."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = {"mcsynth": "mcsynth", "isa": "mcsynth.isa"}


def modules():
    for folder, package in PACKAGES.items():
        for path in (ROOT / folder).rglob("*.py"):
            name = ".".join((package, *path.relative_to(ROOT / folder).with_suffix("").parts))
            yield name.removesuffix(".__init__"), name.rpartition(".")[0], path


def imported(path, package, known):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{source}.{alias.name}" for alias in node.names)
            yield from (name if name in known else source for name in names)


@pytest.fixture(scope="module")
def graph():
    known = {name for name, _, _ in modules()}
    return {name: {*imported(path, package, known)} & known for name, package, path in modules()}


def trusted_rows():
    """The modules of each row of the manual's table, with the lines that it states."""
    table = (ROOT / "docs/internals/proofs.md").read_text()
    for names, lines in re.findall(r"^\| (`.*`) \| ([\d,]+) \|", table, re.MULTILINE):
        prefixes = tuple(f"mcsynth.{name}." for name in re.findall(r"`(.*?)`", names))
        paths = {name: path for name, _, path in modules() if f"{name}.".startswith(prefixes)}
        yield paths, int(lines.replace(",", ""))


def test_no_module_imports_itself_through_others(graph):
    assert "mcsynth.machine.isa" in graph["mcsynth.machine.cpu"]
    TopologicalSorter(graph).prepare()  # raises CycleError, which shows the cycle


def test_trusted_modules_import_only_each_other(graph):
    trusted = {name for paths, _ in trusted_rows() for name in paths}
    assert "mcsynth.proof.checker" in trusted
    assert {each for name in trusted for each in graph[name]} <= trusted


def test_the_manual_has_the_sizes_of_the_trusted_modules():
    rows = list(trusted_rows())
    sizes = [sum(x.read_text().count("\n") for x in paths.values()) for paths, _ in rows]
    assert [stated for _, stated in rows] == pytest.approx(sizes, rel=0.1)


def test_each_public_class_has_a_name_of_its_own():
    classes = (re.findall(r"^class ([A-Z]\w*)", x.read_text(), re.MULTILINE) for *_, x in modules())
    counts = Counter(name for names in classes for name in names)
    assert counts["Term"] == 1 and not [name for name, count in counts.items() if count > 1]
