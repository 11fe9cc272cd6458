"""What each clip that the fleet holds may be taught as."""

import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from edge_uatr.ais.teaching import UNEXPLAINED_SOUND, Lesson, Sound, lesson
from edge_uatr.core.manifest import BACKGROUND, FAULT
from edge_uatr.fleet.history import losses
from edge_uatr.fleet.views.passages import UNHEARD_S
from edge_uatr.fleet.views.selection import NO_SHIP

NO_AIS_LABEL = "AIS showed neither one near ship nor an empty sea, and there is no verdict"


class Teachable(NamedTuple):
    """A clip. Without a `label` it is unexplained, or `why_not` says why it is of no use."""

    node: str
    name: str
    time: float
    duration_s: float
    heard_as: str
    label: str | None = None
    source: str = "unexplained"
    vessel: int | str | None = None
    range_km: float | None = None
    knots: float | None = None
    why_not: str | None = None


def teachable(db: sqlite3.Connection, node: str = "") -> Iterator[Teachable]:
    """The operator's verdict goes before AIS."""
    query = f"""
        SELECT c.node, name, c.time, c.duration_s, heard_as, ais_label, c.mmsi, range_km, knots,
            passage, p.mmsi, verdict
        FROM clips c LEFT JOIN passages p ON (p.node, p.id) = (c.node, passage)
        {"WHERE c.node = ?" if node else ""} ORDER BY c.node, c.time
    """
    for row in db.execute(query, [node] if node else []).fetchall():
        clip, (by_ais, mmsi, range_km, knots, passage, matched, verdict) = Teachable(*row[:5]), row[5:]
        if verdict == NO_SHIP:
            yield clip._replace(label=BACKGROUND, source="verdict")
        elif verdict:
            vessel = matched or unidentified(clip.node, verdict, clip.time)
            yield clip._replace(label=verdict, source="verdict", vessel=vessel)
        elif clip.heard_as == FAULT:
            yield clip._replace(why_not="the audio was dead or stuck")
        else:
            taught = lesson(Lesson(by_ais, None if by_ais else NO_AIS_LABEL), _sound_in(db, clip, passage, mmsi))
            if taught == UNEXPLAINED_SOUND:
                yield clip._replace(vessel=f"heard {clip.name}")
            elif taught.label:
                yield clip._replace(label=taught.label, source="ais", vessel=mmsi, range_km=range_km, knots=knots)
            else:
                yield clip._replace(why_not=taught.why_not)


def unidentified(node: str, verdict: str, time: float) -> str:
    """A name for a boat without AIS. All that have one verdict at one node on one day count as one vessel."""
    return f"{verdict} at {node} on {datetime.fromtimestamp(time, UTC):%Y-%m-%d}"


def _sound_in(db: sqlite3.Connection, clip: Teachable, passage: str | None, near_mmsi: int | None) -> Sound:
    """What was heard in a clip: by its own passage or, if it was taken at random, by those that were open then."""
    query = f"""
        SELECT label, ais, mmsi FROM passages WHERE node = ?1 AND time BETWEEN ?2 - {2 * UNHEARD_S} AND ?2 + ?3
        AND iif(?4 NOTNULL, id = ?4, label != '' AND time + iif(ended, duration_s, duration_s + {UNHEARD_S}) > ?2)
    """
    found = db.execute(query, (clip.node, clip.time, clip.duration_s, passage)).fetchall()
    ships = [(ais, mmsi) for label, ais, mmsi in found if label]
    if any(ais == "none" for ais, _ in ships):
        return Sound.PASSAGE_WITHOUT_AIS
    if ships:
        is_near_ships = all(ais == "matched" and mmsi == near_mmsi for ais, mmsi in ships)
        return Sound.PASSAGE_OF_THE_NEAR_SHIP if is_near_ships else Sound.PASSAGE_IN_DOUBT
    if found:  # Its passage was the site's own sound.
        return Sound.NO_SHIP
    if passage or losses.times_missing(db, losses.PASSAGES, clip.node, clip.time - UNHEARD_S, clip.time + UNHEARD_S):
        return Sound.PASSAGE_IN_DOUBT
    return Sound.NO_SHIP if clip.heard_as == BACKGROUND else Sound.SHIP_OUTSIDE_A_PASSAGE
