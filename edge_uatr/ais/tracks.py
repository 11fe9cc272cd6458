"""Estimating each ship's range and speed between its AIS position reports (fixes)."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from edge_uatr.ais import plausible
from edge_uatr.ais.evidence import Evidence, tidied
from edge_uatr.ais.plausible import KM_PER_KNOT_S, TIME
from edge_uatr.ais.report import SHARED, Particulars
from edge_uatr.core import Floats

LONGEST_SILENCE_S = 400.0
"""A ship's position counts as known between two fixes that are at most this far apart.

A slow ship reports every three minutes, give or take ten seconds, and one report may be missed.
"""
LONGEST_ABSENCE_S = 3600.0
"""If two fixes are further apart than this, the ship is not assumed to have stayed in the area between them."""
MOVING_KNOTS = 1.0
"""A ship that is slower than this counts as lying still."""
KEPT_EVERY_S = 150.0
"""`reduced_to` thins each track to about one fix in this time."""


class Track(NamedTuple):
    """One ship's range and speed at each of a series of times. A range is infinite where it is not known."""

    mmsi: int
    particulars: Particulars
    range_km: Floats
    knots: Floats
    least_km: Floats
    """Where the ship's reports broke off, this is the nearest that it could have come. Elsewhere this is infinite."""
    fixes: Floats
    """The track was made from these rows of `[time, km to the east, km to the north, knots]`."""


def tracks(evidence: Evidence, times: Floats) -> Iterator[Track]:
    """Yield each ship's track at these ascending times. A small craft is ignored while it lies still."""
    for mmsi, own in evidence.by_mmsi():
        possible = plausible.possible_tracks(own)
        particulars = SHARED if plausible.are_twins(possible) else evidence.particulars.get(mmsi, Particulars())
        for each in possible:
            fix_times, east_km, north_km, knots = (fixes := each[np.diff(each[:, TIME], prepend=-np.inf) > 0]).T
            knots = _speeds(fix_times, east_km, north_km, knots)
            if not plausible.is_a_ship(mmsi, particulars, knots):
                continue
            range_km = np.hypot(np.interp(times, fix_times, east_km), np.interp(times, fix_times, north_km))
            knots = np.interp(times, fix_times, knots)
            range_km, least_km = _known_and_least_km(fix_times, times, range_km, knots)
            if particulars.is_small_craft:
                range_km, least_km = (np.where(knots < MOVING_KNOTS, np.inf, km) for km in (range_km, least_km))
            if np.isfinite(range_km).any() or np.isfinite(least_km).any():
                yield Track(mmsi, particulars, range_km, knots, least_km, fixes)


def reduced_to(evidence: Evidence, kept: Iterable[Track], start: float, end: float) -> Evidence:
    """Return the evidence with only enough fixes to follow the `kept` tracks from `start` to `end`."""
    rows, particulars = [np.empty((0, 5))], {}
    for track in kept:
        first, stop = np.searchsorted(track.fixes[:, TIME], [start, end])
        fixes = _thinned(track.fixes[max(0, first - 1) : stop + 1])
        rows.append(np.column_stack((np.full(len(fixes), track.mmsi), fixes)))
        particulars[track.mmsi] = track.particulars
    return evidence._replace(fixes=tidied(np.concatenate(rows)), particulars=particulars)


def _thinned(fixes: Floats) -> Floats:
    times, kept = fixes[:, TIME].tolist(), [0]
    for index in range(1, len(times)):
        if index + 1 == len(times) or times[index + 1] - times[kept[-1]] > KEPT_EVERY_S:
            kept.append(index)
    return fixes[kept]


def _speeds(fix_times: Floats, east_km: Floats, north_km: Floats, knots: Floats) -> Floats:
    """Return the speed at each fix. Where the ship reported none, the speed is worked out from its positions."""
    if len(fix_times) > 1 and np.isnan(knots).any():
        made_good = np.hypot(np.gradient(east_km, fix_times), np.gradient(north_km, fix_times)) / KM_PER_KNOT_S
        return np.where(np.isnan(knots), made_good, knots)
    return np.where(np.isnan(knots), 0, knots)


def _known_and_least_km(fix_times: Floats, times: Floats, range_km: Floats, knots: Floats) -> tuple[Floats, Floats]:
    """Return a `Track`'s `range_km` and `least_km`, given the ranges interpolated between the fixes."""
    after, padded = np.searchsorted(fix_times, times), np.concatenate(([-np.inf], fix_times, [np.inf]))
    since_s, until_s = times - padded[after], padded[after + 1] - times
    is_known = since_s + until_s <= LONGEST_SILENCE_S
    # While a ship was not reporting, it may have headed straight for the hydrophone, for up to `LONGEST_SILENCE_S`.
    unheard_s = np.minimum(since_s, until_s)
    is_doubtful = ~is_known & ((unheard_s <= LONGEST_SILENCE_S) | (since_s + until_s <= LONGEST_ABSENCE_S))
    least_km = range_km - knots * KM_PER_KNOT_S * np.minimum(unheard_s, LONGEST_SILENCE_S)
    return np.where(is_known, range_km, np.inf), np.where(is_doubtful, least_km, np.inf)
