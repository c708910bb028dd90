"""Which instruction of a text a jump names: by a label, or in a listing by its address."""

import re

from mcsynth.errors import InputError

from .listing import Row

_NUMBERED = re.compile(r"(\d+)([fb])")
_LISTED = re.compile(r"(?:0x|loc(?:ret)?_)?([0-9a-f]+)\s*(<.*>)?", re.I)


class Labels:
    def __init__(self) -> None:
        self._count = 0
        self._named: dict[str, list[int]] = {}
        self._addresses: dict[int, int] = {}

    def note(self, row: Row, names: list[str], is_instruction: bool) -> None:
        """Each statement in turn."""
        if row.address is not None:
            self._addresses[row.address] = self._count
            if row.data:
                self._addresses[row.address + len(row.data)] = self._count + 1
            else:  # a numbered label looks like an address
                names = [*names, f"{row.address:x}"]
        for name in names:
            self._named.setdefault(name, []).append(self._count)
        self._count += is_instruction

    def resolve(self, target: str, index: int, row: Row) -> int | str:
        """The index that the jump at `index` leads to, or else the target as an expression."""
        if row.mentions:
            return row.mentions[0].target.removesuffix("-0x4")
        if (numbered := _NUMBERED.fullmatch(target)) and not row.data:
            places = self._named.get(numbered[1], [])
            if numbered[2] == "f":
                return min((place for place in places if place > index), default=target)
            return max((place for place in places if place <= index), default=target)
        if target in self._named and not target[0].isdigit():
            if len(set(self._named[target])) > 1:
                raise InputError(f"the label {target} is defined twice")
            return self._named[target][0]
        listed = _LISTED.fullmatch(target)
        if listed and (listed[2] or row.address is not None):
            address = int(listed[1], 16)
            if address not in self._addresses and (
                min(self._addresses, default=address) < address < max(self._addresses)
            ):
                raise InputError("it lands where the listing shows no instruction")
            return self._addresses.get(address, hex(address))
        return target
