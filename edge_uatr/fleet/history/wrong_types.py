"""The ship types that each model has been shown, by AIS and verdicts, to name wrongly at each node."""

import sqlite3


def all_known(db: sqlite3.Connection) -> dict[tuple[str, str], str]:
    """Return the sentences that name the wrong types, keyed by node and model."""
    return {(node, model): words for node, model, words in db.execute("SELECT node, model, words FROM wrong_types")}


def next_unscored(db: sqlite3.Connection, after: str) -> str | None:
    """Return a node whose matches or verdicts have changed since it was last scored, or None.

    Nodes take turns in order of name, beginning with the first name that follows `after`.
    """
    found = db.execute("SELECT node FROM unscored ORDER BY node <= ?, node LIMIT 1", (after,)).fetchone()
    return found[0] if found else None


def keep(db: sqlite3.Connection, node: str, words_by_model: dict[str, str]) -> None:
    """Replace the node's sentences about wrong types, and mark the node as scored."""
    for table in ("unscored", "wrong_types"):
        db.execute(f"DELETE FROM {table} WHERE node = ?", (node,))
    insert = "INSERT INTO wrong_types (node, model, words) VALUES (?, ?, ?)"
    db.executemany(insert, [(node, *each) for each in words_by_model.items()])
