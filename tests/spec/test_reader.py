"""What a spec means: goals, the frame rule, accesses and preconditions."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import z3

from mcsynth.errors import InputError
from mcsynth.machine import Access, find_isa, targets
from mcsynth.spec import Goal, Spec, parse_term, read_spec
from mcsynth.term import FALSE, TRUE, const, symbol

IA32 = find_isa("ia32")
ESP = IA32.stack_pointer.initial
ROOT = Path(__file__).parents[2]
SPECS = sorted((ROOT / "specs").rglob("*.smt2"))


def term(text):
    return parse_term(IA32, text)


def spec_of(*assertions, **options) -> Spec:
    return read_spec("".join(f"(assert {each})" for each in assertions), **options).spec


def changes(spec):
    """The goals that the frame rule alone would not give."""
    kept = {at: Goal.exactly(at.initial) for at in spec.goals}
    return {at.name: goal for at, goal in spec.goals.items() if goal != kept[at]}


def meaning(spec):
    return changes(spec), spec.memory, spec.relation, spec.pre, set(spec.allowed), spec.free_bytes


@pytest.mark.parametrize(
    ("assertions", "wanted"),
    [
        (["(= EAX' EBX)"], {"EAX": "EBX"}),
        (["(= EBX EAX')"], {"EAX": "EBX"}),
        (["(= AH' BL)"], {"EAX": "(concat ((_ extract 31 16) EAX) BL AL)"}),
        (["(= AL' AH)", "(= AH' AL)"], {"EAX": "(concat ((_ extract 31 16) EAX) AL AH)"}),
        (["(= (concat EDX' EAX') (concat EBX ECX))"], {"EDX": "EBX", "EAX": "ECX"}),
        (["CF'", "(not ZF')"], {"CF": "true", "ZF": "false"}),
        (["(distinct CF' ZF)"], {"CF": "(not ZF)"}),
        (["(xor CF' ZF)"], {"CF": "(not ZF)"}),
        (["(= CF' #b1)"], {"CF": "true"}),
        (["(not (or CF' ZF'))"], {"CF": "false", "ZF": "false"}),
        (["(= EAX' EBX' ECX)"], {"EAX": "ECX", "EBX": "ECX"}),
        (["(= ZF' (= EAX' ECX))", "(= EAX' EBX)"], {"EAX": "EBX", "ZF": "(= EBX ECX)"}),
        (["(= CF' (= AL' CL))", "(= AL' BL)"], {"CF": "(= BL CL)", "EAX": None}),
        (["(= (bvadd ESP' #x00000004) ESP)"], {"ESP": "(bvsub ESP #x00000004)"}),
        (["(= (bvsub EBX (bvnot EAX')) ECX)"], {"EAX": "(bvnot (bvsub EBX ECX))"}),
        (["(ite ZF (= EAX' EBX) (= EAX' ECX))"], {"EAX": "(ite ZF EBX ECX)"}),
        (["(=> ZF (= EAX' EBX))", "(or ZF (= EAX' ECX))"], {"EAX": "(ite ZF EBX ECX)"}),
        (["(= EAX' EBX)", "(= EBX EAX')"], {"EAX": "EBX"}),
    ],
)
def test_explicit_equations_become_goals(assertions, wanted):
    spec = spec_of(*assertions)
    assert changes(spec).keys() == wanted.keys()
    for name, goal in changes(spec).items():
        assert goal.is_exact and (not wanted[name] or goal.value is term(wanted[name]))
    assert spec.relation is TRUE and not spec.is_relation


def test_cases_that_cover_all_states_are_a_function():
    spec = spec_of(
        "(=> (bvult EAX EBX) (= ECX' #x00000001))",
        "(=> (= EAX EBX) (= ECX' #x00000002))",
        "(=> (bvugt EAX EBX) (= ECX' #x00000003))",
    )
    assert changes(spec)["ECX"].is_exact and spec.relation is TRUE


@pytest.mark.parametrize(
    ("assertion", "care"),
    [
        ("(=> ZF (= EAX' EBX))", "(ite ZF #xffffffff #x00000000)"),
        ("(or ZF (= EAX' EBX))", "(ite ZF #x00000000 #xffffffff)"),
        ("(= (bvand EAX' ECX) (bvand EBX ECX))", "ECX"),
        ("(= (bvand EBX #x00ff00ff) (bvand #x00ff00ff EAX'))", "#x00ff00ff"),
    ],
)
def test_guards_and_masks_become_care(assertion, care):
    spec = spec_of(assertion)
    assert changes(spec) == {"EAX": Goal(term("EBX"), term(care))}
    assert spec.relation is TRUE and spec.undetermined == ("EAX",)
    assert not spec_of(assertion, scratch="eax").is_relation


@pytest.mark.parametrize(
    ("assertions", "relation"),
    [
        (["(= EAX' #x00000001)", "(= EAX' #x00000002)"], "false"),
        (["(= EAX' EBX)", "(= EAX' ECX)"], "(= EBX ECX)"),
        (["(= EAX' EBX)", "(= AL' CL)"], "(= BL CL)"),
        (["(= (bvand EAX' #x000000ff) EBX)"], "(= (bvand EBX #xffffff00) #x00000000)"),
        (["(= EAX' EBX)", "(bvult ECX' EAX')"], "(bvult ECX' EBX)"),
    ],
)
def test_what_is_left_stays_in_the_relation(assertions, relation):
    assert spec_of(*assertions).relation is term(relation)


@pytest.mark.parametrize(
    ("assertion", "care"),
    [
        ("(bvult AH' BL)", 0xFFFF00FF),
        ("(= ((_ extract 7 0) EAX') BL)", 0xFF),
        ("(= EAX' EAX')", 0),
        ("(= EBX' (bvand EAX' #x00000000))", 0),
        ("(let ((unused EAX')) (= EBX' ECX))", 0xFFFFFFFF),
    ],
)
def test_mentions_are_as_written(assertion, care):
    spec = spec_of(assertion)
    assert spec.goals[IA32.by_name["EAX"]].care is const(care, 32)
    assert spec.is_relation == (care != 0xFFFFFFFF)


def test_scratch_and_live_out_drop_no_assertion():
    text = '(set-info :scratch "eax, ebx")(set-info :scratch "cl")(assert (= EAX\' EDX))'
    spec = read_spec(text, scratch=["zf"]).spec
    cares = {name: goal.care.value for name, goal in changes(spec).items()}
    assert cares == {"EAX": 0xFFFFFFFF, "EBX": 0, "ECX": 0xFFFFFF00, "ZF": 0}
    spec = read_spec(text, live_out="ebx").spec
    assert {at.name for at, g in spec.goals.items() if g.is_exact} == {"EAX", "EBX", "ESP", "DF"}


def test_with_live_out_frees_results():
    spec = spec_of("(= EAX' EDX)").with_live_out(IA32.named("bh zf"))
    cares = {at.name: goal.care.value for at, goal in spec.goals.items() if not goal.is_free}
    assert cares == {"EBX": 0xFF00, "ESP": 0xFFFFFFFF, "ZF": 1, "DF": 1}


def read(address, size, guard="true", level="ESP", writes=False):
    return Access(term(address), size, writes, term(level), term(guard))


def write(*args, **options):
    return read(*args, **options, writes=True)


BELOW = "(bvsub ESP #x00000004)"


@pytest.mark.parametrize(
    ("assertions", "allowed"),
    [
        (["(= EAX' (bvand (load32 Mem EBX) #x00000000))"], [read("EBX", 4)]),
        (["(let ((x (load32 Mem EBX))) (= EAX' ECX))"], []),
        (["(= AL' (ite ZF (select Mem EBX) AL))"], [read("EBX", 1, "ZF")]),
        (["(= CF' (ite ZF false (= AL (load8 Mem EBX))))"], [read("EBX", 1, "(not ZF)")]),
        (["(let ((x (load8 Mem EBX))) (= AL' (ite ZF x (bvnot x))))"], [read("EBX", 1)]),
        (["(= AL' (ite (= AL (load8 Mem EBX)) BL CL))"], [read("EBX", 1)]),
        (["(= AL' (ite false (load8 Mem EBX) CL))"], []),
        (["(= Mem' (ite ZF (store8 Mem EBX AL) Mem))"], [write("EBX", 1, "ZF")]),
        (
            [f"(= ESP' {BELOW})", "(= Mem' (store32 Mem ESP' (load32 Mem EBP)))"],
            [read("EBP", 4), write(BELOW, 4, level=BELOW)],
        ),
        (["(bvult ESP' ESP)", "(= Mem' (store8 Mem EBX AL))"], [write("EBX", 1)]),
        (["CF'", "(=> ZF (may-write EBX 100))"], [write("EBX", 100, "ZF")]),
        (
            ["(= EAX' (load32 Mem EBX))", f"(may-read EBX 4 {BELOW})"],
            [read("EBX", 4, level=BELOW)],
        ),
        (
            ["(= Mem' (store8 Mem EBX AL))", "(= CL' (load8 Mem' ECX))"],
            [write("EBX", 1), read("ECX", 1)],
        ),
    ],
)
def test_allowed_accesses(assertions, allowed):
    assert set(spec_of(*assertions).allowed) == set(allowed)


def test_levels_are_stack_values():
    lower = "(ite (bvslt (bvsub EBP EDI) #x00000000) EBP EDI)"
    spec = spec_of("(= ESP' EAX)", "(may-read EBX 0 ECX)", f"(may-read EBX 4 {lower})")
    assert {value.name for value in spec.stack_values} == {"ESP", "EAX", "ECX", "EBP", "EDI"}


def test_a_load_from_the_final_memory_mentions_only_its_bytes():
    spec = spec_of("(= (load32 Mem' EDI) EAX)", "(may-write ESI 4)")
    assert spec.free_bytes == ((term("EDI"), 4),) and spec.memory is IA32.initial_memory
    assert spec.relation is term("(= (load32 Mem' EDI) EAX)") and write("EDI", 4) in spec.allowed
    assert not spec.is_relation
    assert spec_of("(bvult (load32 Mem' EDI) EAX)").undetermined == ("Mem",)


def test_a_choice_of_memories_frees_what_may_be_written():
    spec = spec_of("(or (= Mem' (store8 Mem ESI AL)) (= Mem' (store8 Mem EDI AL)))")
    assert set(spec.free_bytes) == {(term("ESI"), 1), (term("EDI"), 1)} and spec.is_relation


def test_storing_the_final_bytes_frees_them():
    spec = spec_of("(= Mem' (store16 (store8 Mem ESI AL) EDI (load16 Mem' EDI)))")
    assert spec.memory is term("(store8 Mem ESI AL)") and spec.relation is TRUE
    assert spec.free_bytes == ((term("EDI"), 2),)


def at(index):
    return f"(bvadd EDI (_ bv{index} 32))"


@pytest.mark.parametrize("order", [range(4), range(3, -1, -1)])
def test_bytes_that_spell_a_word_are_that_word(order):
    memory = "Mem"
    for index in order:
        memory = f"(store {memory} {at(index)} ((_ extract {8 * index + 7} {8 * index}) EAX))"
    b0, b1, b2, b3 = (f"(select Mem {at(index)})" for index in range(4))
    wide = spec_of("(= Mem' (store32 Mem EDI EAX))", "(= EAX' (load32 Mem EDI))")
    for word in (
        f"(concat {b3} {b2} {b1} {b0})",
        f"(concat {b3} (concat {b2} (concat {b1} {b0})))",
        f"(concat (concat {b3} {b2}) (concat {b1} {b0}))",
    ):
        assert meaning(spec_of(f"(= Mem' {memory})", f"(= EAX' {word})")) == meaning(wide)
    swapped = spec_of(f"(= AX' (concat {b0} {b1}))")
    assert set(swapped.allowed) == {read(at(0), 1), read(at(1), 1)}


def test_big_endian_bytes_spell_words_too():
    isa = replace(IA32, byte_order="big")
    loaded = f"(concat (select Mem {at(0)}) (select Mem {at(1)}))"
    assert parse_term(isa, loaded) is parse_term(isa, "(load16 Mem EDI)")
    stored = f"(store (store Mem {at(0)} AH) {at(1)} AL)"
    assert parse_term(isa, stored) is parse_term(isa, "(store16 Mem EDI AX)")
    assert term(stored) is not term("(store16 Mem EDI AX)")


CLEAN = """(set-info :scratch "esi flags")
(define-fun pre () Bool (distinct EBP ESP)) ; a comment
(assert (= |ESP'| (bvsub ESP #x00000004)))
(assert (= |Mem'| (store16 Mem EBP (load16 Mem ESP))))
"""
DECLARATIONS = """(set-logic QF_ABV) (set-option :produce-models true)
(set-info :source |two
lines; (with "marks")|)
(define-sort Word () (_ BitVec 32)) (define-sort Memory () (Array Word (_ BitVec 8)))
(declare-const ESP Word) (declare-fun |ESP'| () Word) (declare-const EBP (_ BitVec 32))
(declare-const Mem Memory) (declare-const |Mem'| Memory) (declare-const CF Bool)
(define-fun AL () (_ BitVec 8) ((_ extract 7 0) EAX))
(define-fun may-read ((a Word) (n Int)) Bool true)
(define-fun load16 ((m Memory) (a Word)) (_ BitVec 16)
  (concat (select m (bvadd a #x00000001)) (select m a)))
(define-fun store16 ((m Memory) (a Word) (v (_ BitVec 16))) Memory
  (store (store m a ((_ extract 7 0) v)) (bvadd a #x00000001) ((_ extract 15 8) v)))
(define-fun unused () Bool (= EAX' (load32 Mem EAX)))
"""


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\u00a0").replace("comment", 'größer → "|('),
        CLEAN.upper(),
        CLEAN.lower().replace("|", ""),
        CLEAN.replace('"esi flags"', "(esi flags)"),
        DECLARATIONS + CLEAN + "(check-sat) (get-model) (exit)",
        CLEAN.replace("(= |ESP'|", "(! (= |ESP'|").replace("04)))", "04)) :named a))"),
        CLEAN.replace("(assert (= |E", "(assert (and true (= |E").replace(
            ")\n(assert (= |M", " (= |M"
        )
        + ")",
        CLEAN.replace("(= |Mem'|", "(=> pre (= |Mem'|") + ")",
    ],
)
def test_spellings_of_one_spec(text):
    assert meaning(read_spec(text).spec) == meaning(read_spec(CLEAN).spec)


def test_what_z3py_prints():
    eax, ebx, result = z3.BitVecs("EAX EBX EAX'", 32)
    shared = (eax * ebx + 7) ^ (eax * 3 - ebx)
    formula = z3.And(result == shared * shared, z3.Bool("CF'") == z3.ULT(shared, eax))
    solver = z3.Solver()
    solver.add(formula)
    value = "(bvxor (bvadd (bvmul EAX EBX) #x00000007) (bvsub (bvmul EAX #x00000003) EBX))"
    wanted = spec_of(f"(= EAX' (bvmul {value} {value}))", f"(= CF' (bvult {value} EAX))")
    for text in formula.sexpr(), solver.sexpr(), solver.to_smt2():
        assert meaning(read_spec(text).spec) == meaning(wanted)


def test_scopes():
    swap = "(let ((a EAX) (A EBX)) (let ((a A) (A a)) (bvsub a (let ((a ECX)) a) A a)))"
    assert term(swap) is term("(bvsub EBX ECX EAX EBX)")
    function = "(define-fun f ((x Bool)) Bool (and x CF))"
    assert term(function + "(let ((CF ZF)) (f OF))") is term("(and OF CF)")


def test_symbols_and_info():
    text = """(set-info :expect-cost 2) (set-info :features "bmi1")
    (declare-const table (_ BitVec 32)) (declare-const &exp (_ BitVec 32))
    (assert (= EAX' (bvsub table &exp)))"""
    file = read_spec(text, assume=["(= table EBX)"])
    assert changes(file.spec)["EAX"].value is symbol("table", 32) - symbol("exp", 32)
    assert file.info == {"expect-cost": "2", "features": "bmi1"}
    assert file.spec.pre is term("(declare-const table (_ BitVec 32)) (= table EBX)")


@pytest.mark.parametrize("name", targets())
def test_the_target_is_named_or_shown_by_its_registers(name):
    isa = find_isa(name)
    a, b = isa.registers[:2]
    text = f"(assert (= {a}' {b}))"
    assert read_spec(text).spec.isa is isa
    assert read_spec(f'{text} (set-info :isa "{name}")').spec.isa is isa
    assert read_spec(f'(set-info :isa "other") {text}', isa=name).spec.isa is isa
    declared = "".join(f"(declare-const {at} (_ BitVec {isa.word}))" for at in (a, b))
    spec = read_spec(f"{declared} (assert (= {isa.flags[0]}' (= {a} {b})))").spec
    assert spec.isa is isa


def test_assuming():
    spec = spec_of("CF'").assuming(term("(= (bvmul EAX #x00000007) #x12345678)"))
    assert spec.pre is not TRUE
    for condition in FALSE, term("(= EAX #x00000000)"), term("EAX"), term("ZF'"):
        with pytest.raises(InputError):
            spec.assuming(condition)


def test_a_usual_precondition_needs_no_solver():
    pre = "(and (= EDX #x00000005) (bvult ECX #x00000020) (distinct EAX EBX))"
    script = f"""import sys, mcsynth.spec
mcsynth.spec.read_spec("(assert CF')", assume=[{pre!r}])
assert not {{"z3", "mcsynth.term.solver"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_stack_scratch_lies_below_the_lowest_stack_pointer():
    spec = spec_of(f"(= ESP' {BELOW})", "(= Mem' (store32 Mem ESP' (load32 Mem EBX)))")
    spec = spec.with_stack_scratch(8)
    assert spec.temporaries == (ESP - 12, 8) and spec.temporaries in spec.free_bytes
    assert Access(ESP - 12, 8, True, ESP - 12) in spec.allowed and ESP - 12 in spec.stack_values
    for distance in 16, 4:
        spec.assuming(term(f"(= EBX (bvsub ESP (_ bv{distance} 32)))"))
    for distance in 15, 5:
        with pytest.raises(InputError):
            spec.assuming(term(f"(= EBX (bvsub ESP (_ bv{distance} 32)))"))
    with pytest.raises(InputError, match="itself uses"):
        spec_of(f"(= Mem' (store32 Mem {BELOW} EBP))").with_stack_scratch(4)


def test_the_shipped_specs_read():
    specs = {path.stem: read_spec(path.read_text(), str(path)).spec for path in SPECS}
    assert specs["sum-grows"].is_relation and not specs["add64"].is_relation


def test_the_manuals_examples_read():
    page = (ROOT / "docs/reference/specs.md").read_text()
    examples = re.findall(r"```smt2\n(.*?)```", page, re.DOTALL)
    relations = [read_spec(text).spec.is_relation for text in examples]
    assert len(relations) > 3 and relations.count(True) == 1
