"""Making a checked copy of the history while the fleet runs, and putting such a copy back."""

import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from edge_uatr.common import database
from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import locked, replacing
from edge_uatr.fleet.history import metadata, store
from edge_uatr.fleet.history.passages import counting


class Backup(NamedTuple):
    """The result of `back_up`. `passages` is the number of passages in the copy."""

    passages: int
    replaced: Path | None
    """If the copy replaced a history that a fleet had run on, the old history is kept under this name."""


def back_up(source: Path, out: Path) -> Backup:
    """Copy the history at `source` to `out`. Nothing at `out` changes unless the copy is complete and intact."""
    if out.exists() and out.samefile(source):
        raise UatrError("--out is the history itself. Choose another name.")
    with ExitStack() as stack:
        is_restoring = store.lock_path(out).exists()
        if is_restoring:
            try:
                stack.enter_context(locked(store.lock_path(out)))
            except BlockingIOError:
                raise UatrError(f"a fleet is using {out}. Stop it first, or choose another --out.") from None
        elif out.exists() and out.stat().st_size and not database.is_sqlite(out):
            raise UatrError(f"{out} is some other file, not a backup. Choose another --out.")
        with replacing(out) as partial:
            count = _copy_and_check(source, partial)
            replaced = database.set_aside(out, ".replaced-{}") if is_restoring and out.exists() else None
            # SQLite would apply a write-ahead log that was left here to the new file, and so damage it.
            Path(f"{out}-wal").unlink(missing_ok=True)
    return Backup(count, replaced)


def _copy_and_check(source: Path, partial: Path) -> int:
    """Return how many passages the copy holds."""
    try:
        with closing(database.open_read_only(source)) as db:
            if not (version := store.version_of(db, source)):
                raise UatrError(f"{source} is empty, so there is nothing to copy.")
            database.copy(db, partial)
        with closing(sqlite3.connect(partial)) as copy, copy:
            if not store.is_intact(copy):
                raise UatrError(
                    f"{source} is damaged, so no copy was made. Restart the fleet, which saves what it can."
                )
            if version == store.FORMAT_VERSION:
                metadata.note_hole(copy)
            return counting.count_all(copy)
    except sqlite3.Error as error:
        raise UatrError(f"cannot copy {source}: {error}.") from error
