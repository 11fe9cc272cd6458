"""Looking passages up."""

import sqlite3
from collections.abc import Collection, Iterator
from typing import NamedTuple

from edge_uatr.core.messages import Picture, decoded

END_OF_TIME = 2.0**33
LONGEST_PASSAGE_S = 6 * 3600.0
NO_SHIP_LABEL = ""
"""A row that counts as no ship is stored with this label."""
IS_SHIP = f"label != '{NO_SHIP_LABEL}'"


class Filter(NamedTuple):
    """A choice among the ships' passages that began from `start` up to `end`. A blank field chooses all."""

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
        """The condition in SQL, and its values."""
        equal = {column: value for column in ("node", "label", "ais") if (value := getattr(self, column))}
        conditions = [IS_SHIP, "time >= ?", "time < ?", *(f"{column} = ?" for column in equal)]
        values: list[object] = [self.start, self.end, *equal.values()]
        if self.verdict != "":
            # Only `=` lets SQLite use the index of the passages that have a verdict.
            conditions.append(f"(verdict {'IS' if self.verdict is None else '='} ? OR judged >= ?)")
            values += [self.verdict, self.judged_since]
        return " AND ".join(conditions), values


class StoredPassage(NamedTuple):
    """A passage's latest message, and what the shore has added to it."""

    node: str
    id: str
    time: float
    duration_s: float
    label: str
    ended: bool
    message: bytes
    ais: str
    """This is `matched`, `none` or `unknown`."""
    mmsi: int | None
    verdict: str | None
    ais_label: str | None
    range_km: float | None
    details: bytes | None
    """The matched ship and the ranges of the nearest ships, as JSON."""

    @property
    def is_a_ship(self) -> bool:
        return self.label != NO_SHIP_LABEL


def one(db: sqlite3.Connection, node: str, passage_id: str) -> StoredPassage | None:
    """The passage may be one that counts as no ship."""
    return next(_found(db, "(node, id) = (?, ?)", node, passage_id), None)


def oldest_first(db: sqlite3.Connection, chosen: Filter) -> Iterator[StoredPassage]:
    where, values = chosen.where()
    return _found(db, f"{where} ORDER BY time", *values)


def newest_first(db: sqlite3.Connection, chosen: Filter, count: int, skipped: int) -> list[StoredPassage]:
    (where, values), order = chosen.where(), "ORDER BY time DESC, node DESC, id DESC"
    page = f"SELECT rowid FROM passages WHERE {where} {order} LIMIT ? OFFSET ?"
    return list(_found(db, f"passages.rowid IN ({page}) {order}", *values, count, skipped))


def neighbour(db: sqlite3.Connection, chosen: Filter, own: StoredPassage, is_older: bool) -> tuple[str, str] | None:
    """The node and the id of the next older, or the next newer, of the chosen passages."""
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
    """A node's ships that were heard between two times. One whose end never came is given `unended_s` more."""
    condition = f"""
        node = ?1 AND time BETWEEN ?2 - {LONGEST_PASSAGE_S} AND ?3 AND {IS_SHIP}
        AND time + duration_s + iif(ended, 0, ?4) >= ?2
    """
    return list(_found(db, condition, node, start, end, unended_s))


def latest_of_known_ships(db: sqlite3.Connection, node: str, count: int) -> Iterator[StoredPassage]:
    """A node's latest passages that have a match or a verdict."""
    condition = f"node = ? AND {IS_SHIP} AND (ais = 'matched' OR verdict NOTNULL) ORDER BY time DESC LIMIT ?"
    return _found(db, condition, node, count)


def lately_of_note(db: sqlite3.Connection, types: Collection[str], since: float) -> list[StoredPassage]:
    """The ships that nodes have reported since then, and that have no AIS or are of one of these types."""
    condition = f"""
        time > ?1 - {LONGEST_PASSAGE_S} AND time + duration_s > ?1 AND {IS_SHIP} AND NOT is_imported
        AND (ais = 'none' OR label IN ({", ".join("?" * len(types))}))
    """
    return list(_found(db, condition, since, *types))


def open_messages(db: sqlite3.Connection, since: float) -> list[bytes]:
    """The message of each node's latest passage, if that began since then and has not ended."""
    query = """
        SELECT message FROM passages p INDEXED BY open_passages WHERE NOT ended AND time > ?
        AND NOT EXISTS (SELECT 1 FROM passages later WHERE later.node = p.node AND later.time > p.time) ORDER BY time
    """
    return [message for (message,) in db.execute(query, (since,))]


def picture_of(db: sqlite3.Connection, node: str, passage_id: str) -> Picture | None:
    found = db.execute("SELECT message FROM pictures WHERE (node, id) = (?, ?)", (node, passage_id)).fetchone()
    return decoded(found[0], Picture) if found else None


def verdict_labels(db: sqlite3.Connection) -> list[str]:
    """Every label that has ever been given as a verdict, in the order of first use."""
    return [label for (label,) in db.execute("SELECT label FROM verdict_labels ORDER BY rowid")]


def _found(db: sqlite3.Connection, condition: str, *values: object) -> Iterator[StoredPassage]:
    query = f"""
        SELECT {", ".join(StoredPassage._fields)} FROM passages
        LEFT JOIN (SELECT node, id, label AS ais_label, range_km, details FROM matches) USING (node, id)
        WHERE {condition}
    """
    return map(StoredPassage._make, db.execute(query, values))
