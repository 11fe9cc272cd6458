"""Makes a small picture of a passage, which shows its rise above the site's quiet by band and time."""

from typing import NamedTuple

import numpy as np

from edge_uatr.core import Floats
from edge_uatr.core.levels import BANDS_HZ, decibels, stacked
from edge_uatr.core.passages.steps import BANDS, RANGES_HZ, STEP_S, WHOLE_RANGE, Steps

LOWEST_HZ = RANGES_HZ[WHOLE_RANGE][0]
COLUMNS = 40
"""A picture has at most this many columns. A longer passage puts more steps into each column."""
MARGIN_SHARE, LEAST_MARGIN_STEPS = 0.15, 5
"""A picture also shows this share of the passage's length on either side, and at least this many steps."""
STEP_DB, DIGITS = 1.5, "0123456789abcdefghijklmnopqrstuvwxyz"
"""Each cell is one of these digits, and each digit stands for this many decibels more than the one before."""


class Picture(NamedTuple):
    """A picture that starts at `offset_s`, with a row of digits for each band and a column every `step_s`."""

    offset_s: float
    step_s: float
    rows: list[str]


def picture_of(steps: Steps, start: int, stop: int, quiet_db: Floats | None) -> Picture:
    """Draw the steps from `start` to `stop`, and a few on either side.

    If the site's quiet is unknown, each band is measured from its own lowest level.
    """
    margin = max(LEAST_MARGIN_STEPS, round(MARGIN_SHARE * (stop - start)))
    shown = steps.between(max(steps.first, start - margin), min(steps.end, stop + margin))
    levels_db = decibels(stacked([step.powers for step in shown])[:, 1 : 1 + BANDS])
    places = np.round((np.array([step.offset_s for step in shown]) - shown[0].offset_s) / STEP_S).astype(int)
    per_column = int(places[-1]) // COLUMNS + 1
    columns = places // per_column
    means_db = {column: levels_db[columns == column].mean(axis=0) for column in set(columns.tolist())}
    *rows_db, base_db = stacked(
        [*means_db.values(), np.min(list(means_db.values()), axis=0) if quiet_db is None else quiet_db]
    )
    digits = dict(zip(means_db, np.clip(np.round((rows_db - base_db) / STEP_DB), 0, 35).astype(int), strict=True))
    rows = [
        "".join(DIGITS[digits[column][band]] if column in digits else "." for column in range(columns[-1] + 1))
        for band in range(BANDS_HZ.index(LOWEST_HZ), len(base_db))
    ]
    return Picture(shown[0].offset_s, per_column * STEP_S, rows)
