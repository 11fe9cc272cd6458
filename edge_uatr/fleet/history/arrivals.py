"""Which numbers of a boot have arrived, as one bit each. Messages come twice, and in any order."""

import sqlite3

from edge_uatr.core.messages import Message

BLOCK = 1024


def is_new(db: sqlite3.Connection, message: Message) -> bool:
    """Note that the message has arrived. Return False if it had before."""
    # Format 1 kept only the highest `seq` of each type.
    marked = "SELECT 1 FROM marks WHERE (node, boot, type) = (?, ?, ?) AND seq >= ?"
    is_marked = db.execute(marked, (message.node, message.boot, message.type, message.seq)).fetchone()
    return not is_marked and _note(db, message.node, message.boot, message.seq)


def is_new_summary(db: sqlite3.Connection, node: str, boot: str, number: int) -> bool:
    """The same by a summary's number, which the stand-in that a crash leaves shares with the summary itself."""
    return _note(db, node, _summaries_of(boot), number)


def has_summary(db: sqlite3.Connection, node: str, boot: str, number: int) -> bool:
    return bool(_bits(db, node, _summaries_of(boot), number) >> number % BLOCK & 1)


def _summaries_of(boot: str) -> str:
    """What stands in the table's `boot` column for the numbers of that boot's summaries."""
    return f"{boot} summaries"


def _bits(db: sqlite3.Connection, node: str, boot: str, number: int) -> int:
    query = "SELECT bits FROM arrivals WHERE (node, boot, block) = (?, ?, ?)"
    found = db.execute(query, (node, boot, number // BLOCK)).fetchone()
    return int.from_bytes(found[0] or b"", "little") if found else 0


def _note(db: sqlite3.Connection, node: str, boot: str, number: int) -> bool:
    bits, bit = _bits(db, node, boot, number), 1 << number % BLOCK
    if bits & bit:
        return False
    row = node, boot, number // BLOCK, (bits | bit).to_bytes(BLOCK // 8, "little")
    db.execute("REPLACE INTO arrivals (node, boot, block, bits) VALUES (?, ?, ?, ?)", row)
    return True
