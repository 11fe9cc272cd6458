"""The table of days that both the fleet and `classify` give."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from edge_uatr.core.levels import SHIPPING_BANDS

DAY_S = 86_400
LONGEST_GAP_DAYS = 366
"""Days with nothing in them get rows too, unless there are so many that a clock must have been wrong."""
LEVEL_COLUMNS = "level_unit", "broadband", *(f"band_{hz}_hz" for hz in SHIPPING_BANDS)

Row = Sequence[object]


@dataclass
class Day:
    """What one node or recorder heard on one day."""

    heard_s: float = 0
    fault_s: float = 0
    lost_s: float = 0
    unsynced_s: float = 0
    """The part of `heard_s` that was dated by a clock which was not synchronised."""
    missing: int = 0
    """Passages that were lost on their way to the fleet."""
    passages: Counter[str] = field(default_factory=Counter)
    models: set[str] = field(default_factory=set)
    _units: set[str] = field(default_factory=set)
    _level_s: float = 0
    _level_sums: Sequence[float] = (0, 0, 0)
    _windows: float = 0
    _cost_sums: Sequence[float] = (0, 0)

    def add_levels(self, unit: str, seconds: float, medians_db: Sequence[float]) -> None:
        """The median levels of so many seconds, as in `LEVEL_COLUMNS`. The day's level is their mean in dB."""
        self._units.add(unit)
        self._level_s += seconds
        self._level_sums = [total + seconds * db for total, db in zip(self._level_sums, medians_db, strict=True)]

    def add_costs(self, windows: float, latency_ms: float, energy_uwh: float) -> None:
        """The sums for so many windows."""
        self._windows += windows
        self._cost_sums = self._cost_sums[0] + latency_ms, self._cost_sums[1] + energy_uwh

    def levels(self) -> Row:
        """As in `LEVEL_COLUMNS`. Levels in two units have no mean."""
        if len(self._units) != 1 or not self._level_s:
            return [None] * len(LEVEL_COLUMNS)
        return [*self._units, *(round(total / self._level_s, 1) for total in self._level_sums)]

    def cells(self, labels: Sequence[str]) -> Row:
        hours = (
            round(seconds / 3600, 3) if self.models else 0 for seconds in (self.heard_s, self.fault_s, self.lost_s)
        )
        costs = (round(total / self._windows, 3) if self._windows else None for total in self._cost_sums)
        counts = self.passages.total(), *(self.passages[label] for label in labels)
        flags = self.missing, round(self.unsynced_s / 3600, 3) or 0
        return *hours, *counts, ",".join(sorted(self.models)), *self.levels(), *costs, *flags


def header(labels: Sequence[str]) -> Row:
    hours = "hours_heard", "hours_faulty", "hours_lost"
    more = "latency_ms", "energy_uwh", "passages_missing", "hours_unsynced"
    return "node", "day", *hours, "passages", *labels, "model", *LEVEL_COLUMNS, *more


def rows(name: str, days: Mapping[int, Day], labels: Sequence[str]) -> Iterator[Row]:
    """From the first day to the last, so that a dead day shows as no hours heard. Days are counted from 1970."""
    known = sorted(days)
    for first, following in zip(known, [*known[1:], 0], strict=False):
        for day in range(first, following if 0 < following - first <= LONGEST_GAP_DAYS else first + 1):
            yield name, datetime.fromtimestamp(day * DAY_S, UTC).date(), *days.get(day, Day()).cells(labels)
