"""The search as a whole, on specs with a known cost and on lifted code."""

import json
from pathlib import Path

import pytest

import mcsynth
from mcsynth.budget import Budget
from mcsynth.machine import Cost, find_isa
from mcsynth.proof import Proved, Undecided, check
from mcsynth.search import Settings, search
from mcsynth.search.bounds import LowerBound
from mcsynth.search.examples import examples
from mcsynth.search.guided import Pass, guided
from mcsynth.search.task import Task
from mcsynth.search.variants import with_narrow_stores
from mcsynth.search.walk import walk
from mcsynth.spec import lift, read_spec, write_spec

SPECS = Path(__file__).parents[2] / "specs"
ISA = find_isa("ia32")
SLOW = {"p22"}  # the benchmarks measure it
KNOWN = [
    pytest.param(listing.with_name(f"{name}.smt2"), known, id=name)
    for listing in sorted(SPECS.glob("*/best-known.json"))
    for name, known in json.loads(listing.read_text()).items()
    if name not in SLOW
]


def program(text):
    return ISA.codec.parse(text, "test").program


def synthesized(spec, most, **settings):
    outcome = search(spec, Settings(max_cost=most, work_after_answer=10, **settings))
    assert outcome.status == "ok", outcome.message
    assert check(spec, outcome.answers[0].code, Budget(30)) == Proved()
    return outcome.answers[0]


@pytest.mark.parametrize(("path", "known"), KNOWN)
def test_reaches_the_best_known_length(path, known):
    spec, length = read_spec(path.read_text()).spec, known["instructions"]
    assert len(synthesized(spec, length, features=known.get("features", ())).program) <= length


@pytest.mark.parametrize(
    "code",
    [
        "leave",
        "mov cl, dl; mov ch, dl; add edx, esi; mov [eax-3], cx",
        "push dword ptr [esp+8]; push dword ptr [esp+8]; push 0",
        "add esp, 0x1c; xor eax, eax; pop ebx; pop esi; pop edi; pop ebp",
        "mov eax, [esp+8]; sub eax, esi; push eax; push esi",
        "mov [eax], ebx; mov ecx, [edx]; mov [ecx+4], eax; mov edx, [edx]",
        "mov eax, [ebx]; mov [esp], eax; mov eax, [eax+4]; add eax, [esp]",
        "mov ecx, [esp+12]; mov ecx, [ecx+esi*4]; mov [ebp+ebx*4], ecx; test ebp, ebp",
        "cdq; idiv ecx",
        "mov eax, 0xcccccccd; mul esi; shr edx, 3",
        "add eax, ecx; adc edx, ebx; shld edx, eax, 10",
        "add eax, ebx; inc ecx",
        "test eax, eax; shl edx, cl",
        "cmp eax, 0x1badcafe; sete al; movzx eax, al",
        "xor eax, eax; cmp ebx, ecx; setl al; cmovb ebx, [esi]",
        "movzx edx, word ptr [edi+2]; rol dx, 8; mov [eax+2], dx",
        "mov ah, [esi]; mov al, [esi+7]; and byte ptr [edi], al",
        "or eax, -1",
        "lea edi, [eax+4]; and edi, -4; sub eax, edi; lea ecx, [eax+0x1000]; shr ecx, 2",
        "push ebx; mov ebx, [eax]; add [ecx], ebx; pop ebx",
        "mov eax, [ebx+table+8]; push offset message",
    ],
)
def test_lifted_code_comes_back_no_longer(code):
    original = program(code)
    spec = read_spec(write_spec(lift(ISA, original))).spec
    assert len(synthesized(spec, len(original)).program) <= len(original)


@pytest.mark.parametrize(
    ("assertions", "length"),
    [
        ("(assert (= (bvxor EAX' EBX) (bvadd ECX #x00000001)))", 3),
        ("(assert (= (load32 Mem' EDI) EAX))", 1),
        ("(assert (= Mem' (store64 Mem EDI (concat EDX EAX))))", 2),
        ("(assert (= Mem' (store8 (store8 Mem EDI #x01) (bvadd EDI #x00000001) #x02)))", 1),
        ("(assert (and (bvuge EAX' EAX) (bvuge EAX' EBX) (or (= EAX' EAX) (= EAX' EBX))))", 2),
        ("(assert (= EAX' (bvsub (bvmul #x00000002 (bvor EAX EBX)) (bvxor EAX EBX))))", 1),
    ],
)
def test_written_specs(assertions, length):
    spec = read_spec(assertions, scratch="flags").spec
    assert len(synthesized(spec, length).program) <= length


@pytest.mark.parametrize("divisor", [7, 10])
@pytest.mark.parametrize("operator", ["bvudiv", "bvsdiv", "bvurem"])
def test_division_by_a_constant_is_fast_without_dividing(operator, divisor):
    text = f"(assert (= EAX' ({operator} EAX (_ bv{divisor} 32))))"
    spec = read_spec(text, scratch="ecx edx ebx flags").spec
    settings = Settings(cost="speed", work_after_answer=0.3)
    answer = search(spec, settings).answers[0]
    assert not any("div" in instruction.form.mnemonic for instruction in answer.program)


def test_a_long_program_is_shortened_in_windows():
    slack = "mov ecx, [esi+{0}]; not ecx; inc ecx; mov edx, ecx; add eax, edx; mov [edi+{0}], eax"
    start = program("; ".join(slack.format(4 * index) for index in range(30)))
    spec = lift(ISA, start).with_scratch(ISA.named("ecx edx flags"))
    assert (
        len(search(spec, Settings(max_cost=70, work_after_answer=20), start).answers[0].program)
        <= 70
    )


def test_the_start_is_kept_when_nothing_is_cheaper():
    start = program("add eax, ebx")
    outcome = search(lift(ISA, start), Settings(), start)
    assert (outcome.answers[0].program, outcome.optimal) == (start, True)


def test_a_byte_limit_is_met_at_the_price_of_length():
    spec = read_spec("(assert (= EAX' #x00000005))", scratch="flags").spec
    answer = search(spec, Settings(max_bytes=4, work_after_answer=0.2)).answers[0]
    assert len(answer.code.data) <= 4 and len(answer.program) == 2


def test_the_same_input_gives_the_same_answer():
    spec = read_spec((SPECS / "hackers-delight/p19.smt2").read_text()).spec
    first, second = (search(spec, Settings(work_after_answer=0.5)) for _ in range(2))
    assert (first.answers[0].code, first.counts) == (second.answers[0].code, second.counts)


@pytest.mark.parametrize(
    ("assertion", "remedy"),
    [
        ("(assert (= Mem' (store32 Mem EDI (load32 Mem ESI))))", "needs one scratch register"),
        ("(assert (= EAX' (bvmul EAX EBX)))", "flags"),
        ("(assert (= EAX' (ite (= EBX #x00000000) EAX (load32 Mem EBX))))", "--branches"),
        ("(assert (bvugt EAX' EAX))", "pre"),
    ],
)
def test_says_what_would_help(assertion, remedy):
    outcome = search(read_spec(assertion).spec, Settings(work_without_answer=0.3))
    assert outcome.status != "ok" and remedy in outcome.message


def test_zero_is_found_by_size_beside_memory():
    start = program("mov eax, 0; mov ecx, [ebx]; add ecx, 1")
    spec = lift(ISA, start).with_scratch(ISA.named("flags"))
    assert search(spec, Settings(cost="size", max_cost=5), start).status == "ok"


def test_lack_of_time_is_not_blamed_on_scratch():
    spec = read_spec((SPECS / "basics/prologue.smt2").read_text()).spec
    assert search(spec, Settings(timeout=0)).message.endswith("allow more time")
    assert search(spec, Settings(max_cost=0)).message.endswith("allow a larger --max-cost")


def test_a_trick_is_found_for_arguments_on_the_stack():
    start = program(
        "mov eax,[esp+4]; mov edx,[esp+8]; and eax,edx; xor edx,[esp+4]; shr edx,1; add eax,edx"
    )
    spec = lift(ISA, start).with_scratch(ISA.named("ecx edx flags"))
    assert len(synthesized(spec, 3).program) == 3


def test_long_code_loses_its_dead_and_needless_instructions():
    step = "mov eax, [esi+{0}]; lea ecx, [eax+1]; mov edx, eax; mov [edi+{0}], edx"
    old = program("; ".join(step.format(8 * n) for n in range(15)).replace(";", "\n"))
    spec = lift(ISA, old).with_scratch(ISA.named("eax ecx edx flags"))
    assert len(search(spec, Settings(max_cost=30), old).answers[0].program) == 30


def test_a_proof_that_work_cannot_help_is_given_up(monkeypatch):
    monkeypatch.setattr("mcsynth.search.task.check", lambda *_, **__: Undecided("not modelled"))
    task = Task(lift(ISA, program("inc eax")), ISA.forms, Cost(ISA), [])
    task.offer(program("inc eax"), Budget())
    for _ in range(20):
        if task.hopefuls():
            task.try_harder(Budget())
    assert task.undecided and not task.hopefuls()


def test_a_32_bit_symbol_may_be_the_displacement_of_a_64_bit_address():
    isa = find_isa("x64")
    start = isa.codec.parse("mov eax, offset table\nadd eax, edi", "test").program
    spec = lift(isa, start).with_scratch(isa.status_flags)
    assert search(spec, Settings(cost="size", work_after_answer=0.2), start).status == "ok"


def test_a_tangle_of_comparisons_becomes_tests_of_ranges():
    tangled = """
        cmp edx, 70; jb 1f; mov al, 1; cmp edx, 95; je 2f; jb 2f
        1: cmp edx, 12; sete al
        2:
    """.replace(";", "\n")
    result = mcsynth.optimize(tangled, live_out="al", cost="length", max_cost=6, no_cache=True)
    assert result.ok and "j" not in result.asm


@pytest.mark.parametrize(("order", "length"), [((0, 1, 2, 3), 1), ((3, 2, 1, 0), 2)])
def test_bytes_that_are_joined_again_are_loaded_at_once(order, length):
    parts = (f"(load8 Mem (bvadd EDI #x{at:08x}))" for at in reversed(order))
    spec = f"(assert (= EAX' (concat {' '.join(parts)})))"
    assert mcsynth.synthesize(spec, max_cost=length).instructions == length


@pytest.mark.parametrize(
    ("code", "scratch", "cost", "most"),
    [
        ("mov eax, [rdi]; and eax, -65281; or eax, 2304; mov [rdi], eax", "rax", "length", 1),
        ("mov eax, [rdi]; xor eax, 0x400000; mov [rdi], eax", "rax", "size", 4),
        (
            "mov ecx, edi; and cl, 7; mov al, 3; shl al, cl; mov [rsi], al",
            "rax rcx rdi",
            "speed",
            2.2,
        ),
        ("mov eax, esi; shr esi, 5; and eax, 7; and esi, 248; or eax, esi", "rsi", "length", 2),
    ],
)
def test_narrow_stores_stored_results_and_masks(code, scratch, cost, most):
    isa = find_isa("x64")
    start = isa.codec.parse(code, "test").program
    spec = lift(isa, start).with_scratch(isa.named(f"{scratch} flags"))
    settings = Settings(cost=cost, features=["bmi2"], max_cost=most, work_after_answer=5)
    assert search(spec, settings, start).status == "ok"


def test_an_ordered_store_keeps_its_width():
    start = program("mov eax, [edi]; and eax, -65281; mov [edi], eax")
    spec = lift(ISA, start, frame=frozenset()).with_scratch(ISA.named("eax flags"))
    assert with_narrow_stores(spec, examples(spec, Budget())) is None


@pytest.mark.parametrize(
    ("name", "code", "cost", "optimal"),
    [
        ("x64", "lea eax, [rdi+rsi]", "speed", True),
        ("x64", "imul eax, edi", "speed", False),
        ("x64", "add eax, edi", "size", True),
        ("x64", "lea eax, [rdi+rsi]", "size", False),
        ("ppc32", "add r3, r4, r5", "size", True),
    ],
)
def test_speed_and_size_are_shown_optimal(name, code, cost, optimal):
    isa = find_isa(name)
    start = isa.codec.parse(code, "test").program
    spec = lift(isa, start).with_scratch(isa.status_flags)
    assert search(spec, Settings(cost=cost, work_after_answer=0.6), start).optimal == optimal


@pytest.mark.parametrize(
    ("code", "cost", "best"),
    [
        ("lea eax, [edi]", "speed", "mov eax, edi"),
        ("and eax, 0", "speed", "xor eax, eax"),
        (
            "mov ecx, eax; sub ecx, edi; sub eax, ecx; xor ecx, ecx",
            "speed",
            "mov eax, edi; xor ecx, ecx",
        ),
        ("lea eax, [eax+1]", "size", "inc eax"),
        ("inc al; dec al; mov edx, eax; sar edx, 31", "size", "cdq"),
    ],
)
def test_a_bound_on_speed_or_size_stays_below_a_known_program(code, cost, best):
    spec = lift(ISA, program(code)).with_scratch(ISA.status_flags)
    task = Task(spec, ISA.forms_with(()), Cost(ISA, cost), examples(spec, Budget()))
    task.offer(program(code), Budget())
    prover = LowerBound(task)
    for _ in prover.steps(Budget(2)):
        pass
    assert prover.cost <= task.cost(program(best))


def test_a_long_spec_is_followed_from_store_to_store():
    block = "mov eax, [esi+{0}]; add ecx, [eax+4]; mov [edi+{0}], ecx; sub esp, 4; push eax"
    original = program("; ".join(block.format(8 * index) for index in range(12)))
    spec = lift(ISA, original)
    task = Task(spec, ISA.forms_with(()), Cost(ISA), examples(spec, Budget()))
    for _ in guided(task, Budget(5), passes=[Pass(2, horizon=1)]):
        pass
    assert task.bound <= len(original)


def test_the_walk_brings_together_what_no_window_holds():
    others = "imul edx, esi; bswap edx; ror edx, cl; imul edx, edi; bswap edx"
    start = program(f"inc eax; {others}; inc eax")
    spec = lift(ISA, start).with_scratch(ISA.status_flags)
    task = Task(spec, ISA.forms_with(()), Cost(ISA), examples(spec, Budget()))
    task.offer(start, Budget())
    budget = Budget(3)
    for _ in walk(task, budget):
        if task.bound < len(start) or budget.exhausted:
            break
    assert task.bound < len(start)
