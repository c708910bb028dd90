"""MCSYNTH_ROUNDS=100 runs a hundred times the cases, and MCSYNTH_SEED=7 draws others."""

import os
from random import Random

import pytest


@pytest.fixture
def draws(request):
    """A generator for each case, so that one case does not depend on how another went."""
    rounds, seed = float(os.getenv("MCSYNTH_ROUNDS", "1")), os.getenv("MCSYNTH_SEED", "0")

    def generators(count):
        numbers = range(max(count, round(count * rounds)))
        return (Random(f"{request.node.name} {seed} {number}") for number in numbers)

    return generators
