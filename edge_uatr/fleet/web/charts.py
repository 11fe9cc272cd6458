"""The geometry of the charts that the server draws. Coordinates are in percent of a chart's width and height."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from edge_uatr.core.messages import Picture
from edge_uatr.core.record.days import DAY_S
from edge_uatr.fleet.web import sound

TIME_STEPS_S = (
    *(5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21_600, 43_200),
    *(days * DAY_S for days in (1, 2, 7, 14, 30, 90)),
)
"""The ticks on a time axis are one of these round intervals apart."""
TICKS_HZ = 30, 100, 300, 1000, 3000, 10_000
SPECTROGRAM_HZ = 8000
"""A clip's spectrogram reaches up to this frequency."""
LEAST_PICTURE_DB = 15.0
"""The colours of a passage's picture span at least this many decibels, so that a faint passage looks faint."""

Ticks = list[tuple[float, str]]
"""Each tick has a position along its axis, in percent, and a label."""


class Axis(NamedTuple):
    """A linear axis, with the value `low` at the left or the bottom and the value `high` at the other end."""

    low: float
    high: float

    def at(self, value: float) -> float:
        """Return the value's position along the axis, in percent."""
        return round(100 * (value - self.low) / ((self.high - self.low) or 1), 2)

    def ticks(self, step: float) -> Ticks:
        values = (step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1))
        return [(self.at(value), f"{value:g}") for value in values]


class Chart(NamedTuple):
    """A line chart: the ticks of its horizontal and vertical axes, and an SVG path for each line."""

    across: Ticks
    up: Ticks
    paths: Sequence[str] = ()


def time_ticks(axis: Axis, zone: tzinfo) -> Ticks:
    """Return about five ticks or fewer, at round times of the local clock."""
    step = next((s for s in TIME_STEPS_S if (axis.high - axis.low) / s <= 5), axis.high - axis.low)
    first, form = datetime.fromtimestamp(axis.low, zone), "%H:%M:%S" if step < 60 else "%H:%M"
    midnight = first.replace(hour=0, minute=0, second=0, microsecond=0)
    passed = (first.replace(tzinfo=None) - midnight.replace(tzinfo=None)).total_seconds()
    begin = math.ceil(passed / DAY_S) * DAY_S if step >= DAY_S else math.ceil(passed / step) * step
    moments = (midnight + timedelta(seconds=begin + n * step) for n in range(6))
    return [
        (axis.at(at.timestamp()), f"{at:%-d %b}" if step >= 3600 and not (at.hour or at.minute) else at.strftime(form))
        for at in moments
        if at.timestamp() <= axis.high
    ]


def colour_code(colour: Sequence[int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


def frequency_ticks(low_hz: float, high_hz: float) -> Ticks:
    axis = Axis(math.log(low_hz), math.log(high_hz))
    return [(axis.at(math.log(hz)), f"{hz} Hz") for hz in TICKS_HZ if low_hz <= hz <= high_hz]


def path(points: Iterable[tuple[float, float | None]], across: Axis, up: Axis) -> str:
    """Return an SVG path through the points, with a gap wherever a value is None."""
    runs = (run for is_known, run in itertools.groupby(points, lambda point: point[1] is not None) if is_known)
    return "".join("M" + "L".join(f"{across.at(x)} {100 - up.at(y or 0):.2f}" for x, y in run) + "h0" for run in runs)


def lines(xs: Sequence[float], series: Sequence[Sequence[float | None]], across: Axis, ticks: Ticks) -> Chart:
    """Chart each series as a line, on a vertical axis of round numbers that holds all their values."""
    values = [value for each in series for value in each if value is not None] or [0]
    spread = max(values) - min(values)
    step = next((s for s in (0.2, 0.5, 1, 2, 5, 10, 20, 50, 100) if spread / s <= 4), spread / 4)
    up = Axis(step * math.floor(min(values) / step), step * (math.floor(max(values) / step) + 1))
    return Chart(ticks, up.ticks(step), [path(zip(xs, each, strict=False), across, up) for each in series])


def spectrum(bands: Mapping[str, Sequence[float]]) -> Chart:
    """Chart levels against frequency. `bands` maps each band's frequency to one level for each line."""
    names = list(bands)
    across = Axis(0, len(names) - 1)
    ticks = [(across.at(index), f"{name} Hz") for index, name in enumerate(names) if name in ("100", "1000", "10000")]
    return lines(range(len(names)), list(zip(*bands.values(), strict=True)), across, ticks)


def spectrogram(start: float, duration_s: float, zone: tzinfo) -> Chart:
    return Chart(time_ticks(Axis(start, start + duration_s), zone), frequency_ticks(sound.LOWEST_HZ, SPECTROGRAM_HZ))


class Cells(NamedTuple):
    """A passage's picture (a coarse spectrogram from the node), laid out as coloured cells."""

    chart: Chart
    axis: Axis
    columns: int
    rows: int
    cells: list[tuple[int, int, str]]
    """Each cell holds its column, its row counted from the top, and its colour."""
    top_db: float
    colours: list[str]


def cells(picture: Picture, zone: tzinfo) -> Cells:
    start, columns, rows = (
        picture.time.timestamp() if picture.time else 0,
        max(map(len, picture.rows)),
        len(picture.rows),
    )
    digits = {(x, y): int(d, 36) for y, row in enumerate(picture.rows[::-1]) for x, d in enumerate(row) if d != "."}
    top = max(*digits.values(), 1, min(35, round(LEAST_PICTURE_DB / picture.step_db)))
    colours = list(map(colour_code, sound.ramp(top + 1)))
    axis, edge_hz = Axis(start, start + columns * picture.step_s), picture.lowest_hz * 10**-0.05
    chart = Chart(time_ticks(axis, zone), frequency_ticks(edge_hz, edge_hz * 10 ** (rows / 10)))
    shaded = [(x, y, colours[digit]) for (x, y), digit in digits.items()]
    return Cells(chart, axis, columns, rows, shaded, top * picture.step_db, colours)
