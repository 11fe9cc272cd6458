"""The table with one row for each day, which both the fleet and `classify` write."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

from edge_uatr.core.levels import SHIPPING_BANDS
from edge_uatr.core.record.totals import Totals

HOUR_S, DAY_S = 3600, 86_400
EPOCH = date(1970, 1, 1)
"""Days are numbered from this date."""
LONGEST_GAP_DAYS = 366
"""A run of empty days gets rows only up to this length, because a longer one means that a clock was wrong."""
LEVEL_NAMES = "broadband", *(f"band_{hz}_hz" for hz in SHIPPING_BANDS)
LEVEL_COLUMNS = "level_unit", *LEVEL_NAMES
PEAK_COLUMNS = [f"peak_{name}" for name in LEVEL_NAMES]
"""The tables of passages have these columns for the levels of a passage's loudest 30 s."""

Row = Sequence[object]


@dataclass(slots=True)
class Day:
    """What one node or recorder heard on one day."""

    totals: Totals = field(default_factory=Totals)
    expected_s: float = 0
    """How much of the day lies after the launch and before the present, and so could have been reported."""
    passages: Counter[str] = field(default_factory=Counter)
    passages_missing: int = 0
    """This many passages were lost on their way to the fleet."""
    summaries_missing: int = 0
    """This many summaries were lost on their way to the fleet."""
    models: set[str] = field(default_factory=set)
    units: set[str] = field(default_factory=set)
    calibrations: dict[str, None] = field(default_factory=dict)
    """The calibrations in words, in the order in which they were added."""

    def add(self, totals: Totals, model: str | None, unit: str | None, calibration: str | None = None) -> None:
        self.totals = self.totals.plus(totals) if any(self.totals) else totals
        if model:
            self.models.add(model)
        if unit and totals.median_s:
            self.units.add(unit)
        if calibration:
            self.calibrations[calibration] = None

    @property
    def unit(self) -> str | None:
        """The unit of the day's levels, or None if the day has levels in two units, which cannot be averaged."""
        return next(iter(self.units)) if len(self.units) == 1 else None

    def cells(self, labels: Sequence[str]) -> Row:
        totals, unit = self.totals, self.unit
        levels = totals if unit else Totals()
        costs = (totals.latency_ms, totals.energy_uwh)
        return (
            *[round(each / 3600, 3) if self.models else 0 for each in (totals.heard_s, totals.fault_s, totals.lost_s)],
            self.passages.total(),
            *[self.passages.get(label, 0) for label in labels],
            ",".join(sorted(self.models)),
            unit,
            *levels.energy_means_db(),
            *[round(total / totals.windows, 3) if totals.windows else None for total in costs],
            self.passages_missing,
            _hours(totals.unsynced_s),
            *levels.medians_db(),
            _hours(max(0, self.expected_s - totals.recorded_s)),
            _hours(totals.passage_s),
            self.summaries_missing,
            " / ".join(self.calibrations),
        )


def header(labels: Sequence[str]) -> Row:
    return (
        *("node", "day", "hours_heard", "hours_faulty", "hours_lost", "passages", *labels, "model", *LEVEL_COLUMNS),
        *("latency_ms", "energy_uwh", "passages_missing", "hours_unsynced"),
        *(f"median_{name}" for name in LEVEL_NAMES),
        *("hours_not_reported", "hours_in_passages", "summaries_missing", "calibration"),
    )


def numbers_to_show(known: Sequence[int]) -> Iterator[int]:
    """Yield every day's number from the first known day to the last, so that a dead day shows as no hours heard."""
    known = sorted(known)
    for first, following in zip(known, [*known[1:], 0], strict=False):
        yield from range(first, following if 0 < following - first <= LONGEST_GAP_DAYS else first + 1)


def rows(name: str, days: Mapping[int, Day], labels: Sequence[str]) -> Iterator[Row]:
    for number in sorted(days):
        yield name, EPOCH + timedelta(number), *days[number].cells(labels)


def _hours(seconds: float) -> float:
    return round(seconds / 3600, 3) or 0
