"""Checking a span of time at one node against AIS: its passages, its clips, and the ships that came near."""

import math
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec
import numpy as np

from edge_uatr.ais import matching
from edge_uatr.ais.evidence import Evidence, unpacked
from edge_uatr.ais.matching import AROUND_S, Heard, Match
from edge_uatr.ais.sources import Source, reception
from edge_uatr.ais.store import APPROACH_KM, AisStore
from edge_uatr.ais.stretches import Radii, stretches
from edge_uatr.ais.tracks import reduced_to, tracks
from edge_uatr.common import defaults
from edge_uatr.core.geography import Place
from edge_uatr.core.messages import Passage, decoded
from edge_uatr.fleet.history import clips, matches
from edge_uatr.fleet.history.matches import Span
from edge_uatr.fleet.history.passages import finding
from edge_uatr.fleet.history.passages.finding import LONGEST_PASSAGE_S, StoredPassage
from edge_uatr.fleet.history.positions import Positions
from edge_uatr.fleet.views.matches import MatchDetails, RangeTrack

KEPT_KM = defaults.EMPTY_KM + APPROACH_KM
"""A ship that stayed further away than this has no bearing on a match, and is left out of the stored evidence."""
SHOWN_SHIPS = 6
"""A passage's page charts the ranges of up to this many ships."""
SHOWN_MOMENTS = 41
"""The chart gives each ship's range at this many evenly spaced times."""
SHOWN_KM = 12.0
"""A ship is charted only if it came within this range."""
MARGIN_S = 180.0
"""The chart reaches at least this far beyond each end of the passage."""
CLIP_SHARE = 0.8
"""A clip gets a label from AIS only if that label holds for at least this share of the clip."""

Change = Callable[[sqlite3.Connection], None]


class Checks:
    """The checks against AIS. Each reads the history and the AIS store, and yields changes to write to the history."""

    def __init__(
        self, db: sqlite3.Connection, store: AisStore, sources: Sequence[Source], positions: Positions
    ) -> None:
        self._db, self._store, self._sources, self._positions = db, store, sources, positions

    def of_passages(self, span: Span) -> Iterator[Change]:
        for stored in finding.overlapping(self._db, *span):
            if passage := decoded(stored.message, Passage):
                yield from self._of_passage(passage, stored)

    def of_clips(self, span: Span) -> Iterator[Change]:
        for clip in clips.with_synced_clock(self._db, *span):
            name, time, duration_s, label = clip.name, clip.time, clip.duration_s, clip.ais_label
            kept = matches.evidence_of(self._db, span.node, name)
            # A label without evidence was stored by release 0.2.0. It stays, as the reports behind it may be gone.
            if not (place := self._positions.of(span.node, time)) or (label and not kept):
                continue
            evidence, changes = self._evidence(span.node, name, kept, place, Heard(time, time + duration_s))
            was_receiving = partial(np.full_like, fill_value=not evidence.reception.why_no_proof, dtype=bool)
            found = stretches(evidence, was_receiving, Radii(), time, duration_s)
            longest = max(found, key=lambda stretch: stretch.end_s - stretch.start_s)
            if longest.end_s - longest.start_s < CLIP_SHARE * duration_s:
                longest = longest._replace(label=None)
            if changes or longest.label != label:
                yield from changes
                yield partial(clips.keep_ais_label, node=span.node, name=name, stretch=longest)

    def of_approaches(self, span: Span) -> Iterator[Change]:
        if not (place := self._positions.of(span.node, span.start)):
            return
        times = np.arange(span.start - AROUND_S, span.end + AROUND_S, matching.STEP_S)
        for track in tracks(self._store.evidence(place, times[0], times[-1]), times):
            for ship in matching.approaches(track, times, defaults.NEAR_KM):
                if matches.is_new_approach(self._db, span.node, ship):
                    yield partial(matches.keep_approach, node=span.node, ship=ship)

    def _of_passage(self, passage: Passage, stored: StoredPassage) -> Iterator[Change]:
        node, place = passage.node, self._positions.of(passage.node, stored.time)
        if (why := _why_not_checked(passage, place)) or not place:
            found, changes = Match("unknown", why_unknown=why), list[Change]()
            details = MatchDetails(None, stored.time, 1, [], why)
        else:
            kept, heard = matches.evidence_of(self._db, node, stored.id), matching.heard_in(passage)
            evidence, changes = self._evidence(node, stored.id, kept, place, heard)
            found = matching.match(evidence, heard)
            # A result without evidence was stored by release 0.2.0, and the reports behind it may be gone.
            # Such a result stays, unless it was `none` and a ship now matches.
            if not kept and stored.ais != "unknown" and (stored.ais == "matched" or found.verdict != "matched"):
                return
            details = _details(evidence, heard, found)
        yield from changes
        if (encoded := msgspec.json.encode(details)) != stored.details or found.verdict != stored.ais:
            yield partial(matches.keep_match, node=node, passage=stored, found=found, details=encoded)

    def _evidence(
        self, node: str, subject: str, kept: bytes | None, place: Place, heard: Heard
    ) -> tuple[Evidence, list[Change]]:
        """Return the AIS evidence for a passage or a clip, and the changes that would store it.

        The evidence is what was `kept` from earlier checks, merged with what the AIS store holds now.
        """
        times = heard.times
        evidence = self._store.evidence(place, times[0], times[-1])
        evidence = evidence._replace(reception=reception(self._store, self._sources, place, heard.start, heard.end))
        if kept and (earlier := unpacked(kept)) and earlier.place == place:
            evidence = earlier.merged(evidence)
        near = (
            track for track in tracks(evidence, times) if min(track.range_km.min(), track.least_km.min()) <= KEPT_KM
        )
        content = reduced_to(evidence, near, times[0], times[-1]).packed()
        keep = partial(matches.keep_evidence, node=node, subject=subject, content=content)
        return evidence, [keep] if content != kept else []


def _why_not_checked(passage: Passage, place: Place | None) -> str | None:
    if not passage.clock_synced:
        return "the node's clock was not synchronised"
    if passage.duration_s > LONGEST_PASSAGE_S:
        return "it lasted too long to be one ship's"
    return None if place else "the node's position at that time is not known"


def _details(evidence: Evidence, heard: Heard, found: Match) -> MatchDetails:
    """Return the match, with the ranges of the nearest ships for the passage's page."""
    margin_s = max(MARGIN_S, (heard.end - heard.start) / 4)
    times = np.linspace(heard.start - margin_s, heard.end + margin_s, SHOWN_MOMENTS)
    near = [track for track in tracks(evidence, times) if track.range_km.min() <= SHOWN_KM]
    near.sort(key=lambda track: (not found.ship or track.mmsi != found.ship.mmsi, track.range_km.min()))
    shown = [
        RangeTrack(
            track.mmsi,
            track.particulars.name,
            track.particulars.label,
            [round(km, 2) if math.isfinite(km) else None for km in track.range_km.tolist()],
        )
        for track in near[:SHOWN_SHIPS]
    ]
    return MatchDetails(found.ship, float(times[0]), float(times[1] - times[0]), shown, found.why_unknown)
