"""The fleet's database: opening it, bringing it up to date, and carrying on when it is damaged."""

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
from edge_uatr.fleet.history import itself, salvage
from edge_uatr.fleet.history.passages import counting

FORMAT_VERSION = 3
BUSY_S = 30.0
"""A write waits this long for another process's to end."""
CHECKED_UP_TO_BYTES = 200_000_000
"""A larger file would hold up the start. Its damage is found when it is met."""

log = logging.getLogger(__name__)


class FleetHistory:
    """One process owns it, and only the owner migrates or mends it. A guest may add to it. Threads may share it."""

    def __init__(self, path: Path, is_guest: bool = False) -> None:
        self.path, self._lock, self._renewals, self._is_guest = path, threading.RLock(), 0, is_guest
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
        """Do the work in one transaction, which is on the disk when this returns."""

        def transaction() -> T:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                return work(self._db)

        with self._lock:
            try:
                return transaction()
            except sqlite3.DatabaseError as error:
                self._renew_after(error, self._renewals)
                return transaction()

    def read[T](self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            with self.reading() as db:
                return work(db)
        except sqlite3.DatabaseError:
            with self.reading() as db:
                return work(db)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection of the caller's own, which holds up no writer. Damage is mended, and then raised."""
        with self._lock:
            renewals, db = self._renewals, sqlite3.connect(self.path, check_same_thread=False)
        try:
            with closing(db):
                db.execute("PRAGMA query_only = ON")
                yield db
        except sqlite3.DatabaseError as error:
            self._renew_after(error, renewals)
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
            self.client_id = itself.client_id(self._db)
            is_small = self.path.stat().st_size < CHECKED_UP_TO_BYTES
            if is_small and not (self._is_guest or self._renewals or is_sound(self._db)):
                self._renew()
        except sqlite3.DatabaseError as error:
            # What is no database at all may be any file of the user's.
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                raise
            self._renew_after(error, self._renewals)

    def _renew_after(self, error: sqlite3.DatabaseError, renewals: int) -> None:
        """Raise the error again unless it means damage. Another thread may have met the same damage first."""
        if self._is_guest or not database.is_corruption(error):
            raise error
        with self._lock:
            if renewals == self._renewals:
                self._renew()

    def _renew(self) -> None:
        log.error("%s is damaged. Saving what can be read.", self.path)
        (saved := self.path.with_name(f"{self.path.name}.saving")).unlink(missing_ok=True)
        with closing(sqlite3.connect(saved)) as new:
            _bring_up_to_date(new, saved)
            with new:
                if self.client_id:
                    itself.set_client_id(new, self.client_id)
                damaged = salvage.copy(self.path, new)
                count = counting.ever(new)
        self._db.close()
        aside = database.set_aside(self.path)
        saved.rename(self.path)
        self._renewals += 1
        self._open()
        # A file that was cut short can lose rows without any error in reading it.
        lost = f"Some rows of {', '.join(damaged)} could not be read" if damaged else "Rows may be missing"
        notice = (
            f"The history was damaged, and is kept as {aside.name}. {count} passages were saved from it. "
            f"{lost}, so a backup may hold more."
        )
        log.error("%s", notice)
        self.write(lambda db: itself.add_notice(db, time.time(), notice))


def lock_path(path: Path) -> Path:
    """The file that a fleet locks while it owns this history."""
    return path.with_name(f"{path.name}.lock")


def is_sound(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))


def open_to_read(path: Path) -> sqlite3.Connection:
    """For another process, beside a fleet that may be running."""
    try:
        db = database.open_read_only(path)
        if version_of(db, path) < 2:
            raise UatrError(f"{path} holds no clips. They come once nodes have clips.send_mb_per_day in their config.")
    except sqlite3.Error as error:
        raise UatrError(f"cannot read {path} as a fleet's history: {error}.") from error
    return db


def version_of(db: sqlite3.Connection, path: Path) -> int:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise UatrError(f"{path} was written by a later release. Upgrade edge-uatr.")
    if not version and db.execute("SELECT 1 FROM sqlite_schema").fetchone():
        raise UatrError(f"{path} is some other database, and no fleet's history.")
    return int(version)


def _bring_up_to_date(db: sqlite3.Connection, path: Path) -> None:
    if 0 < (version := version_of(db, path)) < FORMAT_VERSION:
        with replacing(earlier := unused_name(path, f".format-{version}.{{}}.bak")) as partial:
            database.copy(db, partial)
        log.info("Bringing %s up to date. The earlier release can still open its copy, %s.", path, earlier.name)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
    for number in range(version + 1, FORMAT_VERSION + 1):
        db.executescript((Path(__file__).with_name("schema") / f"{number}.sql").read_text())
