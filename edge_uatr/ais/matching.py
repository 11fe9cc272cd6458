"""Which AIS ship, if any, a passage was: by the ships' tracks and their times of closest approach."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from edge_uatr.ais.tracks import KM_PER_KNOT_S, MOVING_KNOTS, AisStore, Track
from edge_uatr.common import defaults
from edge_uatr.core import Floats
from edge_uatr.core.geography import Place
from edge_uatr.core.messages import Passage

STEP_S = 10.0
AROUND_S = 1200.0
"""How far before and after a passage a ship's closest approach is looked for."""
SLACK_S = 60.0
DRAWN_OFF_KM = 0.2
NEARLY_CLOSEST = 1.4
"""At this many times its closest range a ship is only 3 dB quieter, so the loudest moment may well fall there."""
NARROWEST_SHARE = 0.2
"""Of the time for which a ship's track says that it stays within 6 dB of its peak. A narrower swell is not its."""
SMALL_CRAFT_SHARE = 0.5
"""Of the range at which a ship can be heard."""

Verdict = Literal["matched", "none", "unknown"]


class Heard(NamedTuple):
    """A passage, in seconds since 1970."""

    start: float
    end: float
    loudest: float | None = None
    """None unless the whole swell was heard. Then any ship that was under way within earshot fits."""
    near_peak_s: float | None = None


class Sighting(NamedTuple):
    """A ship at its closest."""

    mmsi: int
    name: str | None
    label: str | None
    range_km: float
    knots: float
    time: float


class Match(NamedTuple):
    """`none` means that AIS was being received and no ship fits. Where that is in doubt, it is `unknown`."""

    verdict: Verdict
    ship: Sighting | None = None


def match(store: AisStore, place: Place, heard: Heard, farthest_km: float = defaults.EMPTY_KM) -> Match:
    times = np.arange(heard.start - AROUND_S, heard.end + AROUND_S + STEP_S, STEP_S)
    during = (times >= heard.start - STEP_S) & (times <= heard.end + STEP_S)
    fits, is_doubtful = [], not store.was_receiving(place, np.linspace(heard.start, heard.end, 1 + during.sum())).all()
    for track in store.tracks(place, times):
        earshot_km = farthest_km * (SMALL_CRAFT_SHARE if track.particulars.is_surely_small else 1)
        if fit := _fit(track, times, heard, earshot_km):
            fits.append(fit)
        doubted_km = np.where(track.knots >= MOVING_KNOTS, earshot_km, earshot_km / 4)
        is_doubtful |= bool((track.least_km <= doubted_km)[during].any())
    if fits:
        return Match("matched", min(fits, key=lambda fit: fit[0])[1])
    return Match("unknown" if is_doubtful else "none")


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
    label, name, _ = track.particulars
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
    expected_s = 2 * math.sqrt(3) * ship.range_km / (knots * KM_PER_KNOT_S)
    is_wide_enough = heard.near_peak_s is None or heard.near_peak_s >= NARROWEST_SHARE * expected_s
    return (loudest_km, ship) if is_timely and is_wide_enough else None


def heard_in(passage: Passage) -> Heard:
    """From a message that has a time."""
    assert passage.time
    start = passage.time.timestamp()
    if passage.no_history or passage.ending not in ("quiet", "next", "stayed") or not passage.loudest_time:
        return Heard(start, start + passage.duration_s)
    return Heard(start, start + passage.duration_s, passage.loudest_time.timestamp(), passage.near_peak_s)
