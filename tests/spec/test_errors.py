"""Bad and huge specs: each gets its line and cause, and nothing else happens."""

from contextlib import suppress
from random import Random

import pytest

from mcsynth.errors import InputError
from mcsynth.spec import limits, read_spec, write_spec
from mcsynth.term import subterms

WORD = "(_ BitVec 32)"


@pytest.mark.parametrize(
    ("second_line", "cause"),
    [
        ("(assert (= EAX' EBXX))", "unknown name EBXX; did you mean EBX?"),
        ("(assert (= EAX` EBX))", "did you mean EAX'?"),
        ("(assert (let ((zero ZF')) zreo))", "did you mean zero?"),
        ("// a comment", "a comment starts with ;"),
        ('(set-info :arch "x64")', "use :isa"),
        ('(set-info :isa "pcc32")', "did you mean ppc32?"),
        ('(set-info :isa "x86")', "there are aarch64, ia32, ppc32, x64"),
        ("(define-fun post () Bool ZF') (assert CF')", "add (assert post)"),
        ("(assert (= EAX' (bvaddd EAX EBX)))", "did you mean bvadd?"),
        ("(assert (= EAX' (+ EAX EBX)))", "did you mean bvadd?"),
        ("(assert (= EAX' (EBX)))", "EBX is not a function"),
        ("(asert (= EAX' EBX))", "did you mean assert?"),
        ("(assert (= EAX' 10))", "write #x0000000a or (_ bv10 32)"),
        ("(assert (= EAX' #x10))", "argument 2 of = is 8 bits wide, but must be 32 bits wide"),
        ("(assert (= AL' (_ bv256 8)))", "does not fit"),
        ("(assert (= EAX' (bvnot EAX EBX)))", "bvnot takes 1 argument, not 2"),
        ("(assert (= AL' ((_ extract 32 25) EAX)))", "cannot extract"),
        ("(assert (= AL' (extract 7 0 EAX)))", "write ((_ extract N N) TERM)"),
        ("(assert (= Mem' (bvadd Mem Mem)))", "is a memory"),
        ("(assert EAX')", "must be a Bool"),
        ("(assert ZF' OF')", "write (assert TERM)"),
        ("(assert (forall ((x Bool)) x))", "not a term of QF_BV"),
        ("(assert (let ((x CF) (x ZF)) x))", "bound twice"),
        ("(assert (= EAX EBX))", "(define-fun pre"),
        ("(assert (and ZF' (= EAX EBX)))", "(define-fun pre"),
        ("(assert (let ((x ZF')) CF))", "(define-fun pre"),
        ("(assert (= EAX' EBX)", "never closed"),
        ("(assert (= |EAX' EBX))", "never closed"),
        ("(assert ZF'))", "closes nothing"),
        ("\0(assert ZF')", "NUL"),
        ("(define-fun pre () Bool (bvult EAX EAX))", "no state satisfies"),
        ("(define-fun pre () Bool (and (bvult EAX EBX) (bvult EBX EAX)))", "no state satisfies"),
        ("(define-fun pre () Bool (= EAX' EAX'))", "cannot hold a primed name"),
        ("(define-fun pre ((x Bool)) Bool x)", "takes no parameters"),
        ("(define-fun precondition () Bool ZF)", "did you mean pre?"),
        ("(define-fun f ((x Bool)) Bool (f x))", "unknown function f"),
        ("(define-fun f ((x Bool)) Bool EAX)", "must be a Bool"),
        ("(define-fun not ((x Bool)) Bool (not x))", "after its built-in meaning was used"),
        (f"(define-fun |EAX'| () {WORD} EBX)", "predeclared"),
        ("(declare-const EAX (_ BitVec 16))", "32 bits wide"),
        (f"(declare-const |x'| {WORD})", "no such register"),
        (f"(declare-const EXA {WORD})", "did you mean EAX?"),
        (f"(declare-const eax_post {WORD})", "did you mean EAX'?"),
        ("(declare-const ZF_next Bool)", "did you mean ZF'?"),
        (f"(declare-fun f ({WORD}) {WORD})", "has no body"),
        ("(declare-const x Int)", "unknown sort Int"),
        ("(assert (= EAX' (load32 Mem' EBX')))", "address into Mem'"),
        ("(assert (= EAX' (load32 Mem EBX')))", "no equation fixes"),
        ("(assert (= EAX' (ite ZF' EAX (load32 Mem EBX))))", "no equation fixes"),
        ("(assert (not (may-read EAX 4)))", "can stand only under"),
        ("(assert (may-read EAX EBX))", "constant size"),
        ('(set-info :scratch "eax flgs")', "did you mean flags?"),
        ('(set-info :scrach "eax")', "did you mean :scratch?"),
        ('(set-info :isa "vax")', "unknown ISA"),
        ('(set-option :regular-output-channel "out")', "cannot set solver options"),
        ('(include "other.smt2")', "not a command"),
        ("(push 1)", "not a command"),
        ("(reset)", "not a command"),
        ("(check-sat-assuming (ZF))", "not a command"),
        ("(check-sat (assert ZF'))", "stands inside"),
        ("(exit) (assert ZF')", "after (exit)"),
        ("(assert (= \x1b[2J CF))", r"\x1b"),
        ("(assert (= ZF' ((_ repeat 999999999999) ZF)))", "limit"),
        ("(declare-const x (_ BitVec 99999))", "limit"),
        ("(assert (distinct" + " EAX'" * 2000 + "))", "limit"),
        ("(" * (limits.MOST_NESTING + 1), "limit"),
    ],
    ids=lambda text: ascii(text[:40]),
)
def test_line_and_cause(second_line, cause):
    with pytest.raises(InputError) as caught:
        read_spec(f"(assert CF') ; the first line\r\n{second_line}\n", "bad.smt2")
    assert str(caught.value).startswith("bad.smt2:2: ") and cause in caught.value.cause


@pytest.mark.parametrize("last", ["nonsense", "(= EAX EBX)", "(= AL' AX)"])
def test_the_line_is_that_of_the_conjunct(last):
    with pytest.raises(InputError) as caught:
        read_spec(f"(assert (and\nCF'\nZF'\n{last}))")
    assert caught.value.line == 4


@pytest.mark.parametrize("text", ["", "; nothing", "(assert true)", "(assert (may-read EAX 4))"])
def test_no_assertion(text):
    with pytest.raises(InputError, match="no assertion"):
        read_spec(text)


def test_a_huge_file_is_refused():
    with pytest.raises(InputError, match="characters"):
        read_spec(" " * (limits.MOST_CHARACTERS + 1))
    with pytest.raises(InputError, match="tokens"):
        read_spec("()" * limits.MOST_TOKENS)


def doubling(body):
    text = f"(define-fun f0 ((x {WORD})) {WORD} (bvmul x x))"
    for n in range(60):
        text += f"(define-fun f{n + 1} ((x {WORD})) {WORD} {body.replace('f', f'f{n}')})"
    return text + "(assert (= EAX' (f60 EAX)))"


def test_expansion_is_shared_and_limited(monkeypatch):
    monkeypatch.setattr("mcsynth.spec.expander.MOST_EXPANSION", 5000)
    assert len(write_spec(read_spec(doubling("(bvmul (f (bvneg x)) (f (bvneg x)))")).spec)) < 9000
    with pytest.raises(InputError, match="expands past"):
        read_spec(doubling("(f (f x))"))


def test_ten_thousand_nested_lets_over_one_load():
    lets = "(let ((x (ite (bvult x EBX) (bvmul x x) x)))" * 10_000
    spec = read_spec(f"(assert (let ((x (load32 Mem ESI))) {lets} (= EAX' x){')' * 10_002}").spec
    [access] = spec.allowed
    assert access.guard.is_const
    assert len(subterms(goal.value for goal in spec.goals.values())) > 30_000


def test_damaged_specs_raise_nothing_but_input_errors():
    tokens = """( set-info :scratch "esi" ) ( define-sort W ( ) ( _ BitVec 32 ) )
    ( declare-const k W ) ( define-fun f ( ( m ( Array W ( _ BitVec 8 ) ) ) ( a W ) ) W
    ( load32 m a ) ) ( define-fun pre ( ) Bool ( distinct EBP ( _ bv1 32 ) ) )
    ( assert ( ! ( let ( ( x ( f Mem k ) ) ) ( and ( = AL' ( ( _ extract 7 0 ) x ) )
    ( => ZF ( may-read EAX 4 ESP ) ) ( = Mem' ( store Mem x #x00 ) ) ) ) :named n ) )""".split()  # noqa: SIM905
    read_spec(" ".join(tokens))
    random, atoms = Random(0), [token for token in tokens if token not in "()"]
    for _ in range(800):
        damaged = list(tokens)
        for index in random.sample(range(len(tokens)), random.randint(1, 2)):
            if tokens[index] not in "()":
                atom = random.choice(atoms)
                damaged[index] = random.choice(["", "()", atom, f"({atom})", f"{atom} {atom}"])
        with suppress(InputError):
            write_spec(read_spec(" ".join(damaged)).spec)
