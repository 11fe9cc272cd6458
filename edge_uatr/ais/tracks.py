"""Keeping AIS reports from around some hydrophones, and following each ship between its fixes."""

import functools
import itertools
import math
import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_uatr.ais.report import Particulars, Report
from edge_uatr.common import defaults
from edge_uatr.core import Floats
from edge_uatr.core.geography import KM_PER_DEGREE, Place, km_from

KM_PER_KNOT_S = 1.852 / 3600
REGION_KM = 200.0
"""Only reports from this near show that AIS was being received here."""
APPROACH_KM = 10.0
SLOT_S, PERIOD_S = 30, 600
CELLS_PER_DEGREE = 4
COLUMNS = 360 * CELLS_PER_DEGREE
LONGEST_SILENCE_S = 360.0
"""A ship at anchor reports every three minutes, and one report may be missed."""
LONGEST_ABSENCE_S = 3600.0
MOVING_KNOTS = 1.0
MOST_SHIPS = 500_000


class Track(NamedTuple):
    """One ship at some moments. Infinity stands for "not known", and in `least_km` for "no doubt"."""

    mmsi: int
    particulars: Particulars
    range_km: Floats
    knots: Floats
    least_km: Floats
    """Where its reports broke off: how near it could have come."""


class AisStore:
    """The fixes near the places that it `watch`es wait in a temporary database, so any number takes little memory."""

    def __init__(self, farthest_km: float = defaults.EMPTY_KM, region_km: float = REGION_KM) -> None:
        self._region_km = region_km
        self.earliest, self.latest = math.inf, -math.inf
        self._reach_km = farthest_km + APPROACH_KM
        self._particulars: dict[int, Particulars] = {}
        self._watched_since: dict[int, float] = {}
        self._region: set[int] = set()
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript("""
            CREATE TABLE fixes (cell, slot, mmsi, time, latitude, longitude, knots, PRIMARY KEY (cell, slot, mmsi))
                WITHOUT ROWID;
            CREATE TABLE received (cell, slot, PRIMARY KEY (cell, slot)) WITHOUT ROWID;
            CREATE TABLE changed (period INTEGER PRIMARY KEY);
        """)
        for table in ("fixes", "received"):
            note = f"INSERT OR IGNORE INTO changed VALUES (new.slot / {PERIOD_S // SLOT_S})"
            self._db.execute(f"CREATE TRIGGER note_{table} AFTER INSERT ON {table} BEGIN {note}; END")

    def watch(self, place: Place, since: float = -math.inf) -> None:
        """Keep fixes from around here. Before `since`, nothing is known of this place."""
        self._region.update(_cells_around(place, self._region_km))
        for cell in _cells_around(place, self._reach_km):
            self._watched_since[cell] = min(since, self._watched_since.get(cell, since))

    def add(self, reports: Iterable[Report], first: float = -math.inf, last: float = math.inf) -> None:
        """Take reports in any order, and keep those that bear on the time from `first` to `last`."""
        remaining = iter(reports)
        while batch := list(itertools.islice(remaining, 20_000)):
            fixes, received = [], set()
            for time, mmsi, latitude, longitude, knots, particulars, is_ship in batch:
                if particulars and self._particulars.get(mmsi) != particulars:
                    self._note(mmsi, particulars)
                if time < self.earliest:
                    self.earliest = time
                if time > self.latest:
                    self.latest = time
                if first - LONGEST_ABSENCE_S <= time <= last + LONGEST_ABSENCE_S and not math.isnan(latitude):
                    cell, slot = _cell(latitude, longitude), int(time // SLOT_S)
                    if cell in self._region:
                        received.add((cell, slot))
                    if is_ship and cell in self._watched_since:
                        fixes.append((cell, slot, mmsi, time, latitude, longitude, knots))
            with self._db:
                self._db.executemany("INSERT OR IGNORE INTO fixes VALUES (?, ?, ?, ?, ?, ?, ?)", fixes)
                self._db.executemany("INSERT OR IGNORE INTO received VALUES (?, ?)", received)

    def forget(self, first: float, last: float) -> None:
        with self._db:
            spans = [(cell, first // SLOT_S, last // SLOT_S) for cell in self._region]
            for table in ("fixes", "received"):
                self._db.executemany(f"DELETE FROM {table} WHERE cell = ? AND slot BETWEEN ? AND ?", spans)

    def mark_changed(self, place: Place) -> None:
        """All that has been received around here counts as new."""
        periods = {(slot * SLOT_S // PERIOD_S,) for slot in self.slots_received(place, 0, 2**40)}
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO changed VALUES (?)", periods)

    def take_changes(self) -> list[float]:
        """The start of each `PERIOD_S` of which something new has been learned since the last call, in order."""
        with self._db:
            return sorted(period * PERIOD_S for (period,) in self._db.execute("DELETE FROM changed RETURNING period"))

    def was_receiving(self, place: Place, times: Floats) -> NDArray[np.bool_]:
        """Whether, at each of these ascending times, the region's reports came with no long silence."""
        reach, slots = int(LONGEST_SILENCE_S // SLOT_S), (times // SLOT_S).astype(int)
        heard = np.array([-np.inf, *self.slots_received(place, slots[0] - reach, slots[-1] + reach), np.inf])
        silence = heard[np.searchsorted(heard, slots)] - heard[np.searchsorted(heard, slots, "right") - 1]
        since = max(self._watched_since.get(cell, math.inf) for cell in _cells_around(place, self._reach_km))
        return np.asarray((silence <= reach) & (times >= since))

    def slots_received(self, place: Place, first: float, last: float) -> list[int]:
        cells = ", ".join(map(str, _cells_around(place, self._region_km)))
        query = f"SELECT DISTINCT slot FROM received WHERE cell IN ({cells}) AND slot BETWEEN ? AND ? ORDER BY slot"
        return [slot for (slot,) in self._db.execute(query, (int(first), int(last)))]

    def tracks(self, place: Place, times: Floats) -> Iterator[Track]:
        """The ships around a place at these ascending times. A small craft counts for nothing while it lies still."""
        query = "SELECT mmsi, time, latitude, longitude, knots FROM fixes WHERE cell = ? AND slot BETWEEN ? AND ?"
        slots = (times[0] - LONGEST_ABSENCE_S) // SLOT_S, (times[-1] + LONGEST_ABSENCE_S) // SLOT_S
        rows = [row for cell in _cells_around(place, self._reach_km) for row in self._db.execute(query, (cell, *slots))]
        fixes = np.array(rows, float).reshape(-1, 5)
        fixes[:, 2], fixes[:, 3] = km_from(place, fixes[:, 2], fixes[:, 3])
        fixes = fixes[np.hypot(fixes[:, 2], fixes[:, 3]) <= self._reach_km]
        fixes = fixes[np.lexsort((fixes[:, 1], fixes[:, 0]))]
        ships, firsts = np.unique(fixes[:, 0], return_index=True)
        for mmsi, own in zip(map(int, ships), np.split(fixes[:, 1:], firsts[1:]), strict=False):
            particulars = self._particulars.get(mmsi, Particulars())
            range_km, knots, least_km = _follow(own[np.diff(own[:, 0], prepend=-np.inf) > 0].T, times)
            if particulars.is_small_craft:
                range_km, least_km = (np.where(knots < MOVING_KNOTS, np.inf, km) for km in (range_km, least_km))
            if np.isfinite(range_km).any() or np.isfinite(least_km).any():
                yield Track(mmsi, particulars, range_km, knots, least_km)

    def _note(self, mmsi: int, said: Particulars) -> None:
        """A class B transponder sends its name and its type in separate messages."""
        known = self._particulars.pop(mmsi, Particulars())
        self._particulars[mmsi] = Particulars(
            said.label or known.label, said.name or known.name, said.length_m or known.length_m
        )
        if len(self._particulars) > MOST_SHIPS:
            self._particulars = dict(itertools.islice(self._particulars.items(), MOST_SHIPS // 2, None))


def _cell(latitude: float, longitude: float) -> int:
    return math.floor(latitude * CELLS_PER_DEGREE) * COLUMNS + math.floor(longitude * CELLS_PER_DEGREE) % COLUMNS


@functools.lru_cache(maxsize=8192)
def _cells_around(place: Place, km: float) -> tuple[int, ...]:
    """Those that lie partly within `km` to the north, south, east or west."""
    north = km / KM_PER_DEGREE
    east = min(180, north / max(0.001, math.cos(math.radians(place[0]))))
    rows, columns = (
        range(math.floor((middle - half) * CELLS_PER_DEGREE), math.floor((middle + half) * CELLS_PER_DEGREE) + 1)
        for middle, half in zip(place, (north, east), strict=True)
    )
    return tuple({row * COLUMNS + column % COLUMNS for row in rows for column in columns})


def _follow(track: Floats, times: Floats) -> tuple[Floats, Floats, Floats]:
    """From a ship's times, places in km and speeds to the arrays of a `Track`."""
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
