"""Reading the rule packs that a user names."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import InputError
from ..files import reporting
from ..machine import Isa
from .sources import Source

if TYPE_CHECKING:
    from ..opt.rules.pack import Pack

PackFile = Source | os.PathLike[str] | str
PackFiles = PackFile | Sequence[PackFile]


def load_pack(file: PackFile) -> Pack:
    from ..opt.rules.pack import MOST_BYTES, read_pack

    source = file if isinstance(file, Source) else Source(os.fspath(file))
    if source.data is not None:
        return read_pack(source.data, source.name)
    with reporting("read", source.name), open(source.name, "rb") as stream:
        data = stream.read(MOST_BYTES + 1)
    return read_pack(data, source.name)


def packs_for(isa: Isa, files: PackFiles | None) -> tuple[bytes, ...]:
    """Return the contents of some packs, for `Settings.packs`."""
    found = []
    for file in [files] if isinstance(files, Source | os.PathLike | str) else files or ():
        if (pack := load_pack(file)).isa is not isa:
            name = file.name if isinstance(file, Source) else os.fspath(file)
            raise InputError(f"its rules are for {pack.isa}, and the code is for {isa}", name)
        found.append(bytes(pack))
    return tuple(found)
