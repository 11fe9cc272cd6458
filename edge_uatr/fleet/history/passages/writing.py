"""Writing passages, their pictures and their verdicts. Every change to them is made here."""

import sqlite3

from edge_uatr.core.messages import Passage, Picture
from edge_uatr.fleet.history.passages.finding import LONGEST_PASSAGE_S, NO_SHIP_LABEL


def keep(db: sqlite3.Connection, passage: Passage, payload: bytes, is_imported: bool) -> bool:
    """Store a passage's message, unless the same or a later one is stored. Return whether the message was stored."""
    assert passage.time
    start, has_ended = passage.time.timestamp(), passage.state == "end"
    is_counted = passage.ending != "ambient" and (is_imported or not _was_imported(db, passage, start))
    upsert = """
        INSERT INTO passages (node, id, time, duration_s, label, ended, message, is_imported)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET (time, duration_s, label, ended, message) =
            (excluded.time, excluded.duration_s, excluded.label, excluded.ended, excluded.message)
        WHERE NOT ended AND (excluded.ended OR excluded.duration_s > duration_s)
    """
    label = passage.label if is_counted else NO_SHIP_LABEL
    row = passage.node, passage.id, start, passage.duration_s, label, has_ended, payload, is_imported
    if not db.execute(upsert, row).rowcount:
        return False
    if has_ended and is_counted and not is_imported:
        total = """
            INSERT INTO passage_totals (node, label, count) VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1
        """
        db.execute(total, (passage.node, passage.label))
    return True


def keep_picture(db: sqlite3.Connection, picture: Picture, payload: bytes) -> None:
    db.execute("REPLACE INTO pictures (node, id, message) VALUES (?, ?, ?)", (picture.node, picture.id, payload))


def set_ais(db: sqlite3.Connection, node: str, passage_id: str, ais: str, mmsi: int | None) -> None:
    db.execute("UPDATE passages SET (ais, mmsi) = (?, ?) WHERE (node, id) = (?, ?)", (ais, mmsi, node, passage_id))


def give_verdict(db: sqlite3.Connection, node: str, passage_id: str, verdict: str | None, now: float) -> bool:
    """Store the operator's verdict, or remove it if `verdict` is None. Return whether the passage exists."""
    update = "UPDATE passages SET (verdict, judged) = (?, ?) WHERE (node, id) = (?, ?)"
    if (is_found := bool(db.execute(update, (verdict, now, node, passage_id)).rowcount)) and verdict:
        db.execute("INSERT OR IGNORE INTO verdict_labels (label) VALUES (?)", (verdict,))
    return is_found


def _was_imported(db: sqlite3.Connection, passage: Passage, start: float) -> bool:
    """Whether an import has already counted the ship of a message that the node sends late."""
    moment = passage.loudest_time.timestamp() if passage.loudest_time else start + passage.duration_s
    query = """
        SELECT 1 FROM passages WHERE node = ?1 AND time BETWEEN ?2 - ?3 AND ?2
        AND time + duration_s >= ?2 AND is_imported
    """
    return bool(db.execute(query, (passage.node, moment, LONGEST_PASSAGE_S)).fetchone())
