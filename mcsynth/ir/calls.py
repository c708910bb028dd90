"""What a function owes its callers, and what it may expect of its callees."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..machine import Convention, Instruction, Location, Operand, RegisterClass
from ..machine.liveness import Live

# Compilers too know by name which functions return twice, or are called by rules of their own.
IRREGULAR_CALLEE = re.compile(
    r"\w*setjmp\w*|_*(savectx|vfork|(get|swap)context|mcount|fentry__|tls_get_addr|morestack)"
    r"|_ITM_beginTransaction"
)


@dataclass(frozen=True)
class Signature:
    """What a call reads and writes, beside memory. It keeps every register that is not listed."""

    arguments: tuple[Location, ...]  # whole registers, or their parts
    stack_bytes: int | None  # of arguments, which the callee may also overwrite; None if not known
    clobbered: tuple[Location, ...]  # the caller cannot count on their old values
    maybe_clobbered: tuple[Location, ...] = ()  # the caller may know that the callee keeps these
    pops: int | None = 0  # bytes of arguments that the callee removes; None if not known

    @staticmethod
    def unknown(convention: Convention) -> Signature:
        """Return the signature of a callee of which nothing is known.

        It may take arguments in any general register, as under `regparm`. A caller that can see
        it may know that it keeps the other registers.
        """
        general = (at for at in convention.clobbered if at.register_class is RegisterClass.GENERAL)
        changed = dict.fromkeys((*convention.arguments, *general))
        arguments = tuple(at for at in changed if at is not convention.link_register)
        clobbered = tuple(at for at in convention.clobbered if at in changed or at.width == 1)
        others = tuple(at for at in convention.clobbered if at not in clobbered)
        pops = None if convention.callee_may_pop else 0
        return Signature(arguments, None, clobbered, others, pops)


@dataclass(frozen=True, eq=False)
class Contract:
    """`live_out` is all that matters at a return: the results, and what the function preserves."""

    convention: Convention
    live_out: Live
    signatures: Mapping[Operand, Signature] = field(default_factory=dict)  # by a call's operand
    default_signature: Signature | None = None  # of all other calls
    # For a snippet whose stack no pointer reaches: the bytes there that matter when it ends, by
    # their offsets from the entry's stack pointer. With None its stack is memory like any other.
    live_frame: Collection[int] | None = None
    # Whether every store stays, and every load from outside a private frame, in the same order.
    keeps_accesses: bool = False
    # If so, a stack argument that it reads may not have been passed. None if that is not known.
    is_variadic: bool | None = False

    @staticmethod
    def without_pops(convention: Convention) -> Contract:
        """Return a contract that says only that no callee removes its arguments."""
        return Contract(convention, {}, {}, replace(Signature.unknown(convention), pops=0))

    def signature(self, call: Instruction) -> Signature:
        """Return the signature of a call or a tail call."""
        return self.signatures.get(call.operands[0], self._default)

    @cached_property
    def _default(self) -> Signature:
        return self.default_signature or Signature.unknown(self.convention)
