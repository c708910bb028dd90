import os
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Runs a command in a folder of its own that holds the test programs, and gives its output."""
    if os.uname().machine != "x86_64":
        pytest.skip("it runs x86 code")
    monkeypatch.chdir(tmp_path)
    for source in HERE.glob("*.[cr]*"):
        shutil.copy(source, tmp_path)

    def tool(command):
        program, *arguments = command.split()
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
        done = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return tool
