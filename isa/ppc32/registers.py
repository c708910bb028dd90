"""The registers, the fields of the condition register, and the two bits of XER that matter."""

from mcsynth.machine import Location, RegisterClass

GENERAL = tuple(Location(f"R{number}", 32) for number in range(32))
# First those that functions may clobber, last those that the ABI reserves.
PREFERRED = tuple(GENERAL[number] for number in (*range(3, 13), 0, *range(31, 12, -1), 2, 1))

CR = Location("CR", 32)
FIELDS = tuple(Location(f"CR{number}", 4, CR, low=28 - 4 * number) for number in range(8))

CA = Location("CA", 1, register_class=RegisterClass.FLAG)
# No modelled instruction sets it, but comparisons copy it.
SO = Location("SO", 1, register_class=RegisterClass.FLAG)

LR = Location("LR", 32, register_class=RegisterClass.HIDDEN)
