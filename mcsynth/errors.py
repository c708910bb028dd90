"""The one exception that users see."""

from collections.abc import Iterable


class InputError(Exception):
    """Bad input: its cause, and the file and line where they are known."""

    def __init__(self, cause: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(cause, file, line)
        self.cause, self.file, self.line = cause, file, line

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{place}: {self.cause}" if place else self.cause


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, if any is near."""
    from difflib import get_close_matches

    spellings = {other.lower(): other for other in known}
    near = get_close_matches(name.lower(), spellings, n=5)
    near.sort(key=lambda other: sorted(other) != sorted(name.lower()))  # swapped letters first
    return f"; did you mean {spellings[near[0]]}?" if near else ""
