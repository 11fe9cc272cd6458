"""Where each node has been."""

import bisect
import sqlite3
from collections import defaultdict

from edge_uatr.core.geography import Place


class Positions:
    """Where each node was at any time. Before its first known position, it is taken to have been there."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.by_node: dict[str, list[tuple[float, Place | None]]] = defaultdict(list)
        query = "SELECT node, since, latitude, longitude FROM positions ORDER BY node, since"
        for node, since, latitude, longitude in db.execute(query):
            self.by_node[node].append((since, None if latitude is None else (latitude, longitude)))

    def of(self, node: str, time: float) -> Place | None:
        known = self.by_node.get(node)
        return known[max(0, bisect.bisect(known, time, key=lambda each: each[0]) - 1)][1] if known else None
