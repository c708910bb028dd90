"""Which target some code is for, where nothing names it."""

from collections.abc import Callable
from contextlib import suppress

from ..errors import InputError
from ..machine import DEFAULT_ISA, Code, Isa, find_isa, targets

_TELLING = 4  # bytes


def likely_targets(contents: list[str | Code], fits: Callable[[Isa], object]) -> list[Isa]:
    """Return the targets that fit the options, narrowed to those that the contents show."""
    known = [*map(find_isa, sorted(targets(), key=lambda name: (name != DEFAULT_ISA, name)))]
    shown = [*{isa: 0 for each in contents for isa in known if _shows(each, isa)}]
    errors = {}
    for isa in known:
        try:
            fits(isa)
        except InputError as error:
            errors[isa] = error
    fitting = [isa for isa in known if isa not in errors]
    if not fitting:
        raise errors[(shown or known)[0]]
    return [isa for isa in shown if isa in fitting] or fitting


def _shows(content: str | Code, isa: Isa) -> bool:
    """Whether code shows a target. Bytes do so only by a landing mark or a long return."""
    if isinstance(content, str):
        return isa.codec.recognizes(content)
    opening, ending = isa.toolchain.landing_bytes, isa.toolchain.return_bytes
    opens = len(opening) >= _TELLING and content.data.startswith(opening)
    return opens or (len(ending) >= _TELLING and content.data.endswith(ending))


def doubt_of_target(code: Code, isa: Isa, others: list[Isa]) -> str:
    """Return a remark if another target reads the bytes as fewer instructions."""
    for other in others:
        with suppress(InputError):
            if len(other.codec.decode(code).program) < len(isa.codec.decode(code).program):
                return f"the bytes are {isa.name} code; --isa {other.name} reads them otherwise"
    return ""
