"""Storing the AIS reports from around some hydrophones, and the times at which each source was delivering reports.

A place is a hydrophone's position. A fix is a ship's position report. A cell is a square of the grid in `cells`.
"""

import itertools
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_uatr.ais.cells import cell_of, cells_around
from edge_uatr.ais.evidence import Evidence, tidied
from edge_uatr.ais.plausible import CONTRADICTS_WITHIN_S
from edge_uatr.ais.report import Particulars, Report
from edge_uatr.ais.tracks import LONGEST_ABSENCE_S, LONGEST_SILENCE_S
from edge_uatr.common import database, defaults
from edge_uatr.common.errors import UatrError
from edge_uatr.core import Floats
from edge_uatr.core.geography import Place, km_from

FORMAT_VERSION = 1
REGION_KM = 200.0
"""By default, only reports from this near show that AIS was being received at a place."""
APPROACH_KM = 24.0
"""Fixes are kept out to this distance beyond the range at which a ship can be heard."""
SLOT_S, PERIOD_S = 30, 600
"""Time is divided into slots, and slots are grouped into periods.

One fix is kept for each ship in each slot. Reception is recorded as one bit for each slot, and the bits of a period are
stored as one integer.
"""
SLOTS_PER_PERIOD = PERIOD_S // SLOT_S
SPOTS_PER_DEGREE = 30
"""A spot is a square of a finer grid, with this many to a degree.

Fixes of one MMSI in one slot are all kept if they lie in different spots, because they may be of two ships.
"""
ANYWHERE = 0
"""The table `received` uses this place number to record when a source gave any report at all."""
MOST_SHIPS = 500_000
"""Once the store has this many MMSIs in memory it forgets half or more, so that memory stays bounded."""
REPORTS_PER_COMMIT = 20_000

SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS places (number INTEGER PRIMARY KEY, latitude, longitude);
    CREATE TABLE IF NOT EXISTS fixes (
        cell, slot, mmsi, spot, time, latitude, longitude, knots, PRIMARY KEY (cell, slot, mmsi, spot)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS ships (mmsi INTEGER PRIMARY KEY, label, name, length_m, is_shared);
    CREATE TABLE IF NOT EXISTS received (
        place, period, source, bits, PRIMARY KEY (place, period, source)
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS changed (period INTEGER PRIMARY KEY, is_taken DEFAULT 0);
    CREATE TABLE IF NOT EXISTS notes (name PRIMARY KEY, content) WITHOUT ROWID;
    PRAGMA user_version = {FORMAT_VERSION};
"""


class DamagedStoreError(UatrError):
    """The store's file is damaged, or was written in the format of another release."""


class AisStore:
    """Stores the fixes near each watched place, in the SQLite file `path` or else in a temporary database."""

    def __init__(
        self, farthest_km: float = defaults.EMPTY_KM, region_km: float = REGION_KM, path: Path | None = None
    ) -> None:
        self.earliest, self.latest = math.inf, -math.inf
        """These are the earliest and the latest time of any report that was added since the store was opened."""
        self._region_km, self._reach_km = region_km, farthest_km + APPROACH_KM
        self._places: dict[Place, int] = {}
        self._near_cells: set[int] = set()
        self._places_by_cell: dict[int, list[int]] = defaultdict(list)
        """This maps each cell to the numbers of the places in whose region the cell lies."""
        self._last_near: dict[int, tuple[float, int]] = {}
        """This maps each MMSI to the time and the cell of its last fix near a place."""
        self._db = sqlite3.connect(path or "", check_same_thread=False)
        if self._rows("PRAGMA user_version")[0][0] not in (0, FORMAT_VERSION):
            raise DamagedStoreError(f"{path} was written by another release, in a format that this one cannot read.")
        with self._writing():
            self._db.executescript(SCHEMA)
        self._saved_ships = {
            mmsi: Particulars(label, name, length_m, bool(is_shared))
            for mmsi, label, name, length_m, is_shared in self._rows("SELECT * FROM ships")
        }
        self._ships = dict(self._saved_ships)
        for number, latitude, longitude in self._rows("SELECT * FROM places"):
            self._index_place((latitude, longitude), number)

    def close(self) -> None:
        self._db.close()

    def watch(self, place: Place) -> bool:
        """Keep the reports from around this place from now on. Return whether the place is new."""
        if is_new := place not in self._places:
            with self._writing():
                self._db.execute("INSERT INTO places VALUES (?, ?, ?)", (number := len(self._places) + 1, *place))
            self._index_place(place, number)
        return is_new

    def add(self, reports: Iterable[Report], source: str = "", first: float = 0, last: float = 2**33) -> None:
        """Take reports in any order, and keep those that bear on the time from `first` to `last`."""
        remaining = iter(reports)
        while batch := list(itertools.islice(remaining, REPORTS_PER_COMMIT)):
            self._add_batch(batch, source, first - LONGEST_ABSENCE_S, last + LONGEST_ABSENCE_S)

    def forget(self, first: float, last: float) -> None:
        """Delete the fixes and the record of reception between two times."""
        with self._writing():
            slots = [(cell, first // SLOT_S, last // SLOT_S) for cell in self._near_cells]
            self._db.executemany("DELETE FROM fixes WHERE cell = ? AND slot BETWEEN ? AND ?", slots)
            periods = [(place, first // PERIOD_S, last // PERIOD_S) for place in (ANYWHERE, *self._places.values())]
            self._db.executemany("DELETE FROM received WHERE place = ? AND period BETWEEN ? AND ?", periods)

    def take_changes(self) -> list[float]:
        """Return the start time of each period that has new reports.

        The same periods are returned again until `finish_changes` is called.
        """
        with self._writing():
            taken = self._db.execute("UPDATE changed SET is_taken = 1 RETURNING period").fetchall()
        return sorted(period * PERIOD_S for (period,) in taken)

    def finish_changes(self) -> None:
        """Mark the periods from `take_changes` as dealt with, except those that have had new reports since."""
        with self._writing():
            self._db.execute("DELETE FROM changed WHERE is_taken")

    def notes(self) -> dict[str, bytes]:
        return dict(self._rows("SELECT name, content FROM notes"))

    def note(self, name: str, content: bytes) -> None:
        """Store the caller's own bytes under a name. `notes` returns them."""
        with self._writing():
            self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, content))

    def slots_received(self, place: Place | None, first: float, last: float) -> dict[str, NDArray[np.int64]]:
        """Return, for each source, the slots in which it had reports from a place's region.

        If `place` is None, reports from anywhere count. The whole periods that hold `first` and `last` are included.
        """
        query = "SELECT source, period, bits FROM received WHERE place = ? AND period BETWEEN ? AND ? ORDER BY period"
        number, found = self._places.get(place, -1) if place else ANYWHERE, defaultdict(list)
        for source, *period_and_bits in self._rows(query, number, first // PERIOD_S, last // PERIOD_S):
            found[source].append(period_and_bits)
        return {source: _slots_in(np.array(periods)) for source, periods in found.items()}

    def was_receiving(self, place: Place, times: Floats) -> NDArray[np.bool_]:
        """Return, for each of these ascending times, whether reports from the region came with no long silence."""
        by_source = self.slots_received(place, times[0] - LONGEST_SILENCE_S, times[-1] + LONGEST_SILENCE_S)
        return is_unbroken(np.unique(np.concatenate([[], *by_source.values()])), times)

    def evidence(self, place: Place, start: float, end: float) -> Evidence:
        """Return the fixes that bear on a place between two times. The result's `reception` is not filled in."""
        query = "SELECT mmsi, time, latitude, longitude, knots FROM fixes WHERE cell = ? AND slot BETWEEN ? AND ?"
        slots = (start - LONGEST_ABSENCE_S) // SLOT_S, (end + LONGEST_ABSENCE_S) // SLOT_S
        rows = [row for cell in cells_around(place, self._reach_km) for row in self._rows(query, cell, *slots)]
        fixes = np.array(rows, float).reshape(-1, 5)
        fixes[:, 2], fixes[:, 3] = km_from(place, fixes[:, 2], fixes[:, 3])
        ships = np.unique(fixes[np.hypot(fixes[:, 2], fixes[:, 3]) <= self._reach_km, 0])
        particulars = {mmsi: self._ships[mmsi] for mmsi in map(int, ships) if mmsi in self._ships}
        return Evidence(place, tidied(fixes[np.isin(fixes[:, 0], ships)]), particulars)

    def _index_place(self, place: Place, number: int) -> None:
        self._places[place] = number
        self._near_cells.update(cells_around(place, self._reach_km))
        for cell in cells_around(place, self._region_km):
            self._places_by_cell[cell].append(number)

    def _add_batch(self, reports: list[Report], source: str, first: float, last: float) -> None:
        fixes, heard, slots, updated = [], set(), set(), set()
        for time, mmsi, latitude, longitude, knots, particulars, is_ship in reports:
            if particulars and (known := self._ships.get(mmsi)) != particulars:
                self._ships[mmsi] = known.updated(particulars) if known else particulars
                updated.add(mmsi)
            if time < self.earliest:
                self.earliest = time
            if time > self.latest:
                self.latest = time
            if not first <= time <= last:
                continue
            slots.add(slot := int(time // SLOT_S))
            if math.isnan(latitude):
                continue
            heard.add((cell := cell_of(latitude, longitude), slot))
            if is_ship and (home := self._cell_to_keep_in(mmsi, time, cell)) is not None:
                spot = hash((round(latitude * SPOTS_PER_DEGREE), round(longitude * SPOTS_PER_DEGREE))) % 127
                fixes.append((home, slot, mmsi, spot, time, latitude, longitude, knots))
        near = {fix[2] for fix in fixes} | (updated & (self._last_near.keys() | self._saved_ships.keys()))
        ships = {mmsi: said for mmsi in near if (said := self._ships.get(mmsi)) and said != self._saved_ships.get(mmsi)}
        received = [(number, slot) for cell, slot in heard for number in self._places_by_cell.get(cell, ())]
        with self._writing():
            self._db.executemany("INSERT OR IGNORE INTO fixes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", fixes)
            self._db.executemany("REPLACE INTO ships VALUES (?, ?, ?, ?, ?)", [(key, *ships[key]) for key in ships])
            self._note_received(source, [*received, *((ANYWHERE, slot) for slot in slots)])
        self._saved_ships |= ships
        if len(self._ships) > MOST_SHIPS or len(self._last_near) > MOST_SHIPS:
            self._ships, self._last_near = dict(itertools.islice(self._saved_ships.items(), MOST_SHIPS // 2)), {}

    def _cell_to_keep_in(self, mmsi: int, time: float, cell: int) -> int | None:
        """Return the cell under which to store a fix, or None if the fix is not wanted.

        A far fix is kept too if its MMSI has just been near a place, because the far fix may show the near one to be
        false. The far fix is then stored under the near fix's cell.
        """
        if cell in self._near_cells:
            self._last_near[mmsi] = time, cell
            return cell
        near_time, near_cell = self._last_near.get(mmsi, (math.inf, None))
        return near_cell if abs(time - near_time) <= CONTRADICTS_WITHIN_S else None

    def _note_received(self, source: str, places_and_slots: list[tuple[int, int]]) -> None:
        bits: dict[tuple[int, int], int] = defaultdict(int)
        for place, slot in places_and_slots:
            bits[place, slot // SLOTS_PER_PERIOD] |= 1 << slot % SLOTS_PER_PERIOD
        add = """
            INSERT INTO received VALUES (?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET bits = bits | excluded.bits WHERE excluded.bits & ~bits
        """
        self._db.executemany(add, [(*key, source, bits[key]) for key in bits])
        self._db.executemany("REPLACE INTO changed (period) VALUES (?)", {(period,) for _, period in bits})

    def _rows(self, query: str, *values: object) -> list[Any]:
        with _translating_corruption():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with _translating_corruption(), self._db:
            yield


def is_unbroken(slots: NDArray[np.int64] | Floats, times: Floats) -> NDArray[np.bool_]:
    """Return, for each time, whether it lies in no gap longer than `LONGEST_SILENCE_S` between the ascending slots."""
    heard, wanted = np.r_[-np.inf, slots, np.inf], times // SLOT_S
    silence = heard[np.searchsorted(heard, wanted)] - heard[np.searchsorted(heard, wanted, "right") - 1]
    return np.asarray(silence <= LONGEST_SILENCE_S // SLOT_S)


def _slots_in(periods_and_bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Expand rows of `[period, bits]` into the numbers of the slots whose bits are set."""
    periods, bits = periods_and_bits.T[:, :, None]
    return np.asarray(
        (SLOTS_PER_PERIOD * periods + np.arange(SLOTS_PER_PERIOD))[(bits >> np.arange(SLOTS_PER_PERIOD)) & 1 == 1]
    )


@contextmanager
def _translating_corruption() -> Iterator[None]:
    """Raise SQLite's corruption errors as `DamagedStoreError`.

    The caller can then tell damage to this store from damage to any other database that it has open.
    """
    try:
        yield
    except sqlite3.DatabaseError as error:
        if database.is_corruption(error):
            raise DamagedStoreError(f"the store of AIS reports is damaged: {error}.") from error
        raise
