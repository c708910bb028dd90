"""The manual's console examples do what they show.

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
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .*-->\n)?```console\n((?s:.*?))^```", re.MULTILINE)
STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def examples():
    for page in PAGES:
        for number, (left_out, block) in enumerate(BLOCK.findall(page.read_text()), 1):
            if not left_out:
                yield pytest.param(STEP.findall(block), id=f"{page.stem}-{number}")


def without_times(text):
    return re.sub(r"\(\d+\.\d+ s\)", "", text)


@pytest.mark.parametrize("steps", list(examples()))
def test_an_example_prints_what_it_shows(steps, tmp_path):
    tools = {tool for command, _ in steps for tool in re.findall(r"(?:^|\| )(\w+) ", command)}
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
        if shown and "gcc" not in tools:  # each version of it makes other code
            printed = [without_times(text) for text in (done.stdout, done.stderr + done.stdout)]
            assert without_times(shown) in printed, f"{command}\n{done.stderr}{done.stdout}"


@pytest.mark.parametrize("page", ["commands", "recipes"])
def test_the_python_examples_run(page):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)
    exec(example, {})


def test_links_lead_to_pages_and_their_headings():
    for page in PAGES:
        for file, heading in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles]
            assert not heading or heading in anchors, (page.name, file, heading)


def test_the_table_of_commands_is_complete():
    table = (ROOT / "docs/commands.md").read_text().split("\n\n")[1]
    assert set(re.findall(r"`mcsynth ([\w-]+)", table)) == set(COMMANDS)
