"""What earlier searches found, and how hard those that found nothing tried.

Nothing here is trusted: whoever takes a program from the cache has the checker prove it.
"""

from __future__ import annotations

import hashlib
import json
import logging
import sqlite3
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID, uuid4

from ..files import cache_folder
from ..machine import Isa

FORMAT = 1

Found = TypeVar("Found")

log = logging.getLogger("mcsynth")

_SECONDS_TO_WAIT = 10  # for another process that is writing
_SET_UP = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS rules (key BLOB PRIMARY KEY, effort REAL, found TEXT) WITHOUT ROWID
"""


class Entry(NamedTuple, Generic[Found]):
    effort: float
    found: Found


class RuleCache:
    """Without a `path` it lasts as long as the process. A fault of the file costs only time."""

    def __init__(self, path: Path | None = None, identity: UUID | None = None) -> None:
        self._path, self._identity = path, identity or uuid4()
        self._database = self._connect(path)

    def get(self, isa: Isa, key: object, load: Callable[[Any], Found]) -> Entry[Found] | None:
        """`key` is any JSON value. An entry that `load` cannot read is as good as none."""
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
                path.parent.mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(
                path or ":memory:", _SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False
            )
            database.executescript(_SET_UP)
        except (OSError, sqlite3.Error) as error:
            return self._do_without(error)
        return database

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            self._database = self._do_without(error)
            return []

    def _do_without(self, error: Exception) -> sqlite3.Connection:
        log.warning("warning: going on without the cache %s: %s", self._path, error)
        return self._connect(None)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker opens it once, however many jobs bring it."""
        return _opened, (self._path, self._identity)


def open_cache(no_cache: bool = False) -> RuleCache:
    """The user's cache, or with `no_cache` an empty one that is not kept."""
    return RuleCache(None if no_cache else cache_folder() / f"rules-{FORMAT}.sqlite")


@lru_cache(maxsize=4)
def _opened(path: Path | None, identity: UUID) -> RuleCache:
    return RuleCache(path, identity)


def _digest(isa: Isa, key: object) -> bytes:
    return hashlib.blake2b(json.dumps(key).encode(), key=_edition(isa), digest_size=16).digest()


@cache
def _edition(isa: Isa) -> bytes:
    """Entries number the forms, and a later release may find what an earlier one did not."""
    return hashlib.blake2b(repr((version("mcsynth"), isa, isa.forms)).encode()).digest()
