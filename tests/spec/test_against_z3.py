"""Z3 as the oracle for what SMT-LIB text means."""

from itertools import product
from random import Random

import pytest
import z3
from proof.random_terms import register_terms

from mcsynth.machine import find_isa
from mcsynth.spec import parse_term, read_spec
from mcsynth.spec.theory import BITS, BOOL, GRANTS, LOADS, STORES, SYNONYMS, operators
from mcsynth.term import (
    TRUE,
    Samples,
    Valuation,
    all_of,
    eq,
    leaves,
    load,
    store,
    substitute,
    symbol,
)
from mcsynth.term.smtlib import Printer

IA32 = find_isa("ia32")
OPERATORS = operators(32)
NAMES = [name for name in OPERATORS if name not in {*LOADS, *STORES, *GRANTS, "lane"}]
INDICES = {"extract": [(2, 1)], "repeat": [(1,), (5,)], "bit2bool": [(1,)]}


@pytest.mark.parametrize("name", NAMES + [name for name in SYNONYMS if name.endswith("_i")])
@pytest.mark.parametrize("width", [3, 4])
def test_every_operator_on_all_small_inputs(name, width):
    operator = OPERATORS[SYNONYMS.get(name, name)]
    signature = operator.signature
    sorts = list(signature.sorts)
    if signature.most > 1:
        sorts *= 3 if sorts == [BOOL] or (width == 3 and name != "bvsub") else 2
    sorts = [width if sort <= BITS else sort for sort in sorts]
    inputs = [symbol(letter, sort) for letter, sort in zip("abc", sorts, strict=False)]
    for indices in INDICES.get(name, [(0,), (1,), (6,)] if operator.indices else [()]):
        function = f"(_ {name} {' '.join(map(str, indices))})" if indices else name
        call = f"({function} {' '.join(leaf.name for leaf in inputs)})"
        printer = Printer(inputs, 32, {})
        declared = "".join(f"(declare-const {leaf.name} {printer.sort(leaf)})" for leaf in inputs)
        ours = parse_term(IA32, declared + call)
        [same] = z3.parse_smt2_string(f"{declared} (assert (= {call} {call}))")
        theirs = same.arg(0)
        if z3.is_bool(theirs):
            theirs = z3.If(theirs, z3.BitVecVal(1, 1), z3.BitVecVal(0, 1))
        rows = list(product(*(range(1 << sort) for sort in sorts)))
        states = [Valuation(dict(zip(inputs, row, strict=True))) for row in rows]
        table = " ".join(
            f"(=> (and {' '.join(map(has_value, inputs, row))}) (= r (_ bv{got} {ours.width})))"
            for row, got in zip(rows, Samples(states)[ours], strict=True)
        )
        result = z3.BitVec("r", ours.width)
        solver = z3.SolverFor("QF_BV")
        solver.from_string(
            f"{declared} (declare-const r (_ BitVec {ours.width})) (assert (and {table}))"
        )
        if name.endswith("_i"):  # Z3 leaves these open for a divisor of 0
            solver.add(z3.BitVec("b", width) != 0)
        assert solver.check(result != theirs) == z3.unsat


def has_value(leaf, value):
    literal = f"(_ bv{value} {leaf.width})" if leaf.width > 1 else ("false", "true")[value]
    return f"(= {leaf.name} {literal})"


@pytest.mark.parametrize("seed", range(10))
def test_printed_terms_are_well_sorted_and_read_back_the_same(seed):
    terms = register_terms(seed, 60)
    printer = Printer(terms, 32, {})
    declared = "".join(f"(declare-const {leaf.name} {printer.sort(leaf)})" for leaf in terms[:2])
    script = declared + "".join(printer.definitions)
    z3.parse_smt2_string(script + "".join(f"(assert (= {printer[t]} {printer[t]}))" for t in terms))
    names = dict(zip(terms, "xy", strict=False))
    bound = "(define-fun x () (_ BitVec 4) ((_ extract 3 0) EAX))"
    bound += "(define-fun y () (_ BitVec 4) ((_ extract 3 0) EBX))"
    inputs = {leaf: parse_term(IA32, bound + name) for leaf, name in names.items()}
    for term, wanted in zip(terms, substitute(terms, inputs), strict=True):
        assert parse_term(IA32, bound + "".join(printer.definitions) + printer[term]) is wanted


def random_formula(random, depth):
    """Dense in what the reader solves for, over values small enough to hold by chance."""
    pick = random.choice

    def byte(primed):
        name = pick(["AL", "AH", "BL"]) + "'" * primed
        other = pick(["CL", "#x01", "#x01", "BL'"])
        return pick(
            [name] * 4 + [f"({pick(['bvadd', 'bvsub', 'bvxor', 'bvand'])} {pair(name, other)})"]
        )

    def pair(a, b):
        return pick([f"{a} {b}", f"{b} {a}"])

    if not depth:
        flag, store = (
            pick(["CF'", "ZF'"]),
            pick(["Mem", "(store8 Mem ESI BL)", "(store8 Mem ESI (load8 Mem' ESI))"]),
        )
        atoms = [f"(= {pair(byte(True), byte(random.random() < 0.2))})" for _ in range(4)]
        atoms += [flag, f"(xor {flag} OF)", f"(= {flag} (= {byte(True)} CL))", f"(= Mem' {store})"]
        atoms += [f"(= AX' {pick(['BX', '#x0100'])})", "(= (concat BL' AL') CX)"]
        return pick([*atoms, f"(= (load8 Mem' ESI) {byte(random.random() < 0.5)})"])
    a, b = (random_formula(random, random.randrange(depth)) for _ in range(2))
    case = pick(["OF", "(not OF)", "SF", "(= CL BL)"])
    both = f"(and {a} {b})"
    return pick(
        [both, both, f"(or {a} {b})", f"(not {a})", f"(=> {case} {a})", f"(ite {case} {a} {b})"]
    )


def test_solving_for_primed_names_keeps_the_meaning():
    random = Random(1)
    final, pointer = IA32.final_memory, IA32.by_name["ESI"].initial
    stand_in = {final: store(IA32.initial_memory, pointer, symbol("stored", 8))}
    for _ in range(250):
        text = f"(and {random_formula(random, 2)} {random_formula(random, 3)})"
        # Scratch turns the frame rule off, which leaves just what the formula says.
        spec = read_spec(f"(assert {text}) (assert (may-write ESI 1))", scratch=IA32.locations).spec
        wanted, got = spec.memory, final
        for address, size in spec.free_bytes:
            wanted = store(wanted, address, load(got, address, 8 * size))
        said = spec.relation & all_of(
            eq(at.final & goal.care, goal.value & goal.care) for at, goal in spec.goals.items()
        )
        said &= eq(wanted, got) if "Mem'" in text else TRUE
        [differs] = substitute([said ^ parse_term(IA32, text)], stand_in)
        inputs = [leaf for leaf in leaves([differs]) if leaf.width]
        states = [
            Valuation(
                {leaf: random.getrandbits(9) & 0x101 & leaf.ones for leaf in inputs},
                {0: 0, 1: 1, 256: 1},
            )
            for _ in range(100)
        ]
        assert not Samples(states)[differs].any(), text
