import io
import json
import sys
from dataclasses import dataclass

import pytest

from mcsynth.cli import main


@dataclass
class Ran:
    status: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(capsysbinary, monkeypatch, tmp_path):
    """Runs a command line in this process, in a folder of its own that holds push.smt2."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "push.smt2").write_text(
        "(assert (= |ESP'| (bvsub ESP #x00000004)))\n"
        "(assert (= |Mem'| (store32 Mem (bvsub ESP #x00000004) EAX)))\n"
    )

    def run(*arguments, stdin=None):
        if stdin is not None:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsysbinary.readouterr()
        assert b"Traceback" not in err, err.decode()
        return Ran(stop.value.code, out, err.decode())

    return run
