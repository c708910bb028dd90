"""What each instruction does, after Intel's manual. Importing a family declares its forms."""

from . import moves, arithmetic, logic, shifts, multiply, conditions, bits, flags, bmi  # noqa: I001
