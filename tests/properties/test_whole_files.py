"""Random programs, rewritten as assembly and as ELF files, against their runs on the processor."""

import subprocess
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pytest
from program.building import MODES, tool
from properties import observer, programs, random_assembly, random_c, random_hazards

import mcsynth
from mcsynth.errors import InputError
from mcsynth.formats.binary import load_binary
from mcsynth.machine import Code, find_isa
from mcsynth.program.analysis import analyse
from mcsynth.program.certificate import Claim, certify, confirm_claim
from mcsynth.proof import Proved
from mcsynth.rewrite import rounds

pytestmark = pytest.mark.parametrize("name", MODES)

SEARCHES = rounds.SEARCHES
LIGHT_EFFORTS = (), (), (), SEARCHES[:1], SEARCHES[:1], SEARCHES[1:2]
# A change is stored and loaded again between two rounds.
HEAVIER_EFFORTS = (), SEARCHES[:2], SEARCHES[1:3], SEARCHES[1:3], SEARCHES[1:3]


@dataclass
class Source:
    path: Path
    linker: list[str]
    libraries: tuple = ()

    def built(self, path=None):
        path = path or self.path
        program = path.with_suffix(".elf")
        tool(*self.linker, path, *self.libraries, "-o", program)
        return program


def written_by_hand(random, isa, folder):
    path = folder / "old.s"
    path.write_text(random_assembly.Writer(random, isa).text())
    # Data stays where it is when the code shrinks, since its addresses are printed.
    return Source(path, ["gcc", MODES[isa.name], "-nostdlib", "-static", "-Wl,-Tdata=0x9000000"])


def compiled(random, isa, folder, text=None, options=()):
    command, path = random_c.compiler(random, isa.word), folder / "old.s"
    (folder / "old.c").write_text(text or random_c.Writer(random).text())
    # clang cannot read all that it writes in Intel syntax.
    syntax = ["-masm=intel"] * (command[0] == "gcc" and random.random() < 0.4)
    tool(*command, *syntax, *options, "-S", folder / "old.c", "-o", path)
    return Source(path, [each for each in command if each != "-g"])


def with_hazards(random, isa, folder, tally):
    writer = random_hazards.Writer(random)
    source = compiled(random, isa, folder, writer.text(), ["-x", writer.language])
    tally.update(writer.used)
    # lld 14 mishandles the calls to __tls_get_addr that these options give.
    needs_bfd = "-fPIC" in source.linker and {"-fno-plt", "-mcmodel=large"} & {*source.linker}
    linker = "bfd" if needs_bfd else random.choice(("bfd", "lld"))
    command = [*source.linker, f"-fuse-ld={linker}", "-Wl,-z,text"]
    libraries = [observer.library(isa.word, folder), *["-lstdc++"] * (writer.language == "c++")]
    return Source(source.path, command, tuple(libraries))


def behaviour(program):
    done = subprocess.run([program], capture_output=True, timeout=20)
    return done.returncode, done.stdout


@pytest.fixture
def rewrite(random, tally, monkeypatch, caplog):
    def rewrite(old, new, costs, efforts=LIGHT_EFFORTS, **options):
        searches = random.choice(efforts)
        searches = SEARCHES[:4] if random.random() < 0.02 else searches
        monkeypatch.setattr(rounds, "SEARCHES", searches or ((),))
        caplog.clear()
        result = mcsynth.rewrite_file(old, new, cost=random.choice(costs), no_cache=True, **options)
        # A stated limit: an address just outside a local variable may be left, with a warning.
        warnings = [each for each in caplog.messages if "left as it is" not in each]
        assert result.ok and not warnings, caplog.text
        tally.update("left by the final check" for _ in caplog.messages)
        tally["changed"] += bool(result.findings)
        tally["changes"] += len(result.findings)
        return [(each.before, each.after) for each in result.findings]

    return rewrite


def rewritten_as_assembly(source, name, rewrite, **options):
    new, wanted = source.path.with_name("new.s"), behaviour(source.built())
    assert wanted[0] == 0 and wanted[1]
    changes = rewrite(source.path, new, ("size", "size", "length", "speed"), isa=name, **options)
    assert behaviour(source.built(new)) == wanted, (source, changes)


def rewritten_in_place(source, random, tally, rewrite):
    old = source.built()
    new, certificate, wanted = old.with_name("new"), old.with_name("proof.json"), behaviour(old)
    changes = rewrite(old, new, ("length", "speed"), certificate=certificate)
    assert behaviour(new) == wanted, (source, changes)
    assert mcsynth.check(old, new, certificate).ok

    binary = load_binary(old.read_bytes(), "old")
    accepted, refused = forgeries(random, analyse(binary, in_place=True))
    tally["forgeries accepted and run"] += len(accepted)
    tally["forgeries refused"] += len(refused)
    for claims in accepted, random.sample(refused, len(refused[:1])):
        data, proof = certify(binary.isa, old.read_bytes(), claims, binary.isa.features)
        new.write_bytes(data)
        certificate.write_text(proof.text())
        assert mcsynth.check(old, new, certificate).ok == (claims is accepted or not claims)
        assert claims is not accepted or behaviour(new) == wanted, (source, claims)


def forgeries(random, analysis):
    """Claims that put mutants in the place of instructions, whatever they cross or clobber.

    Those that `check` accepts do not overlap.
    """
    binary, accepted, refused = analysis.binary, [], []
    isa, codec = binary.isa, binary.isa.codec
    for function in analysis.functions:
        section = binary.section_at(function.address)
        shift, free = section.offset - section.address, function.address
        swept = list(codec.sweep(section.bytes_of(function), function.address))
        for first, second in pairwise(swept):
            pieces = (first, second)[: random.randint(1, 2)]
            address, size, old = first[0], sum(each[1] for each in pieces), [p[2] for p in pieces]
            if address < free or not all(old) or any(each.form.jumps for each in old):
                continue
            before = binary.code_at(address, size)
            after = _forged(random, isa, old, address, size)
            if after and after != before:
                place = address, address + shift
                claim = Claim(*place, before.hex(), after.hex(), address + shift, size)
                if isinstance(confirm_claim(analysis, claim, isa.features), Proved):
                    accepted.append(claim)
                    free = address + size
                else:
                    refused.append(claim)
    return accepted, refused


def _forged(random, isa, old, address, size):
    """Most are right if flags are dead, or if nothing jumps between two instructions."""
    codec = isa.codec
    clobber = codec.parse(random.choice(("cmc", "cmc", "sahf", "cdq", "cwde")), "").program
    new = random.choice((old[::-1], old[1:], [*old[1:], *clobber], [*clobber, *old[:-1]], None))
    try:
        code = codec.encode(
            programs.mutant(random, isa, old) if new is None else tuple(new), address
        )
    except InputError:
        return None
    fits = len(code.data) <= size and code == Code(code.data)
    return code.data + codec.padding(size - len(code.data)) if fits else None


@pytest.mark.cases(4, "changed")
def test_handwritten_assembly_runs_as_before(name, random, tally, rewrite, tmp_path):
    rewritten_as_assembly(written_by_hand(random, find_isa(name), tmp_path), name, rewrite)


@pytest.mark.cases(2, "forgeries accepted and run", "forgeries refused")
def test_a_handwritten_binary_runs_as_before(name, random, tally, rewrite, tmp_path):
    rewritten_in_place(written_by_hand(random, find_isa(name), tmp_path), random, tally, rewrite)


@pytest.mark.cases(0.5)
def test_compiled_assembly_runs_as_before(name, random, tally, rewrite, tmp_path):
    rewritten_as_assembly(compiled(random, find_isa(name), tmp_path), name, rewrite)


@pytest.mark.cases(0.5)
def test_functions_taken_whole_run_as_before(name, random, tally, rewrite, tmp_path):
    source = compiled(random, find_isa(name), tmp_path)
    rewritten_as_assembly(source, name, rewrite, whole_functions=True)


@pytest.mark.cases(0.25, "forgeries refused")
def test_a_compiled_binary_runs_as_before(name, random, tally, rewrite, tmp_path):
    rewritten_in_place(compiled(random, find_isa(name), tmp_path), random, tally, rewrite)


@pytest.mark.cases(3, "changed")
def test_assembly_with_hazards_is_observed_as_before(name, random, tally, rewrite, tmp_path):
    source, new = with_hazards(random, find_isa(name), tmp_path, tally), tmp_path / "new.s"
    wanted = observer.observe(source.built())
    assert wanted["status"] == ["0"] and wanted["stores"] and not wanted["addresses"], source
    options = {"isa": name, "whole_functions": random.random() < 0.3}
    changes = rewrite(
        source.path, new, ("size", "length", "speed", "speed"), HEAVIER_EFFORTS, **options
    )
    try:
        if "-fPIC" in source.linker:
            tool(*source.linker, "-shared", new, "-o", tmp_path / "new.so")
        broken = observer.differences(wanted, observer.observe(source.built(new)))
    except subprocess.CalledProcessError as error:
        broken, changes = ["linking"], error.stderr
    tally.update(f"FAILED {oracle}" for oracle in broken)
    assert not broken, (source, changes)


@pytest.mark.cases(2)
def test_a_binary_with_hazards_is_observed_as_before(name, random, tally, rewrite, tmp_path):
    source = with_hazards(random, find_isa(name), tmp_path, tally)
    old, new, certificate = source.built(), tmp_path / "new", tmp_path / "proof.json"
    changes = rewrite(old, new, ("length", "speed"), HEAVIER_EFFORTS, certificate=certificate)
    assert mcsynth.check(old, new, certificate).ok
    wanted, got = observer.observe(old), observer.observe(new)
    assert wanted["status"] == ["0"] and wanted["stores"], source
    # A binary does not show which instructions were inline assembly.
    broken = [oracle for oracle in observer.differences(wanted, got) if oracle != "registers"]
    tally.update(f"FAILED {oracle}" for oracle in broken)
    assert not broken, (source, changes)
