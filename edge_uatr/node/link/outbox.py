"""Messages that wait for the broker: in memory at first, and in SQLite if they matter or wait long.

With the link up, a window is acknowledged before it is ever written, which spares the SD card. No
failure of the disk reaches the caller: messages stay in memory, and `problem` says why.
"""

import itertools
import logging
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from edge_uatr.common.files import unused_name
from edge_uatr.core.messages.table import MESSAGE_TYPES
from edge_uatr.node.clock import Clock
from edge_uatr.node.link.items import Outgoing

FORMAT_VERSION = 1
SCHEMA = f"""
    BEGIN;
    CREATE TABLE messages (id INTEGER PRIMARY KEY, type TEXT, payload BLOB, kernel_boot TEXT, skew_s REAL);
    CREATE INDEX messages_by_type ON messages (type);
    CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID;
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""

SAVE_AFTER_S = 20.0
SAVE_NOTES_AFTER_S = 120.0
SAVE_AT_COUNT = 500
MOST_IN_MEMORY = 20_000

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """An `Outgoing` message, with its place in the outbox."""

    id: int
    type: str
    payload: bytes
    kernel_boot: str | None = None
    skew_s: float | None = None


class Outbox:
    """A queue for each type of message, first in, first out. It is for one thread."""

    def __init__(self, path: Path, limit_bytes: int, clock: Clock) -> None:
        self._clock = clock
        self.problem: str | None = None
        self.set_aside: Path | None = None
        self.shed: Counter[str] = Counter()
        self.shed_s = -float("inf")
        """When it last shed anything."""
        self.notes: dict[str, bytes] = {}
        self._found_notes: dict[str, bytes] | None = None
        self._path, self._limit_bytes = path, limit_bytes
        self._db: sqlite3.Connection | None = None
        self._fresh: dict[str, dict[int, Entry]] = defaultdict(dict)
        self._saved: Counter[str] = Counter()
        self._saved_bytes = 0
        self._done: dict[int, str] = {}
        self._changed_notes: set[str] = set()
        self._due_s = self._retry_s = float("inf")
        # Ids start from the clock, so that they follow those in a file that cannot be opened until later.
        self._last_id = round(clock.wall_s() * 1e6)
        self._open()

    def waiting(self) -> Counter[str]:
        return (
            self._saved
            + Counter({kind: len(each) for kind, each in self._fresh.items()})
            - Counter(self._done.values())
        )

    def put(self, message: Outgoing) -> None:
        kind = message.type
        self._last_id += 1
        self._fresh[kind][self._last_id] = Entry(self._last_id, *message)
        count = self._fresh_count()
        self._save_within(0 if MESSAGE_TYPES[kind].durable or count >= SAVE_AT_COUNT else SAVE_AFTER_S)
        if count > MOST_IN_MEMORY:
            lowest = next(kind for kind in reversed(MESSAGE_TYPES) if self._fresh[kind])
            del self._fresh[lowest][next(iter(self._fresh[lowest]))]
            self._count_shed([lowest])

    def note(self, name: str, value: bytes) -> None:
        """Remember a value for the next start. It is saved with the next messages, or soon."""
        if self.notes.get(name) != value:
            self.notes[name] = value
            self._changed_notes.add(name)
            self._save_within(SAVE_NOTES_AFTER_S)

    def take_found_notes(self) -> dict[str, bytes] | None:
        """The notes of an earlier run, once each time that the file is opened. That may be long after the start."""
        found, self._found_notes = self._found_notes, None
        return found

    def after(self, kind: str, last_id: int, count: int) -> list[Entry]:
        """The oldest entries of a type that come after `last_id`."""
        entries: list[Entry] = []
        if self._db and self._saved[kind]:
            with self._guarded():
                rows = self._db.execute("SELECT * FROM messages WHERE type = ? AND id > ? ORDER BY id", (kind, last_id))
                entries += itertools.islice((Entry(*row) for row in rows if row[0] not in self._done), count)
                rows.close()
        fresh = (entry for entry in self._fresh[kind].values() if entry.id > last_id)
        return [*entries, *itertools.islice(fresh, count - len(entries))]

    def remove(self, entry: Entry) -> None:
        if self._fresh[entry.type].pop(entry.id, None) is None:
            self._done[entry.id] = entry.type
            is_durable = MESSAGE_TYPES[entry.type].durable
            self._save_within(0 if is_durable or len(self._done) >= SAVE_AT_COUNT else SAVE_AFTER_S)
        elif not (self._fresh_count() or self._done or self._changed_notes or self.problem):
            self._due_s = float("inf")

    def save_if_due(self) -> float:
        """Return the seconds until it should be called again."""
        if self._clock.monotonic_s() >= (self._retry_s if self.problem else self._due_s):
            self.save()
        return max(0, (self._retry_s if self.problem else self._due_s) - self._clock.monotonic_s())

    def save(self) -> None:
        self._due_s = float("inf")
        if not (self._fresh_count() or self._done or self._changed_notes or self.problem):
            return
        if not self._db:
            self._open()
        if not (db := self._db):
            return
        with self._guarded():
            entries = [entry for each in self._fresh.values() for entry in each.values()]
            with db:
                gone = [row for id_ in self._done for row in self._delete(db, "id = ?", id_)]
                db.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?)", entries)
                db.executemany("REPLACE INTO notes VALUES (?, ?)", [(n, self.notes[n]) for n in self._changed_notes])
                size = self._saved_bytes + sum(len(e.payload) for e in entries) - sum(size for _, size in gone)
                shed = list(self._shed(db, size - self._limit_bytes))
            self._saved_bytes = size - sum(size for _, size in shed)
            self._saved += Counter(entry.type for entry in entries)
            self._saved -= Counter(kind for kind, _ in gone + shed)
            self._count_shed([kind for kind, _ in shed])
            for pending in (self._fresh, self._done, self._changed_notes):
                pending.clear()
            self.problem = None

    def close(self) -> None:
        self.save()
        if self._db:
            self._db.close()

    def _count_shed(self, kinds: list[str]) -> None:
        if kinds:
            self.shed, self.shed_s = self.shed + Counter(kinds), self._clock.monotonic_s()

    def _fresh_count(self) -> int:
        return sum(map(len, self._fresh.values()))

    def _save_within(self, seconds: float) -> None:
        self._due_s = min(self._due_s, self._clock.monotonic_s() + seconds)

    def _delete(self, db: sqlite3.Connection, where: str, value: object) -> list[tuple[str, int]]:
        return db.execute(f"DELETE FROM messages WHERE {where} RETURNING type, length(payload)", (value,)).fetchall()

    def _shed(self, db: sqlite3.Connection, excess_bytes: int) -> Iterator[tuple[str, int]]:
        oldest = "id = (SELECT min(id) FROM messages WHERE type = ?)"
        for kind in reversed(MESSAGE_TYPES):
            while excess_bytes > 0 and (rows := self._delete(db, oldest, kind)):
                excess_bytes -= rows[0][1]
                yield rows[0]

    def _open(self) -> None:
        self._saved, self._saved_bytes = Counter(), 0
        with self._guarded(opening=True):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            db = self._db = sqlite3.connect(self._path, timeout=1, check_same_thread=False)
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise sqlite3.OperationalError("it was written by a later release")
            # Only FULL makes a commit survive a power cut.
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -512;")
            if not version:
                db.executescript(SCHEMA)
            totals = "SELECT type, count(*), sum(length(payload)), max(id) FROM messages NOT INDEXED GROUP BY type"
            for kind, count, size, last_id in db.execute(totals):
                self._saved[kind], self._saved_bytes = count, self._saved_bytes + size
                self._last_id = max(self._last_id, last_id)
            found = dict(db.execute("SELECT name, value FROM notes"))
            self.notes, self._found_notes = found | self.notes, found

    @contextmanager
    def _guarded(self, opening: bool = False) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            problem = f"cannot use {self._path} ({error}), so messages wait in memory only."
            self._retry_s = self._clock.monotonic_s() + SAVE_AFTER_S
            corrupt = getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
            if self._db and (opening or corrupt):
                self._db.close()
                self._db = None
            if corrupt:
                with suppress(OSError):
                    self._set_aside()
                    problem = f"{self._path} is corrupt. It is kept as {self.set_aside}, and a new one is started."
            if problem != self.problem:
                log.error("%s", problem)
            self.problem = problem

    def _set_aside(self) -> None:
        aside = unused_name(self._path, ".corrupt-{}")
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{self._path}{suffix}").rename(f"{aside}{suffix}")
        self.set_aside, self._retry_s = aside, 0.0
        self._saved, self._changed_notes = Counter(), set(self.notes)
        self._done.clear()
