"""Contracts against the processor: a program still works when all that they free is spoilt."""

import os
import shutil
import subprocess
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest

import mcsynth
from mcsynth.api.contract import contract_of
from mcsynth.contract.callgraph import callee_name
from mcsynth.ir import Liveness, live_sets
from mcsynth.machine import Control
from mcsynth.unit import read_unit

HERE = Path(__file__).parent
pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="it runs x86 code")


@cache
def unit_of(command):
    compiler, *flags = command.split()
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    flags += ["-w", "-S", "-o", "-", HERE / "callers.c"]
    text = subprocess.run([compiler, *flags], capture_output=True, check=True).stdout
    return read_unit(text, "callers.s", "ia32" if "-m32" in flags else "x64"), text.decode()


def spoilers(isa, live):
    """Return lines that change the lowest and the highest dead bit of each register."""
    masks = live_sets(isa).unpack(live)
    for at in isa.registers:
        if dead := at.mask & ~masks.get(at, 0):
            bits = {dead.bit_length() - 1, (dead & -dead).bit_length() - 1}
            yield from (f"btc ${bit}, %{at.name.lower()}" for bit in bits)
    for at in isa.opaque_locations[:8]:
        if not masks.get(at):
            yield "pcmpeqd %{0}, %{0}".format(at.name.lower().replace("z", "x"))


def spoilt(unit, text, **options):
    """Return the text with every dead register spoilt before each call and each return."""
    added = defaultdict(list)
    for name, definition in unit.definitions.items():
        contract, _ = contract_of(unit, definition, options)
        liveness = Liveness.of(definition.function, contract)
        for label, block in definition.function.blocks.items():
            if (block.is_exit or block.control is Control.CALL) and label >= 0:
                line, _ = unit.place(name, block.addresses[-1])
                added[line] += spoilers(unit.isa, liveness.throughout(label)[-2])
    lines = enumerate(text.splitlines(), 1)
    return "".join(f"{each}\n" for number, line in lines for each in (*added[number], line))


def output_of(command, text, folder):
    (folder / "callers.s").write_text(text)
    flags = [each for each in command.split() if not each.startswith("-g")]
    flags += ["-no-pie"] * ("-fno-pic" in flags)
    build = [*flags, "-w", folder / "callers.s", HERE / "callees.c", "-o", folder / "program"]
    subprocess.run(build, check=True)
    return subprocess.run([folder / "program"], capture_output=True, timeout=60).stdout


@pytest.mark.parametrize(
    "command",
    [
        *("gcc -O2", "gcc -O2 -g", "gcc -O0 -g", "gcc -Os -g -fPIC", "clang -O2 -g"),
        *("gcc -m32 -O2", "gcc -m32 -O2 -g -fno-pic", "gcc -m32 -O0 -g -fno-pic"),
        "clang -m32 -O2 -g -fno-pic",
    ],
)
def test_a_program_survives_the_loss_of_all_that_is_dead(command, tmp_path):
    unit, text = unit_of(command)
    changed, wanted = spoilt(unit, text), output_of(command, text, tmp_path)
    assert changed.count("btc") > 10 and wanted.count(b"\n") == 8
    assert output_of(command, changed, tmp_path) == wanted


def test_a_wrong_contract_does_not_survive(tmp_path):
    unit, text = unit_of("gcc -O2")
    wanted = output_of("gcc -O2", text, tmp_path)
    for options in {"callee": {"outside": "rdi"}}, {"returns": "eax"}, {"scratch": "rcx"}:
        assert output_of("gcc -O2", spoilt(unit, text, **options), tmp_path) != wanted


def contract_in(command, prefix, **options):
    unit, _ = unit_of(command)
    name = next(each for each in unit.functions if each.partition(".")[0] == prefix)
    return *contract_of(unit, unit.definition(name), options), unit.definition(name)


def results(command, name, **options):
    contract, _, _ = contract_in(command, name, **options)
    volatile = contract.convention.clobbered
    masks = contract.live_out.items()
    return {at.name: mask.bit_length() for at, mask in masks if mask and at in volatile}


def signature(command, caller, callee, /, **options):
    contract, _, definition = contract_in(command, caller, **options)
    call = next(x for x in definition.calls if callee_name(x).partition(".")[0] == callee)
    found = contract.signature(call)
    return " ".join(at.name for at in found.arguments), found.stack_bytes


@pytest.mark.parametrize(
    ("command", "name", "options", "wanted"),
    [
        ("gcc -O2 -g", "passes", {}, {"RAX": 32}),
        ("gcc -O0 -g", "notes", {}, {}),
        ("clang -O2 -g", "passes", {}, {"RAX": 32}),
        ("gcc -O2", "passes", {}, {"RAX": 64, "RDX": 64, "ZMM0": 512, "ZMM1": 512}),
        ("gcc -O2", "passes", {"returns": "al"}, {"RAX": 8}),
        ("gcc -O2", "passes", {"returns": "none"}, {}),
        ("gcc -O2", "passes", {"returns": "xmm0, rdx"}, {"ZMM0": 128, "RDX": 64}),
        ("gcc -O2", "passes", {"live_out": "al"}, {"RAX": 8, "ZMM0": 512, "ZMM1": 512}),
    ],
)
def test_results(command, name, options, wanted):
    live = results(command, name, **options)
    assert {at: bits for at, bits in live.items() if at not in ("RSI", "RDI")} == wanted


@pytest.mark.parametrize(
    ("command", "caller", "callee", "options", "wanted"),
    [
        ("gcc -O2 -g", "passes", "outside", {}, ("EDI ESI", 0)),
        ("gcc -O2 -g", "mixes", "mixed", {}, ("EDI XMM0 RSI XMM1", 0)),
        ("gcc -m32 -O2 -g -fno-pic", "mixes", "mixed", {}, ("", 24)),
        ("gcc -O2", "keeps_values", "leaf", {}, ("EDI", 0)),
        ("gcc -O2", "main", "exceeds", {}, ("EDI ESI RAX", 0)),
        ("gcc -O2", "passes", "outside", {"callee": ["outside=rdi,sil,8"]}, ("RDI SIL", 8)),
        ("gcc -O2", "passes", "outside", {"callee": {"outside": 12}}, ("", 12)),
    ],
)
def test_arguments(command, caller, callee, options, wanted):
    assert signature(command, caller, callee, **options) == wanted


@pytest.mark.parametrize(
    ("command", "caller", "callee", "size"),
    [
        ("gcc -O2", "main", "many", 12),
        ("gcc -O2", "main", "sums", None),
        ("gcc -O2", "main", "picks", None),
        ("gcc -O2", "keeps_values", "global_leaf", None),  # another file's may take its place
        ("gcc -O2 -g", "main", "printf", None),
        ("gcc -O2 -g", "calls_old_style", "old_style", None),
        ("gcc -O2 -g", "calls_oddly", "odd", None),
        ("gcc -O0 -g", "calls_oddly", "odd", None),
    ],
)
def test_stack_arguments_are_counted_only_on_evidence(command, caller, callee, size):
    assert signature(command, caller, callee)[1] == size


def test_what_is_kept_for_lack_of_evidence_names_its_option():
    assumed = contract_in("gcc -O2", "passes")[1]
    assert "--returns" in assumed and "argument of outside is kept; --callee" in assumed
    assert "--" not in contract_in("gcc -O2 -g", "mixes")[1].partition("it may follow")[0]


@pytest.mark.parametrize(
    "options",
    [
        {"callee": "outside"},
        {"callee": "outside=rdx,4,8"},
        {"callee": "outside=rdj"},
        {"callee": ["outside=rdi", "outside=rsi"]},
        {"returns": "eax", "scratch": "al"},
        {"returns": "none, eax"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(mcsynth.InputError):
        contract_in("gcc -O2", "passes", **options)


def test_returns_also_serves_straight_line_code():
    assert mcsynth.verify("mov eax, edi; ret", "mov al, dil; mov ecx, 1; ret", returns="al")
    assert not mcsynth.verify("mov eax, edi; ret", "mov al, dil; mov ebx, 1; ret", returns="al")
    assert not mcsynth.verify("mov eax, edi; ret", "mov al, dil; ret", returns="ax")


def test_a_helper_of_the_compiler_is_no_function_to_change():
    unit, text = unit_of("gcc -m32 -O2")
    assert "get_pc_thunk" in text and not [name for name in unit.functions if "thunk" in name]


VIRTUAL = """struct P { virtual P *get(); long p; }; struct Q { virtual Q *me(); long q; };
struct R : P, Q { R *me() override; }; R *R::me() { return this + 1; }
struct E : virtual P { E(long); }; void *make(long x) { return new E(x); }"""
SELECTED = """static void plain(void) {} static void *select(void) { return plain; }
void f(void) __attribute__((ifunc("select"))); void g(void) { f(); }"""
INLINING = """int g(int); static inline int h(int x) { return g(x) * 5; }
__attribute__((noinline)) static int f(int x) { return h(x) + 1; } void *p = f;"""


def compiled(command, text):
    flags = [*command.split(), "-w", "-S", "-o", "-", "-"]
    done = subprocess.run(flags, input=text.encode(), capture_output=True, check=True)
    return read_unit(done.stdout, "f.s", "ia32" if "-m32" in flags else "x64")


@pytest.mark.parametrize(
    ("command", "text", "name"),
    [
        ("gcc -g1 -xc", "int f(int x) { return x * 3 + 1; }", "f"),
        ("gcc -g1 -xc++", "int f() { return 7; }", "_Z1fv"),
        ("clang -gline-tables-only -xc", INLINING, "f"),
        ("clang -g -xc++", VIRTUAL, "_ZTchn16_h16_N1R2meEv"),
        ("gcc -g -xc", SELECTED, "f"),
        ("clang -g -m32 -mno-x87 -xc", "float f(float x) { return -x; }", "f"),
        ("gcc -g -xc", 'int f(void) { return 7; } void a(void) __attribute__((alias("f")));', "a"),
    ],
)
def test_a_result_that_dwarf_does_not_show_is_kept(command, text, name):
    unit = compiled(f"{command} -O2", text)
    contract, _ = contract_of(unit, unit.definition(unit.canonical(name)), {})
    assert contract.live_out[unit.isa.registers[0]].bit_length() >= 32


def test_a_constructor_does_not_get_the_hidden_parameters_of_its_other_variants():
    unit = compiled("gcc -O2 -g -xc++", VIRTUAL)
    contract, _ = contract_of(unit, make := unit.definition("_Z4makel"), {})
    [call] = (each for each in make.calls if callee_name(each) == "_ZN1EC1El")
    assert "RSI" in [at.name for at in contract.signature(call).arguments]


def test_a_convention_that_dwarf_names_may_use_any_register():
    text = """__attribute__((swiftcall)) long g(__attribute__((swift_context)) void *);
    __attribute__((preserve_most)) void leaf(long *p) { *p += 1; }
    long f(void *p) { return g(p) + 1; }"""
    unit = compiled("clang -O2 -g -xc", text)
    contract, _ = contract_of(unit, f := unit.definition("f"), {})
    assert "R13" in [at.name for at in contract.signature(f.calls[0]).arguments]
    contract, _ = contract_of(unit, unit.definition("leaf"), {})
    assert contract.live_out[unit.isa.by_name["RCX"]]
