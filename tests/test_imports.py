"""The source has no import cycles, even through imports that are deferred or only for types."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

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


def test_no_module_imports_itself_through_others():
    known = {name for name, _, _ in modules()}
    graph = {name: {*imported(path, package, known)} & known for name, package, path in modules()}
    assert "mcsynth.machine.isa" in graph["mcsynth.machine.cpu"]
    TopologicalSorter(graph).prepare()  # raises CycleError, which shows the cycle
