"""Following each ship between its AIS fixes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from edge_uatr.ais import plausible
from edge_uatr.ais.evidence import Evidence, tidied
from edge_uatr.ais.plausible import KM_PER_KNOT_S, TIME
from edge_uatr.ais.report import SHARED, Particulars
from edge_uatr.core import Floats

LONGEST_SILENCE_S = 400.0
"""A slow ship reports every three minutes, give or take ten seconds, and one report may be missed."""
LONGEST_ABSENCE_S = 3600.0
"""After a longer gap between two fixes, the ship is not taken to have been about in between."""
MOVING_KNOTS = 1.0
KEPT_EVERY_S = 150.0


class Track(NamedTuple):
    """One ship at some moments. Infinity stands for "not known", and in `least_km` for "no doubt"."""

    mmsi: int
    particulars: Particulars
    range_km: Floats
    knots: Floats
    least_km: Floats
    """Where its reports broke off, this is how near it could have come."""
    fixes: Floats
    """The fixes that it is made from."""


def tracks(evidence: Evidence, times: Floats) -> Iterator[Track]:
    """The ships at these ascending times. A small craft counts for nothing while it lies still."""
    for mmsi, own in evidence.by_mmsi():
        possible = plausible.possible_tracks(own)
        particulars = SHARED if plausible.are_twins(possible) else evidence.particulars.get(mmsi, Particulars())
        for each in possible:
            fixed, east_km, north_km, knots = (fixes := each[np.diff(each[:, TIME], prepend=-np.inf) > 0]).T
            knots = _speeds(fixed, east_km, north_km, knots)
            if not plausible.is_a_ship(mmsi, particulars, knots):
                continue
            range_km = np.hypot(np.interp(times, fixed, east_km), np.interp(times, fixed, north_km))
            knots = np.interp(times, fixed, knots)
            range_km, least_km = _known_and_least_km(fixed, times, range_km, knots)
            if particulars.is_small_craft:
                range_km, least_km = (np.where(knots < MOVING_KNOTS, np.inf, km) for km in (range_km, least_km))
            if np.isfinite(range_km).any() or np.isfinite(least_km).any():
                yield Track(mmsi, particulars, range_km, knots, least_km, fixes)


def reduced_to(evidence: Evidence, kept: Iterable[Track], start: float, end: float) -> Evidence:
    """The evidence with only enough fixes to follow these tracks from `start` to `end`."""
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


def _speeds(fixed: Floats, east_km: Floats, north_km: Floats, knots: Floats) -> Floats:
    """The speeds that the ship gave or, where it gave none, those that its places show."""
    if len(fixed) > 1 and np.isnan(knots).any():
        made_good = np.hypot(np.gradient(east_km, fixed), np.gradient(north_km, fixed)) / KM_PER_KNOT_S
        return np.where(np.isnan(knots), made_good, knots)
    return np.where(np.isnan(knots), 0, knots)


def _known_and_least_km(fixed: Floats, times: Floats, range_km: Floats, knots: Floats) -> tuple[Floats, Floats]:
    after, padded = np.searchsorted(fixed, times), np.concatenate(([-np.inf], fixed, [np.inf]))
    since_s, until_s = times - padded[after], padded[after + 1] - times
    is_known = since_s + until_s <= LONGEST_SILENCE_S
    # While unheard, it may have turned towards us for as long as a ship can stay silent.
    unheard_s = np.minimum(since_s, until_s)
    is_doubtful = ~is_known & ((unheard_s <= LONGEST_SILENCE_S) | (since_s + until_s <= LONGEST_ABSENCE_S))
    least_km = range_km - knots * KM_PER_KNOT_S * np.minimum(unheard_s, LONGEST_SILENCE_S)
    return np.where(is_known, range_km, np.inf), np.where(is_doubtful, least_km, np.inf)
