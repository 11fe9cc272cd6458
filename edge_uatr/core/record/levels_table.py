"""The table with one row for each minute, as in the fleet's levels.csv and in `classify --format levels`."""

import csv
import functools
import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edge_uatr.common.spreadsheet import cells
from edge_uatr.core.levels import BANDS_HZ, Scale
from edge_uatr.core.record.packing import LARGEST_DB, LONGEST_ROW_S
from edge_uatr.core.record.rows import HEARD, JOINED_WITHIN_S, MEANS, Rows

COLUMNS = (
    *("node", "time", "duration_s", "heard_s", "fault_s", "lost_s", "passage_s", "broadband"),
    *(f"band_{hz}_hz" for hz in BANDS_HZ),
    *("level_unit", "calibration", "clock_synced"),
)
HEADER = ",".join(COLUMNS) + "\n"


def by_minute(rows: Rows) -> Rows:
    """Cut and join the rows so that each covers one minute of the clock. Rows of several minutes stay whole."""
    is_merged = rows.duration_s > 60 + JOINED_WITHIN_S
    if not len(short := rows[~is_merged]):
        return rows
    minutes = np.unique(np.r_[short.start // 60, short.start // 60 + 1, short.start // 60 + 2])
    pieces, intervals = short.cut(60 * minutes)
    order = np.argsort(intervals, kind="stable")
    whole = pieces[order].summed(intervals[order])
    return Rows.joined([whole[whole.duration_s >= 0.1], rows[is_merged]])


def lines(node: str, rows: Rows, scale: Scale, is_synced: bool | None, is_dated: bool = True) -> list[str]:
    """Return a line of CSV for each row. Times are in UTC, so that a change to summer time does not trouble pandas."""
    table = np.full((len(rows), len(COLUMNS) - 2), "", object)
    table[:, 0], table[:, -1] = _as_csv([node]), _as_csv([scale.unit, scale.in_words(), is_synced]) + "\n"
    if is_dated:
        table[:, 1] = np.datetime_as_string(np.round(rows.start).astype("datetime64[s]"), timezone="UTC")
    table[:, 2], table[:, 3:7] = _as_text(rows.duration_s), _as_text(rows.seconds)
    levels_db = rows.levels_db[:, MEANS]
    table[:, 7 : 7 + levels_db.shape[1]] = np.where(rows.seconds[:, [HEARD]] > 0, _as_text(levels_db), "")
    return list(map(",".join, table.tolist()))


def _as_csv(values: Sequence[object]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="").writerow(cells(values))
    return text.getvalue()


def _as_text(values: NDArray[np.floating]) -> NDArray[np.object_]:
    """Return the numbers as text with one decimal.

    A month holds over a million numbers, and looking them up is quicker than formatting them.
    """
    return np.take(_tenths(), np.round(10 * (values + LARGEST_DB)).astype(int), mode="clip")


@functools.cache
def _tenths() -> NDArray[np.object_]:
    return np.array([f"{tenths / 10:.1f}" for tenths in range(-10 * LARGEST_DB, 10 * LONGEST_ROW_S + 11)], object)
