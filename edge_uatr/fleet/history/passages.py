"""Adding passages and their pictures to the history."""

import sqlite3

from edge_uatr.core.messages import Passage, Picture
from edge_uatr.fleet.history import matches

NO_SHIPS = ""
"""A passage that is stored with this label is not counted. Its row stays, so that a late `start` is a duplicate."""


def add(db: sqlite3.Connection, passage: Passage, payload: bytes, is_imported: bool = False) -> bool:
    """Store a passage's message, unless a later one is there. Return whether it was stored."""
    assert passage.time
    key, start = (passage.node, passage.id), passage.time.timestamp()
    is_counted = passage.ending != "ambient" and (is_imported or not _was_imported(db, passage, start))
    upsert = """
        INSERT INTO passages (node, id, time, duration_s, label, ended, message, is_imported)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET (time, duration_s, label, ended, message) =
            (excluded.time, excluded.duration_s, excluded.label, excluded.ended, excluded.message)
        WHERE NOT ended AND (excluded.ended OR excluded.duration_s > duration_s)
    """
    label, has_ended = passage.label if is_counted else NO_SHIPS, passage.state == "end"
    if not db.execute(upsert, (*key, start, passage.duration_s, label, has_ended, payload, is_imported)).rowcount:
        return False
    if has_ended:  # What AIS said of its beginning was provisional.
        matches.drop_match(db, *key)
    if has_ended and is_counted and not is_imported:
        total = "INSERT INTO passage_totals VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1"
        db.execute(total, (passage.node, passage.label))
    matches.ask_for_check(db, matches.Span(passage.node, start, start + passage.duration_s))
    return True


def count_ships(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM passages WHERE label != ?", (NO_SHIPS,)).fetchone()[0])


def add_picture(db: sqlite3.Connection, picture: Picture, payload: bytes) -> None:
    db.execute("REPLACE INTO pictures VALUES (?, ?, ?)", (picture.node, picture.id, payload))


def _was_imported(db: sqlite3.Connection, passage: Passage, start: float) -> bool:
    """Whether an import has already counted the ship of a message that the node sends late."""
    moment = passage.loudest_time.timestamp() if passage.loudest_time else start + passage.duration_s
    query = """
        SELECT 1 FROM passages WHERE node = ?1 AND time BETWEEN ?2 - ?3 AND ?2
        AND time + duration_s >= ?2 AND is_imported
    """
    return bool(db.execute(query, (passage.node, moment, matches.LONGEST_PASSAGE_S)).fetchone())
