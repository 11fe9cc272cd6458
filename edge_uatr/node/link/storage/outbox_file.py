"""The outbox's SQLite file, which keeps enough room for passages to be written on a full disk."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

FORMAT_VERSION = 1
SCHEMA = f"""
    BEGIN;
    CREATE TABLE messages (id INTEGER PRIMARY KEY, type TEXT, payload BLOB, kernel_boot TEXT, skew_s REAL);
    CREATE INDEX messages_by_type ON messages (type);
    CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID;
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
# On a full disk a write-ahead log can be neither emptied nor added to. A journal that persists needs no new room.
# Only FULL makes a commit survive a power cut.
SETTINGS = """
    PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA cache_size = -512;
"""
FREE_BYTES, LEAST_JOURNAL_BYTES = 2_000_000, 500_000


def prepare(db: sqlite3.Connection, path: Path) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise sqlite3.OperationalError("it was written by a later release")
    db.executescript(SETTINGS)
    if not version:
        db.executescript(SCHEMA)
    with suppress(sqlite3.OperationalError, OSError):
        (free_bytes,) = db.execute(
            "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        ).fetchone()
        if free_bytes < 0.9 * FREE_BYTES:
            with db:
                db.execute("INSERT INTO notes VALUES ('room', zeroblob(?))", (FREE_BYTES,))
        with db:
            db.execute("DELETE FROM notes WHERE name = 'room'")
    with suppress(OSError), Path(f"{path}-journal").open("ab") as journal:
        os.posix_fallocate(journal.fileno(), 0, LEAST_JOURNAL_BYTES)
