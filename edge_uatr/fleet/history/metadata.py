"""What the history records about itself: the fleet's client id at the broker, possible data loss, and notices."""

import sqlite3


def path(db: sqlite3.Connection) -> str:
    return str(db.execute("SELECT file FROM pragma_database_list WHERE name = 'main'").fetchone()[0])


def client_id(db: sqlite3.Connection) -> str:
    return str(db.execute("SELECT client_id FROM fleet").fetchone()[0])


def set_client_id(db: sqlite3.Connection, client_id: str) -> None:
    db.execute("UPDATE fleet SET client_id = ?", (client_id,))


def note_hole(db: sqlite3.Connection) -> None:
    """Record that this history may lack data, because it is a backup or was salvaged.

    A node that such a history does not know may already have sent many messages, which should be asked for again.
    """
    db.execute("UPDATE fleet SET has_hole = 1")


def has_hole(db: sqlite3.Connection) -> bool:
    """Whether this history may lack data, because it was restored from a backup or salvaged."""
    return bool(db.execute("SELECT has_hole FROM fleet").fetchone()[0])


def add_notice(db: sqlite3.Connection, time: float, text: str) -> None:
    db.execute("INSERT INTO notices (time, text) VALUES (?, ?)", (time, text))


def notices_since(db: sqlite3.Connection, time: float) -> list[str]:
    return [text for (text,) in db.execute("SELECT text FROM notices WHERE time > ?", (time,))]
