"""The general-purpose registers and the flags."""

from mcsynth.machine import Cpu, Location

CF, PF, AF, ZF, SF, OF = (Location(f"{letter}F", 1) for letter in "CPAZSO")
DF = Location("DF", 1)
STATUS_FLAGS = (CF, PF, AF, ZF, SF, OF)

_LEGACY = ("AX", "CX", "DX", "BX", "SP", "BP", "SI", "DI")
_ADDED = tuple(f"R{number}" for number in range(8, 16))

# By width, in the order of their numbers.
NAMES = {
    64: [f"R{name}" for name in _LEGACY] + [*_ADDED],
    32: [f"E{name}" for name in _LEGACY] + [f"{name}D" for name in _ADDED],
    16: [*_LEGACY] + [f"{name}W" for name in _ADDED],
    8: [f"{name.removesuffix('X')}L" for name in _LEGACY] + [f"{name}B" for name in _ADDED],
}
HIGH_BYTES = ("AH", "CH", "DH", "BH")

# First those that need no prefix and that functions may clobber, last those of the stack.
_PREFERENCE = {
    32: (0, 1, 2, 3, 6, 7, 5, 4),
    64: (0, 1, 2, 6, 7, 8, 9, 10, 11, 3, 14, 15, 12, 13, 5, 4),
}


class Registers:
    """The register file at one word size. `of_width` leaves out the `high_bytes`."""

    def __init__(self, word: int) -> None:
        self.word = word
        wholes = {number: Location(NAMES[word][number], word) for number in _PREFERENCE[word]}
        self.of_width = {word: tuple(wholes.values())}
        for width in (width for width in NAMES if width < word):
            self.of_width[width] = tuple(
                Location(NAMES[width][number], width, whole, clears_parent=width == 32)
                for number, whole in wholes.items()
                if word == 64 or width > 8 or number < 4
            )
        self.high_bytes = tuple(
            Location(name, 8, wholes[number], low=8) for number, name in enumerate(HIGH_BYTES)
        )
        every = sum(self.of_width.values(), ()) + self.high_bytes
        self.parts = every[len(wholes) :]
        self.by_name = {location.name: location for location in every}
        self.stack_pointer = wholes[4]


def needs_rex(register: Location) -> bool:
    """Whether naming it takes the prefix that puts AH, CH, DH and BH out of reach."""
    return register.name in NAMES[register.width][4 if register.width == 8 else 8 :]


def accumulator(cpu: Cpu, width: int) -> Location:
    return cpu.isa.by_name[NAMES[width][0]]


def extension(cpu: Cpu, width: int) -> Location:
    """Where the upper half of a double-width accumulator is."""
    return cpu.isa.by_name["AH" if width == 8 else NAMES[width][2]]


def frame_pointer(cpu: Cpu) -> Location:
    return cpu.isa.by_name[NAMES[cpu.isa.word][5]]
