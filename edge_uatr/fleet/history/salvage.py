"""Copying what can still be read of a damaged history into a new one."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from edge_uatr.fleet.history import losses

DERIVED_TABLES = "passage_hours", "sqlite_sequence"
"""These tables are not copied, because they are filled by triggers or by SQLite as the others are copied."""
LONGEST_LEAP = 2**40
"""The reader jumps over damage by doubling steps of rowids, and gives up on a table at a step of this size."""

Row = tuple[Any, ...]


def copy(path: Path, new: sqlite3.Connection) -> list[str]:
    """Copy the readable rows of the history at `path` into `new`, and mark lost passages to be asked for again.

    Return the names of the tables that could not be read in full.
    """
    damaged = []
    with closing(sqlite3.connect(path)) as old:
        old.text_factory = lambda text: text.decode(errors="replace")
        old.execute("PRAGMA writable_schema = ON")  # Without this, a file that was cut short cannot be read at all.
        for table, sql in new.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'table'").fetchall():
            if table not in DERIVED_TABLES:
                reader = _Reader(old, table)
                nodes = [name for (name,) in new.execute("SELECT node FROM nodes")]
                _insert(new, reader, reader.by_key(nodes) if "WITHOUT ROWID" in sql else reader.by_rowid())
                damaged += [table] if reader.is_damaged else []
    new.execute("DELETE FROM fleet WHERE rowid < (SELECT max(rowid) FROM fleet)")
    new.execute("INSERT OR IGNORE INTO nodes (node, seen) SELECT node, max(time) FROM passages GROUP BY node")
    new.execute("UPDATE destinations SET last = min(last, (SELECT coalesce(max(id), 0) FROM alerts))")
    losses.find_missing_after_salvage(new)
    return damaged


def _insert(new: sqlite3.Connection, reader: _Reader, rows: Iterator[Row]) -> None:
    places = ", ".join("?" * len(reader.columns))
    for row in rows:
        with suppress(sqlite3.IntegrityError):
            new.execute(f"INSERT INTO {reader.table} ({', '.join(reader.columns)}) VALUES ({places})", row)


class _Reader:
    """A reader of one table, which approaches each damaged page from both sides. It may yield a row twice."""

    def __init__(self, db: sqlite3.Connection, table: str) -> None:
        self.table, self.is_damaged, self._db = table, False, db
        self.columns = [column[1] for column in self._rows(f"PRAGMA table_info({table})")]
        self._select = f"{', '.join(self.columns)} FROM {table}"

    def by_key(self, nodes: list[str]) -> Iterator[Row]:
        """Yield the rows of a table that has no rowids. After damage, read each node's rows forwards and backwards."""
        if not self.columns:
            return
        yield from self._rows(f"SELECT {self._select}")
        backwards = ", ".join(f"{name} DESC" for name in self.columns[:2])
        for node in nodes if self.is_damaged and self.columns[0] == "node" else ():
            yield from self._rows(f"SELECT {self._select} WHERE node = ?", node)
            yield from self._rows(f"SELECT {self._select} WHERE node = ? ORDER BY {backwards}", node)

    def by_rowid(self) -> Iterator[Row]:
        """Yield the rows one by one. At damage, jump ahead to a readable row, and read backwards from there."""
        last, leap = 0, 1
        while self.columns and leap < LONGEST_LEAP:
            try:
                query = f"SELECT rowid, {self._select} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
                row = self._db.execute(query, (last + leap,)).fetchone()
            except sqlite3.DatabaseError:
                self.is_damaged, leap = True, 2 * leap
                continue
            if leap > 1:
                between = f"SELECT {self._select} WHERE rowid > ? AND rowid < ? ORDER BY rowid DESC"
                yield from self._rows(between, last, last + leap)
            if not row:
                return
            yield row[1:]
            last, leap = max(last + 1, row[0]), 1

    def _rows(self, query: str, *values: object) -> Iterator[Row]:
        try:
            yield from self._db.execute(query, values)
        except sqlite3.DatabaseError:
            self.is_damaged = True
