"""What is printed links in place of the original, runs alike, and unwinds."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import mcsynth
from mcsynth.api.contract import contract_of
from mcsynth.budget import Budget
from mcsynth.unit import read_unit
from mcsynth.unit.validation import flaw, other_difference, require_replaceable
from mcsynth.unit.writer import Writer


def reprint(name, place="file", syntax="intel"):
    """Write every function to new.s with its blocks in reverse order, and check it as opt does."""
    unit = read_unit(Path(name).read_bytes(), name)
    writer, changes, contracts = Writer(unit, place), {}, {}
    for each in unit.functions:
        old = unit.definition(each)
        contracts[each], _ = contract_of(unit, old, {})
        try:
            writer.require_plain_text(old)
            require_replaceable(old, contracts[each])
        except mcsynth.InputError as error:
            assert re.search("realigned|inline assembly", error.cause), (each, error)
            assert each == "main" or "rust_begin" in each or name == "panicking.s"
            continue
        reverse = replace(old.function, blocks=dict(reversed(old.function.blocks.items())))
        changes[each] = writer.print(old, reverse, contracts[each])
    lines, new = writer.write(changes, syntax)
    for each in changes:
        assert not flaw(unit.definition(each), new.definition(each), contracts[each], Budget(5)), (
            each
        )
    assert place != "file" or not other_difference(unit, new, changes)
    Path("new.s").write_text("".join(lines))


def linker(build):
    flags = [each for each in build.split() if each in ("-m32", "-fno-pie")]
    return " ".join([build.split()[0], *flags, *["-no-pie"] * ("-fno-pie" in flags), "-w"])


@pytest.mark.parametrize(
    "build",
    [
        "gcc -O2 -g -fPIC -fstack-protector-strong -fcf-protection",
        "gcc -O0 -fno-pie -masm=intel",
        "gcc -m32 -O2 -g -fPIC -fstack-protector-strong",
        "gcc -m32 -Os -fPIC -fno-plt -masm=intel",
        "clang -Os -g -fPIC -fno-plt -ffunction-sections",
        "clang -m32 -O2 -fPIC",
        "clang -m32 -O1 -fno-pie",
    ],
)
def test_c_runs_alike_and_unwinds_at_every_instruction(tool, build):
    tool(f"{build} -S features.c -o old.s")
    reprint("old.s")
    tool(f"{linker(build)} -O1 -c driver.c")
    for age in "old", "new":
        tool(f"{linker(build)} {age}.s driver.o -o {age}")
    assert tool("./new step") == tool("./old").replace("stepped: 0", "stepped: 1")
    if "-fPIC" in build:
        tool(f"{linker(build)} -shared -Wl,-z,text new.s -o new.so")


def test_code_without_unwind_tables_gains_none(tool):
    tool("gcc -m32 -Os -fno-pie -fno-asynchronous-unwind-tables -S features.c -o old.s")
    reprint("old.s")
    for age in "old", "new":
        tool(f"gcc -m32 -no-pie {age}.s driver.c -o {age}")
    assert tool("./new") == tool("./old") and ".cfi" not in Path("new.s").read_text()


@pytest.mark.parametrize(
    "build", ["g++ -O2 -g", "g++ -m32 -O2", "clang++ -O2 -fno-pie", "clang++ -m32 -O1 -g -fPIC"]
)
def test_exceptions_reach_the_same_handlers(tool, build):
    tool(f"{build} -S throwing.cc -o old.s")
    reprint("old.s")
    for age in "old", "new":
        tool(f"{linker(build)} {age}.s -o {age}")
    assert tool("./new") == tool("./old") and tool("./new").endswith("terminated\n")


def test_rust_panics_run_the_same_destructors(tool):
    tool("rustc -O -C codegen-units=1 -C prefer-dynamic --emit asm,link panicking.rs")
    reprint("panicking.s")
    folder = tool("rustc --print target-libdir").strip()
    [library] = Path(folder).glob("libstd-*.so")
    for age in "panicking", "new":
        tool(f"gcc {age}.s {library} -Wl,-rpath,{folder} -o {age}")
    assert tool("./new") == tool("./panicking") and "None" in tool("./new")


@pytest.mark.parametrize(
    ("build", "sources", "syntax"),
    [
        ("gcc -O2 -fPIC", "features.c driver.c", "intel"),
        ("gcc -m32 -O2 -fPIC", "features.c driver.c", "att"),
        ("g++ -O2", "throwing.cc", "att"),
    ],
)
def test_an_object_becomes_assembly_that_takes_its_place(tool, build, sources, syntax):
    first, *others = sources.split()
    tool(f"{build} -c {first} -o old.o")
    reprint("old.o", "whole", syntax)
    for age in "old.o", "new.s":
        tool(f"{linker(build)} {age} {' '.join(others)} -o {age[:3]}")
    assert tool("./new") == tool("./old")


@pytest.mark.parametrize("build", ["gcc -O0 -g", "clang -m32 -O0 -fPIC"])
def test_opt_makes_a_whole_file_cheaper(tool, build):
    tool(f"{build} -S features.c -o old.s")
    result = mcsynth.optimize("old.s", cost="length", timeout=0)
    assert all(each.ok and each.saving >= 0 for each in result.functions)
    assert sum(each.saving > 0 for each in result.functions) > len(result.functions) / 2
    Path("new.s").write_text(result.best.source_text())
    for age in "old", "new":
        tool(f"{linker(build)} -O1 {age}.s driver.c -o {age}")
    assert tool("./new step") == tool("./old").replace("stepped: 0", "stepped: 1")


@pytest.mark.parametrize("given", ["old.s", "old.o"])
def test_one_function_links_by_itself_with_its_tables(tool, given):
    tool("g++ -m32 -O1 -fPIC -S throwing.cc -o old.s")
    tool("g++ -m32 -c old.s")
    result = mcsynth.optimize(given, function="_Z6sealedi", timeout=0)
    Path("new.s").write_text(result.best.source_text("att"))
    assert "main" not in Path("new.s").read_text()
    tool("objcopy --weaken-symbol _Z6sealedi old.o rest.o")
    tool("g++ -m32 new.s rest.o -o new")
    tool("g++ -m32 old.o -o old")
    assert tool("./new") == tool("./old")


@pytest.mark.parametrize("command", ["opt", "opt of all", "specialize"])
def test_a_function_that_is_written_alone_stays_fit_for_a_shadow_stack(tool, command):
    Path("f.c").write_text("int f(int x) { return x * 2; }")
    tool("gcc -O0 -fcf-protection -c f.c")
    if command == "specialize":
        result = mcsynth.specialize(Path("f.o"), "edi=2", function="f", timeout=0)
    else:
        result = mcsynth.optimize(
            Path("f.o"), function="f" if command == "opt" else None, timeout=0
        )
    Path("new.s").write_text(result.best.source_text())
    tool("gcc -shared -nostdlib new.s -o new.so")
    assert "IBT, SHSTK" in tool("readelf -n new.so")
