"""The fuzzer's entry points, on seeds whose tokens are dropped, repeated and exchanged."""

import re

import pytest
from fuzz import SEEDS, debug_information, object_file, whole_functions

SLOW = debug_information, object_file, whole_functions
TOKEN = re.compile(rb"[\w#']+|.", re.DOTALL)


@pytest.mark.cases(100)
@pytest.mark.parametrize("entry", [each for each in SEEDS if each not in SLOW])
def test_damaged_input_is_read_or_refused(entry, random, tally):
    entry(_damaged(entry, random))


@pytest.mark.cases(10)
@pytest.mark.parametrize("entry", SLOW)
def test_a_damaged_file_is_read_or_refused(entry, random, tally):
    entry(_damaged(entry, random))


def _damaged(entry, random):
    tokens = _tokens(random.choice(SEEDS[entry]))
    for _ in range(random.randint(1, 3)):
        at, donor = random.randrange(len(tokens) + 1), _tokens(random.choice(SEEDS[entry]))
        new = random.choices([*donor, random.randbytes(1)], k=random.choice((0, 1, 1)))
        tokens[at : at + random.choice((0, 1, 1))] = new
    return b"".join(tokens)


def _tokens(seed):
    return TOKEN.findall(re.sub(rb"(?m)^;.*\n", b"", seed))
