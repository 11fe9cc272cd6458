"""Noticing the passages and summaries that never arrived, by the numbers in their ids."""

import sqlite3
from collections.abc import Callable, Mapping
from typing import NamedTuple

from edge_uatr.core.messages import MOST_RESENT, OutboxHealth, Passage, Status, boot_and_number
from edge_uatr.fleet.history import arrivals, itself, nodes
from edge_uatr.fleet.history.passages import finding

MOST_AT_ONCE = 2000
ASK_AFTER_S = 3.0
"""A message may merely have been overtaken, so the node is not asked for it at once."""
FIRST_WAIT_S, LONGEST_WAIT_S, MOST_ASKS = 12.0, 6 * 3600.0, 40
"""The wait before asking again doubles each time."""


class Series(NamedTuple):
    """The tables for one type of numbered message, and how to tell that a boot's number has arrived."""

    boots: str
    missing: str
    has_arrived: Callable[[sqlite3.Connection, str, str, int], bool]


def _has_passage(db: sqlite3.Connection, node: str, boot: str, number: int) -> bool:
    return bool((passage := finding.one(db, node, f"{boot}-{number}")) and passage.ended)


PASSAGES = Series("boots", "missing", _has_passage)
SUMMARIES = Series("summary_boots", "missing_summaries", arrivals.has_summary)


def note_passage(db: sqlite3.Connection, passage: Passage, time: float, now: float) -> None:
    if passage.state == "end":
        note_arrival(db, PASSAGES, passage.node, passage.id, time, now)
    elif parts := boot_and_number(passage.id):
        _note_sent(
            db, PASSAGES, passage.node, {parts[0]: parts[1] - 1}, time, now, _is_followed(db, PASSAGES, passage.node)
        )


def note_arrival(db: sqlite3.Connection, series: Series, node: str, id_: str, time: float, now: float) -> None:
    """A passage's end or a summary has come, so all those with lower numbers have been sent."""
    db.execute(f"DELETE FROM {series.missing} WHERE (node, id) = (?, ?)", (node, id_))
    if parts := boot_and_number(id_):
        _note_sent(db, series, node, dict([parts]), time, now, _is_followed(db, series, node))


def note_counts(
    db: sqlite3.Connection, node: str, boot: str, counts: Status | OutboxHealth, time: float, now: float
) -> None:
    """Record how many messages the node says that it has sent.

    What a node had sent before it first said so is no loss, unless this history may have lost it.
    """
    is_first = nodes.note_counted(db, node)
    for series, sent in ((PASSAGES, counts.passages_sent), (SUMMARIES, counts.summaries_sent)):
        _note_sent(
            db, series, node, {boot: 0} | (sent or {}), time, now, is_followed=not is_first or itself.has_hole(db)
        )


def make_good(db: sqlite3.Connection, series: Series, node: str, start: float, end: float, most: int = -1) -> int:
    """Stop missing the messages of about this time, because an import has filled it. Return how many those were."""
    nearest = f"SELECT id FROM {series.missing} WHERE node = ?1 AND time BETWEEN ?2 AND ?3 ORDER BY time LIMIT ?4"
    delete = f"DELETE FROM {series.missing} WHERE node = ?1 AND id IN ({nearest})"
    return db.execute(delete, (node, start, end, most)).rowcount


def times_missing(db: sqlite3.Connection, series: Series, node: str, start: float, end: float) -> list[float]:
    """About when each of the missing messages was made. A blank `node` stands for all."""
    query = f"SELECT time FROM {series.missing} WHERE {'node = ?1 AND' if node else ''} time >= ?2 AND time < ?3"
    return [time for (time,) in db.execute(query, (node, start, end))]


def passages_missing(db: sqlite3.Connection, node: str, since: float) -> dict[str, tuple[int, int]]:
    """By node, how many passages are missing in all, and how many since then. A blank `node` stands for all."""
    query = "SELECT node, count(*), sum(time > ?) FROM missing WHERE ? IN ('', node) GROUP BY node"
    return {name: (ever, lately) for name, ever, lately in db.execute(query, (since, node))}


def is_passage_missing(db: sqlite3.Connection, node: str, passage_id: str) -> bool:
    return bool(db.execute("SELECT 1 FROM missing WHERE (node, id) = (?, ?)", (node, passage_id)).fetchone())


def is_any_missing(db: sqlite3.Connection) -> bool:
    return any(db.execute(f"SELECT 1 FROM {series.missing}").fetchone() for series in (PASSAGES, SUMMARIES))


def nodes_to_ask(db: sqlite3.Connection, now: float) -> list[str]:
    due = (f"SELECT node FROM {each.missing} WHERE due <= ?1 AND asks < {MOST_ASKS}" for each in (PASSAGES, SUMMARIES))
    return [node for (node,) in db.execute(" UNION ".join(due), (now,))]


def ids_to_ask_for(db: sqlite3.Connection, series: Series, node: str, now: float) -> list[str]:
    query = f"""
        SELECT id FROM {series.missing} WHERE node = ? AND due <= ? AND asks < {MOST_ASKS}
        ORDER BY asks, time DESC LIMIT {MOST_RESENT}
    """
    return [id_ for (id_,) in db.execute(query, (node, now))]


def note_asked(db: sqlite3.Connection, series: Series, node: str, ids: list[str], now: float) -> None:
    later = f"UPDATE {series.missing} SET asks = asks + 1, due = ? + min(? * (1 << asks), ?) WHERE (node, id) = (?, ?)"
    db.executemany(later, [(now, FIRST_WAIT_S, LONGEST_WAIT_S, node, id_) for id_ in ids])


def ask_again_soon(db: sqlite3.Connection, node: str, now: float) -> None:
    for series in (PASSAGES, SUMMARIES):
        db.execute(f"UPDATE {series.missing} SET due = min(due, ?) WHERE node = ?", (now + ASK_AFTER_S, node))


def find_all(db: sqlite3.Connection) -> None:
    """After a salvage, mark the absent passages to be sent again."""
    itself.note_hole(db)
    for node, boot, first, last, time in db.execute("SELECT node, boot, first, last, time FROM boots").fetchall():
        for number in range(last, max(first, last - MOST_AT_ONCE), -1):
            time = passage.time if (passage := finding.one(db, node, f"{boot}-{number}")) else time
            _note_if_missing(db, PASSAGES, node, boot, number, time, due=0)


def _is_followed(db: sqlite3.Connection, series: Series, node: str) -> bool:
    """Whether the fleet has had any of these numbers from this node before. Until then, a gap is no loss."""
    return bool(db.execute(f"SELECT 1 FROM {series.boots} WHERE node = ?", (node,)).fetchone()) or itself.has_hole(db)


def _note_sent(
    db: sqlite3.Connection,
    series: Series,
    node: str,
    counts: Mapping[str, int],
    time: float,
    now: float,
    is_followed: bool,
) -> None:
    """So many messages of each boot had been made by `time`."""
    for boot, count in counts.items():
        first, own = 0 if is_followed else count, "WHERE (node, boot) = (?, ?)"
        db.execute(
            f"INSERT OR IGNORE INTO {series.boots} (node, boot, first, last, time) VALUES (?, ?, ?, ?, ?)",
            (node, boot, first, first, time),
        )
        last, since = db.execute(f"SELECT last, time FROM {series.boots} {own}", (node, boot)).fetchone()
        if count >= last:
            db.execute(f"UPDATE {series.boots} SET (last, time) = (?, max(time, ?)) {own}", (count, time, node, boot))
        for number in range(max(last, count - MOST_AT_ONCE) + 1, count + 1):
            guess = min(time, since + (time - since) * (number - last) / (count - last + 1))
            _note_if_missing(db, series, node, boot, number, guess, now + ASK_AFTER_S)


def _note_if_missing(
    db: sqlite3.Connection, series: Series, node: str, boot: str, number: int, time: float, due: float
) -> None:
    if not series.has_arrived(db, node, boot, number):
        row = node, f"{boot}-{number}", time, due
        db.execute(f"INSERT OR IGNORE INTO {series.missing} (node, id, time, asks, due) VALUES (?, ?, ?, 0, ?)", row)
