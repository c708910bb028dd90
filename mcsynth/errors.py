"""The one exception that users see, and how any other is put to them."""

import errno
from collections.abc import Collection, Iterable


class InputError(Exception):
    """Bad input: its cause, and the file and line where they are known."""

    def __init__(self, cause: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(cause, file, line)
        self.cause, self.file, self.line = cause, file, line

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{place}: {self.cause}" if place else self.cause


def explanation(error: Exception) -> str:
    """Return one line on an error. If mcsynth itself is to blame, a traceback is logged too."""
    if _lacks_memory(error):
        return "memory ran out"
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return str(InputError(error.strerror, error.filename))
    import logging  # slow to import, and `cc` loads this module for every command of a build

    logging.getLogger("mcsynth").error("mcsynth has a bug; please report this:", exc_info=error)
    return f"internal error: {error!r}"


def _lacks_memory(error: BaseException | None) -> bool:
    """Whether memory ran out. Libraries say so in their own words, and in errors of their own."""
    if error is None or isinstance(error, InputError):
        return False
    return (
        isinstance(error, MemoryError)
        or getattr(error, "errno", None) == errno.ENOMEM
        or any(sign in str(error) for sign in ("failed to map segment", "can't start new thread"))
        or _lacks_memory(error.__cause__ or error.__context__)
    )


def choices(name: str, known: Collection[str]) -> str:
    """Return the end of a message about an unknown name: a very near one, or all that are known."""
    return suggestion(name, known, likeness=0.75) or f"; there are {', '.join(known) or 'none'}"


def suggestion(name: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """The end of a message about an unknown name: the nearest known one, if any is near."""
    from difflib import get_close_matches

    spellings = {other.lower(): other for other in known}
    near = get_close_matches(name.lower(), spellings, n=5, cutoff=likeness)
    near.sort(key=lambda other: sorted(other) != sorted(name.lower()))  # swapped letters first
    return f"; did you mean {spellings[near[0]]}?" if near else ""


def unknown_name(kind: str, name: str, known: Iterable[str], file: str | None = None) -> InputError:
    return InputError(f"there is no {kind} {name!r}{suggestion(name, known)}", file)
