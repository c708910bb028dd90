"""The manual's console examples do what they show, and so do those of the last release.

A comment `<!-- not run: why -->` on the line before a block leaves it out.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mcsynth.cli.app import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
RELEASED = ROOT / "tests/released/recipes-0.1.0.md"
BLOCK = re.compile(r"^(<!-- not run: .*-->\n)?```console\n((?s:.*?))^```", re.MULTILINE)
STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def examples():
    for page in (*PAGES, RELEASED):
        for number, (left_out, block) in enumerate(BLOCK.findall(page.read_text()), 1):
            if not left_out:
                yield pytest.param(STEP.findall(block), id=f"{page.stem}-{number}")


def without_times(text):
    return re.sub(r"\(\d+\.\d+ s\)", "", text)


@pytest.mark.parametrize("steps", list(examples()))
def test_an_example_prints_what_it_shows(steps, tmp_path):
    tools = {tool for command, _ in steps for tool in re.findall(r"(?:^|\| )([\w-]+) ", command)}
    if missing := [tool for tool in tools - {"mcsynth"} if not shutil.which(tool, path=PATH)]:
        pytest.skip(f"needs {missing}")
    if "gcc" in tools and os.uname().machine != "x86_64":
        pytest.skip("needs a compiler for x86")
    for folder in ("specs", "docs"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    for command, shown in steps:
        if command.startswith("cat ") and not (tmp_path / command[4:]).exists():
            (tmp_path / command[4:]).write_text(shown)
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=tmp_path,
            env=os.environ | {"PATH": PATH},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == shown.endswith("refuted\n"), f"{command}\n{done.stderr}"
        # Each version of a compiler makes other code, but that code must behave alike.
        is_stable = command.startswith(("./", "mcsynth verify")) or not tools & {"gcc", "clang"}
        if shown and is_stable:
            printed = [without_times(text) for text in (done.stdout, done.stderr + done.stdout)]
            assert without_times(shown) in printed, f"{command}\n{done.stderr}{done.stdout}"


@pytest.mark.parametrize("page", ["reference/commands", "guides/compiler-engineer"])
def test_the_python_examples_run(page):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)
    exec(example, {})


def test_links_lead_to_files_and_their_headings():
    for page in PAGES:
        for file, heading in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if heading else []
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles]
            assert not heading or heading in anchors, (page.name, file, heading)


def test_the_code_cites_only_pages_that_exist():
    folders = ("mcsynth", "isa", "benchmarks")
    sources = [ROOT / "pyproject.toml", *(x for at in folders for x in (ROOT / at).rglob("*.py"))]
    cited = {page for x in sources for page in re.findall(r"docs/[\w/-]+\.md", x.read_text())}
    assert cited and not [page for page in cited if not (ROOT / page).exists()]


def test_the_table_of_commands_is_complete():
    table = (ROOT / "docs/reference/commands.md").read_text().split("\n\n")[1]
    assert set(re.findall(r"`mcsynth ([\w-]+)", table)) == set(COMMANDS)
