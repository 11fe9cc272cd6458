"""What the operator changes in the history: a passage's verdict, and whether a node is retired."""

import sqlite3


def give_verdict(db: sqlite3.Connection, node: str, passage_id: str, verdict: str | None, now: float) -> bool:
    """None takes the verdict back. Return whether there is such a passage."""
    update = "UPDATE passages SET (verdict, judged) = (?, ?) WHERE (node, id) = (?, ?)"
    if (is_found := bool(db.execute(update, (verdict, now, node, passage_id)).rowcount)) and verdict:
        db.execute("INSERT OR IGNORE INTO verdict_labels VALUES (?)", (verdict,))
    return is_found


def verdict_labels(db: sqlite3.Connection) -> list[str]:
    """Every label that has ever been given, in the order of first use."""
    return [label for (label,) in db.execute("SELECT label FROM verdict_labels ORDER BY rowid")]


def retire(db: sqlite3.Connection, node: str, when: float | None) -> bool:
    """None brings the node back. Return whether there is such a node."""
    return bool(db.execute("UPDATE nodes SET retired = ? WHERE node = ?", (when, node)).rowcount)
