"""The rule cache: what earlier searches found, and how hard the fruitless ones tried.

Nothing here is trusted: whoever takes a program from the cache has the checker prove it.

A key is a hash of the target's forms, the cost, the features and one of these. `found` is JSON.

    entry for          effort                   found
    a part             nominal seconds          a rule, or null
    a part's outline   fruitless searches       whether any gained; if not, such parts are skipped
    a window           the rounds that are done the place and the rule of each step
    a scan             its time-out             its findings and coverage
    an input of `opt`  seconds of search        a rule that gives the best code

A rule is written VERSION:FORMS:NUMBER, with the hexadecimal number that it has in a pack.
"""

from __future__ import annotations

import hashlib
import json
import logging
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID, uuid4

from ...errors import InputError
from ...files import cache_folder
from ...machine import Isa

FORMAT = 1
# Keys hold the release that fixed the format, and the forms that each target had then. Entries name
# forms by number, so a new form goes at the end of its target's table.
_FORMAT_RELEASE = "0.1.0"
_FORMS_IN_KEY = {"ia32": 530, "x64": 824, "ppc32": 136}

Found = TypeVar("Found")

log = logging.getLogger("mcsynth")

# For another process that is writing. An entry is not worth missing a time-out.
_SECONDS_TO_WAIT, _MOST_WAITS_IN_A_ROW = 0.2, 5
_DAMAGED = ("SQLITE_NOTADB", "SQLITE_CORRUPT")
_SET_UP = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS rules (key BLOB PRIMARY KEY, effort REAL, found TEXT) WITHOUT ROWID
"""


class Entry(NamedTuple, Generic[Found]):
    effort: float
    found: Found


class RuleCache:
    """A store of search results, in memory if it has no `path`. Damage costs only time."""

    def __init__(self, path: Path | None = None, identity: UUID | None = None) -> None:
        self._path, self._identity = path, identity or uuid4()
        self._waits = 0
        self._database = self._connect(path)

    def get(self, isa: Isa, key: object, load: Callable[[Any], Found]) -> Entry[Found] | None:
        """Look up any JSON value as a key. An entry that `load` cannot read counts as missing."""
        rows = self._run("SELECT effort, found FROM rules WHERE key = ?", _digest(isa, key))
        try:
            [(effort, found)] = rows
            return Entry(float(effort), load(json.loads(found)))
        except Exception:
            return None

    def put(self, isa: Isa, key: object, effort: float, found: object) -> None:
        row = _digest(isa, key), effort, json.dumps(found, separators=(",", ":"))
        self._run("REPLACE INTO rules VALUES (?, ?, ?)", *row)

    def _connect(self, path: Path | None) -> sqlite3.Connection:
        try:
            if path:
                path.parent.mkdir(0o700, parents=True, exist_ok=True)  # it holds users' code
            database = sqlite3.connect(
                path or ":memory:", _SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False
            )
            database.executescript(_SET_UP)
        except (OSError, sqlite3.Error) as error:
            return self._do_without(error)
        return database

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            rows = self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            self._waits += 1
            if _code(error) != "SQLITE_BUSY" or self._waits >= _MOST_WAITS_IN_A_ROW:
                self._database = self._do_without(error)
            return []
        self._waits *= statement.startswith("SELECT")  # a reader never waits
        return rows

    def _do_without(self, error: Exception) -> sqlite3.Connection:
        cause = getattr(error, "strerror", None) or str(error)
        if _code(error).startswith(_DAMAGED):
            with suppress(OSError):
                for suffix in ("-wal", "-shm", ""):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
                cause = "it was damaged, and the next run starts a new one"
        log.warning("warning: going on without the cache %s: %s", self._path, cause)
        self._path = None
        return self._connect(None)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the cache so that a worker opens it once, however many jobs bring it."""
        return _opened, (self._path, self._identity)


def open_cache(no_cache: bool = False) -> RuleCache:
    """The user's cache, or with `no_cache` an empty one that is not kept."""
    try:
        return RuleCache(None if no_cache else cache_folder() / f"rules-{FORMAT}.sqlite")
    except InputError as error:
        log.warning("warning: %s", error)
        return RuleCache()


def _code(error: Exception) -> str:
    return str(getattr(error, "sqlite_errorname", ""))


@lru_cache(maxsize=4)
def _opened(path: Path | None, identity: UUID) -> RuleCache:
    return RuleCache(path, identity)


def _digest(isa: Isa, key: object) -> bytes:
    return hashlib.blake2b(json.dumps(key).encode(), key=_edition(isa), digest_size=16).digest()


@cache
def _edition(isa: Isa) -> bytes:
    """A hash of the target's numbering of forms, which is the same in every release."""
    forms = isa.forms[: _FORMS_IN_KEY.get(isa.name)]
    return hashlib.blake2b(repr((_FORMAT_RELEASE, isa, forms)).encode()).digest()
