"""The registers and the flags."""

from functools import partial

from mcsynth.machine import Cpu, Location, RegisterClass

CF, PF, AF, ZF, SF, OF, DF = (
    Location(f"{letter}F", 1, register_class=RegisterClass.FLAG) for letter in "CPAZSOD"
)
STATUS_FLAGS = (CF, PF, AF, ZF, SF, OF)
FLAG_BITS = {CF: 0, PF: 2, AF: 4, ZF: 6, SF: 7, DF: 10, OF: 11}

# Each stands for more state than it has bits: the x87 and MMX registers, and all the rest, such as
# MXCSR, the time-stamp counter and the system's registers.
X87, STATE = (Location(name, 64, register_class=RegisterClass.HIDDEN) for name in ("X87", "STATE"))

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
    """The register file at one word size. `of_width` leaves out the `high_bytes`.

    `by_name` has the general registers, `named_vectors` those that vector forms take, and `every`
    also those that only opaque instructions use.
    """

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

        count = 32 if word == 64 else 8
        vector = partial(Location, register_class=RegisterClass.VECTOR)
        self.vectors = tuple(vector(f"ZMM{number}", 512) for number in range(count))
        halves = [
            vector(letter + whole.name[1:], width, whole)
            for whole in self.vectors
            for letter, width in (("X", 128), ("Y", 256))
        ]
        for width in 128, 256:
            self.of_width[width] = tuple(x for x in halves if x.width == width)[: len(wholes)]
        self.masks = tuple(
            Location(f"K{number}", 64, register_class=RegisterClass.MASK) for number in range(8)
        )
        self.segments = tuple(
            Location(name, word, register_class=RegisterClass.HIDDEN) for name in ("FS", "GS")
        )
        self.vector_parts = tuple(halves)
        self.named_vectors = {at.name: at for at in self.of_width[128] + self.of_width[256]}
        self.opaque = (*self.vectors, *self.masks, *self.segments, X87, STATE)
        self.every = self.by_name | {at.name: at for at in (*self.opaque, *halves)}

    def named(self, names: str) -> tuple[Location, ...]:
        return tuple(self.every[name] for name in names.split())


def needs_rex(register: Location) -> bool:
    """Whether naming a register takes the prefix that puts AH, CH, DH and BH out of reach."""
    return register.name in NAMES[register.width][4 if register.width == 8 else 8 :]


def accumulator(cpu: Cpu, width: int) -> Location:
    return cpu.isa.by_name[NAMES[width][0]]


def extension(cpu: Cpu, width: int) -> Location:
    """Where the upper half of a double-width accumulator is."""
    return cpu.isa.by_name["AH" if width == 8 else NAMES[width][2]]


def frame_pointer(cpu: Cpu) -> Location:
    return cpu.isa.by_name[NAMES[cpu.isa.word][5]]
