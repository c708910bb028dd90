"""Compiling all kernels ahead of their first use."""

from ..budget import Budget
from ..machine.isa import find_isa, targets
from ..proof import exhaustive as all_inputs
from ..search import bounds
from ..search import enumerate as enumeration


def warm_up(isa: str | None = None) -> bool:
    """Compile the kernels for one target, or for all; whether they could be kept for later runs."""
    chosen = [*map(find_isa, [isa] if isa else targets())]
    kernels = [each.kernel_for(target) for target in chosen for each in (enumeration, bounds)]
    kernels += [target.backend().kernel for target in chosen if target.backend]
    return all(
        each.is_ready(Budget()) and each.is_cached() for each in (*kernels, all_inputs.KERNEL)
    )
