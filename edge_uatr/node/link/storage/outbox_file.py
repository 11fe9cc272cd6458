"""The outbox's SQLite file, which keeps enough room for passages to be written on a full disk."""

import os
import shutil
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from edge_uatr.common.errors import UatrError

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
SENT_PREFIXES = {"passage": "sent ", "summary": "summary "}
"""The notes that keep delivered messages have names that begin with these prefixes, by the type of the message."""
CRASH_PREFIX = "open "
"""The notes that keep a message to be sent after a crash have names that begin with this prefix."""
FREE_BYTES, LEAST_JOURNAL_BYTES = 2_000_000, 500_000
"""This much room is reserved in the file and in its journal, so that both can be written on a full disk."""


def recovered(path: Path) -> Iterator[bytes]:
    """Yield every message in the outbox of a node that is not running.

    These are the messages that wait, those that were kept after delivery, and those that were held in case of a crash.
    """
    with tempfile.TemporaryDirectory() as folder:
        # The files are copied, because a power cut leaves a journal to be played back and the card may be read-only.
        for each in path.parent.glob(f"{path.name}*"):
            shutil.copyfile(each, Path(folder, each.name))
        try:
            with closing(sqlite3.connect(Path(folder, path.name))) as db:
                yield from (payload for (payload,) in db.execute("SELECT payload FROM messages ORDER BY id"))
                for name, value in db.execute("SELECT name, value FROM notes ORDER BY name DESC"):
                    with suppress(zlib.error, ValueError, TypeError):
                        if name.startswith(tuple(SENT_PREFIXES.values())):
                            yield zlib.decompress(value)
                        elif name.startswith(CRASH_PREFIX):
                            yield msgspec.msgpack.decode(value, type=tuple[bytes, object, object])[0]
        except sqlite3.Error as error:
            raise UatrError(f"cannot read all of {path}: {error}.") from error


def prepare(db: sqlite3.Connection, path: Path) -> None:
    """Apply the settings, create the tables in a new file, and reserve room for the time when the disk is full."""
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
