import signal
from concurrent.futures import ThreadPoolExecutor

from mcsynth.budget import Budget
from mcsynth.deadline import cut_off


def count_as_our_code(budget, most):
    source = "with cut_off(budget):\n while reached < most:\n  reached += 1"
    names = {"__name__": "mcsynth.example", "cut_off": cut_off, "reached": 0}
    exec(source, names := names | {"budget": budget, "most": most})
    return names["reached"]


def test_endless_work_is_left_and_the_signal_is_given_back():
    assert count_as_our_code(Budget(seconds=0), float("inf")) > 0
    assert signal.getsignal(signal.SIGVTALRM) is signal.SIG_DFL
    assert signal.getitimer(signal.ITIMER_VIRTUAL) == (0, 0)


def test_code_of_others_is_not_cut_short():
    def foreign():
        return sum(1 for _ in range(3_000_000))

    with cut_off(Budget(seconds=-1)):
        total = foreign()
    assert total == 3_000_000


def test_in_another_thread_the_work_goes_on():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(count_as_our_code, Budget(seconds=-1), 10**5).result() == 10**5
