"""Keeping the history's main file up to date, so that a plain copy of that file lacks only the last few seconds."""

import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path

from edge_uatr.common import database
from edge_uatr.fleet.history.chore import Chore

EVERY_S = 2.0


class Checkpointer(Chore):
    """A thread that moves SQLite's write-ahead log into the main file. SQLite itself does so only every 4 MB."""

    def __init__(self, path: Path, stopping: threading.Event) -> None:
        super().__init__("bringing the history's file up to date", stopping)
        self._path = path

    def turn(self) -> float:
        with suppress(FileNotFoundError):
            if Path(f"{self._path}-wal").stat().st_size:
                self._checkpoint()
        self.problem = None
        return EVERY_S

    def _checkpoint(self) -> None:
        # A timeout of 0 keeps the checkpoint from waiting for a long export, which would hold up the writers too.
        with closing(sqlite3.connect(f"{self._path.absolute().as_uri()}?mode=rw", uri=True, timeout=0)) as db:
            try:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            except sqlite3.OperationalError as error:
                if not database.is_busy(error):
                    raise
