"""Noticing the passages and summaries that never arrived, by the numbers in their ids."""

import sqlite3
from collections.abc import Callable, Mapping
from typing import NamedTuple

from edge_uatr.core.messages import MOST_RESENT, OutboxHealth, Passage, Status, boot_and_number
from edge_uatr.fleet.history import arrivals, metadata, nodes
from edge_uatr.fleet.history.passages import finding

MOST_AT_ONCE = 2000
"""At most this many of a boot's messages are marked as missing at a time, however large the gap in the numbers."""
ASK_AFTER_S = 3.0
"""The node is first asked for a missing message after this long, because the message may only have been overtaken."""
FIRST_WAIT_S, LONGEST_WAIT_S, MOST_ASKS = 12.0, 6 * 3600.0, 40
"""The wait before asking again doubles from the first to the longest.

After `MOST_ASKS` requests, the fleet gives up.
"""


class Series(NamedTuple):
    """One type of numbered message: the names of its two tables, and a test of whether a number has arrived."""

    boots: str
    missing: str
    has_arrived: Callable[[sqlite3.Connection, str, str, int], bool]


def _has_passage(db: sqlite3.Connection, node: str, boot: str, number: int) -> bool:
    return bool((passage := finding.one(db, node, f"{boot}-{number}")) and passage.ended)


PASSAGES = Series("boots", "missing", _has_passage)
SUMMARIES = Series("summary_boots", "missing_summaries", arrivals.has_summary)


def note_passage(db: sqlite3.Connection, passage: Passage, time: float, now: float) -> None:
    """Record what a passage's message shows: every earlier passage of its boot has ended, and has been sent."""
    if passage.state == "end":
        note_arrival(db, PASSAGES, passage.node, passage.id, time, now)
    elif parts := boot_and_number(passage.id):
        _note_sent(
            db,
            PASSAGES,
            passage.node,
            {parts[0]: parts[1] - 1},
            time,
            now,
            _are_gaps_losses(db, PASSAGES, passage.node),
        )


def note_arrival(db: sqlite3.Connection, series: Series, node: str, id_: str, time: float, now: float) -> None:
    """Record that a passage's end or a summary has arrived. Every lower number of its boot must have been sent."""
    db.execute(f"DELETE FROM {series.missing} WHERE (node, id) = (?, ?)", (node, id_))
    if parts := boot_and_number(id_):
        _note_sent(db, series, node, dict([parts]), time, now, _are_gaps_losses(db, series, node))


def note_counts(
    db: sqlite3.Connection, node: str, boot: str, counts: Status | OutboxHealth, time: float, now: float
) -> None:
    """Record how many passages and summaries the node says that it has sent.

    Messages from before the node's first such count are not taken as lost, unless this history is a backup or was
    salvaged, and so may itself have lost them.
    """
    is_first = nodes.note_counted(db, node)
    for series, sent in ((PASSAGES, counts.passages_sent), (SUMMARIES, counts.summaries_sent)):
        _note_sent(
            db, series, node, {boot: 0} | (sent or {}), time, now, are_gaps_losses=not is_first or metadata.has_hole(db)
        )


def note_filled_by_import(
    db: sqlite3.Connection, series: Series, node: str, start: float, end: float, most: int = -1
) -> int:
    """Stop counting the messages of this period as missing, because an import has filled the period.

    Only the earliest `most` are struck off, or all if `most` is -1. Return how many were struck off.
    """
    nearest = f"SELECT id FROM {series.missing} WHERE node = ?1 AND time BETWEEN ?2 AND ?3 ORDER BY time LIMIT ?4"
    delete = f"DELETE FROM {series.missing} WHERE node = ?1 AND id IN ({nearest})"
    return db.execute(delete, (node, start, end, most)).rowcount


def times_missing(db: sqlite3.Connection, series: Series, node: str, start: float, end: float) -> list[float]:
    """Return the estimated time of each missing message in the period. A blank `node` stands for all nodes."""
    query = f"SELECT time FROM {series.missing} WHERE {'node = ?1 AND' if node else ''} time >= ?2 AND time < ?3"
    return [time for (time,) in db.execute(query, (node, start, end))]


def passages_missing(db: sqlite3.Connection, node: str, since: float) -> dict[str, tuple[int, int]]:
    """Return, for each node, how many passages are missing in all, and how many of them are from after `since`.

    A blank `node` stands for all nodes.
    """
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


def find_missing_after_salvage(db: sqlite3.Connection) -> None:
    """After a salvage, mark the absent passages to be sent again."""
    metadata.note_hole(db)
    for node, boot, first, last, time in db.execute("SELECT node, boot, first, last, time FROM boots").fetchall():
        for number in range(last, max(first, last - MOST_AT_ONCE), -1):
            time = passage.time if (passage := finding.one(db, node, f"{boot}-{number}")) else time
            _note_if_missing(db, PASSAGES, node, boot, number, time, due=0)


def _are_gaps_losses(db: sqlite3.Connection, series: Series, node: str) -> bool:
    """Whether a gap in this node's numbers counts as a loss.

    A gap counts once the fleet has had any number of this series from the node, or if the history itself may have lost
    data.
    """
    return bool(db.execute(f"SELECT 1 FROM {series.boots} WHERE node = ?", (node,)).fetchone()) or metadata.has_hole(db)


def _note_sent(
    db: sqlite3.Connection,
    series: Series,
    node: str,
    counts: Mapping[str, int],
    time: float,
    now: float,
    are_gaps_losses: bool,
) -> None:
    """Record that each boot in `counts` had sent that many messages by `time`, and mark the absent ones as missing.

    Unless `are_gaps_losses`, a boot that is new to the history is followed only from its present count on.
    """
    for boot, count in counts.items():
        first, own = 0 if are_gaps_losses else count, "WHERE (node, boot) = (?, ?)"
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
