"""`opt` on a function that has a spec, so that the whole search applies to it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..ir import Block, Contract, Function, function_of
from ..machine import Instruction, Program, Snippet
from ..machine.jumps import popped_bytes
from ..opt.passes import optimize_function, room_for_spills, simple_form
from ..parallel import Executor
from ..search import Settings
from ..spec import Spec
from ..term import TRUE
from ..unit.writer import has_frame
from .code import GivenCode
from .context import precondition
from .functions import deadline_of, given_listing, is_unnamed, linkable
from .given import listing_of
from .options import checked_cost, since, time_left
from .replacement import Proposal, Settled, WorkOrder, add_candidates, prepare, settle
from .results import Listing, Optimized
from .searching import padded, price, search_fields

# Of what is left of a time-out.
_SHARE_OF_BLOCKS, _SHARE_OF_PASSES, _SHARE_OF_SEARCH = 0.25, 0.3, 0.9


class _Start(NamedTuple):
    spec: Spec
    listing: Listing
    mark: Program  # the landing mark, if the function opens with one
    settled: Settled


def optimize_simple(
    order: WorkOrder, name: str, given: GivenCode | None, start: float
) -> Optimized | None:
    """Return None if even after the passes the function calls, loops or has opaque instructions."""
    options, proposal = order.options, prepare(order, name)
    if proposal.kept or proposal.error:
        return None
    old, timeout = order.unit.definition(name), options.get("timeout")
    if any(block.landing_pad is not None for block in old.function.blocks.values()):
        return None
    measure = order.measure
    original = listing_of(given, order.cost, options.get("cpu")) if given else None
    before = since(start)
    first = next(_starts(order, name, original, start), None)
    if not first:
        return None
    search_options = options | {"pad": False, "timeout": time_left(timeout, start)}
    if seconds := search_options.get("timeout"):
        # Writing and validating an answer takes about as long as it took for the start.
        spare = max(seconds / 2, seconds - 2 * (since(start) - before))
        search_options["timeout"] = min(seconds * _SHARE_OF_SEARCH, spare)
    fields = search_fields(first.spec, order.cost, search_options, first.listing)
    answers, timings = [], []
    for answer in fields["answers"]:
        function = _function(answer, first.mark)
        is_start = answer is first.listing
        settled = first.settled if is_start else _settled(order, name, function, start)
        if isinstance(settled, str):
            fields |= {"message": settled, "optimal": False}
        else:
            answers.append(_finished(order, name, answer, function, settled))
            timings.append(settled.timings.get(name))
    if fields["answers"] and not answers:
        if options.get("max_bytes") is None and options.get("max_cost") is None:
            function = _function(first.listing, first.mark)
            answers = [_finished(order, name, first.listing, function, first.settled)]
        else:
            fields["status"] = "undecided"
    if timed := [*timings, first.settled.timings.get(name)][0]:  # beside the input itself
        is_of_input = first.listing is original
        fields["measured"] = timed.measured or (fields["measured"] if is_of_input else None)
    if not original:  # its cost must leave out a return, as the answers' does
        whole = given_listing(order, name)
        original = replace(whole, cost=whole.cost - (measure.name in ("length", "size")))
    elif answers and first.listing.code.relocations and answers[0].program == _program(order, name):
        original = replace(original, code=answers[0].code)  # constants have other names
    fields |= {"answers": tuple(answers), "original": original, "assumed": proposal.assumed}
    return Optimized(order.source.title, **fields)


def _program(order: WorkOrder, name: str) -> Program | None:
    _, function = order.unit.definition(name).function.without_landing_mark()
    form = simple_form(function, order.contract(name)[0])
    return form and form[1]


def _starts(
    order: WorkOrder, name: str, original: Listing | None, start: float
) -> Iterator[_Start]:
    """Yield validated code for the search to start from: that of the passes, then the input."""
    old, (contract, _) = order.unit.definition(name), order.contract(name)
    isa, options = old.function.isa, order.options
    settings = _settings_for_blocks(order, old.function, contract, start)
    for function in (
        *optimize_function(old.function, contract, order.measure, settings, searches_whole=False),
        old.function,
    ):
        mark, bare = function.without_landing_mark()
        if not (form := simple_form(bare, contract, room_for_spills(bare), order.features)):
            return
        spec, program = form
        if (pre := precondition(isa, options)) is not TRUE:
            spec = spec.assuming(pre)
        snippet = Snippet(program, True, pops=popped_bytes(bare.returns[0]), lands=bool(mark))
        code = GivenCode(name, isa, snippet, "" if is_unnamed(order, name) else name)
        listing = listing_of(code, order.cost, options.get("cpu"))
        if function is old.function and original and not original.code.relocations:
            listing = original
        elif function is not old.function:
            if original and not price(listing) < price(original):
                continue
            function = _function(listing, mark)
        settled = _settled(order, name, function, start, _SHARE_OF_PASSES)
        if not isinstance(settled, str):
            yield _Start(spec, listing, mark, settled)


def _settings_for_blocks(
    order: WorkOrder, function: Function, contract: Contract, start: float
) -> Settings | None:
    """The search of a whole function gains from a start whose small branches are gone."""
    timeout = time_left(order.options.get("timeout"), start)
    if (
        len(function.blocks) == 1
        or timeout == 0
        or not simple_form(function.without_landing_mark()[1], contract)
    ):
        return None
    seconds = timeout and timeout * _SHARE_OF_BLOCKS
    settings = Settings(
        checked_cost(order.cost), order.options.get("cpu"), order.features, timeout=seconds
    )
    return replace(settings, work_after_answer=settings.work_after_answer * _SHARE_OF_BLOCKS)


def _function(listing: Listing, mark: Program) -> Function:
    """Return the blocks of a listing, with each return where it stands."""
    isa, snippet = listing.isa, listing.snippet
    assert isa.branching
    leave: Instruction = isa.branching.returning(listing.pops)
    code = (leave if at in snippet.early_returns else x for at, x in enumerate(snippet.program))
    function = function_of(isa, (*mark, *code, leave)).with_blocks({})
    return function.with_blocks(
        {at: Block(x.body, x.successors, x.terminator) for at, x in function.blocks.items()}
    )


def _settled(
    order: WorkOrder, name: str, function: Function, start: float, share: float = 1
) -> Settled | str:
    """Return the validated text of one function, or why there is none."""
    proposal = Proposal(must_gain=False)
    add_candidates(order, name, proposal, [function])
    deadline = deadline_of(order.options.get("timeout"), start, share)
    settled = settle(order, {name: proposal}, Executor(), deadline)
    return settled if settled and proposal.candidates else proposal.message


def _finished(
    order: WorkOrder, name: str, answer: Listing, function: Function, settled: Settled
) -> Listing:
    """Pasted code gets directives only if it needs them."""
    unit, size = order.unit, order.options.get("max_bytes")
    if size is not None and order.options.get("pad"):
        return padded(answer, size)
    is_bare = not has_frame(function) and not unit.definition(name).function.constants
    if unit.names.is_from_paste and is_bare:
        return answer
    return linkable(answer, order, name, settled)
