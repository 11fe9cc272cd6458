"""Noticing passages that never arrived, by the numbers in their ids."""

import sqlite3
from collections.abc import Mapping

from edge_uatr.core.messages import Passage, boot_and_number

MOST_AT_ONCE = 2000
ASK_AFTER_S = 3.0
"""A passage may merely have been overtaken."""


def note_passage(db: sqlite3.Connection, passage: Passage, time: float, now: float) -> None:
    if passage.state == "end":
        db.execute("DELETE FROM missing WHERE (node, id) = (?, ?)", (passage.node, passage.id))
    if parts := boot_and_number(passage.id):
        boot, number = parts
        is_followed = bool(db.execute("SELECT 1 FROM boots WHERE node = ?", (passage.node,)).fetchone())
        _note_ended(db, passage.node, {boot: number if passage.state == "end" else number - 1}, time, now, is_followed)


def note_counts(db: sqlite3.Connection, node: str, counts: Mapping[str, int], time: float, now: float) -> None:
    """The node's own word. What it had sent before it first gave that is no loss."""
    is_first = db.execute("UPDATE nodes SET has_counted = 1 WHERE node = ? AND NOT has_counted", (node,)).rowcount
    _note_ended(db, node, counts, time, now, is_followed=not is_first)


def has_counted(db: sqlite3.Connection, node: str) -> bool:
    return bool(db.execute("SELECT has_counted FROM nodes WHERE node = ?", (node,)).fetchone()[0])


def _note_ended(
    db: sqlite3.Connection, node: str, counts: Mapping[str, int], time: float, now: float, is_followed: bool
) -> None:
    """So many passages of each boot had ended by `time`."""
    for boot, count in counts.items():
        first = 0 if is_followed else count
        db.execute("INSERT OR IGNORE INTO boots VALUES (?, ?, ?, ?, ?)", (node, boot, first, first, time))
        last, since = db.execute("SELECT last, time FROM boots WHERE (node, boot) = (?, ?)", (node, boot)).fetchone()
        if count >= last:
            db.execute(
                "UPDATE boots SET (last, time) = (?, max(time, ?)) WHERE (node, boot) = (?, ?)",
                (count, time, node, boot),
            )
        for number in range(max(last, count - MOST_AT_ONCE) + 1, count + 1):
            guess = min(time, since + (time - since) * (number - last) / (count - last + 1))
            _note_if_missing(db, node, f"{boot}-{number}", guess, now + ASK_AFTER_S)


def ask_again_soon(db: sqlite3.Connection, node: str, now: float) -> None:
    db.execute("UPDATE missing SET due = min(due, ?) WHERE node = ?", (now + ASK_AFTER_S, node))


def find_all(db: sqlite3.Connection) -> None:
    """After the history itself has lost some."""
    for node, boot, first, last, time in db.execute("SELECT * FROM boots").fetchall():
        for number in range(last, max(first, last - MOST_AT_ONCE), -1):
            found = db.execute(
                "SELECT time FROM passages WHERE (node, id) = (?, ?)", (node, f"{boot}-{number}")
            ).fetchone()
            time = found[0] if found else time
            _note_if_missing(db, node, f"{boot}-{number}", time, 0)


def _note_if_missing(db: sqlite3.Connection, node: str, passage_id: str, time: float, due: float) -> None:
    note = """
        INSERT OR IGNORE INTO missing SELECT ?1, ?2, ?3, 0, ?4
        WHERE NOT EXISTS (SELECT 1 FROM passages WHERE (node, id) = (?1, ?2) AND ended)
    """
    db.execute(note, (node, passage_id, time, due))
