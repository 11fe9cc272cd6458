"""Where each node has been. A node keeps one position throughout a boot, which is one run of its daemon."""

import bisect
import sqlite3
from collections import defaultdict

from edge_uatr.core.geography import Place

MOMENT_S = 0.001
"""Two rows of a node cannot begin at the same time, so a later row begins at least this long after the earlier."""


class Positions:
    """Where each node was at any time. A node's first known position also applies to all earlier times."""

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
    """Record a boot's position, or that the boot has none.

    Return the time from which the node's known position has changed, or None if it has not. `began` is when the boot
    began. For the node's latest boot, `seen` is when the node was last heard from before; otherwise `seen` is None. If
    the node has moved, its position from `seen` until `began` becomes unknown.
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
    """Record where a recorder was between two times, and leave its later positions as they were.

    Return False, and change nothing, if the recorder was already known to be there at `start`.
    """
    known = Positions(db)
    if known.of(node, start) == place:
        return False
    if node in known.by_node:
        afterwards = known.of(node, end) or (None, None)
        insert = "INSERT OR IGNORE INTO positions (node, since, latitude, longitude) VALUES (?, ?, ?, ?)"
        db.execute(insert, (node, end, *afterwards))
    db.execute("REPLACE INTO positions (node, since, latitude, longitude) VALUES (?, ?, ?, ?)", (node, start, *place))
    return True
