"""AArch64 functions and files link in place of the originals, and run alike under qemu."""

from pathlib import Path

import pytest
from unit.test_linking import reprint

import mcsynth

CLANG = "clang --target=aarch64-linux-gnu -w"


@pytest.fixture
def output(tool):
    """Links some files, and gives what the program prints."""

    def output(files, compiler=CLANG):
        tool(f"{compiler} {files} -o program")
        return tool("qemu-aarch64 -L /usr/aarch64-linux-gnu program")

    return output


@pytest.mark.parametrize(
    ("flags", "sources", "given"),
    [
        ("-O2 -fPIC -fstack-protector-strong", "features.c driver.c", "old.s"),
        ("-Os -fPIC -mbranch-protection=standard", "aapcs64.c", "old.o"),
    ],
)
def test_printed_functions_run_alike(tool, output, flags, sources, given):
    first, *others = sources.split()
    tool(f"{CLANG} {flags} {'-S' if given == 'old.s' else '-c'} {first} -o {given}")
    reprint(given, "file" if given == "old.s" else "whole")
    assert output(" ".join(["new.s", *others])) == output(" ".join([given, *others]))


def test_exceptions_reach_the_same_handlers(tool, output):
    compiler = CLANG.replace("clang", "clang++")
    tool(f"{compiler} -O2 -mbranch-protection=standard -S throwing.cc -o old.s")
    reprint("old.s")
    assert output("new.s", compiler) == output("old.s", compiler)


def test_opt_keeps_the_calling_convention_and_the_frame_records(tool, output):
    tool(f"{CLANG} -O0 -g -S aapcs64.c -o old.s")
    result = mcsynth.optimize("old.s", cost="size", timeout=0, abi="aapcs64")
    assert sum(each.saving > 0 for each in result.functions) > len(result.functions) / 2
    Path("new.s").write_text(result.best.source_text())
    assert output("new.s") == output("old.s")
