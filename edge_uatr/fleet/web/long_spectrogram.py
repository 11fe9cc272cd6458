"""The long-term spectrogram: a node's band levels over days or months, with the times that it did not hear."""

import io
import math
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple
from urllib.parse import urlencode

import numpy as np
from PIL import Image

from edge_uatr.core import Floats
from edge_uatr.core.levels import BANDS_HZ
from edge_uatr.core.record.rows import FAULTY, HEARD, LOST, MEANS, Rows
from edge_uatr.fleet.views.sound import Sound
from edge_uatr.fleet.web import charts
from edge_uatr.fleet.web.sound import ramp

MOST_COLUMNS = 1500
SHADES, OUTAGE, NOT_REPORTED = 254, 254, 255
"""The picture's palette has 254 shades of level, and then one entry for outages and one for unreported time."""
OUTAGE_COLOUR = 125, 180, 190
LEAST_RANGE_DB = 20
"""The colours span at least this many decibels, so that small differences are not exaggerated."""
SAMPLED_ROWS = 2000
"""The range of the colours is estimated from at most this many evenly spaced rows."""


class Frame(NamedTuple):
    """The axes, legend and marks that a page draws around the picture.

    The browser fetches the picture from `address`.
    """

    address: str
    chart: charts.Chart
    unit: str
    low_db: int
    high_db: int
    colours: list[str]
    passages: str
    """This SVG path has a tick wherever a passage began."""


def frame(node: str, sound: Sound, passage_times: Floats, zone: tzinfo) -> Frame | None:
    """Return the frame, or None if nothing was heard. If the node has used two units, only the later is shown."""
    if not (by_unit := sound.by_unit):
        return None
    unit, rows = [*by_unit.items()][-1]
    start, end = math.floor(min(sound.start, sound.end - 60) / 60) * 60, math.ceil(sound.end / 60) * 60
    axis, bands = charts.Axis(start, end), rows.levels_db.shape[1] - MEANS.start - 1
    edge_hz = BANDS_HZ[0] * 10**-0.05
    chart = charts.Chart(charts.time_ticks(axis, zone), charts.frequency_ticks(edge_hz, edge_hz * 10 ** (bands / 10)))
    times = {
        name: f"{datetime.fromtimestamp(max(0, at), UTC):%Y-%m-%dT%H:%M}Z"
        for name, at in (("from", start), ("to", end))
    }
    places = np.unique(np.round(1000 * (passage_times - start) / (end - start))) / 10
    ticks = "".join(f"M{place:g} 100v-4" for place in places.tolist() if 0 <= place <= 100)
    colours = list(map(charts.colour_code, ramp(24)))
    return Frame(f"levels.png?{urlencode({'node': node, **times})}", chart, unit, *_range_db(rows), colours, ticks)


def png(sound: Sound, start: float, end: float) -> bytes:
    """Draw the energy mean of each band in each column of time as one pixel. Unreported time is transparent."""
    edges = np.linspace(start, end, 1 + min(MOST_COLUMNS, max(1, round((end - start) / 60))))
    pixels = np.full((1, len(edges) - 1), NOT_REPORTED, np.uint8)
    if by_unit := sound.by_unit:
        *_, rows = by_unit.values()
        (low_db, high_db), (pieces, columns) = _range_db(rows), rows.cut(edges)
        order = np.argsort(columns, kind="stable")
        levels_db = pieces[order].summed(columns[order]).levels_db[:, MEANS.start + 1 :]
        pixels = pixels.repeat(levels_db.shape[1], axis=0)
        pixels[:, np.unique(columns)] = ((levels_db - low_db) / (high_db - low_db) * SHADES).clip(0, SHADES - 1).T
    pieces, columns = sound.everything.cut(edges)
    outage_lead_s = pieces.seconds[:, FAULTY] + pieces.seconds[:, LOST] - pieces.seconds[:, HEARD]
    pixels[:, np.bincount(columns, outage_lead_s, len(edges) - 1) > 0] = OUTAGE
    image = Image.fromarray(pixels[::-1])
    image.putpalette([value for colour in (*ramp(SHADES), OUTAGE_COLOUR, (0, 0, 0)) for value in colour])
    image.save(content := io.BytesIO(), "PNG", transparency=NOT_REPORTED)
    return content.getvalue()


def _range_db(rows: Rows) -> tuple[int, int]:
    """Return the levels at the two ends of the colour scale, as multiples of 5 dB."""
    low_db, high_db = np.percentile(rows.levels_db[:: 1 + len(rows) // SAMPLED_ROWS, MEANS.start + 1 :], [1, 99.5])
    low = 5 * math.floor(low_db / 5)
    return low, max(low + LEAST_RANGE_DB, 5 * math.ceil(high_db / 5))
