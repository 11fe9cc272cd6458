"""Opening the history (the fleet's database), migrating it to the current format, and salvaging it after damage."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO

from edge_uatr.common import database
from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import locked, replacing, unused_name
from edge_uatr.fleet.history import metadata, salvage
from edge_uatr.fleet.history.passages import counting

FORMAT_VERSION = 3
BUSY_S = 30.0
"""A write waits up to this long for another process's write to end."""
CHECKED_UP_TO_BYTES = 200_000_000
"""Only a history below this size is checked for damage at the start, because a larger one would take too long.

Damage in a larger file is found when a query runs into it.
"""

log = logging.getLogger(__name__)


class FleetHistory:
    """An open history, which threads may share.

    One process owns the history, and only the owner migrates or salvages it. Another process may open it as a guest,
    and add to it.
    """

    def __init__(self, path: Path, is_guest: bool = False) -> None:
        self.path, self._lock, self._salvages, self._is_guest = path, threading.RLock(), 0, is_guest
        self.client_id: str | None = None
        self._owner: IO[bytes] | None = None
        try:
            with suppress(*[BlockingIOError] * is_guest):
                self._owner = locked(lock_path(path))
            self._open()
            if is_guest and self._owner:
                self._owner.close()
        except BlockingIOError:
            raise UatrError(f"another fleet is using {path}. Stop it, or choose another --db.") from None
        except sqlite3.Error as error:
            remedy = "Make room for a copy of it." if database.is_lack_of_room(error) else "Choose another --db."
            raise UatrError(f"cannot use {path} as a fleet's history: {error}. {remedy}") from error

    def write[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Do the work in one transaction, which is on the disk when this returns.

        If the history proves to be damaged, it is salvaged and the work is run again.
        """

        def transaction() -> T:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                return work(self._db)

        with self._lock:
            try:
                return transaction()
            except sqlite3.DatabaseError as error:
                self._salvage_if_damaged(error, self._salvages)
                return transaction()

    def read[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Do the work on a read-only connection. After a database error, the work is tried once more."""
        try:
            with self.reading() as db:
                return work(db)
        except sqlite3.DatabaseError:
            with self.reading() as db:
                return work(db)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Give the caller a read-only connection of its own, which holds up no writer.

        If a query runs into damage, the history is salvaged and the error is then raised.
        """
        with self._lock:
            salvages, db = self._salvages, sqlite3.connect(self.path, check_same_thread=False)
        try:
            with closing(db):
                db.execute("PRAGMA query_only = ON")
                yield db
        except sqlite3.DatabaseError as error:
            self._salvage_if_damaged(error, salvages)
            raise

    def close(self) -> None:
        with self._lock:
            self._db.close()
            if self._owner:
                self._owner.close()

    def _open(self) -> None:
        self._db = sqlite3.connect(self.path, timeout=BUSY_S, check_same_thread=False)
        if not self._owner and version_of(self._db, self.path) < FORMAT_VERSION:
            raise UatrError(f"a fleet of an earlier release is using {self.path}. Upgrade it first.")
        try:
            _bring_up_to_date(self._db, self.path)
            self.client_id = metadata.client_id(self._db)
            is_small = self.path.stat().st_size < CHECKED_UP_TO_BYTES
            if is_small and not (self._is_guest or self._salvages or is_intact(self._db)):
                self._salvage()
        except sqlite3.DatabaseError as error:
            # A file that is not a database at all may be some other file of the user's, so it is left alone.
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                raise
            self._salvage_if_damaged(error, self._salvages)

    def _salvage_if_damaged(self, error: sqlite3.DatabaseError, salvages: int) -> None:
        """Salvage the history if the error means damage.

        Raise any other error again, and any error of a guest. `salvages` is the count of salvages from before the
        failed query. If the count has risen since, another thread has already dealt with the damage.
        """
        if self._is_guest or not database.is_corruption(error):
            raise error
        with self._lock:
            if salvages == self._salvages:
                self._salvage()

    def _salvage(self) -> None:
        """Copy what can be read into a new history, set the damaged file aside, and leave a notice."""
        log.error("%s is damaged. Saving what can be read.", self.path)
        (saved := self.path.with_name(f"{self.path.name}.saving")).unlink(missing_ok=True)
        with closing(sqlite3.connect(saved)) as new:
            _bring_up_to_date(new, saved)
            with new:
                if self.client_id:
                    metadata.set_client_id(new, self.client_id)
                damaged = salvage.copy(self.path, new)
                count = counting.count_all(new)
        self._db.close()
        aside = database.set_aside(self.path)
        saved.rename(self.path)
        self._salvages += 1
        self._open()
        # A file that was cut short can lose rows without any error in reading it.
        lost = f"Some rows of {', '.join(damaged)} could not be read" if damaged else "Rows may be missing"
        notice = (
            f"The history was damaged, and is kept as {aside.name}. {count} passages were saved from it. "
            f"{lost}, so a backup may hold more."
        )
        log.error("%s", notice)
        self.write(lambda db: metadata.add_notice(db, time.time(), notice))


def lock_path(path: Path) -> Path:
    """Return the path of the file that a fleet locks while it owns this history."""
    return path.with_name(f"{path.name}.lock")


def is_intact(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))


def open_to_read(path: Path) -> sqlite3.Connection:
    """Open a history read-only, to read its clips. A fleet may be running on it in another process."""
    try:
        db = database.open_read_only(path)
        if version_of(db, path) < 2:
            raise UatrError(f"{path} holds no clips. They come once nodes have clips.send_mb_per_day in their config.")
    except sqlite3.Error as error:
        raise UatrError(f"cannot read {path} as a fleet's history: {error}.") from error
    return db


def version_of(db: sqlite3.Connection, path: Path) -> int:
    """Return the history's format number, or 0 for an empty database. Refuse a later format or other database."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise UatrError(f"{path} was written by a later release. Upgrade edge-uatr.")
    if not version and db.execute("SELECT 1 FROM sqlite_schema").fetchone():
        raise UatrError(f"{path} is some other database, not a fleet's history.")
    return int(version)


def _bring_up_to_date(db: sqlite3.Connection, path: Path) -> None:
    if 0 < (version := version_of(db, path)) < FORMAT_VERSION:
        with replacing(earlier := unused_name(path, f".format-{version}.{{}}.bak")) as partial:
            database.copy(db, partial)
        log.info("Bringing %s up to date. The earlier release can still open its copy, %s.", path, earlier.name)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
    for number in range(version + 1, FORMAT_VERSION + 1):
        db.executescript((Path(__file__).with_name("schema") / f"{number}.sql").read_text())
