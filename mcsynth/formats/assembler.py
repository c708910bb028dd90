"""Calling Keystone.

None of its options is ever set: that makes every engine read 10 as hex. It gets one instruction
at a time and never a user's text, so it reads no files.
"""

from functools import cache, lru_cache
from typing import Any

from ..errors import InputError


@lru_cache(1 << 16)
def assemble(architecture: str, modes: tuple[str, ...], text: str) -> bytes:
    import keystone

    try:
        data, _ = _engine(architecture, modes).asm(text, as_bytes=True)
    except keystone.KsError as error:
        raise InputError(f"Keystone says: {error}") from None
    if not data:
        raise InputError("Keystone gives no bytes")
    return bytes(data)


@cache
def _engine(architecture: str, modes: tuple[str, ...]) -> Any:
    import keystone

    mode = sum(getattr(keystone, f"KS_MODE_{name}") for name in modes)
    return keystone.Ks(getattr(keystone, f"KS_ARCH_{architecture}"), mode)
