"""The processor as the judge: programs run as before with all that is dead scrambled."""

import os
import subprocess
from itertools import pairwise

import numpy as np
import pytest
from mcsynth.isa.x86 import FLAG_BITS
from program.building import MODES, SOURCES, Built, tool


def plan_for(analysis):
    """As scramble.c reads it."""
    isa = analysis.binary.isa
    plan = np.zeros((analysis.binary.sections[-1].end, 3), np.uint16)
    for site in analysis.sites(1000):
        addresses = [site.address + offset for offset in site.window.offsets]
        for address in addresses:
            live = analysis.live_before(address)
            plan[address, :2] = [
                sum(1 << number for number, at in enumerate(isa.flow().numbered) if at not in live),
                sum(1 << bit for flag, bit in FLAG_BITS.items() if flag not in live),
            ]
        for previous, address in pairwise(addresses[:-1]):
            plan[address, 2] = address - previous
    return plan


def run_scrambled(folder, isa, plan, *command):
    plan.tofile(folder / "plan")
    tool("gcc", MODES[isa], "-shared", "-fPIC", SOURCES / "scramble.c", "-o", folder / "scramble")
    variables = os.environ | {"LD_PRELOAD": str(folder / "scramble"), "PLAN": str(folder / "plan")}
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("isa", MODES)
@pytest.mark.parametrize("build", ["gcc -O2", "clang -Os", "gcc -O0"])
def test_nothing_dead_matters_and_no_window_is_entered(tmp_path, isa, build):
    program = tmp_path / "switches"
    tool(*build.split(), MODES[isa], "-s", "-fPIE", "-pie", SOURCES / "switches.c", "-o", program)
    plan = plan_for(Built(program).analysis)
    assert np.count_nonzero(plan, axis=0).min() > 20
    assert run_scrambled(tmp_path, isa, plan, program).stdout == tool(program)
    plan[plan[:, 0] > 0, 0] |= 1  # a wrong plan must show
    assert run_scrambled(tmp_path, isa, plan, program).stdout != tool(program)
