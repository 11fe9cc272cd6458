"""Deciding which AIS ship, if any, made a passage, from the ships' tracks and their times of closest approach.

A passage is a swell of sound: the level rises as a ship nears the hydrophone, peaks, and falls again.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_uatr.ais.evidence import Evidence
from edge_uatr.ais.plausible import KM_PER_KNOT_S
from edge_uatr.ais.tracks import MOVING_KNOTS, Track, tracks
from edge_uatr.common import defaults
from edge_uatr.core import Floats
from edge_uatr.core.messages import Passage

STEP_S = 10.0
"""Each ship's range and speed are worked out at steps of this many seconds."""
AROUND_S = 1200.0
"""A ship's closest approach is looked for from this long before a passage until this long after it."""
SLACK_S = 60.0
"""A passage's start, end and loudest moment are each given this much tolerance when compared with a track."""
DRAWN_OFF_KM = 0.2
"""An approach is over once the ship is this much further away than it was at its closest."""
NEARLY_CLOSEST = 1.7
"""At this many times its closest range a ship is only 4 dB quieter, so the loudest moment may well fall there."""
NARROWEST_SHARE, WIDEST_SHARE = 0.2, 5.0
"""A track predicts how long the sound stays within 6 dB of its peak.

A ship is ruled out if the peak that was heard lasted under the first multiple of the predicted time, or over the
second. `LONGEST_FADE_S` eases both limits.
"""
LONGEST_FADE_S = 350.0
"""However far off a ship is, its sound may fade by 6 dB within this time.

So a peak that lasted longer is never too narrow for a ship, and a shorter one is never too wide.
"""
FLAT_SHARE = 0.85
"""A passage that stayed near its peak level for this share of its length is flat, and may be part of a longer one."""
FAINT_DB = 12.0
"""A passage that rose by less than this may be only a far ship's sound fading in and out, however brief it was."""
SMALL_CRAFT_SHARE = 0.5
"""Small craft are audible at only this share of a ship's range."""
SMALL_CRAFT_QUIETER = 6.0
"""A small craft, or a ship that lies still, is about as loud as a moving ship that is this many times as far off."""
CLEARLY_NEARER = 1.7
"""A ship is named only if every other ship was at least this many times as far off at the loudest moment."""
AUDIBLE_SHARE, LOUD_SHIP_SHARE = 1.5, 3.0
"""Ships are often audible beyond the range within which they are matched.

A usual ship may be heard at the first multiple of the matching range, and a loud ship at the second.
"""

Verdict = Literal["matched", "none", "unknown"]


class Heard(NamedTuple):
    """What matching needs to know of a passage. `start`, `end` and `loudest` are in seconds since 1970."""

    start: float
    end: float
    loudest: float | None = None
    """The loudest moment is None if only part of the passage was heard. Any moving ship within earshot then fits."""
    near_peak_s: float | None = None
    """The sound stayed within 6 dB of its peak for this long."""
    rise_db: float | None = None
    """The peak was this far above the site's quiet level."""

    @property
    def times(self) -> Floats:
        """The moments at which each ship's range and speed are worked out for this passage."""
        return np.arange(self.start - AROUND_S, self.end + AROUND_S + STEP_S, STEP_S)


class Sighting(NamedTuple):
    """A ship's identity, and its range, speed and time at its closest approach."""

    mmsi: int
    name: str | None
    label: str | None
    range_km: float
    knots: float
    time: float


class Match(NamedTuple):
    """The result of matching one passage against AIS.

    The verdict is `none` only if AIS reception was proven good and no AIS ship could have made the sound.
    """

    verdict: Verdict
    ship: Sighting | None = None
    why_unknown: str | None = None
    fitting: frozenset[int] = frozenset()
    """These are the MMSIs of all the ships that fit the passage. If one was clearly the loudest, that one is `ship`."""


def match(evidence: Evidence, heard: Heard, farthest_km: float = defaults.EMPTY_KM) -> Match:
    """Decide which AIS ship made a passage. A ship fits only if it came within `farthest_km`."""
    times, why_unknown = heard.times, evidence.reception.why_no_proof
    ships = sorted(tracks(evidence, times), key=lambda track: _equivalent_range_km(track, times, heard))
    fitting = [track for track in ships if _fits(track, times, heard, _earshot_km(track, farthest_km))]
    if not fitting:
        doubts = (_why_still_possible(track, times, heard, _earshot_km(track, farthest_km)) for track in ships)
        why_unknown = why_unknown or next(filter(None, doubts), None)
        return Match("unknown" if why_unknown else "none", None, why_unknown)
    best, mmsis = fitting[0], frozenset(track.mmsi for track in fitting)
    rival = next((track for track in ships if track is not best), None)
    if rival and _equivalent_range_km(rival, times, heard) < CLEARLY_NEARER * _equivalent_range_km(best, times, heard):
        return Match("unknown", None, f"it may have been either {_ship_name(best)} or {_ship_name(rival)}", mmsis)
    return Match("matched", closest(best, times), None, mmsis)


def approaches(track: Track, times: Floats, within_km: float) -> Iterator[Sighting]:
    """Yield each closest approach within `within_km` at which the ship was moving and was then seen to move away."""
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


def _ship_name(track: Track) -> str:
    return track.particulars.name or f"MMSI {track.mmsi}"


def _earshot_km(track: Track, farthest_km: float) -> float:
    """Return the range within which this ship can be matched to a passage."""
    return farthest_km * (SMALL_CRAFT_SHARE if track.particulars.is_surely_small else 1)


def _during(times: Floats, heard: Heard) -> NDArray[np.bool_]:
    """Return a mask of the `times` that fall within the passage."""
    return (times >= heard.start - SLACK_S) & (times <= heard.end + SLACK_S)


def _near_loudest(times: Floats, heard: Heard) -> NDArray[np.bool_]:
    """Return a mask of the `times` near the passage's loudest moment, or of the whole passage if it has none."""
    return _during(times, heard) if heard.loudest is None else np.abs(times - heard.loudest) <= SLACK_S


def _equivalent_range_km(track: Track, times: Floats, heard: Heard) -> float:
    """Return the range at which a usual moving ship would be as loud as this ship, at the passage's loudest moment."""
    moments = _near_loudest(times, heard)
    is_quiet = track.particulars.is_surely_small or track.knots[moments].max(initial=0) < MOVING_KNOTS
    return float(track.range_km[moments].min(initial=math.inf)) * (SMALL_CRAFT_QUIETER if is_quiet else 1)


def _fits(track: Track, times: Floats, heard: Heard, earshot_km: float) -> bool:
    """Whether the ship's range, speed and time of closest approach agree with the passage that was heard."""
    during = _during(times, heard)
    if (nearest_km := float(track.range_km[during].min())) > earshot_km:
        return False
    if (knots := float(track.knots[during].max())) < MOVING_KNOTS:
        # A ship at anchor may be a steady sound, but never a swell.
        return heard.loudest is None and nearest_km <= earshot_km / 4
    if heard.loudest is None:
        return True
    closest_km = float(track.range_km.min())
    loudest_km = float(track.range_km[_near_loudest(times, heard)].min(initial=math.inf))
    is_too_wide = (heard.near_peak_s or 0) > max(LONGEST_FADE_S, WIDEST_SHARE * _near_peak_s(closest_km, knots))
    return loudest_km <= NEARLY_CLOSEST * closest_km and _is_wide_enough(heard, closest_km, knots) and not is_too_wide


def _near_peak_s(range_km: float, knots: float) -> float:
    """Return how long the sound of a ship that passes at this range and speed stays within 6 dB of its peak."""
    return 2 * math.sqrt(3) * range_km / (knots * KM_PER_KNOT_S)


def _is_wide_enough(heard: Heard, range_km: float, knots: float) -> bool:
    """Whether the passage's peak lasted long enough to come from a ship at this range and speed."""
    least_s = min(LONGEST_FADE_S, NARROWEST_SHARE * _near_peak_s(range_km, knots))
    return heard.near_peak_s is None or heard.near_peak_s >= least_s


def _heads_past(track: Track, earshot_km: float) -> bool:
    """Whether the ship's straight course, ahead or astern, passes within hearing. False for a known small craft."""
    (east_km, north_km), course = track.fixes[0, 1:3], track.fixes[-1, 1:3] - track.fixes[0, 1:3]
    passing_km = abs(east_km * course[1] - north_km * course[0]) / max(float(np.hypot(*course)), 1e-6)
    return bool(course.any() and passing_km <= AUDIBLE_SHARE * earshot_km and not track.particulars.is_surely_small)


def _why_still_possible(track: Track, times: Floats, heard: Heard, earshot_km: float) -> str | None:
    """Return why a ship that does not fit the passage may still have made it, or None if the ship is ruled out."""
    during, is_moving = _during(times, heard), track.knots >= MOVING_KNOTS
    if (track.least_km <= np.where(is_moving, earshot_km, earshot_km / 4))[during].any():
        return f"the reports of {_ship_name(track)} broke off while it was near"
    ranges_km = np.where(is_moving, np.minimum(track.range_km, track.least_km), np.inf)
    nearest = int(np.where(_near_loudest(times, heard), ranges_km, np.inf).argmin())
    range_km = float(ranges_km[_near_loudest(times, heard)].min(initial=math.inf))
    if math.isinf(range_km) or (range_km > LOUD_SHIP_SHARE * earshot_km and not _heads_past(track, earshot_km)):
        return None
    is_faint = heard.rise_db is not None and heard.rise_db < FAINT_DB and range_km <= AUDIBLE_SHARE * earshot_km
    is_flat = (heard.near_peak_s or 0) >= FLAT_SHARE * (heard.end - heard.start)
    could_be = is_faint or is_flat or _is_wide_enough(heard, range_km, float(track.knots[nearest]))
    return f"it may have been {_ship_name(track)}, which was under way at {range_km:.0f} km" if could_be else None


def heard_in(passage: Passage) -> Heard:
    """Convert a passage message, which must have a time, to a `Heard`."""
    assert passage.time
    start = passage.time.timestamp()
    if passage.no_history or passage.ending not in ("quiet", "next", "stayed") or not passage.loudest_time:
        return Heard(start, start + passage.duration_s)
    return Heard(
        start, start + passage.duration_s, passage.loudest_time.timestamp(), passage.near_peak_s, passage.rise_db
    )
