"""Looking up passages in the history."""

import sqlite3
from collections.abc import Collection, Iterator
from typing import NamedTuple

from edge_uatr.core.messages import Picture, decoded

END_OF_TIME = 2.0**33
"""This time, in the year 2242, is later than any message's, and stands for a period without an end."""
LONGEST_PASSAGE_S = 6 * 3600.0
"""No ship's passage is taken to last longer, so a search by start time need look only this far back."""
NO_SHIP_LABEL = ""
"""A row that counts as no ship is stored with this label."""
IS_SHIP = f"label != '{NO_SHIP_LABEL}'"
HAS_VERDICT = """passages.rowid IN (
    SELECT rowid FROM passages WHERE verdict = ? UNION ALL SELECT rowid FROM passages WHERE judged >= ?
)"""
"""This chooses the passages with one verdict, and those judged lately. With a plain OR, SQLite reads every passage."""


class Filter(NamedTuple):
    """A choice among the ships' passages that began from `start` up to `end`. A blank field matches every passage."""

    node: str = ""
    start: float = 0
    end: float = END_OF_TIME
    label: str = ""
    ais: str = ""
    verdict: str | None = ""
    """None chooses the passages that have no verdict."""
    judged_since: float = END_OF_TIME
    """A passage that was judged after this time is chosen whatever its verdict has become."""

    def where(self) -> tuple[str, list[object]]:
        """Return the filter as an SQL condition, with the values of its placeholders."""
        equal = {column: value for column in ("node", "label", "ais") if (value := getattr(self, column))}
        conditions = [IS_SHIP, "time >= ?", "time < ?", *(f"{column} = ?" for column in equal)]
        values: list[object] = [self.start, self.end, *equal.values()]
        if self.verdict != "":
            conditions.append("(verdict IS ? OR judged >= ?)" if self.verdict is None else HAS_VERDICT)
            values += [self.verdict, self.judged_since]
        return " AND ".join(conditions), values


class StoredPassage(NamedTuple):
    """A passage's latest message, with the AIS match and the operator's verdict that the fleet has added."""

    node: str
    id: str
    time: float
    duration_s: float
    label: str
    ended: bool
    message: bytes
    ais: str
    """This is `matched` if an AIS ship fits the passage, `none` if no AIS ship does, or else `unknown`."""
    mmsi: int | None
    verdict: str | None
    ais_label: str | None
    range_km: float | None
    details: bytes | None
    """This is JSON that holds the matched ship and the ranges of the nearest ships."""

    @property
    def is_a_ship(self) -> bool:
        return self.label != NO_SHIP_LABEL


def one(db: sqlite3.Connection, node: str, passage_id: str) -> StoredPassage | None:
    """Return the passage with this id, even if it counts as no ship."""
    return next(_found(db, "(node, id) = (?, ?)", node, passage_id), None)


def oldest_first(db: sqlite3.Connection, chosen: Filter) -> Iterator[StoredPassage]:
    where, values = chosen.where()
    return _found(db, f"{where} ORDER BY time", *values)


def newest_first(db: sqlite3.Connection, chosen: Filter, count: int, skipped: int) -> list[StoredPassage]:
    (where, values), order = chosen.where(), "ORDER BY time DESC, node DESC, id DESC"
    page = f"SELECT rowid FROM passages WHERE {where} {order} LIMIT ? OFFSET ?"
    return list(_found(db, f"passages.rowid IN ({page}) {order}", *values, count, skipped))


def neighbour(db: sqlite3.Connection, chosen: Filter, own: StoredPassage, is_older: bool) -> tuple[str, str] | None:
    """Return the node and the id of the chosen passage that is next older, or next newer, than `own`."""
    (where, values), (sign, order) = chosen.where(), ("<", "DESC") if is_older else (">", "ASC")
    query = f"""
        SELECT node, id FROM passages WHERE {where} AND time {sign}= ? AND (time, node, id) {sign} (?, ?, ?)
        ORDER BY time {order}, node {order}, id {order} LIMIT 1
    """
    found: tuple[str, str] | None = db.execute(query, (*values, own.time, own.time, own.node, own.id)).fetchone()
    return found


def overlapping(
    db: sqlite3.Connection, node: str, start: float, end: float, unended_s: float = 0
) -> list[StoredPassage]:
    """Return a node's passages that overlap the period. A passage without an end is extended by `unended_s`."""
    condition = f"""
        node = ?1 AND time BETWEEN ?2 - {LONGEST_PASSAGE_S} AND ?3 AND {IS_SHIP}
        AND time + duration_s + iif(ended, 0, ?4) >= ?2
    """
    return list(_found(db, condition, node, start, end, unended_s))


def latest_of_known_ships(db: sqlite3.Connection, node: str, count: int) -> Iterator[StoredPassage]:
    """Return a node's latest passages that have an AIS match or a verdict."""
    condition = f"node = ? AND {IS_SHIP} AND (ais = 'matched' OR verdict NOTNULL) ORDER BY time DESC LIMIT ?"
    return _found(db, condition, node, count)


def alert_candidates(db: sqlite3.Connection, types: Collection[str], since: float) -> list[StoredPassage]:
    """Return the passages that lasted beyond `since`, and either have no AIS or are of one of these types.

    Imported passages are left out.
    """
    condition = f"""
        time > ?1 - {LONGEST_PASSAGE_S} AND time + duration_s > ?1 AND {IS_SHIP} AND NOT is_imported
        AND (ais = 'none' OR label IN ({", ".join("?" * len(types))}))
    """
    return list(_found(db, condition, since, *types))


def open_messages(db: sqlite3.Connection, since: float) -> list[bytes]:
    """Return the message of each node's latest passage, if the passage began after `since` and has not ended."""
    query = """
        SELECT message FROM passages p INDEXED BY open_passages WHERE NOT ended AND time > ?
        AND NOT EXISTS (SELECT 1 FROM passages later WHERE later.node = p.node AND later.time > p.time) ORDER BY time
    """
    return [message for (message,) in db.execute(query, (since,))]


def picture_of(db: sqlite3.Connection, node: str, passage_id: str) -> Picture | None:
    found = db.execute("SELECT message FROM pictures WHERE (node, id) = (?, ?)", (node, passage_id)).fetchone()
    return decoded(found[0], Picture) if found else None


def verdict_labels(db: sqlite3.Connection) -> list[str]:
    """Return every label that has ever been given as a verdict, in the order of first use."""
    return [label for (label,) in db.execute("SELECT label FROM verdict_labels ORDER BY rowid")]


def _found(db: sqlite3.Connection, condition: str, *values: object) -> Iterator[StoredPassage]:
    query = f"""
        SELECT {", ".join(StoredPassage._fields)} FROM passages
        LEFT JOIN (SELECT node, id, label AS ais_label, range_km, details FROM matches) USING (node, id)
        WHERE {condition}
    """
    return map(StoredPassage._make, db.execute(query, values))
