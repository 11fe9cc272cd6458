"""Which AIS ship, if any, a passage was: by the ships' tracks and their times of closest approach."""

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
AROUND_S = 1200.0
"""How far before and after a passage a ship's closest approach is looked for."""
SLACK_S = 60.0
DRAWN_OFF_KM = 0.2
NEARLY_CLOSEST = 1.7
"""At this many times its closest range a ship is only 4 dB quieter, so the loudest moment may well fall there."""
NARROWEST_SHARE, WIDEST_SHARE = 0.2, 5.0
"""A track says for how long its ship stays within 6 dB of its peak. The swell must last between these shares of it."""
LONGEST_FADE_S = 350.0
"""However far off a ship is, its sound may fade by 6 dB within this time."""
FLAT_SHARE = 0.85
"""A passage that was near its peak for this share of its time has no peak, and may be a part of a longer one."""
FAINT_DB = 12.0
"""A swell that rose by less may be no more than a ship's sound fading in and out, however brief it was."""
SMALL_CRAFT_SHARE = 0.5
"""A small craft is matched within this share of the range at which a ship is."""
SMALL_CRAFT_QUIETER = 6.0
"""A small craft is about as loud as a ship at this many times its range."""
CLEARLY_NEARER = 1.7
"""A ship is named only if every other was this many times as far off at the loudest moment."""
AUDIBLE_SHARE, LOUD_SHIP_SHARE = 1.5, 3.0
"""A ship is often heard at the first of these times the range at which it is matched, and a loud one at the second."""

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
    """The MMSIs of all the ships that fit. If one of them was clearly the loudest, it is `ship`."""


def match(evidence: Evidence, heard: Heard, farthest_km: float = defaults.EMPTY_KM) -> Match:
    times, why_unknown = heard.times, evidence.reception.why_no_proof
    ships = sorted(tracks(evidence, times), key=lambda track: _loudness_km(track, times, heard))
    fitting = [track for track in ships if _fits(track, times, heard, _earshot_km(track, farthest_km))]
    if not fitting:
        doubts = (_doubt(track, times, heard, _earshot_km(track, farthest_km)) for track in ships)
        why_unknown = why_unknown or next(filter(None, doubts), None)
        return Match("unknown" if why_unknown else "none", None, why_unknown)
    best, mmsis = fitting[0], frozenset(track.mmsi for track in fitting)
    rival = next((track for track in ships if track is not best), None)
    if rival and _loudness_km(rival, times, heard) < CLEARLY_NEARER * _loudness_km(best, times, heard):
        return Match("unknown", None, f"it may have been either {_name(best)} or {_name(rival)}", mmsis)
    return Match("matched", closest(best, times), None, mmsis)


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


def _name(track: Track) -> str:
    return track.particulars.name or f"MMSI {track.mmsi}"


def _earshot_km(track: Track, farthest_km: float) -> float:
    return farthest_km * (SMALL_CRAFT_SHARE if track.particulars.is_surely_small else 1)


def _during(times: Floats, heard: Heard) -> NDArray[np.bool_]:
    return (times >= heard.start - SLACK_S) & (times <= heard.end + SLACK_S)


def _at_its_loudest(times: Floats, heard: Heard) -> NDArray[np.bool_]:
    """If that moment is not known, it may be any of the passage's."""
    return _during(times, heard) if heard.loudest is None else np.abs(times - heard.loudest) <= SLACK_S


def _loudness_km(track: Track, times: Floats, heard: Heard) -> float:
    """The range at which a usual ship under way would be as loud as this one probably was, at the loudest moment."""
    moments = _at_its_loudest(times, heard)
    is_quiet = track.particulars.is_surely_small or track.knots[moments].max(initial=0) < MOVING_KNOTS
    return float(track.range_km[moments].min(initial=math.inf)) * (SMALL_CRAFT_QUIETER if is_quiet else 1)


def _fits(track: Track, times: Floats, heard: Heard, earshot_km: float) -> bool:
    during = _during(times, heard)
    if (nearest_km := float(track.range_km[during].min())) > earshot_km:
        return False
    if (knots := float(track.knots[during].max())) < MOVING_KNOTS:
        # A ship at anchor may be a steady sound, but never a swell.
        return heard.loudest is None and nearest_km <= earshot_km / 4
    if heard.loudest is None:
        return True
    closest_km = float(track.range_km.min())
    loudest_km = float(track.range_km[_at_its_loudest(times, heard)].min(initial=math.inf))
    is_too_wide = (heard.near_peak_s or 0) > max(LONGEST_FADE_S, WIDEST_SHARE * _near_peak_s(closest_km, knots))
    return loudest_km <= NEARLY_CLOSEST * closest_km and _is_wide_enough(heard, closest_km, knots) and not is_too_wide


def _near_peak_s(range_km: float, knots: float) -> float:
    """For how long a ship that passes at this range stays within 6 dB of its peak."""
    return 2 * math.sqrt(3) * range_km / (knots * KM_PER_KNOT_S)


def _is_wide_enough(heard: Heard, range_km: float, knots: float) -> bool:
    least_s = min(LONGEST_FADE_S, NARROWEST_SHARE * _near_peak_s(range_km, knots))
    return heard.near_peak_s is None or heard.near_peak_s >= least_s


def _heads_past(track: Track, earshot_km: float) -> bool:
    """Whether it is a large ship on a course that comes within hearing, or has come from there."""
    (east_km, north_km), course = track.fixes[0, 1:3], track.fixes[-1, 1:3] - track.fixes[0, 1:3]
    passing_km = abs(east_km * course[1] - north_km * course[0]) / max(float(np.hypot(*course)), 1e-6)
    return bool(course.any() and passing_km <= AUDIBLE_SHARE * earshot_km and not track.particulars.is_surely_small)


def _doubt(track: Track, times: Floats, heard: Heard, earshot_km: float) -> str | None:
    """Why a ship that does not fit the passage may have made it all the same."""
    during, is_moving = _during(times, heard), track.knots >= MOVING_KNOTS
    if (track.least_km <= np.where(is_moving, earshot_km, earshot_km / 4))[during].any():
        return f"the reports of {_name(track)} broke off while it was near"
    ranges_km = np.where(is_moving, np.minimum(track.range_km, track.least_km), np.inf)
    nearest = int(np.where(_at_its_loudest(times, heard), ranges_km, np.inf).argmin())
    range_km = float(ranges_km[_at_its_loudest(times, heard)].min(initial=math.inf))
    if math.isinf(range_km) or (range_km > LOUD_SHIP_SHARE * earshot_km and not _heads_past(track, earshot_km)):
        return None
    is_faint = heard.rise_db is not None and heard.rise_db < FAINT_DB and range_km <= AUDIBLE_SHARE * earshot_km
    is_flat = (heard.near_peak_s or 0) >= FLAT_SHARE * (heard.end - heard.start)
    could_be = is_faint or is_flat or _is_wide_enough(heard, range_km, float(track.knots[nearest]))
    return f"it may have been {_name(track)}, which was under way at {range_km:.0f} km" if could_be else None


def heard_in(passage: Passage) -> Heard:
    """From a message that has a time."""
    assert passage.time
    start = passage.time.timestamp()
    if passage.no_history or passage.ending not in ("quiet", "next", "stayed") or not passage.loudest_time:
        return Heard(start, start + passage.duration_s)
    return Heard(
        start, start + passage.duration_s, passage.loudest_time.timestamp(), passage.near_peak_s, passage.rise_db
    )
