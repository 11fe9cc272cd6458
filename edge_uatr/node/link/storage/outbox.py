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

from edge_uatr.common import database
from edge_uatr.core.messages.table import EVIDENCE, EXPENDABLE, MESSAGE_TYPES, SHED_ORDER
from edge_uatr.node.clock import Clock
from edge_uatr.node.link.items import Outgoing
from edge_uatr.node.link.storage import outbox_file

SAVE_AFTER_S = 20.0
"""A message that need not survive a power cut is saved after this long.

A failed save is also retried after this long.
"""
SAVE_NOTES_AFTER_S = 120.0
"""A changed note is saved after this long at the latest."""
SAVE_AT_COUNT = 500
"""Once this many messages wait to be saved, or to be deleted from the file, that is done at once."""
MOST_IN_MEMORY = 20_000
"""While saving fails, memory holds at most this many messages. Beyond that, the least important are dropped."""
MOST_EVIDENCE = 2000
"""The file keeps at most this many pictures, and as many parts of clips, since a budget may never let them all go."""
MOST_EVIDENCE_IN_MEMORY = 100
"""While saving fails, memory holds at most this many pictures, and as many parts of clips."""
FULL_DISK_BATCH = 20
"""On a full disk, the important messages are saved this many at a time."""
FULL_DISK_SHED_BYTES = 30_000
"""When such a batch does not fit a full disk, this many bytes of less important messages are dropped."""
OLDEST_OF_TYPE = "id = (SELECT min(id) FROM messages WHERE type = ?)"

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """An `Outgoing` message, with its place in the outbox."""

    id: int
    type: str
    payload: bytes
    kernel_boot: str | None = None
    skew_s: float | None = None


class Outbox:
    """A first-in, first-out queue for each type of message, and a store of named values called notes.

    Only one thread may use an outbox. To shed a message is to drop it for lack of room.
    """

    def __init__(self, path: Path, limit_bytes: int, clock: Clock) -> None:
        self._clock = clock
        self.problem: str | None = None
        self.set_aside: Path | None = None
        """Where a corrupt file was moved to, if one was found."""
        self.shed: Counter[str] = Counter()
        self.shed_s = -float("inf")
        """The monotonic time at which a message other than a picture or a clip was last shed."""
        self.notes: dict[str, bytes] = {}
        self._found_notes: dict[str, bytes] | None = None
        self._path, self._limit_bytes = path, limit_bytes
        self._db: sqlite3.Connection | None = None
        self._in_memory: dict[str, dict[int, Entry]] = defaultdict(dict)
        self._saved: Counter[str] = Counter()
        self._saved_bytes = 0
        self._to_delete: dict[int, str] = {}
        """The ids and types of the entries that have been removed, but are still in the file."""
        self._changed_notes: set[str] = set()
        self._due_s = self._retry_s = float("inf")
        # Ids start from the clock, so that they follow those in a file that cannot be opened until later.
        self._last_id = round(clock.wall_s() * 1e6)
        self._open()

    def waiting(self) -> Counter[str]:
        return (
            self._saved
            + Counter({kind: len(each) for kind, each in self._in_memory.items()})
            - Counter(self._to_delete.values())
        )

    def put(self, message: Outgoing) -> Entry | None:
        """Add a message, and return its entry. Return None if the message was shed at once."""
        kind, row = message.type, MESSAGE_TYPES[message.type]
        if row.is_evidence and self.problem and len(self._in_memory[kind]) >= MOST_EVIDENCE_IN_MEMORY:
            self._count_shed([kind])
            return None
        self._last_id += 1
        entry = self._in_memory[kind][self._last_id] = Entry(self._last_id, *message)
        count = self.unsaved()
        self._save_within(0 if row.durable or count >= SAVE_AT_COUNT else SAVE_AFTER_S)
        if kind == "passage" and self._db:
            self._retry_s = 0
        if count > MOST_IN_MEMORY:
            lowest = next(kind for kind in SHED_ORDER if self._in_memory[kind])
            del self._in_memory[lowest][next(iter(self._in_memory[lowest]))]
            self._count_shed([lowest])
        return entry

    def note(self, name: str, value: bytes, at_once: bool = False) -> None:
        """Remember a value for the next run, or forget the note if the value is empty.

        The note is saved with the next messages, or as soon as possible if `at_once` is true.
        """
        if self.notes.get(name, b"") != value or (not self._db and name not in self.notes):
            self.notes[name] = value
            self._changed_notes.add(name)
            self._save_within(0 if at_once else SAVE_NOTES_AFTER_S)

    def is_saved(self, name: str) -> bool:
        """Whether the disk holds this note as it now stands."""
        return self._db is not None and self._found_notes is None and name not in self._changed_notes

    def take_found_notes(self) -> dict[str, bytes] | None:
        """Return the notes that were in the file, once after each time that it is opened, and otherwise None.

        If the disk has a problem, the file may be opened long after the start.
        """
        found, self._found_notes = self._found_notes, None
        return found

    def after(self, kind: str, last_id: int, count: int) -> list[Entry]:
        """Return up to `count` of the oldest entries of a type whose ids come after `last_id`."""
        entries: list[Entry] = []
        if self._db and self._saved[kind]:
            with self._guarded():
                rows = self._db.execute("SELECT * FROM messages WHERE type = ? AND id > ? ORDER BY id", (kind, last_id))
                entries += itertools.islice((Entry(*row) for row in rows if row[0] not in self._to_delete), count)
                rows.close()
        fresh = (entry for entry in self._in_memory[kind].values() if entry.id > last_id)
        return [*entries, *itertools.islice(fresh, count - len(entries))]

    def remove(self, entry: Entry) -> None:
        if self._in_memory[entry.type].pop(entry.id, None) is None:
            self._to_delete[entry.id] = entry.type
            is_durable = MESSAGE_TYPES[entry.type].durable
            self._save_within(0 if is_durable or len(self._to_delete) >= SAVE_AT_COUNT else SAVE_AFTER_S)
        elif not (self.unsaved() or self._to_delete or self._changed_notes or self.problem):
            self._due_s = float("inf")

    def unsaved(self) -> int:
        """How many messages are in memory only."""
        return sum(map(len, self._in_memory.values()))

    def save_if_due(self) -> float:
        """Save if it is time to, and return the seconds until the next save is due."""
        if self._clock.monotonic_s() >= (self._retry_s if self.problem else self._due_s):
            self.save()
        return max(0, (self._retry_s if self.problem else self._due_s) - self._clock.monotonic_s())

    def save(self) -> None:
        self._due_s = float("inf")
        if not (self.unsaved() or self._to_delete or self._changed_notes or self.problem):
            return
        if not self._db:
            self._open()
        if not (db := self._db):
            return
        with self._guarded():
            try:
                self._write(db, [entry for each in self._in_memory.values() for entry in each.values()])
            except sqlite3.OperationalError as error:
                if database.is_lack_of_room(error):
                    self._save_on_full_disk(db)
                raise
            self.problem = None

    def close(self) -> None:
        self.save()
        if self._db:
            self._db.close()

    def _write(self, db: sqlite3.Connection, entries: list[Entry]) -> None:
        """Save the entries in one transaction, which also saves the changed notes, deletes the removed entries and
        sheds what is over the limits.
        """
        notes = {name: self.notes[name] for name in self._changed_notes}
        counts = self._saved + Counter(entry.type for entry in entries)
        with db:
            gone = [row for id_ in self._to_delete for row in self._delete(db, "id = ?", id_)]
            db.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?)", entries)
            db.executemany("DELETE FROM notes WHERE name = ?", [(name,) for name in notes])
            db.executemany("INSERT INTO notes VALUES (?, ?)", [note for note in notes.items() if note[1]])
            surplus = [kind for kind in EVIDENCE for _ in range(counts[kind] - MOST_EVIDENCE)]
            shed = [row for kind in surplus for row in self._delete(db, OLDEST_OF_TYPE, kind)]
            added_bytes = sum(len(entry.payload) for entry in entries)
            size = self._saved_bytes + added_bytes - sum(size for _, size in gone + shed)
            shed += self._shed(db, size - self._limit_bytes, SHED_ORDER)
        self._saved, self._saved_bytes = counts, self._saved_bytes + added_bytes
        self._count_deleted(gone, shed)
        for entry in entries:
            del self._in_memory[entry.type][entry.id]
        self.notes = {name: value for name, value in self.notes.items() if value}
        self._to_delete.clear()
        self._changed_notes.clear()

    def _save_on_full_disk(self, db: sqlite3.Connection) -> None:
        """Save the important messages in small batches, and shed less important ones to make room for them."""
        kinds = [kind for kind in MESSAGE_TYPES if kind not in EXPENDABLE]
        entries = [entry for kind in kinds for entry in self._in_memory[kind].values()]
        while entries or self._to_delete or self._changed_notes:
            try:
                self._write(db, entries[:FULL_DISK_BATCH])
                del entries[:FULL_DISK_BATCH]
            except sqlite3.OperationalError:
                with db:
                    shed = list(self._shed(db, FULL_DISK_SHED_BYTES, (*EXPENDABLE, "health")))
                if not shed:
                    raise
                self._count_deleted([], shed)

    def _count_deleted(self, delivered: list[tuple[str, int]], shed: list[tuple[str, int]]) -> None:
        self._saved -= Counter(kind for kind, _ in delivered + shed)
        self._saved_bytes -= sum(size for _, size in delivered + shed)
        self._count_shed([kind for kind, _ in shed])

    def _count_shed(self, kinds: list[str]) -> None:
        self.shed += Counter(kinds)
        if set(kinds) - set(EVIDENCE):
            self.shed_s = self._clock.monotonic_s()

    def _save_within(self, seconds: float) -> None:
        self._due_s = min(self._due_s, self._clock.monotonic_s() + seconds)

    def _delete(self, db: sqlite3.Connection, where: str, value: object) -> list[tuple[str, int]]:
        return db.execute(f"DELETE FROM messages WHERE {where} RETURNING type, length(payload)", (value,)).fetchall()

    def _shed(self, db: sqlite3.Connection, excess_bytes: int, kinds: tuple[str, ...]) -> Iterator[tuple[str, int]]:
        """Delete the oldest messages, taking `kinds` in order, until `excess_bytes` are freed.

        Yield the type and the size of each.
        """
        for kind in kinds:
            while excess_bytes > 0 and (rows := self._delete(db, OLDEST_OF_TYPE, kind)):
                excess_bytes -= rows[0][1]
                yield rows[0]

    def _open(self) -> None:
        self._saved, self._saved_bytes = Counter(), 0
        with self._guarded(opening=True):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            db = self._db = sqlite3.connect(self._path, timeout=1, check_same_thread=False)
            outbox_file.prepare(db, self._path)
            totals = "SELECT type, count(*), sum(length(payload)), max(id) FROM messages NOT INDEXED GROUP BY type"
            for kind, count, size, last_id in db.execute(totals):
                self._saved[kind], self._saved_bytes = count, self._saved_bytes + size
                self._last_id = max(self._last_id, last_id)
            found = dict(db.execute("SELECT name, value FROM notes"))
            self.notes, self._found_notes = found | self.notes, found

    @contextmanager
    def _guarded(self, opening: bool = False) -> Iterator[None]:
        """Turn a failure of SQLite or the disk into `problem`, and set a corrupt file aside."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            problem = f"cannot use {self._path} ({error}), so messages may wait in memory only."
            self._retry_s = self._clock.monotonic_s() + SAVE_AFTER_S
            corrupt = database.is_corruption(error)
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
        self.set_aside, self._retry_s = database.set_aside(self._path), 0.0
        self._saved, self._changed_notes = Counter(), set(self.notes)
        self._to_delete.clear()
