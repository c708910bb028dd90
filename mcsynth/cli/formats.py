"""Results as assembly text, hex, raw bytes or C."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain, count

from ..api import Listing, Optimized, Result, Synthesized
from ..errors import InputError
from ..files import printable
from .options import CodeDestination, FormatName

# What to print for a result; None if there is nothing, which differs from an empty program.
Formatter = Callable[[Result], bytes | None]

TEXT_FORMATS = ("intel", "att")
_BY_SUFFIX: dict[str, FormatName] = {".bin": "bin", ".hex": "hex", ".c": "c", ".h": "c"}


def text_lines(lines: Iterable[str]) -> bytes:
    """Join lines into bytes, with unprintable characters escaped."""
    return "".join(printable(line) + "\n" for line in lines).encode()


def json_lines(records: Iterable[object]) -> bytes:
    return text_lines(map(json.dumps, records))


def format_of(destination: CodeDestination) -> FormatName:
    suffix = destination.file.suffix.lower() if destination.file else ""
    return destination.format or _BY_SUFFIX.get(suffix, "intel")


def code_formatter(destination: CodeDestination, several: bool) -> Formatter:
    """Return the formatter for code. With `several` programs, each names its input."""
    form = format_of(destination)
    if form == "bin" and several and not destination.json:
        raise InputError("--format bin holds one program; for several, use hex or --json")
    numbers, labels = count(1), set[str]()

    def render(listing: Listing, title: str) -> bytes:
        if listing.code.relocations and form not in TEXT_FORMATS:
            raise InputError("code with symbols has no final bytes; use --format intel or att")
        match form:
            case "bin":
                return listing.data
            case "hex":
                lines = [listing.hex + (f"  # from {title}" if several else "")]
            case "c":
                lines = _c_array(listing, f"code_{next(numbers)}" if several else "code", title)
            case _:
                if listing.label:  # a file may define each only once
                    names = chain([listing.label], (f"{listing.label}_{n}" for n in count(2)))
                    listing = replace(listing, label=next(n for n in names if n not in labels))
                    labels.add(listing.label)
                if several:
                    listing = replace(listing, pool_suffix=f"_{next(numbers)}")
                heading = text_lines([f"# from {title}"] * several)
                return heading + listing.source_text(form).encode(errors="surrogateescape")
        return text_lines(lines)

    def formatter(result: Result) -> bytes | None:
        if not (result.ok and isinstance(result, Synthesized)):
            return None
        if isinstance(result, Optimized) and result.rule:
            return (result.rule.smt + "(reset)\n" * several).encode()
        if result.functions and form not in TEXT_FORMATS:
            raise InputError(f"--format {form} is for one function; choose it with --function")
        return b"".join(render(listing, result.input) for listing in result.answers)

    return formatter


def _c_array(listing: Listing, name: str, title: str) -> list[str]:
    """Return code as a C string, since C has no empty list of initializers."""
    comments = [f"from {title}", *listing.asm]
    literal = "".join(f"\\x{byte:02x}" for byte in listing.data)
    return [
        *("/* " + text.replace("*/", "* /").replace("/*", "/ *") + " */" for text in comments),
        f'static const unsigned char {name}[] = "{literal}";',
        f"enum {{ {name}_size = {listing.bytes} }};",
    ]


def verdict(result: Result) -> bytes | None:
    if result.functions:
        return text_lines(f"{each.function}: {each.status}" for each in result.functions)
    return f"{result.status}\n".encode() if result.status != "error" else None
