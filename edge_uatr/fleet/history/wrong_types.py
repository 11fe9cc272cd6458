"""For each node and model, the ship types that have been shown to be wrong there."""

import sqlite3


def all_known(db: sqlite3.Connection) -> dict[tuple[str, str], str]:
    """By node and model, a sentence that names the wrong types."""
    return {(node, model): words for node, model, words in db.execute("SELECT node, model, words FROM wrong_types")}


def next_unscored(db: sqlite3.Connection, after: str) -> str | None:
    """A node whose matches or verdicts have changed since it was scored. Nodes take turns in order of name."""
    found = db.execute("SELECT node FROM unscored ORDER BY node <= ?, node LIMIT 1", (after,)).fetchone()
    return found[0] if found else None


def keep(db: sqlite3.Connection, node: str, words_by_model: dict[str, str]) -> None:
    for table in ("unscored", "wrong_types"):
        db.execute(f"DELETE FROM {table} WHERE node = ?", (node,))
    insert = "INSERT INTO wrong_types (node, model, words) VALUES (?, ?, ?)"
    db.executemany(insert, [(node, *each) for each in words_by_model.items()])
