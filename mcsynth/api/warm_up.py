"""Compiling all kernels ahead of their first use."""

from ..budget import Budget
from ..machine.isa import find_isa, targets
from ..proof import exhaustive as all_inputs
from ..search import exhaustive
from ..search.complete import floor


def warm_up(isa: str | None = None) -> None:
    """Compile the kernels for one target, or for all. Those that are cached take no time."""
    for target in map(find_isa, [isa] if isa else targets()):
        exhaustive.kernel_for(target).is_ready(Budget())
        floor.kernel_for(target).is_ready(Budget())
    all_inputs.KERNEL.is_ready(Budget())
