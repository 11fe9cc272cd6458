"""Detecting duplicate messages, since a message may arrive twice and in any order.

A node numbers its messages within each boot (one run of its daemon). The history keeps one bit for each number.
"""

import sqlite3

from edge_uatr.core.messages import Message

BLOCK = 1024
"""Each row of the table `arrivals` holds the bits of this many consecutive numbers."""


def is_new(db: sqlite3.Connection, message: Message) -> bool:
    """Record that the message has arrived. Return False if it had arrived before."""
    # Format 1 of the history kept only the highest `seq` of each type of message, in the table `marks`.
    marked = "SELECT 1 FROM marks WHERE (node, boot, type) = (?, ?, ?) AND seq >= ?"
    is_marked = db.execute(marked, (message.node, message.boot, message.type, message.seq)).fetchone()
    return not is_marked and _note(db, message.node, message.boot, message.seq)


def is_new_summary(db: sqlite3.Connection, node: str, boot: str, number: int) -> bool:
    """Record that the boot's summary of this number has arrived.

    Return False if it had arrived before. Summaries are told apart by their own numbers, because the stand-in that a
    crash leaves for a summary has the same number as the summary itself.
    """
    return _note(db, node, _summaries_of(boot), number)


def has_summary(db: sqlite3.Connection, node: str, boot: str, number: int) -> bool:
    return bool(_bits(db, node, _summaries_of(boot), number) >> number % BLOCK & 1)


def _summaries_of(boot: str) -> str:
    """Return the value of the `boot` column under which the numbers of this boot's summaries are kept."""
    return f"{boot} summaries"


def _bits(db: sqlite3.Connection, node: str, boot: str, number: int) -> int:
    """Return the bits of the block that holds this number."""
    query = "SELECT bits FROM arrivals WHERE (node, boot, block) = (?, ?, ?)"
    found = db.execute(query, (node, boot, number // BLOCK)).fetchone()
    return int.from_bytes(found[0] or b"", "little") if found else 0


def _note(db: sqlite3.Connection, node: str, boot: str, number: int) -> bool:
    """Set the bit of this number. Return False if the bit was already set."""
    bits, bit = _bits(db, node, boot, number), 1 << number % BLOCK
    if bits & bit:
        return False
    row = node, boot, number // BLOCK, (bits | bit).to_bytes(BLOCK // 8, "little")
    db.execute("REPLACE INTO arrivals (node, boot, block, bits) VALUES (?, ?, ?, ?)", row)
    return True
