"""Deciding the label under which each of the fleet's clips may be used for training."""

import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from edge_uatr.ais.teaching import UNEXPLAINED_SOUND, Lesson, Sound, lesson
from edge_uatr.core.manifest import BACKGROUND, FAULT
from edge_uatr.fleet.history import clips, losses
from edge_uatr.fleet.history.clips import StoredClip
from edge_uatr.fleet.history.passages import finding
from edge_uatr.fleet.history.passages.finding import StoredPassage
from edge_uatr.fleet.views.passages import UNHEARD_S
from edge_uatr.fleet.views.selection import NO_SHIP

NO_AIS_LABEL = "AIS showed neither one near ship nor an empty sea, and there is no verdict"


class Teachable(NamedTuple):
    """A clip with its training label.

    If a clip has no `label`, then `why_not` says why the clip is of no use. If it has neither, it holds a sound that
    AIS does not explain.
    """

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


def teachable(db: sqlite3.Connection, node: str) -> Iterator[Teachable]:
    """Yield each of a node's clips with its label. The operator's verdict takes precedence over AIS."""
    for stored in clips.of_node(db, node):
        clip = Teachable(node, stored.name, stored.time, stored.duration_s, stored.heard_as)
        passage = finding.one(db, node, stored.passage) if stored.passage else None
        if passage and passage.verdict == NO_SHIP:
            yield clip._replace(label=BACKGROUND, source="verdict")
        elif passage and passage.verdict:
            vessel = passage.mmsi or unidentified(node, passage.verdict, clip.time)
            yield clip._replace(label=passage.verdict, source="verdict", vessel=vessel)
        elif clip.heard_as == FAULT:
            yield clip._replace(why_not="the audio was dead or stuck")
        else:
            by_ais = Lesson(stored.ais_label, None if stored.ais_label else NO_AIS_LABEL)
            taught = lesson(by_ais, _sound_in(db, stored, passage))
            if taught == UNEXPLAINED_SOUND:
                yield clip._replace(vessel=f"heard {clip.name}")
            elif taught.label:
                yield clip._replace(
                    label=taught.label, source="ais", vessel=stored.mmsi, range_km=stored.range_km, knots=stored.knots
                )
            else:
                yield clip._replace(why_not=taught.why_not)


def unidentified(node: str, verdict: str, time: float) -> str:
    """Return a name for a boat without AIS. Boats with the same verdict, node and day count as one vessel."""
    return f"{verdict} at {node} on {datetime.fromtimestamp(time, UTC):%Y-%m-%d}"


def _sound_in(db: sqlite3.Connection, clip: StoredClip, own: StoredPassage | None) -> Sound:
    """Say what a clip holds, judged by its own passage or, for a random clip, by the passages that overlap it."""
    if clip.passage and not own:
        return Sound.PASSAGE_IN_DOUBT
    if own and not own.is_a_ship:
        return Sound.NO_SHIP
    ships = [own] if own else finding.overlapping(db, clip.node, clip.time, clip.time + clip.duration_s, UNHEARD_S)
    if any(ship.ais == "none" for ship in ships):
        return Sound.PASSAGE_WITHOUT_AIS
    if ships:
        is_near_ships = all(ship.ais == "matched" and ship.mmsi == clip.mmsi for ship in ships)
        return Sound.PASSAGE_OF_THE_NEAR_SHIP if is_near_ships else Sound.PASSAGE_IN_DOUBT
    if losses.times_missing(db, losses.PASSAGES, clip.node, clip.time - UNHEARD_S, clip.time + UNHEARD_S):
        return Sound.PASSAGE_IN_DOUBT
    return Sound.NO_SHIP if clip.heard_as == BACKGROUND else Sound.SHIP_OUTSIDE_A_PASSAGE
