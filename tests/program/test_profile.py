"""Profiles in the shapes that perf and callgrind give them."""

import shutil

import pytest
from program.building import SOURCES, Built, assemble, function, tool

from mcsynth.errors import InputError
from mcsynth.program.profile import read_profile

BIAS = 0x55D0_4C3A_7000
HEAD = "my prog 2531 [001] 3500.744153:     250000 cpu-clock:ppp:"
OTHER = f"{HEAD}  7f3181665a68 memcpy+0xc8 (/usr/lib/libc.so.6)\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    text = function("f", "mov eax, 1; .La: mov ecx, 2; .Lb: ret")
    return assemble(tmp_path_factory.mktemp("profile"), text, "x64")


@pytest.mark.parametrize(
    ("preamble", "line"),
    [
        (OTHER, "{head}  {loaded:x} f+{offset:#x} (/opt/my dir/code)"),
        (OTHER, "{head}  {loaded:x} [unknown] (/opt/code)"),
        pytest.param(OTHER, "{head}  {loaded:x} " + "a<b, " * 9999 + "+0x1 (/opt/code)", id="long"),
        (OTHER, "{head}  {loaded:x} n::f<int>(a::b, char (*) [2]) const+{offset:#x} (/opt/code)"),
        (
            f"{HEAD[:31]} PERF_RECORD_MMAP2 2531/2531: [{BIAS + 0x1000:#x}(0x1000) @ 0x1000"
            " fe:00 2 0]: r-xp /opt/code\n",
            "{head}  {loaded:x} [unknown] (/opt/code)",
        ),
        ("", "{head} \n\t   {own:x} f+{offset:#x} (/opt/code)\n\t    1000 f+0x0 (/opt/code)\n"),
        ("", "{head} \n\t {own:x} g+0x0 (inlined)\n\t {own:x} f+{offset:#x} (/opt/code)\n"),
        ("", "    250000  {loaded:16x} (/opt/code)"),
        ("", "             cc1 25315  {loaded:16x} add (/opt/code)"),
        ("# captured on today\n ffffffff816d3d4d\n", "     {loaded:x}"),
        ("", "     {loaded:x} f (/opt/code+{own:#x})\r"),
    ],
)
def test_perf(built, preamble, line):
    a, b, start = map(built.address, (".La", ".Lb", "f"))
    lines = (
        line.format(head=HEAD, loaded=at + BIAS, own=at, offset=at - start) for at in (a, b, a)
    )
    assert read_profile(preamble + "\n".join(lines), "", built.analysis) == {a: 2, b: 1}


def test_callgrind(built):
    start = built.address("f")
    text = f"""# callgrind format
positions: instr line
events: Ir Dr
ob=(1) /usr/lib/libc.so.6
fn=(1) main
{start:#x} 0 1000
cob=(2) /opt/code
calls=1 {start:#x} 0
* 0 5000
ob=(2)
fn=(2) f
* 3 7 1
+10 +1 2
calls=2 +99 0
* * 900
jump=1 -5 *
* *
-5 * 4
"""
    assert read_profile(text, "", built.analysis) == {start: 7, start + 10: 2, start + 5: 4}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("PERFILE2\0\0", "perf script"),
        ("events: Ir\nob=/a\0", "not UTF-8 text"),
        ("PERF_RECORD_MMAP2 1/1: [zz(0x1) @ 0 ]: r-xp /x", "no samples"),
        ("no profile, just words", "no samples"),
        (OTHER, "only of libc.so.6"),
        ("events: Ir\nfn=f\n3 10\n", "--dump-instr=yes"),
        ("positions: instr\nevents: Ir\n0xzz 1\n", "no line of callgrind's"),
        (f"{HEAD} {BIAS + 0x1003:x} [unknown] (/opt/code)", "another build"),
    ],
)
def test_refusals(built, text, cause):
    with pytest.raises(InputError, match=cause):
        read_profile(text, "profile", built.analysis)


@pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is not installed")
def test_a_real_run_under_callgrind(tmp_path):
    program, profile = tmp_path / "switches", tmp_path / "profile"
    tool("gcc", "-O2", SOURCES / "switches.c", "-o", program)
    options = "--tool=callgrind", "--dump-instr=yes", "--collect-jumps=yes"
    tool("valgrind", *options, f"--callgrind-out-file={profile}", program)
    built = Built(program)
    heat = read_profile(profile.read_text(), "", built.analysis)
    assert [heat[built.address(name)] for name in ("main", "choose", "interpret")] == [1, 8, 1]
