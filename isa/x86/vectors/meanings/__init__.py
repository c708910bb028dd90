"""What each vector instruction does, after Intel's manual. Importing a family declares it."""

from . import moves, logic, arithmetic, shifts, shuffles, products, aes, floats, conversions  # noqa: I001
