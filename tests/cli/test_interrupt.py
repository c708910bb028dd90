import signal
import subprocess
import sys

import pytest

# Each job acts as a search does: it runs until Ctrl-C, and keeps what it has.
SCRIPT = """
import os, sys, time
from mcsynth.parallel import open_executor

def work(number):
    try:
        os.write(1, b"started\\n")
        time.sleep(60)
    except KeyboardInterrupt:
        return f"kept {number}"

if __name__ == "__main__":
    with open_executor(int(sys.argv[1])) as executor:
        print(*executor.map(work, range(5), was_interrupted=bool), sep=", ")
"""


@pytest.fixture
def start(tmp_path):
    def start(jobs):
        (tmp_path / "jobs.py").write_text(SCRIPT)
        command = [sys.executable, tmp_path / "jobs.py", str(jobs)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=listen)
        assert [process.stdout.readline() for _ in range(jobs)] == ["started\n"] * jobs
        return process

    return start


def listen():
    """A test run in the background inherits that Ctrl-C is ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize(("jobs", "kept"), [(1, "kept 0\n"), (2, "kept 0, kept 1\n")])
def test_ctrl_c_keeps_the_running_jobs_and_starts_no_other(start, jobs, kept):
    process = start(jobs)
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=30)[0] == kept


def test_no_worker_outlives_a_killed_command(start):
    process = start(2)
    process.kill()
    assert process.communicate(timeout=30)[0] == ""  # a live worker would hold the pipe open
