"""The AIS results in the history: passages' matches, ships' close approaches, evidence, and the checks still to do."""

import sqlite3
from typing import NamedTuple

from edge_uatr.ais.matching import Match, Sighting
from edge_uatr.fleet.history import clips
from edge_uatr.fleet.history.passages import finding, writing

SAME_APPROACH_S = 600.0
"""Two close approaches of one ship that are within this long of each other count as the same approach."""


class Span(NamedTuple):
    """A span of time at one node."""

    node: str
    start: float
    end: float


def ask_for_check(db: sqlite3.Connection, span: Span) -> None:
    """Queue the span, so that its passages and clips are checked against AIS."""
    db.execute("INSERT INTO unchecked (node, start, end) VALUES (?, ?, ?)", span)


def unchecked(db: sqlite3.Connection, most: int) -> dict[int, Span]:
    """Return the spans that wait to be checked, last queued first, keyed by the numbers that `note_checked` takes."""
    query = "SELECT rowid, node, start, end FROM unchecked ORDER BY rowid DESC LIMIT ?"
    return {number: Span(*span) for number, *span in db.execute(query, (most,))}


def note_checked(db: sqlite3.Connection, number: int) -> None:
    db.execute("DELETE FROM unchecked WHERE rowid = ?", (number,))


def evidence_of(db: sqlite3.Connection, node: str, subject: str) -> bytes | None:
    """Return the packed AIS evidence for `subject`, which is a passage's id or a clip's name."""
    found = db.execute("SELECT content FROM ais_evidence WHERE (node, subject) = (?, ?)", (node, subject)).fetchone()
    return found[0] if found else None


def keep_evidence(db: sqlite3.Connection, node: str, subject: str, content: bytes) -> None:
    db.execute("REPLACE INTO ais_evidence (node, subject, content) VALUES (?, ?, ?)", (node, subject, content))


def keep_match(db: sqlite3.Connection, node: str, passage: finding.StoredPassage, found: Match, details: bytes) -> None:
    """Store the passage's AIS match, unless a later message of the passage has arrived since the check began.

    Such a later message gets a check of its own.
    """
    mmsi, label, range_km = (ship.mmsi, ship.label, ship.range_km) if (ship := found.ship) else [None] * 3
    if (now_stored := finding.one(db, node, passage.id)) and now_stored.message == passage.message:
        writing.set_ais(db, node, passage.id, found.verdict, mmsi)
        replace = "REPLACE INTO matches (node, id, label, range_km, details) VALUES (?, ?, ?, ?, ?)"
        db.execute(replace, (node, passage.id, label, range_km, details))


def drop_match(db: sqlite3.Connection, node: str, passage_id: str) -> None:
    """Set the passage's match back to `unknown`. The AIS evidence stays, and the next check starts from it."""
    writing.set_ais(db, node, passage_id, "unknown", None)
    db.execute("DELETE FROM matches WHERE (node, id) = (?, ?)", (node, passage_id))


def approach_times(db: sqlite3.Connection, node: str, start: float, end: float) -> list[float]:
    """Return the times at which ships under way came close to the node, whether the node heard them or not."""
    query = "SELECT time FROM approaches WHERE node = ? AND time >= ? AND time < ?"
    return [time for (time,) in db.execute(query, (node, start, end))]


def is_new_approach(db: sqlite3.Connection, node: str, ship: Sighting) -> bool:
    """Whether this close approach is not stored yet, or is stored without a ship type that is now known."""
    known = _known_approach(db, node, ship)
    return not known or bool(ship.label and not known[1])


def keep_approach(db: sqlite3.Connection, node: str, ship: Sighting) -> None:
    time, _ = _known_approach(db, node, ship) or (ship.time, None)
    replace = "REPLACE INTO approaches (node, time, mmsi, label, range_km) VALUES (?, ?, ?, ?, ?)"
    db.execute(replace, (node, time, ship.mmsi, ship.label, ship.range_km))


def forget(db: sqlite3.Connection, start: float, end: float) -> int:
    """Delete the AIS results for the passages, clips and approaches of this period. Return the number of passages."""
    passages = [(each.node, each.id) for each in finding.oldest_first(db, finding.Filter("", start, end))]
    for node, passage_id in passages:
        drop_match(db, node, passage_id)
    subjects = passages + clips.forget_ais(db, start, end)
    db.executemany("DELETE FROM ais_evidence WHERE (node, subject) = (?, ?)", subjects)
    db.execute("DELETE FROM approaches WHERE time >= ? AND time < ?", (start, end))
    return len(passages)


def _known_approach(db: sqlite3.Connection, node: str, ship: Sighting) -> tuple[float, str | None] | None:
    query = "SELECT time, label FROM approaches WHERE node = ? AND time BETWEEN ? AND ? AND mmsi = ?"
    around = ship.time - SAME_APPROACH_S, ship.time + SAME_APPROACH_S
    known: tuple[float, str | None] | None = db.execute(query, (node, *around, ship.mmsi)).fetchone()
    return known
