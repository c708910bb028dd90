"""What people are told about a result, on standard error."""

from collections import Counter
from dataclasses import replace
from functools import singledispatch

from ..api import Lifted, Listing, Optimized, Result, Synthesized, Verified
from ..machine.trial import Measured
from ..term.lanewise import WIDEST_LANE

_MOST_LINES_REPEATED = 20  # of an input. More would bury the saving.


def remarks(result: Result) -> list[str]:
    if result.functions:
        return [*(line for each in result.functions for line in brief(each)), _summary(result)]
    if result.status == "error":
        return [f"error: {result.message}"]
    head = f"{result.input}: {result.isa}:" if result.isa else f"{result.input}:"
    return outcome(result, head) + [f"    assumed: {result.assumed}"] * bool(result.assumed)


def brief(result: Result) -> list[str]:
    """Return the remarks on one of many functions. Only a refutation shows its assumptions."""
    if not isinstance(result, Optimized):
        return remarks(result if result.status == "refuted" else replace(result, assumed=""))
    if result.best is not result.original:
        timing = f"; {_timing(result.measured)}" if result.measured else ""
        return [f"{result.input}: {_answer(result)}{timing}"]
    return [f"{result.input}: {result.message}"] * bool(result.message)


def _summary(result: Result) -> str:
    outcomes = Counter(map(_outcome_in_a_word, result.functions))
    counts = ", ".join(f"{count} {word}" for word, count in outcomes.most_common())
    line = f"{result.input}: {result.isa}: {amount(len(result.functions), 'function')}: {counts}"
    if isinstance(result, Optimized) and result.original:
        line += f"; {_measures(result.original, result.cost_name)} before"
        line += f", {_measures(result.best, result.cost_name)} after"
    return f"{line} ({result.seconds:.2f} s{', interrupted' * result.interrupted})"


def _outcome_in_a_word(result: Result) -> str:
    if isinstance(result, Optimized):
        return (
            "kept" if result.kept else "unchanged" if result.best is result.original else "cheaper"
        )
    return {"ok": "proved", "error": "refused"}.get(result.status, result.status)


@singledispatch
def outcome(result: Result, head: str) -> list[str]:
    """Return the remarks on a result. Each type of result registers its own."""
    return [f"{head} {result.status}" + f": {result.message}" * bool(result.message)]


@outcome.register
def _lifted(result: Lifted, head: str) -> list[str]:
    return [f"{head} lifted"]


@outcome.register
def _verified(result: Verified, head: str) -> list[str]:
    if result.status == "refuted":
        return [f"{head} refuted", *_counterexample(result)]
    return [f"{head} proved"] if result.ok else outcome.dispatch(Result)(result, head)


@outcome.register
def _search(result: Synthesized, head: str) -> list[str]:
    lines = []
    if result.relation:
        lines += [f"{head} the spec is a relation: the answer picks one of its final states"]
    if isinstance(result, Optimized) and result.original:
        lines += [f"{head} before: {_measures(result.original, result.cost_name)}"]
        if len(result.original.asm) <= _MOST_LINES_REPEATED:
            lines += [f"    {line}" for line in result.original.asm]
    took = f"({result.seconds:.2f} s{', interrupted' * result.interrupted})"
    if isinstance(result, Optimized) and result.kept and result.ok:
        return [*lines, f"{head} {result.message} {took}"]
    if not result.ok:
        lines += [f"{head} {result.status}: {result.message} {took}"]
    else:
        lines += [f"{head} {_answer(result)}; proved{', optimal' * result.optimal} {took}"]
        lines += [f"    {_timing(result.measured)}"] if result.measured else []
        if result.best.padding:
            lines += [f"    padded to {amount(result.best.bytes, 'byte')}"]
        lines += [f"    {result.message}"] * bool(result.message)
    gained = result.saving > 0 if isinstance(result, Optimized) else result.ok
    return lines + [f"    searched: {result.searched}"] * (bool(result.searched) and not gained)


def _answer(result: Synthesized) -> str:
    best = result.best
    measures = _measures(best, result.cost_name)
    if len(result.answers) > 1:
        measures += f" (the cheapest of {len(result.answers)})"
    if not (isinstance(result, Optimized) and result.original):
        return measures
    if best.code == result.original.code:
        return "nothing cheaper was found, so the code stays as it is"
    before, after = _amounts(result.original, result.cost_name), _amounts(best, result.cost_name)
    changes = {unit: before.get(unit, 0) - after.get(unit, 0) for unit in before | after}
    saved = [amount(change, unit) for unit, change in changes.items() if change > 0]
    added = [amount(-change, unit) for unit, change in changes.items() if change < 0]
    saving = f"saves {', '.join(saved) or 'nothing'}" + f", adds {', '.join(added)}" * bool(added)
    return f"after: {measures}; {saving}"


def _timing(measured: Measured) -> str:
    before = "" if measured.before is None else f"{amount(measured.before, 'cycle')} before, "
    after = amount(measured.after, "cycle") + " after" * bool(before)
    return f"measured on this processor: {before}{after}, with a noise of {measured.noise:g}"


def _amounts(listing: Listing, cost_name: str) -> dict[str, float]:
    size = listing.bytes - len(listing.padding)
    amounts: dict[str, float] = {"instruction": listing.instructions, "byte": size}
    if pooled := sum(len(each.data) for each in listing.pool.values()):
        amounts["constant byte"] = pooled
    return amounts | {"cycle": listing.cost} if cost_name == "speed" else amounts


def _measures(listing: Listing, cost_name: str) -> str:
    return ", ".join(amount(n, unit) for unit, n in _amounts(listing, cost_name).items())


def amount(number: float, unit: str) -> str:
    return f"{round(number, 2):g} {unit}{'s' * (number != 1)}"


def _value(value: int, width: int, lane: int) -> str:
    """A vector is shown by its lanes, the lowest first."""
    if width <= WIDEST_LANE or width % lane:
        return str(value) if width == 1 else f"{value:#0{width // 4 + 2}x}"
    parts = (value >> low & (1 << lane) - 1 for low in range(0, width, lane))
    return "{" + ", ".join(_value(part, lane, lane) for part in parts) + "}"


def _counterexample(result: Verified) -> list[str]:
    """The inputs that matter, then what was wanted beside what was got."""
    rows = [f"{name} = {_value(value, width, result.lane)}" for name, value, width in result.inputs]
    runs: list[tuple[int, bytearray]] = []
    for address, byte in result.memory.items():
        if not runs or address != runs[-1][0] + len(runs[-1][1]):
            runs.append((address, bytearray()))
        runs[-1][1].append(byte)
    rows += [f"the bytes from {start:#010x} on = {data.hex(' ')}" for start, data in runs]
    given = ["  starting from", *(f"    {row}" for row in rows)] if rows else ["  from any state"]
    return [*given, f"  {result.message}"]
