"""Reading passages in the form in which the pages show them."""

import sqlite3

import msgspec

from edge_uatr.ais.report import TYPE_CODES
from edge_uatr.core.manifest import VESSEL
from edge_uatr.core.messages import Passage, decoded
from edge_uatr.fleet.history import losses
from edge_uatr.fleet.history.passages import counting, finding
from edge_uatr.fleet.history.passages.finding import StoredPassage
from edge_uatr.fleet.views.matches import MatchDetails
from edge_uatr.fleet.views.nodes import SILENT, Node, nodes
from edge_uatr.fleet.views.selection import NotFoundError, Selection

PAGE = 50
"""One page lists this many passages."""
UNHEARD_S = 2 * 3600.0
"""A passage whose node has sent no message of it for this long is no longer taken to be under way."""
WHOLE_ENDINGS = "quiet", "next", "stayed", None
"""A passage with one of these endings was not cut short."""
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
"""A passage's page explains each `ending` with one of these sentences."""


class Shown(msgspec.Struct):
    """A passage's message, with the AIS match and the verdict that the fleet has added."""

    passage: Passage
    stored: StoredPassage
    match: MatchDetails | None
    caveat: str = ""
    """This is blank for a whole passage, or else "under way", "cut short" or "end unknown"."""


def latest(db: sqlite3.Connection, selection: Selection, heard_until: float, count: int = PAGE) -> list[Shown]:
    """Return the selection's page of passages, newest first."""
    page = finding.newest_first(db, selection.passages, count, skipped=count * (selection.page - 1))
    return [shown for stored in page if (shown := _shown(db, stored, heard_until))]


def missing(db: sqlite3.Connection, selection: Selection) -> int:
    """Count the passages of the selected node and period that were sent but have not arrived."""
    return len(losses.times_missing(db, losses.PASSAGES, selection.node, selection.start, selection.end))


def one(db: sqlite3.Connection, node: str, passage_id: str, heard_until: float) -> Shown:
    if not ((stored := finding.one(db, node, passage_id)) and (shown := _shown(db, stored, heard_until))):
        raise NotFoundError("there is no such passage.")
    return shown


def possible_labels(db: sqlite3.Connection) -> list[str]:
    """Return the labels that the shipped models give to ships, and any other labels that passages have had."""
    return list(dict.fromkeys([*TYPE_CODES, VESSEL, *counting.labels(db)]))


def is_under_way(passage: Passage, node: Node, now: float) -> bool:
    end = (passage.time.timestamp() if passage.time else 0) - node.clock_error_s + passage.duration_s
    is_alive = (
        SILENT not in node.problems and not node.is_retired and (not node.status or node.status.boot == passage.boot)
    )
    return passage.state != "end" and is_alive and now - end < UNHEARD_S


def _shown(db: sqlite3.Connection, stored: StoredPassage, heard_until: float) -> Shown | None:
    if not (passage := decoded(stored.message, Passage)):
        return None
    shown = Shown(passage, stored, decoded(stored.details or b"", MatchDetails))
    if passage.state == "end":
        shown.caveat = (
            "cut short" if passage.ending not in (*WHOLE_ENDINGS, "ambient") and passage.ending in ENDINGS else ""
        )
    else:
        is_lost = losses.is_passage_missing(db, passage.node, passage.id)
        is_live = any(is_under_way(passage, node, heard_until) for node in nodes(db, heard_until, passage.node))
        shown.caveat = "under way" if is_live and not is_lost else "end unknown"
    return shown
