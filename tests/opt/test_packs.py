"""Rules in packs: learning, the index, the file format, and packs that cannot be trusted."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random

import pytest

import mcsynth
from mcsynth.budget import Budget
from mcsynth.cli import main
from mcsynth.machine import Code, Cost, find_isa
from mcsynth.machine.liveness import live_throughout
from mcsynth.machine.operands import is_encodable
from mcsynth.opt.rules.analogies import analogies
from mcsynth.opt.rules.claims import prove_rule
from mcsynth.opt.rules.encoding import decode_rule, encode_rule
from mcsynth.opt.rules.from_example import learned_rule
from mcsynth.opt.rules.index import RuleIndex, rule_index, with_rules
from mcsynth.opt.rules.pack import MOST_BYTES, MOST_RULES, Pack, built_in_names, read_pack
from mcsynth.opt.rules.text import rule_text
from mcsynth.proof import Proved, check
from mcsynth.spec.region import Region

ROOT = Path(__file__).parents[2]
ISA = find_isa("ia32")
SIZE = Cost(ISA, "size")


def parsed(text):
    return ISA.codec.parse(text, "test").program


def region_of(text, dead, frame=""):
    live = {at: at.mask for at in ISA.locations if at not in ISA.named(dead)}
    return Region(ISA, parsed(text), live, frame=frozenset(ISA.named(frame)), has_red_zone=False)


@cache
def pack_of(before, after, dead, frame=""):
    record = learned_rule(region_of(before, dead, frame), parsed(after), SIZE)
    return Pack(ISA, len(ISA.forms), (record,))


def is_proved(region, new):
    return isinstance(check(region.spec(), region.isa.codec.encode(new), Budget(5)), Proved)


COMPARE = "mov ecx, [ebx+8]; cmp edx, ecx", "cmp edx, [ebx+8]", "ecx esi flags"
RELOAD = "mov [ebp-8], eax; mov ecx, [ebp-8]", "mov [ebp-8], eax; mov ecx, eax", "", "ebp"
LATE = "mov ecx, [ebx+8]; add ecx, 1; mov [ebx+8], ecx", "inc dword ptr [ebx+8]", "ecx flags"
BYTE = "test ebx, 0x40", "test bl, 0x40", ""
ZERO = "mov ecx, 0", "xor ecx, ecx", "flags"


def test_a_rule_asks_only_for_what_it_needs():
    assert str(rule_text(*pack_of(*COMPARE).rules())).splitlines() == [
        "mov reg1, mem32[addr1]; cmp reg2, reg1 => cmp reg2, mem32[addr1]",
        "    reg1 and reg2 are different registers",
        "    reg1 and reg2 are not esp",
        "    reg1 is dead afterwards",
    ]


@pytest.mark.parametrize(
    ("example", "code", "dead", "frame", "wanted"),
    [
        (COMPARE, "mov eax, [esp+eax*4]; cmp edi, eax", "eax", "", "cmp edi, [esp+eax*4]"),
        (COMPARE, "mov eax, [table+4]; cmp edi, eax", "eax ebx edx", "", "cmp edi, [table+4]"),
        (COMPARE, "mov eax, [esi]; cmp edi, eax", "flags ecx", "", None),
        (COMPARE, "mov eax, [esi]; cmp eax, eax", "eax", "", None),
        # Other instructions move out of the way, if nobody can tell.
        (COMPARE, "mov eax, [esi]; inc edi; cmp edi, eax", "eax", "", "inc edi; cmp edi, [esi]"),
        (COMPARE, "mov eax, [esi]; mov esi, 1; cmp edi, eax", "eax", "",
         "cmp edi, [esi]; mov esi, 1"),
        (COMPARE, "mov eax, [esi]; inc esi; cmp edi, eax", "eax", "", None),
        (COMPARE, "mov eax, [esi]; mov ebx, eax; cmp edi, eax", "eax", "", None),
        (COMPARE, "mov eax, [esi]; mov edi, [ebx]; cmp edi, eax", "eax", "", None),
        (COMPARE, "mov eax, [esi]; mov edi, [ebx]; cmp edi, eax", "eax", "ebx",
         "mov edi, [ebx]; cmp edi, [esi]"),
        (COMPARE, "mov eax, [esi]; xchg [ebx], edi; cmp edi, eax", "eax", "esi ebx", None),
        (RELOAD, "mov [esp+4], esi; mov edx, [esp+4]", "", "esp", "mov [esp+4], esi; mov edx, esi"),
        (RELOAD, "mov [esp+4], esi; mov edx, [esp+4]", "", "ebp", None),
        (RELOAD, "mov [esp+4], esi; mov edx, [esp+8]", "", "esp", None),
        (LATE, "mov eax, [esi]; add eax, 1; mov [esi], eax", "eax cf", "", "inc dword ptr [esi]"),
        (LATE, "mov eax, [eax]; add eax, 1; mov [eax], eax", "eax cf", "", None),
        (BYTE, "test edx, 3", "", "", "test dl, 3"),
        (BYTE, "test edx, 0x103", "", "", None),
        (BYTE, "test esi, 3", "", "", None),
    ],
)  # fmt: skip
def test_the_index_applies_a_rule_just_where_it_holds(example, code, dead, frame, wanted):
    region = region_of(code, dead, frame)
    index = RuleIndex([pack_of(*example)])
    got = with_rules(index, SIZE, region.body, region.live_out, region.frame)
    assert got == parsed(wanted or code) and is_proved(region, got)


def test_a_shared_load_cannot_be_learned_away():
    assert learned_rule(region_of(RELOAD[0], ""), parsed(RELOAD[1]), SIZE) is None


def test_what_the_built_in_rules_make_of_real_code_is_proved():
    cases = json.loads((ROOT / "corpus/ia32/random/manifest.json").read_text())["cases"]
    random, index, count = Random(0), rule_index(ISA, "any"), 0
    for case in random.sample(list(cases.values()), 120):
        program = ISA.codec.decode(Code(bytes.fromhex(case["hex"]))).program
        at_end = {at: at.mask for at in ISA.registers if random.random() < 0.5}
        live = live_throughout(ISA, program, at_end, [ISA.stack_pointer])
        frame = frozenset([ISA.stack_pointer])
        for start, end, new in index.matches(program, live.__getitem__, lambda _: frame):  # noqa: B023
            if is_encodable(ISA, new) and random.random() < 0.3:
                region = Region(ISA, program[start:end], live[end], frame=frame, has_red_zone=False)
                assert is_proved(region, new), (region.body, new)
                count += 1
    assert count > 50


def test_analogies_vary_the_operation_and_the_width():
    isa = find_isa("x64")
    texts = "mov eax, [rdi]; add edx, eax", "add edx, [rdi]", "mov rax, [rdi]; xor rdx, rax"
    old, new, other = (isa.codec.parse(text, "test").program for text in texts)
    found = dict(analogies(isa, old, new, ["xor"]))
    assert len(found) == 3 and found[other] == isa.codec.parse("xor rdx, [rdi]", "test").program


@pytest.mark.parametrize("name", built_in_names())
def test_built_in_rules_are_true(name):
    """A sample; `make rules` proves them all."""
    pack = read_pack((ROOT / f"mcsynth/opt/rules/packs/{name}.rules").read_bytes(), name)
    rules = pack.rules()
    assert rules and all(isinstance(prove_rule(each), Proved) for each in rules[::25])


@pytest.mark.parametrize("name", ["ia32", "x64", "ppc32", "aarch64"])
def test_every_number_is_a_well_formed_rule(name):
    isa, random = find_isa(name), Random(name)
    for _ in range(150):
        rule = decode_rule(isa, len(isa.forms), random.getrandbits(random.randrange(1, 2040)))
        text = rule_text(rule)
        again = decode_rule(isa, len(isa.forms), encode_rule(rule))
        assert (again.dead, again.frame, again.fixed) == (rule.dead, rule.frame, rule.fixed)
        assert len(text.before) == len(again.before) and len(text.after) == len(again.after)
        for each in rule.before + rule.after:
            pairs = zip(each.form.kinds, each.operands, strict=True)
            assert all(k.accepts(x) or x.base in rule.addresses for k, x in pairs)


def test_a_pack_stays_valid_when_forms_are_added(monkeypatch):
    data, text = bytes(pack_of(*COMPARE)), rule_text(*pack_of(*COMPARE).rules())
    monkeypatch.setitem(vars(ISA), "forms", (*ISA.forms, replace(ISA.forms[0], mnemonic="new")))
    assert rule_text(*read_pack(data, "old").rules()) == text


def test_damage_is_refused():
    data = bytes(pack_of(*COMPARE))
    for place in range(len(data)):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]):
            with pytest.raises(mcsynth.InputError):
                read_pack(damaged, "damaged")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: b"mov eax, 1\n" * 9, "no rule pack"),
        (lambda: b"mcsrules\2\0" + bytes(30), "version 2"),
        (lambda: bytes(pack_of(*ZERO)) + bytes(MOST_BYTES), "at most 1048576 bytes"),
        (lambda: bytes(Pack(ISA, 9, (0,) * (MOST_RULES + 1))), "at most 20000 rules"),
        (lambda: bytes(Pack(ISA, len(ISA.forms) + 1)), "that this release lacks"),
        (lambda: bytes(Pack(find_isa("x64"), 9)), "are for x64, and the code is for ia32"),
    ],
)
def test_a_bad_pack_is_named_with_the_cause(tmp_path, data, cause):
    (tmp_path / "bad").write_bytes(data())
    with pytest.raises(mcsynth.InputError, match=f"bad: .*{cause}"):
        mcsynth.optimize("neg eax", rules=[tmp_path / "bad"], timeout=0)


def test_an_endless_pack_is_refused():
    with pytest.raises(mcsynth.InputError, match="no rule pack"):
        mcsynth.show_rules("/dev/zero")


@pytest.fixture
def false_pack(tmp_path):
    """One rule drops a move, one ignores the flags, and one lets an address change."""
    [zero], [late] = pack_of(*ZERO).rules(), pack_of(*LATE).rules()
    loose = replace(late, addresses=dict.fromkeys(late.addresses, frozenset()))
    rules = replace(zero, after=()), replace(zero, dead={}), loose
    (path := tmp_path / "false.rules").write_bytes(bytes(Pack.of(ISA, rules)))
    return path


def test_check_finds_each_false_rule(false_pack):
    result = mcsynth.check_rules(false_pack)
    assert result.status == "refuted" and [number for number, _ in result.unproved] == [1, 2, 3]


def test_check_is_undecided_about_the_rules_that_its_time_does_not_reach(false_pack):
    result = mcsynth.check_rules(false_pack, timeout=0)
    assert result.status == "undecided" and len(result.unproved) == 3


def test_a_false_pack_does_not_mislead_opt(false_pack):
    result = mcsynth.optimize("mov ecx, 0", cost="size", rules=false_pack, timeout=0)
    assert result.ok and is_proved(region_of("mov ecx, 0", ""), result.best.program)


@pytest.mark.parametrize("first", ["opaque", "flow", "linkage", "reader", "timing"])
def test_a_pack_opens_whichever_part_of_its_target_is_imported_first(first):
    script = f"import mcsynth.isa.aarch64.{first}; mcsynth.show_rules('aarch64-size')"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_learning_without_time_keeps_an_earlier_pack(tmp_path):
    (source := tmp_path / "main.s").write_text(MAIN)
    (pack := tmp_path / "old.pack").write_bytes(b"old")
    result = mcsynth.learn_rules([source], pack, timeout=1e-9, isa="x64")
    assert result.status == "undecided" and pack.read_bytes() == b"old"


def test_ctrl_c_before_any_search_keeps_an_earlier_pack(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("mcsynth.opt.rules.learn._Learner.__call__", interrupt)
    (source := tmp_path / "main.s").write_text(MAIN)
    (pack := tmp_path / "old.pack").write_bytes(b"old")
    result = mcsynth.learn_rules([source], pack, isa="x64")
    assert result.interrupted and result.status == "undecided" and pack.read_bytes() == b"old"


def test_learning_passes_over_vector_code_and_takes_the_least_number(tmp_path):
    code = "paddd %xmm1, %xmm0; movups %xmm0, (%rdi); movabsq $1<<63, %rax; ret"
    (source := tmp_path / "f.s").write_text(
        f".globl f; .type f, @function; f:; {code};".replace(";", "\n")
    )
    result = mcsynth.learn_rules([source], tmp_path / "f.pack", isa="x64", parts=0)
    assert result.ok


MAIN = """
    .file "main.c"
    .globl main
    .type main, @function
main:
    movl $7, %ecx
    cmpl $9, %ecx
    jmp .L1
.L1:
    movl $0, %eax
    setb %al
    movl $0, %ecx
    ret
    .size main, .-main
    .section .note.GNU-stack,"",@progbits
"""


def test_a_false_pack_does_not_mislead_a_rewrite(tmp_path, false_pack):
    old, new = tmp_path / "old.s", tmp_path / "new.s"
    old.write_text(MAIN)
    assert mcsynth.rewrite_file(old, new, isa="ia32", cost="size", rules=[false_pack], timeout=2)
    subprocess.run(["gcc", "-m32", new, "-o", tmp_path / "new"], check=True)
    assert subprocess.run(tmp_path / "new").returncode == 1


def test_a_false_pack_does_not_mislead_a_build(tmp_path, false_pack):
    (tmp_path / "f.c").write_text("int main(int n) { return n > 5; }\n")
    launcher = [sys.executable, "-m", "mcsynth", "cc", "--cost", "size", "--rules", false_pack]
    subprocess.run([*launcher, "gcc", "-m32", "-O0", "f.c", "-o", "f"], cwd=tmp_path, check=True)
    assert subprocess.run(tmp_path / "f").returncode == 0


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code, capsys.readouterr().out


def test_learned_rules_apply_to_other_code_without_a_search(tmp_path, capsys):
    source, pack = tmp_path / "f.s", tmp_path / "f.rules"
    source.write_text(".globl f\n.type f, @function\nf:\nnotl %edx\nnegl %edx\nret\n.size f, .-f\n")
    assert run(capsys, "rules", "learn", source, "--isa", "ia32", "-j1", "-o", pack)[0] == 0
    assert "not reg1; neg reg1 => inc reg1" in run(capsys, "rules", "show", pack)[1]
    assert run(capsys, "rules", "check", pack, "-j1") == (0, "")
    opt = "opt", "-e", "not esi; neg esi", "--scratch", "flags", "--cost", "size", "--timeout", 0
    assert "inc" not in run(capsys, *opt, "--no-cache")[1]
    assert "inc esi" in run(capsys, *opt, "--rules", pack)[1]


def test_applying_rules_needs_neither_a_solver_nor_a_compiler():
    script = "import sys, mcsynth.opt.rules.index; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"z3", "numba", "mcsynth.search", "mcsynth.proof"} & {*loaded}
