"""Numbers and pointers as the tables for unwinding encode them."""

from ..errors import InputError
from ..machine import Isa
from .sections import Section

OMITTED, INDIRECT = 0xFF, 0x80
_FORMAT, _SIGNED, _BASE, _FROM_PLACE = 0x07, 0x08, 0x70, 0x10
_SIZES = {2: 2, 3: 4, 4: 8}


def leb128(number: int, signed: bool = True) -> bytes:
    """Encode a number. A signed one that is not negative reads the same as an unsigned one."""
    size = ((~number if number < 0 else number).bit_length() + signed + 6) // 7 or 1
    return bytes(number >> 7 * at & 0x7F | 0x80 * (at < size - 1) for at in range(size))


def encoded_size(encoding: int, word: int) -> int:
    """Return the bytes in a number of an encoding other than LEB128."""
    return _SIZES.get(encoding & _FORMAT, word // 8)


def is_relative(encoding: int) -> bool:
    return encoding & _BASE == _FROM_PLACE


class Cursor:
    def __init__(self, isa: Isa, section: Section, position: int = 0) -> None:
        self.isa, self.section, self.position = isa, section, position
        self._data = section.data

    def damaged(self) -> InputError:
        return InputError(f"its {self.section.name} is damaged near offset {self.position:#x}")

    def take(self, size: int) -> bytes:
        if not 0 <= self.position <= self.position + size <= len(self._data):
            raise self.damaged()
        self.position += size
        return self._data[self.position - size : self.position]

    def fixed(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), self.isa.byte_order, signed=signed)

    def text(self) -> bytes:
        end = self._data.find(0, self.position)
        return self.take(end - self.position) + self.take(1)[:0]

    def varying(self, signed: bool = False) -> int:
        """Read a number in LEB128."""
        number = 0
        for shift in range(0, 140, 7):
            [byte] = self.take(1)
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number - (0x80 << shift) * (signed and byte >= 0x40)
        raise self.damaged()

    def number(self, encoding: int) -> int:
        form, signed = encoding & _FORMAT, bool(encoding & _SIGNED)
        if form > max(_SIZES):
            raise self.damaged()
        if form == 1:
            return self.varying(signed)
        return self.fixed(encoded_size(encoding, self.isa.word), signed)

    def pointer(self, encoding: int) -> int:
        """Read a pointer. Zero stays zero, even in a relative encoding."""
        place, number = self.section.address + self.position, self.number(encoding)
        if encoding & _BASE not in (0, _FROM_PLACE):
            raise InputError(f"its {self.section.name} has pointers of unknown kind {encoding:#x}")
        return (number + place * bool(number and encoding & _BASE)) % (1 << self.isa.word)
