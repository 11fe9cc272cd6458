"""The clips in the history: putting them together from their parts, finding them, and keeping them within a quota."""

import io
import logging
import sqlite3
from typing import NamedTuple

import soundfile

from edge_uatr.ais.stretches import Stretch
from edge_uatr.audio.clip_tag import ClipTag
from edge_uatr.core.messages import Clip, decoded

LONGEST_S, HIGHEST_RATE = 61, 16_000
"""A clip is dropped if it is longer than this many seconds, or if its sample rate is above this many hertz."""
PARTS_WAIT_S = 30 * 86_400
"""A part waits this long for the rest of its clip, and may then be deleted."""
MOST_WAITING_PARTS = 256
"""Each node may have this many parts waiting for the rest of their clips."""

log = logging.getLogger(__name__)


class StoredClip(NamedTuple):
    """A clip without its audio. The last four fields describe what the clip holds according to AIS alone."""

    node: str
    name: str
    time: float
    duration_s: float
    passage: str | None
    heard_as: str
    """This is the label that the node gave the clip."""
    ais_label: str | None
    mmsi: int | None
    range_km: float | None
    knots: float | None


def add_part(db: sqlite3.Connection, part: Clip, sent: float, now: float, quota_bytes: float) -> bool:
    """Store one part of a clip. Return whether the part completed a clip that could be stored."""
    key = part.node, part.name
    if has(db, *key):
        return False
    replace = "REPLACE INTO clip_parts (node, name, part, arrived, data) VALUES (?, ?, ?, ?, ?)"
    db.execute(replace, (*key, part.part, now, part.data))
    if db.execute("SELECT count(*) FROM clip_parts WHERE (node, name) = (?, ?)", key).fetchone()[0] < part.parts:
        newest = "SELECT rowid FROM clip_parts WHERE node = ?1 AND arrived > ?2 ORDER BY rowid DESC LIMIT ?3"
        prune = f"DELETE FROM clip_parts WHERE node = ?1 AND rowid NOT IN ({newest})"
        db.execute(prune, (part.node, now - PARTS_WAIT_S, MOST_WAITING_PARTS))
        return False
    parts = db.execute("DELETE FROM clip_parts WHERE (node, name) = (?, ?) RETURNING part, data", key).fetchall()
    if is_added := add(
        db, *key, sent, part.passage, bool(part.clock_synced), b"".join(data for _, data in sorted(parts))
    ):
        keep_within(db, quota_bytes)
    return is_added


def has(db: sqlite3.Connection, node: str, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM clips WHERE (node, name) = (?, ?)", (node, name)).fetchone())


def add(
    db: sqlite3.Connection, node: str, name: str, time: float, passage: str | None, is_synced: bool, flac: bytes
) -> bool:
    """Store a whole clip. Return False, and store nothing, if the clip cannot be played."""
    if not (found := _duration_and_tag(flac)):
        log.warning("Dropping the clip %.100r of %s, which cannot be played.", name, node)
        return False
    duration_s, tag = found
    row = node, name, time, duration_s, passage, tag.label, is_synced, len(flac)
    columns = "node, name, time, duration_s, passage, heard_as, is_synced, size"
    db.execute(f"INSERT OR IGNORE INTO clips ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
    db.execute("INSERT OR IGNORE INTO clip_files (node, name, flac) VALUES (?, ?, ?)", (node, name, flac))
    return True


def of_node(db: sqlite3.Connection, node: str) -> list[StoredClip]:
    return _found(db, "node = ? ORDER BY time", node)


def of_passage(db: sqlite3.Connection, node: str, passage_id: str) -> StoredClip | None:
    return next(iter(_found(db, "(node, passage) = (?, ?)", node, passage_id)), None)


def with_synced_clock(db: sqlite3.Connection, node: str, start: float, end: float) -> list[StoredClip]:
    """Return a node's clips between two times, leaving out those dated by a clock that was not synchronised."""
    # The plus makes SQLite go by the index of times, and not through all of the node's clips.
    return _found(db, "+node = ? AND time BETWEEN ? AND ? AND is_synced", node, start, end)


def nodes_with_clips(db: sqlite3.Connection) -> list[str]:
    return [node for (node,) in db.execute("SELECT DISTINCT node FROM clips")]


def flac_of(db: sqlite3.Connection, node: str, name: str) -> bytes | None:
    found = db.execute("SELECT flac FROM clip_files WHERE (node, name) = (?, ?)", (node, name)).fetchone()
    return found[0] if found else None


def keep_ais_label(db: sqlite3.Connection, node: str, name: str, stretch: Stretch) -> None:
    update = "UPDATE clips SET (ais_label, mmsi, range_km, knots) = (?, ?, ?, ?) WHERE (node, name) = (?, ?)"
    db.execute(update, (stretch.label, stretch.mmsi, stretch.range_km, stretch.knots, node, name))


def forget_ais(db: sqlite3.Connection, start: float, end: float) -> list[tuple[str, str]]:
    """Remove the AIS labels from the clips of this period. Return each clip's node and name."""
    update = """
        UPDATE clips SET (ais_label, mmsi, range_km, knots) = (NULL, NULL, NULL, NULL)
        WHERE time >= ? AND time < ? RETURNING node, name
    """
    return db.execute(update, (start, end)).fetchall()


def keep_within(db: sqlite3.Connection, quota_bytes: float) -> None:
    """Delete the oldest clips until the rest fit the quota. Clips whose passages have a verdict are deleted last."""
    if (excess := db.execute("SELECT total(size) FROM clips").fetchone()[0] - quota_bytes) <= 0:
        return
    has_verdict = "EXISTS (SELECT 1 FROM passages p WHERE (p.node, id) = (clips.node, passage) AND verdict IS NOT NULL)"
    doomed = []
    for condition in (f"NOT {has_verdict}", has_verdict):
        for node, name, size in db.execute(f"SELECT node, name, size FROM clips WHERE {condition} ORDER BY time"):
            if excess <= 0:
                break
            doomed.append((node, name))
            excess -= size
    for table in ("clips", "clip_files"):
        db.executemany(f"DELETE FROM {table} WHERE (node, name) = (?, ?)", doomed)


def _found(db: sqlite3.Connection, condition: str, *values: object) -> list[StoredClip]:
    query = f"SELECT {', '.join(StoredClip._fields)} FROM clips WHERE {condition}"
    return list(map(StoredClip._make, db.execute(query, values)))


def _duration_and_tag(flac: bytes) -> tuple[float, ClipTag] | None:
    """Return the clip's duration and tag, or None unless it is a tagged mono FLAC within the limits that decodes."""
    if not flac.startswith(b"fLaC"):
        return None
    try:
        with soundfile.SoundFile(io.BytesIO(flac)) as file:
            is_usual_format = file.channels == 1 and 1000 <= file.samplerate <= HIGHEST_RATE
            if is_usual_format and file.samplerate <= file.frames <= LONGEST_S * file.samplerate:
                tag = decoded(file.comment, ClipTag)
                return (len(file.read(dtype="int16")) / file.samplerate, tag) if tag else None
    except soundfile.SoundFileError, ValueError:
        pass
    return None
