"""Which instruction of a text a jump names: by a label, or in a listing by its address."""

import re
from bisect import bisect_right

from ...errors import InputError
from .listing import ListingRow

_NUMBERED = re.compile(r"(\d+|@)([fb])", re.I)  # MASM's @F leads to the next @@
_LISTED = re.compile(r"(?:0x|loc(?:ret)?_|LAB_)?([0-9a-f]+)\s*(<.*>)?", re.I)


def listed_address(target: str) -> int | None:
    """The address that a disassembler's text for a jump's target gives."""
    listed = _LISTED.fullmatch(target)
    return int(listed[1], 16) if listed else None


class Labels:
    def __init__(self) -> None:
        self._named: dict[str, list[int]] = {}
        self._by_lower_case: dict[str, str] = {}
        self._by_index: dict[int, list[str]] = {}
        self._addresses: dict[int, int] = {}

    def name(self, names: list[str], index: int) -> None:
        self._by_index.setdefault(index, []).extend(names)
        for name in names:
            self._named.setdefault("@" if name == "@@" else name, []).append(index)
            self._by_lower_case[name.lower()] = name

    def names_at(self, index: int) -> list[str]:
        return self._by_index.get(index, [])

    def place(self, row: ListingRow, index: int) -> None:
        if row.address is not None:
            self._addresses[row.address] = index
            if row.data:
                self._addresses[row.address + len(row.data)] = index + 1

    def resolve(self, target: str, index: int, row: ListingRow) -> int | str:
        """The index that the jump at `index` leads to, or else the target as an expression."""
        if (numbered := _NUMBERED.fullmatch(target)) and row.address is None:
            places = self._named.get(numbered[1], [])
            wanted = bisect_right(places, index) - (numbered[2].lower() == "b")
            if not 0 <= wanted < len(places):
                raise InputError(f"there is no label {numbered[1]} in that direction")
            return places[wanted]
        if target in self._named and not target[0].isdigit():
            if len(set(self._named[target])) > 1:
                raise InputError(f"the label {target} is defined twice")
            return self._named[target][0]
        if (meant := self._by_lower_case.get(target.lower(), target)) != target:
            raise InputError(f"there is no label {target}; did you mean {meant}?")
        address = listed_address(target)
        if address is None or (row.address is None and "<" not in target):
            return target
        if row.address is None:
            raise InputError("its target is an address; list the instructions' addresses too")
        if address not in self._addresses and (
            next(iter(self._addresses)) < address < next(reversed(self._addresses))
        ):
            raise InputError("it lands where the listing shows no instruction")
        return self._addresses.get(address, hex(address))
