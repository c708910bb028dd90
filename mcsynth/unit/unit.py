"""An object or assembly file, and the functions in it."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count

from ..errors import InputError, unknown_name
from ..formats.assembly.lines import read_lines, saved_text
from ..formats.binary import is_binary, load_binary
from ..formats.image import Binary
from ..formats.linking import Symbol
from ..formats.system_assembler import Refusal, assemble
from ..formats.unwind import Frame
from ..machine import ORIGIN, Isa, find_isa, targets
from ..machine.jumps import target_address
from ..machine.linkage import IMAGE, Irregular, Transcript
from .decoding import Decoded, Refused, decode
from .definition import Definition
from .loader import Loader
from .names import Names
from .text import AssemblyText, encoded, marked

_COLD = re.compile(r"(.+)\.cold(\.\d+)?")
_SAMPLE = 100_000  # characters that are enough to tell the target
MOST_FUNCTION_BYTES = 1 << 20


class Unit:
    """Each function is loaded when it is first asked for."""

    def __init__(self, name: str, elf: bytes, binary: Binary, text: AssemblyText | None) -> None:
        if binary.kind != "object" or not binary.isa.linkage:
            kind = "linked programs" if binary.isa.linkage else binary.isa.name
            raise InputError(f"whole functions are not loaded from {kind}", name)
        self.name, self.elf, self.binary, self.text, self.isa = name, elf, binary, text, binary.isa
        self.names = Names(binary, text)
        self._frames: dict[int, Frame] = {}
        for frame in sorted(binary.frames, key=lambda each: each.section.name):
            self._frames |= {frame.address: frame} if frame.size else {}  # .eh_frame comes last
        self._frame_starts = sorted(self._frames)
        self.unconverted: Mapping[str, InputError] = {}  # functions that a paste could not give
        self.has_unseen_callers = False  # that were compiled with it, and may know its registers
        self._loaders: dict[str, Loader] = {}
        self._definitions: dict[str, Definition] = {}
        self._starts: dict[int, list[Symbol]] = {}
        for each in self.names.symbols:
            if self.names.is_code(each) and (each.is_function or not each.is_local):
                self._starts.setdefault(each.address, []).append(each)
        self.cold_parts = {
            parent.name: first
            for first, *_ in self._starts.values()
            if (parent := self._parent(first))
        }
        cold = set(self.cold_parts.values())
        firsts = (first for first, *_ in self._starts.values() if first not in cold)
        self.functions = {
            each.name: each for each in firsts if self._span(each) and not self._is_thunk(each)
        }

    @cached_property
    def exception_tables(self) -> Counter[int]:
        """Return how many functions use the exception table at each address."""
        return Counter(each.exceptions.address for each in self._frames.values() if each.exceptions)

    @cached_property
    def unused_prefix(self) -> str:
        """Return a start for new labels that no label of the file has."""
        prefixes = (f".Lopt{'x' * repeats}_" for repeats in count())
        return next(
            x for x in prefixes if not any(name.startswith(x) for name in self.names.by_name)
        )

    def _is_thunk(self, symbol: Symbol) -> bool:
        """Whether a function is the compiler's, and only part of a sequence in other functions."""
        is_helper = symbol.visibility == "hidden" and "." in symbol.name
        return is_helper and self.binary.is_thunk(symbol.address)

    def _parent(self, symbol: Symbol) -> Symbol | None:
        """Return the function whose cold part this is. LLVM names whole functions like that too."""
        found, frame = _COLD.fullmatch(symbol.name), self._frames.get(symbol.address)
        if not found or not symbol.is_local or found[1] not in self.names.by_name:
            return None
        entry = self.isa.convention().return_bytes(self.isa.word)
        if found[2] and not (frame and frame.rows(self.isa)[0].height != entry):
            return None
        return self._starts.get(self.names.by_name[found[1]].address, [None])[0]

    def _span(self, symbol: Symbol) -> range:
        """Handwritten code seldom gives sizes; there a function runs to the next."""
        assert symbol.section is not None
        start, end = symbol.address, self.binary.numbered[symbol.section].end
        if size := max(each.size for each in self._starts[start]):
            return range(start, min(start + size, end))
        if frame := self._frames.get(start):
            return range(start, min(start + frame.size, end))
        return range(start, min((at for at in self._starts if start < at < end), default=end))

    def parts(self, name: str) -> tuple[range, ...]:
        symbols = self.functions[name], self.cold_parts.get(name)
        return tuple(self._span(each) for each in symbols if each)

    def canonical(self, name: str) -> str:
        """Return the key of `functions` for any name of a function."""
        known = self.names.by_name.get(name)
        first = self._starts.get(known.address, [known])[0] if known else None
        if not first or first.name not in self.functions:
            raise unknown_name("function", name, self.functions, self.name)
        return first.name

    def definition(self, name: str) -> Definition:
        """Raises `Irregular` for a function that the IR cannot describe."""
        if name not in self._definitions:
            first, *aliases = self._starts[self.functions[name].address]
            with self.reporting(name):
                self._definitions[name] = self._loader(name).definition(first, aliases)
        return self._definitions[name]

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        """Return all the functions that load."""
        for name in self.functions:
            with suppress(InputError):
                self.definition(name)
        return {
            name: self._definitions[name] for name in self.functions if name in self._definitions
        }

    def decoded(self, name: str) -> Decoded:
        with self.reporting(name):
            return self._loader(name).decoded

    def fingerprint(self, name: str) -> Hashable:
        """Equal for two functions only if they have the same code, wherever it lies."""
        with self.reporting(name):
            loader = self._loader(name)
            decoded = loader.decoded
            place = decoded.indexes.get
            code = tuple(
                each if (target := target_address(each)) is None else (each.form, place(target))
                for _, _, each in decoded.code
            )
            tables = [(at, x.modifier, *map(place, x.cases)) for at, x in decoded.tables.items()]
            pads = [(index, place(label), each) for index, (label, each) in loader.pads.items()]
            labels = [*loader.entered_at, *(each.address for each in decoded.bases.values())]
            places = tuple(place(address) for address in labels if address in decoded.indexes)
            return code, *tables, *pads, places, *decoded.unread, loader.personality

    def _loader(self, name: str) -> Loader:
        if name in self.unconverted:
            raise self.unconverted[name]
        if name not in self._loaders:
            parts = self.parts(name)
            if sum(map(len, parts)) > MOST_FUNCTION_BYTES:
                raise InputError(f"longer than the limit of {MOST_FUNCTION_BYTES:,} bytes")
            frames = [frame for part in parts for frame in self._frames_over(part)]
            decoded = decode(self.names, self.text, parts)
            covered = tuple(range(each.address, each.address + each.size) for each in frames)
            if frames and covered != parts:
                decoded.irregular = Irregular("its unwind tables do not cover just its code")
            self._loaders[name] = Loader(self.names, decoded, frames)
        return self._loaders[name]

    def _frames_over(self, part: range) -> list[Frame]:
        starts = self._frame_starts
        near = starts[max(bisect_right(starts, part.start) - 1, 0) : bisect_left(starts, part.stop)]
        return [self._frames[at] for at in near if at + self._frames[at].size > part.start]

    def place(self, name: str, address: int | None) -> tuple[int | None, str]:
        """Return the line of an instruction, or else words that give its offset."""
        start = self.functions[name].address
        if self.text:
            return self.text.shown_line(start if address is None else address), ""
        return None, "" if address is None else f" (at offset {self.binary.shown(address):#x})"

    @contextmanager
    def reporting(self, name: str) -> Iterator[None]:
        """Give each error in a function its file and line."""
        try:
            yield
        except InputError as error:
            if error.file:
                raise
            address = error.address if isinstance(error, Irregular | Refused) else None
            line, offset = self.place(name, address)
            placed = (Irregular if isinstance(error, Irregular) else InputError)(
                error.cause + offset
            )
            placed.file, placed.line = self.name, line
            raise placed from None


def read_unit(data: bytes, file: str, isa: str | None = None, origins: Sequence[int] = ()) -> Unit:
    """Load an object file, or text for the GNU assembler.

    Of text that was converted from another form, `origins` gives each line's number in that.
    """
    if is_binary(data):
        binary = load_binary(data, file)
        if isa and find_isa(isa) is not binary.isa:
            raise InputError(f"it is for {binary.isa.name}, and not for {isa}", file)
        return Unit(file, data, binary, None)
    text = saved_text(data)
    errors = []
    for target in [find_isa(isa)] if isa else _likely_targets(text):
        lines = read_lines(text, file, target.toolchain.comment)
        try:
            assembled = assemble(target, marked(lines), file)
        except Refusal as error:
            line = origins[error.line - 1] if origins and error.line else error.line
            errors.append(Refusal(error.cause, file, line or None))
            continue
        if not assembled.places:
            raise InputError("it holds no code", file)
        binary = load_binary(assembled.data, file)
        return Unit(file, assembled.data, binary, AssemblyText(lines, binary, list(origins)))
    raise errors[0]


def unit_of_transcript(
    transcript: Transcript, file: str, isa: Isa, has_unseen_callers: bool
) -> Unit:
    """A dot marks a function that the compiler made for callers of its own, as `f.constprop.0`."""
    text = "".join(f"{line}\n" for line, _ in transcript.lines).replace(ORIGIN, IMAGE)
    unit = read_unit(encoded(text), file, isa.name, [number for _, number in transcript.lines])
    unit.unconverted = transcript.errors
    unit.has_unseen_callers = has_unseen_callers or any("." in name for name in unit.functions)
    return unit


def _likely_targets(text: str) -> list[Isa]:
    """An assembler takes a wider target's registers for symbols, so the widest is tried first."""
    known = [isa for isa in map(find_isa, targets()) if isa.linkage]
    shown = [isa for isa in known if isa.codec.recognizes(text[:_SAMPLE])]
    return sorted(known, key=lambda isa: (isa not in shown, -isa.word))
