"""What each clip that the fleet holds may be taught as."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from edge_uatr.core.manifest import BACKGROUND, FAULT
from edge_uatr.fleet.views.passages import UNHEARD_S
from edge_uatr.fleet.views.selection import NO_SHIP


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
    """The operator's verdict goes before AIS, and nothing that sounded like a ship is empty sea without one."""
    query = f"""
        SELECT c.node, name, c.time, c.duration_s, heard_as, ais_label, c.mmsi, range_km, knots,
            passage, p.label, ais, p.mmsi, verdict, EXISTS (
                SELECT 1 FROM passages o WHERE o.node = c.node
                AND o.time BETWEEN c.time - {UNHEARD_S} AND c.time + c.duration_s
                AND (o.time + o.duration_s > c.time OR NOT o.ended) AND o.label != '' AND o.ais != 'matched'
            ) OR EXISTS (SELECT 1 FROM missing m WHERE m.node = c.node AND abs(m.time - c.time) < {UNHEARD_S})
        FROM clips c LEFT JOIN passages p ON (p.node, p.id) = (c.node, passage)
        {"WHERE c.node = ?" if node else ""} ORDER BY c.node, c.time
    """
    for row in db.execute(query, [node] if node else []).fetchall():
        clip = Teachable(*row[:5])
        by_ais, mmsi, range_km, knots, passage, label, ais, matched, verdict, is_in_unexplained = row[5:]
        is_empty_sea = label == "" if passage else clip.heard_as == BACKGROUND and not is_in_unexplained
        if verdict == NO_SHIP:
            yield clip._replace(label=BACKGROUND, source="verdict")
        elif verdict:
            yield clip._replace(label=verdict, source="verdict", vessel=matched or f"passage {passage}")
        elif clip.heard_as == FAULT:
            yield clip._replace(why_not="the audio was dead or stuck")
        elif by_ais == BACKGROUND and is_empty_sea:
            yield clip._replace(label=BACKGROUND, source="ais")
        elif by_ais == BACKGROUND or ais == "none":
            yield clip._replace(vessel=f"heard {clip.name}")
        elif by_ais and (matched == mmsi if passage and label else not is_in_unexplained):
            yield clip._replace(label=by_ais, source="ais", vessel=mmsi, range_km=range_km, knots=knots)
        else:
            yield clip._replace(why_not="AIS showed neither one near ship nor an empty sea, and there is no verdict")
