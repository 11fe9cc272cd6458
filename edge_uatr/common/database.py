"""Telling SQLite's errors apart, copying a database, and renaming one to get it out of the way."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from edge_uatr.common.files import unused_name


def is_corruption(error: BaseException) -> bool:
    return _primary_result_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_lack_of_room(error: BaseException) -> bool:
    """Whether the error may mean a full disk. SQLite reports a quota or a limit on file size as an I/O error."""
    return _primary_result_code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def is_busy(error: BaseException) -> bool:
    return _primary_result_code(error) == sqlite3.SQLITE_BUSY


def is_sqlite(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def open_read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def copy(db: sqlite3.Connection, path: Path) -> None:
    """Copy a snapshot of the database into a single new file. Other connections may go on writing meanwhile."""
    with closing(sqlite3.connect(path)) as target:
        db.backup(target)
        target.execute("PRAGMA journal_mode = DELETE")


def set_aside(path: Path, ending: str = ".corrupt-{}") -> Path:
    """Rename the database, with its journals, and return its new name."""
    aside = unused_name(path, ending)
    for suffix in ("-wal", "-shm", "-journal", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    return aside


def _primary_result_code(error: BaseException) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
