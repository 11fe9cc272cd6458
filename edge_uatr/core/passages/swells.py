"""Finding swells in the level alone. Whether one is a ship is for the model to say.

Each threshold is a least value, and grows with how much the level has been fluctuating.
"""

from typing import NamedTuple

import numpy as np

from edge_uatr.core import Floats
from edge_uatr.core.levels import percentile
from edge_uatr.core.passages.steps import QUICK_STEPS, SLOW_STEPS, WHOLE_RANGE, Steps

ABOVE_QUIET_DB, CLEAR_DB = 6.0, 9.0
"""A swell stands between these above the quiet before it counts. Below the second, it is faint."""
DIP_DB = 5.5
"""Between two swells. A dip that is truly 6 dB deep loses some of that to the smoothing."""
SPREADS = 4.0
WIDEST_SPREAD_DB = 2.25
"""A level that swings by more is not one ship fading, but many in quick succession."""
QUICK_MARGIN_DB = 2.0
"""A mean over few steps fluctuates more, so it counts for this much less."""
PAST_PEAK_DB = 4.0
FOOT_DB = 2.5
"""A swell begins and ends this far above its trough."""
LOOK_BACK_STEPS, FLUCTUATION_STEPS, RISING_STEPS = 1200, 200, 30
HELD_STEPS, HELD_DB = 200, 1.6
SMOOTHING_SHARE, LONGEST_SMOOTHING_STEPS = 1 / 5, 40


class Swell(NamedTuple):
    """A rise of the level, up to the latest step."""

    range: int
    """The index of the range of bands in which it is steepest."""
    trough: int
    """The first of the `SLOW_STEPS` steps that it rose from."""
    trough_db: float
    spread_db: Floats
    """By range, how much the level was fluctuating."""


def find_swell(steps: Steps, since: int, quiet_db: Floats | None) -> Swell | None:
    """The latest rise, from a trough no earlier than the step `since`, that stands clear of the quiet too.

    The latest, so that a ship that comes in a shower is measured from the shower, and not from the calm before it.
    """
    now_db = _level_now(steps)
    if quiet_db is not None and (now_db - quiet_db).max() < ABOVE_QUIET_DB:
        return None
    levels_db = steps.smoothed(max(since, steps.first, steps.end - LOOK_BACK_STEPS), steps.end, SLOW_STEPS)
    if not len(levels_db) or (now_db - levels_db.min(axis=0)).max() < DIP_DB:
        return None
    spread_db = _fluctuation_db(steps)
    if quiet_db is not None:
        needed_db = np.minimum(CLEAR_DB, np.maximum(ABOVE_QUIET_DB, 4 + SPREADS * spread_db))
        now_db = np.where(now_db >= quiet_db + needed_db, now_db, -np.inf)
    highest_trough_db = now_db - np.maximum(DIP_DB, SPREADS * spread_db)
    if not len(below := np.flatnonzero(levels_db <= highest_trough_db)):
        return None
    row = int(below[-1]) // len(now_db)
    steepest = int((highest_trough_db - levels_db[row]).argmax())
    levels_db = levels_db[:, steepest]
    # A rise that has stopped has been judged already. Asked again and again, the model would in the end say yes.
    if levels_db[-1] < max(levels_db[row:-RISING_STEPS].max(initial=-np.inf), levels_db[row:].max() - PAST_PEAK_DB):
        return None
    first = max(0, row - 2 * (len(levels_db) - row))
    lowest = first + int(levels_db[first : row + 1].argmin())
    return Swell(steepest, steps.end - SLOW_STEPS + 1 - len(levels_db) + lowest, float(levels_db[lowest]), spread_db)


def foot_of(steps: Steps, swell: Swell) -> int:
    """The first step of the swell."""
    levels_db = steps.smoothed(swell.trough, steps.end, 1)[:, swell.range]
    low = np.flatnonzero(levels_db[:-1] <= swell.trough_db + FOOT_DB)
    return swell.trough + int(low.max(initial=0)) + 1


def follows_a_dip(steps: Steps, swell: Swell, start: int, own_range: int, floor_db: float) -> bool:
    """Whether the level fell between an earlier swell and this one: in most bands, or in its own to its floor.

    A long swell is smoothed more. Its ship is far off and fades in and out, which a near one has no time to do.
    """
    start, trough_end = max(start, steps.first), swell.trough + SLOW_STEPS
    own_db = steps.smoothed(start, trough_end, QUICK_STEPS)[:, own_range]
    near_peak = np.count_nonzero(own_db >= own_db.max() - 6)
    count = int(np.clip(SMOOTHING_SHARE * near_peak, QUICK_STEPS, LONGEST_SMOOTHING_STEPS))
    margin_db = np.interp(count, [QUICK_STEPS, SLOW_STEPS], [QUICK_MARGIN_DB, 0])
    peak_db = steps.smoothed(start, trough_end, count).max(axis=0) - margin_db

    count = max(count, SLOW_STEPS)
    trough_db = steps.smoothed(max(start, swell.trough - count), steps.end, count).min(axis=0)
    needed_db = np.maximum(DIP_DB, SPREADS * swell.spread_db * (SLOW_STEPS / count) ** 0.25)
    fell, rose = peak_db - trough_db >= needed_db, _level_now(steps) - trough_db >= needed_db
    in_most = (fell[WHOLE_RANGE] and rose[WHOLE_RANGE]) or min(fell.sum(), rose.sum()) > len(fell) / 2
    return bool(rose[swell.range] and (in_most or (fell[own_range] and trough_db[own_range] <= floor_db)))


def follows_a_plateau(steps: Steps, swell: Swell, since: int) -> bool:
    """Whether the level had been steady, after the step `since`, for much longer than the swell has been rising.

    One ship's approach never does that: it gains as much in each halving of its range.
    """
    foot = foot_of(steps, swell)
    third = max(HELD_STEPS // 3, steps.end - foot)
    if foot - 3 * third < max(since, steps.first):
        return False
    thirds_db = [steps.mean(stop - third, stop)[swell.range] for stop in (foot - 2 * third, foot - third, foot)]
    needed_db = max(ABOVE_QUIET_DB, 2 + SPREADS * swell.spread_db[swell.range])
    is_steady = abs(thirds_db[-1] - thirds_db[0]) < HELD_DB
    return bool(is_steady and _level_now(steps)[swell.range] >= sum(thirds_db) / 3 + needed_db)


def _level_now(steps: Steps) -> Floats:
    return np.maximum(steps.latest(SLOW_STEPS), steps.latest(QUICK_STEPS) - QUICK_MARGIN_DB)


def _fluctuation_db(steps: Steps) -> Floats:
    """By range, the spread of the slow level about its own course, over the last ten minutes."""
    levels_db = steps.smoothed(max(steps.first, steps.end - FLUCTUATION_STEPS), steps.end, SLOW_STEPS)
    if len(levels_db) < FLUCTUATION_STEPS / 2:
        return np.zeros(levels_db.shape[1])
    bends = levels_db[: -2 * SLOW_STEPS] - 2 * levels_db[SLOW_STEPS:-SLOW_STEPS] + levels_db[2 * SLOW_STEPS :]
    # For Gaussian noise, the median size of a second difference is 1.65 standard deviations.
    return np.minimum(percentile(np.abs(bends[::2]), 50) / 1.65, WIDEST_SPREAD_DB)
