"""What AIS says of one node over some time: of its passages, its clips, and the ships that came near."""

import math
import sqlite3
from collections.abc import Iterator

import msgspec
import numpy as np

from edge_uatr.ais import matching
from edge_uatr.ais.matching import AROUND_S, Match
from edge_uatr.ais.stretches import Radii, stretches
from edge_uatr.ais.tracks import AisStore
from edge_uatr.common import defaults
from edge_uatr.core.messages import Passage, decoded
from edge_uatr.fleet.history.positions import Positions
from edge_uatr.fleet.views.matches import MatchDetails, RangeTrack

LONGEST_PASSAGE_S = 6 * 3600.0
SHOWN_SHIPS, SHOWN_MOMENTS, SHOWN_KM, MARGIN_S = 6, 41, 12.0, 180.0
SAME_APPROACH_S = 600.0
CLIP_SHARE = 0.8

Change = tuple[str, tuple[object, ...]]
"""A statement and its values."""


class Checks:
    """Reads the history and the AIS store, and gives the changes to write. `started` is when the store was begun."""

    def __init__(self, db: sqlite3.Connection, store: AisStore, positions: Positions, started: float) -> None:
        self._db, self._store, self._positions, self._started = db, store, positions, started

    def of_passages(self, node: str, start: float, end: float) -> Iterator[Change]:
        query = """
            SELECT p.id, time, ais, message, details FROM passages p LEFT JOIN matches USING (node, id)
            WHERE node = ?1 AND time BETWEEN ?2 - ?4 AND ?3 AND time + duration_s >= ?2 AND p.label != ''
        """
        for id_, time, before, payload, old in self._db.execute(
            query, (node, start, end, LONGEST_PASSAGE_S)
        ).fetchall():
            if not (passage := decoded(payload, Passage)):
                continue
            found, details = self._match(passage, time)
            # The reports that an earlier run went by are gone.
            if found.verdict == "unknown" != before and passage.state == "end" and time < self._started:
                continue
            if (encoded := msgspec.json.encode(details)) != old or found.verdict != before:
                mmsi, label, range_km = (ship.mmsi, ship.label, ship.range_km) if (ship := found.ship) else [None] * 3
                yield (
                    "UPDATE passages SET (ais, mmsi) = (?, ?) WHERE (node, id) = (?, ?)",
                    (found.verdict, mmsi, node, id_),
                )
                yield "REPLACE INTO matches VALUES (?, ?, ?, ?, ?)", (node, id_, label, range_km, encoded)

    def of_clips(self, node: str, start: float, end: float) -> Iterator[Change]:
        query = "SELECT name, time, duration_s FROM clips WHERE time BETWEEN ? AND ? AND +node = ? AND is_synced"
        update = "UPDATE clips SET (ais_label, mmsi, range_km, knots) = (?, ?, ?, ?) WHERE (node, name) = (?, ?)"
        for name, time, duration_s in self._db.execute(query, (start, end, node)).fetchall():
            place = self._positions.of(node, time)
            if place and self._store.was_receiving(place, np.array([time, time + duration_s])).all():
                longest = max(
                    stretches(self._store, place, Radii(), time, duration_s), key=lambda s: s.end_s - s.start_s
                )
                label = longest.label if longest.end_s - longest.start_s >= CLIP_SHARE * duration_s else None
                yield update, (label, longest.mmsi, longest.range_km, longest.knots, node, name)

    def of_approaches(self, node: str, start: float, end: float) -> Iterator[Change]:
        if not (place := self._positions.of(node, start)):
            return
        times = np.arange(start - AROUND_S, end + AROUND_S, matching.STEP_S)
        known = "SELECT time, label FROM approaches WHERE node = ? AND time BETWEEN ? AND ? AND mmsi = ?"
        held = "SELECT time, mmsi FROM approaches WHERE node = ? AND time BETWEEN ? AND ?"
        unconfirmed = set(self._db.execute(held, (node, start, end)))
        for track in self._store.tracks(place, times):
            for ship in matching.approaches(track, times, defaults.NEAR_KM):
                near = node, ship.time - SAME_APPROACH_S, ship.time + SAME_APPROACH_S, ship.mmsi
                time, label = self._db.execute(known, near).fetchone() or (ship.time, "")
                unconfirmed.discard((time, ship.mmsi))
                if label == "" or (ship.label and not label):
                    yield (
                        "REPLACE INTO approaches VALUES (?, ?, ?, ?, ?)",
                        (node, time, ship.mmsi, ship.label, ship.range_km),
                    )
        # What a corrected log no longer shows.
        for time, mmsi in unconfirmed:
            if self._store.was_receiving(place, np.array([time - SAME_APPROACH_S, time, time + SAME_APPROACH_S])).all():
                yield "DELETE FROM approaches WHERE (node, time, mmsi) = (?, ?, ?)", (node, time, mmsi)

    def _match(self, passage: Passage, time: float) -> tuple[Match, MatchDetails]:
        place, why_not = self._positions.of(passage.node, time), None
        if not passage.clock_synced:
            why_not = "the node's clock was not synchronised"
        elif passage.duration_s > LONGEST_PASSAGE_S:
            why_not = "it lasted too long to be one ship's"
        if why_not or not place:
            return Match("unknown"), MatchDetails(
                None, time, 1, [], why_not or "the node's position at that time is not known"
            )
        found = matching.match(self._store, place, matching.heard_in(passage))
        margin_s = max(MARGIN_S, passage.duration_s / 4)
        times = np.linspace(time - margin_s, time + passage.duration_s + margin_s, SHOWN_MOMENTS)
        tracks = [track for track in self._store.tracks(place, times) if track.range_km.min() <= SHOWN_KM]
        tracks.sort(key=lambda track: (not found.ship or track.mmsi != found.ship.mmsi, track.range_km.min()))
        shown = [
            RangeTrack(
                track.mmsi,
                track.particulars.name,
                track.particulars.label,
                [round(km, 2) if math.isfinite(km) else None for km in track.range_km.tolist()],
            )
            for track in tracks[:SHOWN_SHIPS]
        ]
        why = (
            "AIS was not being received here, or a near ship's reports broke off"
            if found.verdict == "unknown"
            else None
        )
        return found, MatchDetails(found.ship, float(times[0]), float(times[1] - times[0]), shown, why)
