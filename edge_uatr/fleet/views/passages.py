"""Passages, as the pages show them."""

import sqlite3
from typing import Any

import msgspec
import numpy as np

from edge_uatr.ais.report import TYPE_CODES
from edge_uatr.core import Floats
from edge_uatr.core.manifest import VESSEL
from edge_uatr.core.messages import Passage, Picture, decoded
from edge_uatr.fleet.history import losses
from edge_uatr.fleet.views.matches import MatchDetails
from edge_uatr.fleet.views.nodes import SILENT, Node, nodes
from edge_uatr.fleet.views.selection import NotFoundError, Selection

PAGE = 50
MOST_COUNTED = 100_000
UNHEARD_S = 2 * 3600.0
"""No passage stays open for longer without a word."""
WHOLE = "quiet", "next", "stayed", None
ENDINGS = {
    "quiet": "The ship was heard to leave.",
    "next": "The next ship's swell began.",
    "stayed": "The ship stayed, and became part of the site's quiet.",
    "ambient": "It was the site's own sound, and is not counted.",
    "fault": "It was cut short by faulty audio.",
    "gap": "It was cut short by a hole in the audio.",
    "stop": "It was cut short when the node stopped.",
    "model": "It was cut short by a change of model.",
    "crash": "It was cut short when the node crashed or lost power.",
}


class Shown(msgspec.Struct):
    """A passage with what the shore has added."""

    passage: Passage
    time: float
    ais: str
    mmsi: int | None
    verdict: str | None
    match: MatchDetails | None
    course: str = ""
    """Blank for a whole passage, or else "under way", "cut short" or "end unknown"."""


def latest(db: sqlite3.Connection, selection: Selection, heard_until: float, count: int = PAGE) -> list[Shown]:
    """The selection's page, newest first."""
    where, values = selection.where()
    query = f"SELECT rowid FROM passages WHERE {where} ORDER BY time DESC, node DESC, id DESC LIMIT ? OFFSET ?"
    rowids = db.execute(query, (*values, count, count * (selection.page - 1))).fetchall()
    return [shown for (rowid,) in rowids if (shown := _shown(db, heard_until, "p.rowid = ?", rowid))]


def count(db: sqlite3.Connection, selection: Selection) -> int:
    """Up to one more than `MOST_COUNTED`."""
    where, values = selection.where()
    query = f"SELECT count(*) FROM (SELECT 1 FROM passages WHERE {where} LIMIT {MOST_COUNTED + 1})"
    return int(db.execute(query, values).fetchone()[0])


def place_in(db: sqlite3.Connection, selection: Selection, shown: Shown) -> int:
    """The passage's number in the selection, counted from the newest, up to one more than `MOST_COUNTED`."""
    where, values = selection.where()
    query = f"""
        SELECT count(*) FROM (
            SELECT 1 FROM passages WHERE {where} AND time >= ? AND (time, node, id) > (?, ?, ?) LIMIT {MOST_COUNTED}
        )
    """
    own = shown.time, shown.time, shown.passage.node, shown.passage.id
    return 1 + int(db.execute(query, (*values, *own)).fetchone()[0])


def times(db: sqlite3.Connection, selection: Selection) -> Floats:
    """When each of the selection's passages began."""
    where, values = selection.where()
    return np.array([time for (time,) in db.execute(f"SELECT time FROM passages WHERE {where}", values)])


def missing(db: sqlite3.Connection, selection: Selection) -> int:
    return len(losses.times_missing(db, losses.PASSAGES, selection.node, selection.start, selection.end))


def one(db: sqlite3.Connection, node: str, passage_id: str, heard_until: float) -> Shown:
    if not (shown := _shown(db, heard_until, "(node, id) = (?, ?)", node, passage_id)):
        raise NotFoundError("there is no such passage.")
    return shown


def neighbour(db: sqlite3.Connection, selection: Selection, shown: Shown, is_older: bool) -> tuple[str, str] | None:
    """The node and id of the next in the selection."""
    (where, values), (sign, order) = selection.where(), ("<", "DESC") if is_older else (">", "ASC")
    query = f"""
        SELECT node, id FROM passages WHERE {where} AND time {sign}= ? AND (time, node, id) {sign} (?, ?, ?)
        ORDER BY time {order}, node {order}, id {order} LIMIT 1
    """
    found: tuple[str, str] | None = db.execute(
        query, (*values, shown.time, shown.time, shown.passage.node, shown.passage.id)
    ).fetchone()
    return found


def evidence(db: sqlite3.Connection, passage: Passage) -> dict[str, Any]:
    key = passage.node, passage.id
    picture = db.execute("SELECT message FROM pictures WHERE (node, id) = (?, ?)", key).fetchone()
    clip = db.execute("SELECT name, time, duration_s FROM clips WHERE (node, passage) = (?, ?)", key).fetchone()
    return {"picture": picture and decoded(picture[0], Picture), "clip": clip}


def labels(db: sqlite3.Connection) -> list[str]:
    """The commonest types, in order of name."""
    query = (
        "SELECT label FROM passage_hours WHERE label != '' GROUP BY 1 HAVING sum(count) ORDER BY -sum(count) LIMIT 64"
    )
    return sorted(label for (label,) in db.execute(query))


def possible_labels(db: sqlite3.Connection) -> list[str]:
    """The labels that the shipped models give to ships, and any others that a passage has had."""
    return list(dict.fromkeys([*TYPE_CODES, VESSEL, *labels(db)]))


def is_under_way(passage: Passage, node: Node, now: float) -> bool:
    end = (passage.time.timestamp() if passage.time else 0) - node.clock_error_s + passage.duration_s
    is_alive = (
        SILENT not in node.problems and not node.is_retired and (not node.status or node.status.boot == passage.boot)
    )
    return passage.state != "end" and is_alive and now - end < UNHEARD_S


def _shown(db: sqlite3.Connection, heard_until: float, condition: str, *values: object) -> Shown | None:
    query = f"""
        SELECT message, time, ais, mmsi, verdict, details FROM passages p LEFT JOIN matches USING (node, id)
        WHERE {condition}
    """
    if not (row := db.execute(query, values).fetchone()) or not (passage := decoded(row[0], Passage)):
        return None
    shown = Shown(passage, row[1], row[2], row[3], row[4], decoded(row[5] or b"", MatchDetails))
    if passage.state == "end":
        shown.course = "cut short" if passage.ending not in (*WHOLE, "ambient") and passage.ending in ENDINGS else ""
    else:
        is_lost = db.execute("SELECT 1 FROM missing WHERE (node, id) = (?, ?)", (passage.node, passage.id)).fetchone()
        is_live = any(is_under_way(passage, node, heard_until) for node in nodes(db, heard_until, passage.node))
        shown.course = "under way" if is_live and not is_lost else "end unknown"
    return shown
