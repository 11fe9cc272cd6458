"""Telling SQLite's errors apart, and putting a damaged file out of the way."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from edge_uatr.common.files import unused_name


def is_corruption(error: BaseException) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_lack_of_room(error: BaseException) -> bool:
    """A quota, or a limit on a file's size, shows as an error of I/O."""
    return _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def set_aside(path: Path) -> Path:
    aside = unused_name(path, ".corrupt-{}")
    for suffix in ("-wal", "-shm", "-journal", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    return aside


def _code(error: BaseException) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
