"""Counting ships' passages. These queries read only indexes and totals, because a month can hold a million passages."""

import sqlite3
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import Floats
from edge_uatr.fleet.history.passages.finding import IS_SHIP, Filter, StoredPassage

MOST_COUNTED = 100_000
"""Counting stops just past this many passages, so that a page stays quick on a large history."""
MOST_LABELS = 64


def count_all(db: sqlite3.Connection) -> int:
    return int(db.execute(f"SELECT count(*) FROM passages WHERE {IS_SHIP}").fetchone()[0])


def count(db: sqlite3.Connection, chosen: Filter) -> int:
    """Count the chosen passages, stopping at one more than `MOST_COUNTED`."""
    where, values = chosen.where()
    query = f"SELECT count(*) FROM (SELECT 1 FROM passages WHERE {where} LIMIT {MOST_COUNTED + 1})"
    return int(db.execute(query, values).fetchone()[0])


def number_in_list(db: sqlite3.Connection, chosen: Filter, own: StoredPassage) -> int:
    """Return a passage's number among the chosen ones, where the newest is 1, up to one more than `MOST_COUNTED`."""
    where, values = chosen.where()
    newer = f"SELECT 1 FROM passages WHERE {where} AND time >= ? AND (time, node, id) > (?, ?, ?) LIMIT {MOST_COUNTED}"
    key = own.time, own.time, own.node, own.id
    return 1 + int(db.execute(f"SELECT count(*) FROM ({newer})", (*values, *key)).fetchone()[0])


def times(db: sqlite3.Connection, chosen: Filter) -> Floats:
    """Return the time at which each of the chosen passages began."""
    where, values = chosen.where()
    return np.array([time for (time,) in db.execute(f"SELECT time FROM passages WHERE {where}", values)])


def whole_seconds_by_label(db: sqlite3.Connection, chosen: Filter) -> Iterator[tuple[str, NDArray[np.int64]]]:
    """Yield each label with the start times of its chosen passages, in whole seconds.

    SQLite hands over a label's times as one text, which is far quicker than a row for each.
    """
    where, values = chosen.where()
    query = f"SELECT label, group_concat(CAST(time AS INTEGER)) FROM passages WHERE {where} GROUP BY label"
    return ((label, np.fromstring(text, np.int64, sep=",")) for label, text in db.execute(query, values))


def last_time_before(db: sqlite3.Connection, time: float) -> float:
    return float(db.execute("SELECT coalesce(max(time), 0) FROM passages WHERE time < ?", (time,)).fetchone()[0])


def by_step(db: sqlite3.Connection, node: str, start: int, step_s: int, steps: int) -> dict[str, list[int]]:
    """Return, for each label, how many passages began in each step of time. A blank `node` stands for all nodes."""
    if node or step_s % 3600:
        source = f"SELECT time, label, 1 AS count FROM passages WHERE time >= ?1 {'AND node = ?4' if node else ''}"
    else:
        source = "SELECT hour * 3600 AS time, label, count FROM passage_hours WHERE hour >= ?1 / 3600 AND count"
    query = f"""
        SELECT label, CAST((time - ?1) / ?2 AS INTEGER) AS step, sum(count) FROM ({source})
        WHERE step < ?3 AND {IS_SHIP} GROUP BY 1, 2
    """
    found: dict[str, list[int]] = {}
    for label, step, began in db.execute(query, (start, step_s, steps, *([node] if node else []))):
        found.setdefault(label, [0] * steps)[step] = began
    return found


def labels(db: sqlite3.Connection) -> list[str]:
    """Return the commonest labels, up to `MOST_LABELS`, in order of name."""
    query = f"SELECT label FROM passage_hours WHERE {IS_SHIP} GROUP BY 1 HAVING sum(count) ORDER BY -sum(count) LIMIT ?"
    return sorted(label for (label,) in db.execute(query, (MOST_LABELS,)))


def ended_by_node_and_label(db: sqlite3.Connection) -> dict[tuple[str, str], int]:
    """Return how many passages the nodes themselves have ever reported as ended. These counts never fall."""
    return {(node, label): count for node, label, count in db.execute("SELECT node, label, count FROM passage_totals")}
