"""Drawing the charts in the part of the live page that the browser fetches again every two seconds."""

import math
from collections.abc import Sequence
from datetime import tzinfo
from typing import Any, NamedTuple

from edge_uatr.core.record.days import HOUR_S
from edge_uatr.fleet.web import charts

SUPPLY = "Supply (V)", "Charge (%)", "Used in the last day (Wh)"
"""These are the titles of the power supply's charts, in the order of the readings in each row."""


class Lane(NamedTuple):
    """One type's row of the timeline. Each bar holds its column, its height out of 100, and its count of passages."""

    label: str
    total: int
    bars: list[tuple[int, float, int]]


def drawings(page: dict[str, Any], zone: tzinfo) -> dict[str, Any]:
    """Return the charts for the data that `views.overview` has gathered."""
    timeline, levels = page["timeline"], page["levels"]
    axis = charts.Axis(timeline["start"], timeline["start"] + timeline["step_s"] * timeline["columns"])
    most = max((max(counts) for _, counts in timeline["lanes"]), default=1)
    lanes = [
        Lane(label, sum(counts), [(at, max(8, round(90 * n / most)), n) for at, n in enumerate(counts) if n])
        for label, counts in timeline["lanes"]
    ]
    supply = {
        name: _hourly([(row[0], row[column]) for row in page["supply"] or () if row[column] is not None], zone)
        for column, name in enumerate(SUPPLY, 1)
    }
    return {
        "lanes": lanes,
        "lane_ticks": charts.time_ticks(axis, zone),
        "supply_charts": {name: chart for name, chart in supply.items() if chart},
        "spectrum": levels and len(levels["bands"]) > 1 and charts.spectrum(dict(levels["bands"])),
        "hourly_levels": levels and _hourly(levels["history"], zone),
    }


def _hourly(rows: Sequence[Sequence[float]], zone: tzinfo) -> charts.Chart | None:
    """Chart rows that each hold an hour's time and a value for each line. The lines break at a missing hour."""
    if len(rows) < 2:
        return None
    points, previous = list[Sequence[float | None]](), math.inf
    for row in rows:
        if row[0] - previous > HOUR_S:
            points.append([row[0], *[None] * (len(row) - 1)])
        points.append(row)
        previous = row[0]
    (times, *series), axis = zip(*points, strict=True), charts.Axis(rows[0][0], rows[-1][0])
    return charts.lines(times, series, axis, charts.time_ticks(axis, zone))
