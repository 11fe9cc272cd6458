"""What AIS says was around the hydrophone, moment by moment."""

import itertools
import math
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_uatr.ais.report import Report
from edge_uatr.common import defaults
from edge_uatr.common.errors import UatrError
from edge_uatr.core import Floats
from edge_uatr.core.manifest import BACKGROUND, VESSEL

KM_PER_DEGREE = 111.195
KM_PER_KNOT_S = 1.852 / 3600
REGION_KM = 200.0
"""Only reports from this near show that the log was listening here."""
APPROACH_KM = 10.0
STEP_S = 2.0
SLOT_S = 10
LONGEST_SILENCE_S = 360.0
"""A ship at anchor reports every three minutes, and one report may be missed."""
LONGEST_ABSENCE_S = 3600.0
MOVING_KNOTS = 1.0

HOLE = "a hole in the AIS log"
LOST = "a ship's reports broke off"
SEVERAL = "several ships were near"
STILL = "the only near ship was not moving"
BETWEEN = "a ship was neither near nor far"


class Radii(NamedTuple):
    """In km: a ship within `near`, with no other within `alone`, gives a label; none within `empty` is background."""

    near: float = defaults.NEAR_KM
    alone: float = defaults.ALONE_KM
    empty: float = defaults.EMPTY_KM


class Stretch(NamedTuple):
    """A part of a recording over which AIS gives one label, or one reason for giving none."""

    start_s: float
    end_s: float
    label: str | None
    why_not: str | None = None
    mmsi: int | None = None
    range_km: float | None = None
    knots: float | None = None


class Traffic:
    """The ships around one hydrophone.

    Their fixes wait in a temporary database, so that a log of any length takes little memory.
    """

    def __init__(self, position: tuple[float, float], radii: Radii, first: float, last: float) -> None:
        """`first` and `last` bound the audio, in seconds since 1970."""
        self._position, self._radii, self._first, self._last = position, radii, first, last
        self._labels: dict[int, str] = {}
        self._covered: set[int] = set()
        self._earliest, self._latest, self._during = math.inf, -math.inf, False
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE fixes (slot, mmsi, time, x, y, knots, PRIMARY KEY (slot, mmsi)) WITHOUT ROWID")

    def add(self, reports: Iterable[Report]) -> None:
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO fixes VALUES (?, ?, ?, ?, ?, ?)", self._near(reports))

    def check(self) -> None:
        if not self._during:
            raise UatrError(
                f"the AIS log ({_span(self._earliest, self._latest)}) does not overlap the audio "
                f"({_span(self._first, self._last)}). Check the log's dates, and --timezone."
            )
        if not self._covered:
            raise UatrError(
                f"the AIS log has no report from within {REGION_KM:.0f} km of the hydrophone while the audio runs. "
                "Check --position: latitude first, with south and west negative."
            )

    def stretches(self, start: float, duration_s: float) -> Iterator[Stretch]:
        """A recording cut wherever what can be said of it changes."""
        edges_s = np.append(np.arange(0, duration_s, STEP_S), duration_s)
        times = start + (edges_s[:-1] + edges_s[1:]) / 2
        nearest_km, second_km, doubt_km, knots = np.full((4, len(times)), np.inf)
        nearest = np.zeros(len(times), int)
        for mmsi, track in self._tracks(times[0], times[-1]):
            range_km, speed, least_km = _follow(track, times)
            closer = range_km < nearest_km
            second_km = np.minimum(second_km, np.maximum(range_km, nearest_km))
            nearest[closer], nearest_km[closer], knots[closer] = mmsi, range_km[closer], speed[closer]
            doubt_km = np.minimum(doubt_km, least_km)

        near, alone, empty = self._radii
        cases = {
            HOLE: ~self._is_covered(times),
            BACKGROUND: np.minimum(nearest_km, doubt_km) > empty,
            SEVERAL: (nearest_km <= near) & (second_km <= alone),
            LOST: (doubt_km <= alone) | (nearest_km > empty),
            BETWEEN: nearest_km > near,
            STILL: knots < MOVING_KNOTS,
        }
        verdicts = np.select(list(cases.values()), range(len(cases)), len(cases))
        names, ships = [*cases, VESSEL], np.where(verdicts == len(cases), nearest, 0)
        cuts = np.flatnonzero(np.diff(verdicts) | np.diff(ships)) + 1
        for first, last in itertools.pairwise([0, *cuts, len(times)]):
            name, span = names[verdicts[first]], (float(edges_s[first]), float(edges_s[last]))
            if name == VESSEL:
                mmsi = int(ships[first])
                means = (float(values[first:last].mean()) for values in (nearest_km, knots))
                yield Stretch(*span, self._labels.get(mmsi, VESSEL), None, mmsi, *means)
            else:
                yield Stretch(*span, name) if name == BACKGROUND else Stretch(*span, None, name)

    def _near(self, reports: Iterable[Report]) -> Iterator[tuple[int, int, float, float, float, float]]:
        latitude, longitude = self._position
        east_km = KM_PER_DEGREE * math.cos(math.radians(latitude))
        first, last = self._first - LONGEST_ABSENCE_S, self._last + LONGEST_ABSENCE_S
        for time, mmsi, ship_latitude, ship_longitude, knots, label, is_ship in reports:
            x = ((ship_longitude - longitude + 180) % 360 - 180) * east_km
            y = (ship_latitude - latitude) * KM_PER_DEGREE
            range_km = math.hypot(x, y)
            # NaN compares false, so a type that comes without a position is kept.
            if label and not range_km > REGION_KM:
                self._labels[mmsi] = label
            if time < self._earliest:
                self._earliest = time
            if time > self._latest:
                self._latest = time
            if first <= time <= last:
                self._during |= self._first - LONGEST_SILENCE_S <= time <= self._last + LONGEST_SILENCE_S
                if range_km <= REGION_KM:
                    self._covered.add(int(time // SLOT_S))
                if is_ship and range_km <= self._radii.empty + APPROACH_KM:
                    yield int(time // SLOT_S), mmsi, time, x, y, knots

    def _tracks(self, first: float, last: float) -> Iterator[tuple[int, Floats]]:
        slots = (first - LONGEST_ABSENCE_S) // SLOT_S, (last + LONGEST_ABSENCE_S) // SLOT_S
        rows = self._db.execute(
            "SELECT mmsi, time, x, y, knots FROM fixes WHERE slot BETWEEN ? AND ? ORDER BY mmsi, time", slots
        )
        fixes = np.array(rows.fetchall(), float).reshape(-1, 5)
        ships, firsts = np.unique(fixes[:, 0], return_index=True)
        return zip(map(int, ships), np.split(fixes[:, 1:].T, firsts[1:], axis=1), strict=False)

    def _is_covered(self, times: Floats) -> NDArray[np.bool_]:
        reach = int(LONGEST_SILENCE_S // SLOT_S)
        slots = (times // SLOT_S).astype(int)
        heard = np.array(
            [-np.inf, *(s for s in range(slots[0] - reach, slots[-1] + reach + 1) if s in self._covered), np.inf]
        )
        return np.asarray(
            heard[np.searchsorted(heard, slots)] - heard[np.searchsorted(heard, slots, "right") - 1] <= reach
        )


def _follow(track: Floats, times: Floats) -> tuple[Floats, Floats, Floats]:
    """A ship's range and speed where they are known, and elsewhere how near it could be. Infinity fills the rest."""
    fixed, x, y, knots = track
    if len(fixed) > 1 and np.isnan(knots).any():
        knots = np.where(np.isnan(knots), np.hypot(np.gradient(x, fixed), np.gradient(y, fixed)) / KM_PER_KNOT_S, knots)
    knots = np.where(np.isnan(knots), 0, knots)
    after = np.searchsorted(fixed, times)
    padded = np.concatenate(([-np.inf], fixed, [np.inf]))
    since_s, until_s = times - padded[after], padded[after + 1] - times
    known = since_s + until_s <= LONGEST_SILENCE_S
    range_km = np.hypot(np.interp(times, fixed, x), np.interp(times, fixed, y))
    speed = np.interp(times, fixed, knots)
    # Unheard, it may have turned towards us for as long as a ship can stay silent.
    unheard_s = np.minimum(since_s, until_s)
    doubtful = ~known & ((unheard_s <= LONGEST_SILENCE_S) | (since_s + until_s <= LONGEST_ABSENCE_S))
    least_km = range_km - speed * KM_PER_KNOT_S * np.minimum(unheard_s, LONGEST_SILENCE_S)
    return np.where(known, range_km, np.inf), speed, np.where(doubtful, least_km, np.inf)


def _span(first: float, last: float) -> str:
    return " to ".join(f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}" for time in (first, last)) + " UTC"
