"""The rounds of AES. Their steps are unknown functions, whose values follow FIPS 197."""

from functools import cache, partial, reduce
from operator import xor

from mcsynth.term import Term, zext
from mcsynth.term.functions import UnknownFunction

from ..families import BLOCK, Lanes, blockwise, lanewise


def _product(a: int, b: int) -> int:
    """Multiply in the field of 256 elements."""
    return a and (b * (a & 1)) ^ _product(a >> 1, b << 1 ^ 0x11B * (b >> 7))


@cache
def _box(inverse: bool) -> bytes:
    if inverse:
        return bytes(map(_box(False).index, range(256)))
    box, powers = bytearray([0x63] * 256), [1]
    while len(powers) < 255:
        powers.append(_product(3, powers[-1]))
    for exponent, power in enumerate(powers):
        doubled = powers[-exponent] * 0x101
        box[power] ^= reduce(xor, (doubled >> 8 - turn for turn in range(5))) & 0xFF
    return bytes(box)


def _substituted(inverse: bool, state: int) -> int:
    """Apply ShiftRows and SubBytes, or their inverses."""
    old, step = state.to_bytes(16, "little"), 13 if inverse else 5
    return int.from_bytes([_box(inverse)[old[n * step % 16]] for n in range(16)], "little")


def _mixed(factors: tuple[int, ...], state: int) -> int:
    old = state.to_bytes(16, "little")
    columns = ([old[n & 12 | n + row & 3] for row in range(4)] for n in range(16))
    return int.from_bytes([reduce(xor, map(_product, factors, x)) for x in columns], "little")


def _substituted_word(word: int) -> int:
    return int.from_bytes(word.to_bytes(4).translate(_box(False)))


_SUBSTITUTE = UnknownFunction("aes-substitute", (BLOCK,), BLOCK, partial(_substituted, False))
_UNSUBSTITUTE = UnknownFunction("aes-unsubstitute", (BLOCK,), BLOCK, partial(_substituted, True))
_MIX = UnknownFunction("aes-mix", (BLOCK,), BLOCK, partial(_mixed, (2, 3, 1, 1)))
_UNMIX = UnknownFunction("aes-unmix", (BLOCK,), BLOCK, partial(_mixed, (14, 11, 13, 9)))
_SUBSTITUTE_WORD = UnknownFunction("aes-substitute-word", (32,), 32, _substituted_word)

lanewise({"aesenc": BLOCK})(lambda state, key: _MIX(_SUBSTITUTE(state)) ^ key)
lanewise({"aesenclast": BLOCK})(lambda state, key: _SUBSTITUTE(state) ^ key)
lanewise({"aesdec": BLOCK})(lambda state, key: _UNMIX(_UNSUBSTITUTE(state)) ^ key)
lanewise({"aesdeclast": BLOCK})(lambda state, key: _UNSUBSTITUTE(state) ^ key)
lanewise({"aesimc": BLOCK}, sources=1)(_UNMIX)


@blockwise({"aeskeygenassist": 32})
def aeskeygenassist(words: Lanes, constant: Term) -> Lanes:
    substituted = map(_SUBSTITUTE_WORD, words[1::2])
    return [y for x in substituted for y in (x, (x >> 8 | x << 24) ^ zext(constant, 32))]
