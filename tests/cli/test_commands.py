import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SYNTH_PUSH = ("synth", "push.smt2", "--max-cost", 1)
needs_binutils = pytest.mark.skipif(
    not shutil.which("as") or os.uname().machine != "x86_64", reason="needs GNU tools for x86"
)


def assembled(text):
    subprocess.run(["as", "--32", "-o", "out.o", "-"], input=text.encode(), check=True)
    subprocess.run(["objcopy", "-Obinary", "-j.text", "out.o", "out.raw"], check=True)
    return Path("out.raw").read_bytes()


def test_json_has_the_promised_keys(run):
    ran = run(*SYNTH_PUSH, "--json", "--no-cache")
    [record] = ran.records
    wanted = {"input": "push.smt2", "status": "ok", "asm": ["push eax"], "hex": "50", "isa": "ia32"}
    wanted |= {"instructions": 1, "bytes": 1, "cost": 1, "version": 1}
    assert ran.status == 0
    assert record.items() >= wanted.items()
    assert {"optimal", "seconds"} <= record.keys()


@pytest.mark.parametrize(
    ("form", "output"),
    [("intel", b".intel_syntax noprefix\npush eax\n"), ("hex", b"50\n"), ("bin", b"\x50")],
)
def test_standard_output_holds_only_the_result(run, form, output):
    ran = run(*SYNTH_PUSH, "--format", form)
    assert ran.data == output
    assert "ia32" in ran.err


@needs_binutils
@pytest.mark.parametrize("form", ["intel", "att"])
def test_a_padded_function_assembles_to_its_bytes(run, form):
    code = "f: mov eax, 0; ret"
    command = ("opt", "-e", code, "--cost", "size", "--max-cost", 2, "--max-bytes", 8, "--pad")
    [record] = run(*command, "--json").records
    text = run(*command, "--format", form).out
    assert "f:" in text.splitlines()
    assert (record["cost"], record["bytes"]) == (2, 8)
    assert assembled(text).hex() == record["hex"]
    assert run("verify", "-e", code, "-e", record["hex"]).status == 0
    assert run("verify", "-e", code, "-e", text).status == 0


@needs_binutils
def test_several_results_for_one_function_assemble_together(run):
    twice = ("-e", "f: inc eax; ret") * 2
    assert assembled(run("opt", *twice, "--timeout", 0).out).hex() == "40c340c3"


def test_c_output_is_read_back(run):
    array = run(*SYNTH_PUSH, "--format", "c").data
    assert run("verify", "push.smt2", "-", "--features", "bmi1", stdin=array).status == 0


@needs_binutils
def test_file_names_stay_text(run):
    name = "a*\n.byte 1\x1b[2J\\"
    Path(name).mkdir()
    shutil.copy("push.smt2", Path(name, "*x.smt2"))
    command = (*SYNTH_PUSH, f"./{name}/../{name}/*x.smt2")
    ran = run(*command)
    assert assembled(ran.out) == b"\x50\x50"
    assert "\x1b" not in ran.out + ran.err
    source = run(*command, "--format", "c").out + '_Static_assert(sizeof code_2 == 2, "");'
    compiler = ["gcc", "-Wcomment", "-Werror", "-fsyntax-only", "-xc", "-"]
    subprocess.run(compiler, input=source.encode(), check=True)


@pytest.mark.parametrize("jobs", [1, 2])
def test_one_failure_stops_no_other_input(run, jobs):
    Path("bad.smt2").write_text("\n(assert (= |EAX'| EBY))")
    ran = run("synth", "bad.smt2", "gone.smt2", *SYNTH_PUSH[1:], "--json", "--jobs", jobs)
    assert ran.status == 2
    assert [record["status"] for record in ran.records] == ["error", "error", "ok"]
    assert ran.records[0]["message"].startswith("bad.smt2:2:")


def test_a_relation_is_remarked_on(run):
    spec = b"(assert (bvult |EAX'| #x00000009))"
    assert "relation" in run("synth", "-", "--max-cost", 1, stdin=spec).err
    assert "relation" not in run(*SYNTH_PUSH).err


def test_a_missed_limit_fails_and_keeps_the_old_output(run):
    Path("out.s").write_text("old")
    ran = run("synth", "push.smt2", "--max-cost", 0, "--timeout", 0.1, "-o", "out.s")
    assert ran.status in (1, 3)
    assert Path("out.s").read_text() == "old"


def test_the_output_file_takes_its_format_from_its_suffix(run):
    assert run(*SYNTH_PUSH, "-o", "out.bin").data == b""
    assert Path("out.bin").read_bytes() == b"\x50"


def test_what_lift_writes_synth_reads(run):
    spec = run("lift", "-e", "mov eax, ebx; mov ebx, eax").data
    assert b"mov" not in spec
    assert run("synth", "-", "--max-cost", 1, "--json", stdin=spec).records[0]["instructions"] == 1


def test_opt_shows_before_after_and_saving(run):
    code = "mov ecx, ebx; mov eax, ecx"
    ran = run("opt", "-e", code, "--scratch", "ecx", "--cost", "length", "--max-cost", 1)
    assert "before: 2 instructions, 4 bytes" in ran.err
    assert "saves 1 instruction" in ran.err


def test_opt_repeats_only_a_short_input(run):
    short, long = (run("opt", "-e", "not eax;" * n, "--max-cost", 0).err for n in (2, 22))
    assert "not eax" in short and "not eax" not in long and "before: 22 instructions" in long


def test_padding_is_not_counted_against_the_saving(run):
    limits = "--cost", "size", "--max-cost", 2, "--max-bytes", 5, "--pad"
    remarks = run("opt", "-e", "mov eax, 0", "--scratch", "flags", *limits).err
    assert "saves 3 bytes" in remarks and "padded to 5 bytes" in remarks


def test_lift_keeps_to_a_time_out(run):
    ran = run("lift", "-e", "add eax, ebx\nimul ebx, eax\n" * 20_000, "--timeout", 0)
    assert (ran.status, ran.out) == (3, "")


def test_opt_keeps_code_that_it_cannot_improve(run):
    ran = run("opt", "-e", "8bc3", "--timeout", 0.05, "--format", "hex")
    assert (ran.status, ran.out) == (0, "8bc3\n")
    assert "nothing cheaper" in ran.err


def test_a_counterexample_is_shown_to_people_and_to_scripts(run):
    command = ("verify", "-e", "add eax, 1", "-e", "inc eax", "--assume", "(= EAX #xffffffff)")
    ran = run(*command)
    assert (ran.status, ran.out) == (1, "refuted\n")
    assert "EAX = 0xffffffff" in ran.err
    assert "CF: wanted 1, got 0" in ran.err
    [record] = run(*command, "--json").records
    assert record["counterexample"].items() >= {"EAX": 0xFFFFFFFF, "CF": 0}.items()


def test_verify_takes_files_and_inline_code_in_the_order_given(run):
    Path("test.s").write_text("test eax, eax")  # leaves AF undefined, where cmp clears it
    assert run("verify", "test.s", "-e", "cmp eax, 0").status == 0
    assert run("verify", "-e", "cmp eax, 0", "test.s").status == 1
    assert run("verify", "push.smt2", "-", stdin=b"push eax").status == 0


@needs_binutils
def test_a_function_is_taken_from_a_binary(run):
    functions = {"twice": "add %eax, %eax", "linked": "mov far, %eax"}
    assembled(
        "".join(
            f".type {name}, @function\n{name}: {body}\nret\n.size {name}, .-{name}\n"
            for name, body in functions.items()
        )
    )
    assert run("verify", "out.o", "--function", "twice", "-e", "shl eax, 1").status == 0
    command = [sys.executable, "-m", "mcsynth", "lift", "out.o", "--function", "twice"]
    remarks = subprocess.run(command, capture_output=True, text=True, timeout=60).stderr
    assert remarks.startswith("out.o:twice: ia32: lifted") and "leak" not in remarks
    assert "did you mean twice" in run("lift", "out.o", "--function", "twise").err
    assert run("verify", "out.o", "--function", "linked", "-e", "mov eax, [far]").status == 0
    assert "--function" in run("lift", "out.o").err
    whole = Path("out.o").read_bytes()
    for size in (10, 60, len(whole) // 2):
        Path("cut.o").write_bytes(whole[:size])
        assert run("lift", "cut.o", "--function", "twice").status == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("opt",), "no code is given"),
        (("opt", "push.smt2"), "this is a spec"),
        (("opt", "."), "cannot read"),
        (("opt", "-e", "inc eax", "--pad"), "--max-bytes"),
        (("opt", "-e", "inc eax", "--abi", "pascal"), "no ABI"),
        (("opt", "-e", "inc eax", "--scratch", "flag"), "did you mean flags"),
        (("opt", "-e", "inc eax", "--features", "mmx"), "no feature"),
        (("opt", "-e", "mov eax, [foo]", "--timeout", 0, "--format", "hex"), "symbols"),
        (("lift", "-e", "inc eax", "--isa", "vax"), "unknown ISA"),
        (("lift", "-e", "inc eax", "--assume", "EAX"), "Bool"),
        (("lift", "-e", "0x89d8"), "not whole bytes"),
        ((*SYNTH_PUSH, "-o", "./push.smt2"), "this is an input"),
        (("verify", "push.smt2", "-e", "nop", "-e", "nop", "-o", "push.smt2"), "this is an input"),
        (("corpus", "run", ".", "--junit", "no/such/file"), "cannot write"),
        (("opt", "-e", "inc eax; ret", "--max-bytes", 0), "more than 0 bytes"),
        (("verify", "-", "-"), "only once"),
        (("verify", "push.smt2"), "two inputs"),
        ((*SYNTH_PUSH, "--count", 2, "--format", "bin"), "one program"),
        ((*SYNTH_PUSH, "-o", "no/such/file"), "cannot write"),
    ],
)
def test_bad_input_gets_one_line(run, arguments, cause):
    ran = run(*arguments)
    assert (ran.status, ran.out) == (2, "")
    assert cause in ran.err
    assert ran.err.count("\n") == 1


def lift_in_a_process(**streams):
    command = [sys.executable, "-m", "mcsynth", "lift", "-e", "inc eax"]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=60, **streams)


def test_a_closed_pipe_gets_one_line():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        done = lift_in_a_process(stdout=pipe)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1] == "error: standard output: cannot write: Broken pipe"


@pytest.mark.parametrize("stream", ["stdin", "stdout"])
def test_a_closed_stream_gets_one_line(run, monkeypatch, stream):
    monkeypatch.setattr(sys, stream, None)
    ran = run("lift", "-") if stream == "stdin" else run("lift", "-e", "inc eax")
    assert ran.status == 2
    assert ran.err.endswith("it is closed\n")


def test_a_write_that_fails_halfway_keeps_the_old_file(run):
    Path("out.smt2").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        ran = run("lift", "-e", "inc eax", "-o", "out.smt2")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ran.status == 2
    assert "out.smt2: cannot write" in ran.err
    assert Path("out.smt2").read_text() == "old"
    assert sorted(os.listdir()) == ["out.smt2", "push.smt2"]


def test_start_up_imports_no_heavy_library_that_goes_unused(run):
    command = [sys.executable, "-X", "importtime", "-m", "mcsynth", *map(str, SYNTH_PUSH)]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"rich", "lief", "numba", "mcsynth.corpus", "mcsynth.rewrite"}


def test_the_shell_completes_commands(run, monkeypatch):
    monkeypatch.setenv("_MCSYNTH_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "mcsynth opt --live")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert run().out == "--live-out\n"
