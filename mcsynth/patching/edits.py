"""What a patch did to a program, for its report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ListedInstruction:
    address: int
    hex: str
    asm: str


@dataclass(frozen=True)
class PatchEdit:
    """One stretch of the old code: what it was, what it is, and what it leads to."""

    address: int
    symbol: str
    sites: tuple[int, ...]
    in_place: bool
    old: tuple[ListedInstruction, ...]
    new: tuple[ListedInstruction, ...]
    added: tuple[ListedInstruction, ...]  # in the new segment
    changes: tuple[str, ...]  # the registers and flags that the patch sets, and memory
    scratch: tuple[str, ...]  # those that it was free to clobber
    cautions: tuple[str, ...]
