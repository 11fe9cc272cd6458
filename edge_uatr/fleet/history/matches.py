"""What AIS has said of passages, clips and near ships, in the history. Nothing else writes any of it."""

import sqlite3
from typing import NamedTuple

from edge_uatr.ais.matching import Match, Sighting
from edge_uatr.ais.stretches import Stretch

LONGEST_PASSAGE_S = 6 * 3600.0
SAME_APPROACH_S = 600.0


class Span(NamedTuple):
    """Some time at one node."""

    node: str
    start: float
    end: float


class StoredPassage(NamedTuple):
    """A passage's message, and what AIS has said of it so far."""

    id: str
    time: float
    message: bytes
    ais: str
    details: bytes | None


class StoredClip(NamedTuple):
    """A clip, and the label that AIS has given it so far."""

    name: str
    time: float
    duration_s: float
    ais_label: str | None


def ask_for_check(db: sqlite3.Connection, span: Span) -> None:
    db.execute("INSERT INTO unchecked VALUES (?, ?, ?)", span)


def unchecked(db: sqlite3.Connection, most: int) -> dict[int, Span]:
    """The spans that wait to be checked, the latest first, by the numbers that `note_checked` takes."""
    query = "SELECT rowid, node, start, end FROM unchecked ORDER BY rowid DESC LIMIT ?"
    return {number: Span(*span) for number, *span in db.execute(query, (most,))}


def note_checked(db: sqlite3.Connection, number: int) -> None:
    db.execute("DELETE FROM unchecked WHERE rowid = ?", (number,))


def passages_in(db: sqlite3.Connection, span: Span) -> list[StoredPassage]:
    query = """
        SELECT p.id, time, message, ais, details FROM passages p LEFT JOIN matches USING (node, id)
        WHERE node = ?1 AND time BETWEEN ?2 - ?4 AND ?3 AND time + duration_s >= ?2 AND p.label != ''
    """
    return list(map(StoredPassage._make, db.execute(query, (*span, LONGEST_PASSAGE_S))))


def clips_in(db: sqlite3.Connection, span: Span) -> list[StoredClip]:
    """The clips that a synchronised clock has dated."""
    query = (
        "SELECT name, time, duration_s, ais_label FROM clips WHERE time BETWEEN ?2 AND ?3 AND +node = ?1 AND is_synced"
    )
    return list(map(StoredClip._make, db.execute(query, span)))


def evidence_of(db: sqlite3.Connection, node: str, subject: str) -> bytes | None:
    found = db.execute("SELECT content FROM ais_evidence WHERE (node, subject) = (?, ?)", (node, subject)).fetchone()
    return found[0] if found else None


def keep_evidence(db: sqlite3.Connection, node: str, subject: str, content: bytes) -> None:
    db.execute("REPLACE INTO ais_evidence VALUES (?, ?, ?)", (node, subject, content))


def keep_match(db: sqlite3.Connection, node: str, passage: StoredPassage, found: Match, details: bytes) -> None:
    """Nothing is kept if a later message of the passage has come meanwhile. That one is checked in its turn."""
    mmsi, label, range_km = (ship.mmsi, ship.label, ship.range_km) if (ship := found.ship) else [None] * 3
    update = "UPDATE passages SET (ais, mmsi) = (?, ?) WHERE (node, id, message) = (?, ?, ?)"
    if db.execute(update, (found.verdict, mmsi, node, passage.id, passage.message)).rowcount:
        db.execute("REPLACE INTO matches VALUES (?, ?, ?, ?, ?)", (node, passage.id, label, range_km, details))


def drop_match(db: sqlite3.Connection, node: str, passage_id: str) -> None:
    """The evidence stays, and the next check starts from it."""
    db.execute("UPDATE passages SET (ais, mmsi) = ('unknown', NULL) WHERE (node, id) = (?, ?)", (node, passage_id))
    db.execute("DELETE FROM matches WHERE (node, id) = (?, ?)", (node, passage_id))


def keep_clip_label(db: sqlite3.Connection, node: str, name: str, stretch: Stretch) -> None:
    update = "UPDATE clips SET (ais_label, mmsi, range_km, knots) = (?, ?, ?, ?) WHERE (node, name) = (?, ?)"
    db.execute(update, (stretch.label, stretch.mmsi, stretch.range_km, stretch.knots, node, name))


def is_new_approach(db: sqlite3.Connection, node: str, ship: Sighting) -> bool:
    """Whether this close approach is unknown so far, or is known without the ship's type."""
    known = _known_approach(db, node, ship)
    return not known or bool(ship.label and not known[1])


def keep_approach(db: sqlite3.Connection, node: str, ship: Sighting) -> None:
    time, _ = _known_approach(db, node, ship) or (ship.time, None)
    db.execute("REPLACE INTO approaches VALUES (?, ?, ?, ?, ?)", (node, time, ship.mmsi, ship.label, ship.range_km))


def forget(db: sqlite3.Connection, start: float, end: float) -> int:
    """Forget all that AIS has said of the passages, clips and near ships of this time. Return how many passages."""
    passages = db.execute("SELECT node, id FROM passages WHERE time >= ? AND time < ?", (start, end)).fetchall()
    clips = db.execute("SELECT node, name FROM clips WHERE time >= ? AND time < ?", (start, end)).fetchall()
    for node, passage_id in passages:
        drop_match(db, node, passage_id)
    for node, name in clips:
        keep_clip_label(db, node, name, Stretch(0, 0, None))
    db.executemany("DELETE FROM ais_evidence WHERE (node, subject) = (?, ?)", passages + clips)
    db.execute("DELETE FROM approaches WHERE time >= ? AND time < ?", (start, end))
    return len(passages)


def _known_approach(db: sqlite3.Connection, node: str, ship: Sighting) -> tuple[float, str | None] | None:
    query = "SELECT time, label FROM approaches WHERE node = ? AND time BETWEEN ? AND ? AND mmsi = ?"
    around = ship.time - SAME_APPROACH_S, ship.time + SAME_APPROACH_S
    known: tuple[float, str | None] | None = db.execute(query, (node, *around, ship.mmsi)).fetchone()
    return known
