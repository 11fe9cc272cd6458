"""Where each node has been. A node keeps one position throughout a boot."""

import bisect
import sqlite3
from collections import defaultdict

from edge_uatr.core.geography import Place

MOMENT_S = 0.001


class Positions:
    """Where each node was at any time. Before its first known position, it is taken to have been there."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.by_node: dict[str, list[tuple[float, Place | None]]] = defaultdict(list)
        query = "SELECT node, since, latitude, longitude FROM positions ORDER BY node, since"
        for node, since, latitude, longitude in db.execute(query):
            self.by_node[node].append((since, None if latitude is None else (latitude, longitude)))

    @property
    def places(self) -> set[Place]:
        return {place for known in self.by_node.values() for _, place in known if place}

    def of(self, node: str, time: float) -> Place | None:
        known = self.by_node.get(node)
        return known[max(0, bisect.bisect(known, time, key=lambda each: each[0]) - 1)][1] if known else None


def note(
    db: sqlite3.Connection, node: str, boot: str, place: Place | None, began: float, seen: float | None
) -> float | None:
    """Note where a boot is, or that it has no position. Return the time from which that changes what was known.

    `seen` is when the node was last heard from before this, if this is its latest boot. If it has moved, its position
    from then until the boot began is not known.
    """
    query = "SELECT latitude, longitude FROM positions WHERE (node, boot) = (?, ?)"
    if db.execute(query, (node, boot)).fetchone() == (place or (None, None)):
        return None
    latest = "SELECT since, latitude, longitude FROM positions WHERE node = ? AND since <= ? ORDER BY since DESC"
    since, *before = db.execute(latest, (node, began if seen is None else 2**40)).fetchone() or (None,)
    began = began if since is None else max(began, since + 2 * MOMENT_S)
    has_moved = tuple(before) != (place or (None, None))
    changed_from = began
    if has_moved and since is not None and seen is not None and seen < began:
        changed_from = max(seen, since + MOMENT_S)
        db.execute("REPLACE INTO positions (node, since) VALUES (?, ?)", (node, changed_from))
    db.execute("UPDATE positions SET boot = NULL WHERE (node, boot) = (?, ?)", (node, boot))
    replace = "REPLACE INTO positions (node, since, latitude, longitude, boot) VALUES (?, ?, ?, ?, ?)"
    db.execute(replace, (node, began, *(place or (None, None)), boot))
    return (0 if since is None else changed_from) if has_moved else None


def note_stay(db: sqlite3.Connection, node: str, place: Place, start: float, end: float) -> bool:
    """Note where a recorder was between two times, and leave later times as they were. Return whether it is news."""
    known = Positions(db)
    if known.of(node, start) == place:
        return False
    if node in known.by_node:
        afterwards = known.of(node, end) or (None, None)
        insert = "INSERT OR IGNORE INTO positions (node, since, latitude, longitude) VALUES (?, ?, ?, ?)"
        db.execute(insert, (node, end, *afterwards))
    db.execute("REPLACE INTO positions (node, since, latitude, longitude) VALUES (?, ?, ?, ?)", (node, start, *place))
    return True
