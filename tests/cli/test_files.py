"""What happens to the files that a command reads and writes, and to its caches."""

import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from mcsynth.errors import InputError
from mcsynth.files import Output, write_together

LIFT = ("lift", "-e", "inc eax")
OPT = ("opt", "-e", "inc eax", "--timeout", 0)


def test_an_output_keeps_its_link_and_its_mode(run):
    real = Path("r" * 255)
    real.touch(0o600)
    Path("link").symlink_to(real)
    assert run(*LIFT, "-o", "link").status == 0
    assert Path("link").is_symlink() and "EAX'" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o600


def test_a_loop_of_links_is_refused(run):
    Path("loop").symlink_to("loop")
    assert "loop: cannot write" in run(*LIFT, "-o", "loop").err


def test_what_is_read_only_is_refused_before_the_work(run, monkeypatch):
    Path("out").write_text("old")
    monkeypatch.setattr(os, "access", lambda path, _: path.is_dir())  # root may write anything
    assert run(*LIFT, "-o", "out").err == "error: out: cannot write: it is read-only\n"
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert run(*LIFT, "-o", "new").err == "error: new: cannot write: its folder is read-only\n"


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_is_added_to_and_not_replaced(tmp_path, name):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as output:
        command = [sys.executable, "-m", "mcsynth", *LIFT, "-o", name]
        subprocess.run(command, stdout=output, cwd=tmp_path, check=True)
    assert log.read_text().startswith("earlier\n(set-info")


def test_of_two_outputs_both_are_replaced_or_neither(tmp_path):
    (first := tmp_path / "first").write_text("old")
    with pytest.raises(InputError, match="second"):
        write_together([Output(first, b"new"), Output(tmp_path / "gone/second", b"new")])
    assert first.read_text() == "old" and os.listdir(tmp_path) == ["first"]


def test_a_closed_pipe_does_not_cost_the_reports(run, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    files = "--junit", "report", "--baseline", "base", "--update-baseline"
    assert run("corpus", "run", ".", "--timeout", 0, *files).status == 2
    assert "push" in Path("report").read_text() and "push" in Path("base").read_text()


def test_workers_get_what_a_shell_pipes_in(run):
    reader, writer = os.pipe()
    with open(writer, "w") as pipe:
        pipe.write("inc eax")
    with open(reader):
        assert run(*LIFT, f"/dev/fd/{reader}", "--json", "--jobs", 2).status == 0


@pytest.mark.parametrize("make", [os.mkfifo, lambda _: Path("push.SMT2").touch()])
def test_a_corpus_neither_waits_for_a_pipe_nor_drops_a_twin(run, make):
    make("pipe.smt2")
    ran = run("corpus", "run", ".")
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)


def test_a_damaged_cache_is_replaced(run):
    run(*OPT)
    [cache] = Path(os.environ["XDG_CACHE_HOME"]).rglob("*.sqlite")
    for each in cache.parent.glob(f"{cache.name}*"):
        each.unlink()
    cache.write_text("no database" * 999)
    assert ["damaged" in run(*OPT).err for _ in range(2)] == [True, False]


def test_a_locked_cache_costs_no_answer(run):
    run(*OPT)
    [cache] = Path(os.environ["XDG_CACHE_HOME"]).rglob("*.sqlite")
    (other := sqlite3.connect(cache)).execute("BEGIN EXCLUSIVE")
    ran = run("opt", "-e", "dec eax", "--timeout", 0)
    other.close()
    assert ran.status == 0 and "warning" not in ran.err


def test_no_home_is_needed(run, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(os.path, "expanduser", str)  # as for a user whom the system does not list
    ran = run(*OPT)
    assert ran.status == 0 and "XDG_CACHE_HOME" in ran.err and os.listdir() == ["push.smt2"]


@pytest.mark.parametrize(
    "where", ["mcsynth.api.verification.write_spec", "mcsynth.cli.lift.run_each"]
)
def test_a_lack_of_memory_gets_one_line(run, monkeypatch, where):
    monkeypatch.setattr(where, lambda *_: bytearray(1 << 62))
    ran = run(*LIFT)
    assert ran.status == 2 and ran.err.endswith(": memory ran out\n") and ran.err.count("\n") == 1
