"""Which AIS ship, if any, a passage was: by the ships' tracks and their times of closest approach."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from edge_uatr.ais.evidence import Evidence
from edge_uatr.ais.plausible import KM_PER_KNOT_S
from edge_uatr.ais.tracks import MOVING_KNOTS, Track, tracks
from edge_uatr.common import defaults
from edge_uatr.core import Floats
from edge_uatr.core.messages import Passage

STEP_S = 10.0
AROUND_S = 1200.0
"""How far before and after a passage a ship's closest approach is looked for."""
SLACK_S = 60.0
DRAWN_OFF_KM = 0.2
NEARLY_CLOSEST = 1.4
"""At this many times its closest range a ship is only 3 dB quieter, so the loudest moment may well fall there."""
NARROWEST_SHARE = 0.2
"""A track says for how long its ship stays within 6 dB of its peak. A swell under this share of that is another's."""
SMALL_CRAFT_SHARE = 0.5
"""A small craft can be heard at this share of the range at which a ship can."""
LOUD_SHIP_SHARE = 1.5
"""On a calm day a loud ship is heard this many times as far. It is too far to be matched, but it casts doubt."""
FAINT_DB = 12.0
"""A swell that rose by less may be no more than a ship's sound fading in and out, however brief it was."""

Verdict = Literal["matched", "none", "unknown"]


class Heard(NamedTuple):
    """A passage, in seconds since 1970."""

    start: float
    end: float
    loudest: float | None = None
    """It is None if only a part of the swell was heard. Any ship that was under way within earshot then fits."""
    near_peak_s: float | None = None
    rise_db: float | None = None

    @property
    def times(self) -> Floats:
        """The moments at which ships are followed for this passage."""
        return np.arange(self.start - AROUND_S, self.end + AROUND_S + STEP_S, STEP_S)


class Sighting(NamedTuple):
    """A ship at its closest."""

    mmsi: int
    name: str | None
    label: str | None
    range_km: float
    knots: float
    time: float


class Match(NamedTuple):
    """`none` needs proof that a ship's AIS would have been heard, and no ship that it may have been."""

    verdict: Verdict
    ship: Sighting | None = None
    why_unknown: str | None = None
    fitting: frozenset[int] = frozenset()
    """The MMSIs of all the ships that fit. `ship` is the one that was nearest at the loudest moment."""


def match(evidence: Evidence, heard: Heard, farthest_km: float = defaults.EMPTY_KM) -> Match:
    fits, times, why_unknown = [], heard.times, evidence.reception.why_no_proof
    for track in tracks(evidence, times):
        earshot_km = farthest_km * (SMALL_CRAFT_SHARE if track.particulars.is_surely_small else 1)
        if fit := _fit(track, times, heard, earshot_km):
            fits.append(fit)
        why_unknown = why_unknown or _doubt(track, times, heard, earshot_km)
    if fits:
        return Match("matched", min(fits, key=lambda fit: fit[0])[1], None, frozenset(ship.mmsi for _, ship in fits))
    return Match("unknown" if why_unknown else "none", None, why_unknown)


def approaches(track: Track, times: Floats, within_km: float) -> Iterator[Sighting]:
    """Each time that the ship came so near, under way, and was seen to draw off again."""
    edges = np.flatnonzero(np.diff(track.range_km <= within_km, prepend=False, append=False))
    for first, stop in edges.reshape(-1, 2).tolist():
        at = first + int(track.range_km[first:stop].argmin())
        later_km = track.range_km[at : stop + round(AROUND_S / STEP_S)]
        has_gone = later_km[np.isfinite(later_km)].max() >= track.range_km[at] + DRAWN_OFF_KM
        if at and has_gone and track.knots[at] >= MOVING_KNOTS:
            yield _sighting(track, times, at)


def closest(track: Track, times: Floats) -> Sighting:
    return _sighting(track, times, int(track.range_km.argmin()))


def _sighting(track: Track, times: Floats, at: int) -> Sighting:
    label, name = track.particulars.label, track.particulars.name
    return Sighting(track.mmsi, name, label, float(track.range_km[at]), float(track.knots[at]), float(times[at]))


def _fit(track: Track, times: Floats, heard: Heard, earshot_km: float) -> tuple[float, Sighting] | None:
    """If the ship could be the passage's: its range at the loudest moment, and its closest approach."""
    during = (times >= heard.start - SLACK_S) & (times <= heard.end + SLACK_S)
    ship, nearest_km = closest(track, times), float(track.range_km[during].min())
    if nearest_km > earshot_km:
        return None
    if (knots := float(track.knots[during].max())) < MOVING_KNOTS:
        # A ship at anchor may be a steady sound, but never a swell.
        return (nearest_km + earshot_km, ship) if heard.loudest is None and nearest_km <= earshot_km / 4 else None
    if heard.loudest is None:
        return nearest_km, ship
    loudest_km = float(track.range_km[np.abs(times - heard.loudest) <= SLACK_S].min(initial=math.inf))
    is_timely = heard.start <= ship.time <= heard.end or loudest_km <= NEARLY_CLOSEST * ship.range_km
    return (loudest_km, ship) if is_timely and _is_wide_enough(heard, ship.range_km, knots) else None


def _is_wide_enough(heard: Heard, range_km: float, knots: float) -> bool:
    expected_s = 2 * math.sqrt(3) * range_km / (knots * KM_PER_KNOT_S)
    return heard.near_peak_s is None or heard.near_peak_s >= NARROWEST_SHARE * expected_s


def _doubt(track: Track, times: Floats, heard: Heard, earshot_km: float) -> str | None:
    """Why a ship that does not fit the passage may have made it all the same."""
    during = (times >= heard.start - SLACK_S) & (times <= heard.end + SLACK_S)
    ship, is_moving = track.particulars.name or f"MMSI {track.mmsi}", track.knots >= MOVING_KNOTS
    if (track.least_km <= np.where(is_moving, earshot_km, earshot_km / 4))[during].any():
        return f"the reports of {ship} broke off while it was near"
    ranges_km = np.minimum(track.range_km, track.least_km)
    at_its_loudest = during if heard.loudest is None else np.abs(times - heard.loudest) <= SLACK_S
    if not len(about := np.flatnonzero(at_its_loudest & is_moving & np.isfinite(ranges_km))):
        return None
    nearest = about[ranges_km[about].argmin()]
    range_km, is_closing = float(ranges_km[nearest]), nearest == about[-1] and not track.particulars.is_surely_small
    if heard.loudest is None:
        could_be = range_km <= LOUD_SHIP_SHARE * earshot_km or (is_closing and range_km <= 2 * earshot_km)
    else:
        is_faint = heard.rise_db is not None and heard.rise_db < FAINT_DB and range_km <= LOUD_SHIP_SHARE * earshot_km
        is_wide = range_km <= 2 * earshot_km and _is_wide_enough(heard, range_km, float(track.knots[nearest]))
        could_be = is_faint or is_wide
    return f"it may have been {ship}, which was under way at {range_km:.0f} km" if could_be else None


def heard_in(passage: Passage) -> Heard:
    """From a message that has a time."""
    assert passage.time
    start = passage.time.timestamp()
    if passage.no_history or passage.ending not in ("quiet", "next", "stayed") or not passage.loudest_time:
        return Heard(start, start + passage.duration_s)
    return Heard(
        start, start + passage.duration_s, passage.loudest_time.timestamp(), passage.near_peak_s, passage.rise_db
    )
