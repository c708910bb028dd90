import platform
import shutil
import subprocess

import pytest


@pytest.fixture
def gas(tmp_path):
    """Assembles x86 text with the system's assembler, and gives the object file's path."""
    if not shutil.which("as") or (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("needs GNU as for x86")

    def assemble(isa, text, warnings="--fatal-warnings"):
        path = tmp_path / "code.o"
        command = ["as", f"--{isa.word}", warnings, "-o", path]
        subprocess.run(command, input=text + "\n", text=True, check=True)
        return path

    return assemble
