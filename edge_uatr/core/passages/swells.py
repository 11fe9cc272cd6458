"""Finds swells, which are rises in the sound level. Whether a swell is a ship is for the model to say."""

from typing import NamedTuple

import numpy as np

from edge_uatr.core import Floats
from edge_uatr.core.levels import percentile
from edge_uatr.core.passages.steps import WHOLE_RANGE, Steps
from edge_uatr.core.passages.tuning import Tuning


class Swell(NamedTuple):
    """A rise of the level, up to the latest step."""

    bands: int
    """The index in `RANGES_HZ` of the range of bands in which the rise is steepest."""
    trough: range
    """The numbers of the steps that the level rose from."""
    trough_db: float
    foot: int
    """The number of the step at which the swell begins, which is the first that stands clear of the trough."""
    least_change_db: Floats
    """The smallest rise or fall, in each range of bands, that is more than the level's own fluctuation."""


def find_swell(steps: Steps, since: int, quiet_db: Floats | None, tuning: Tuning) -> Swell | None:
    """Find the latest rise that stands clear of the quiet, from a trough no earlier than the step `since`.

    The latest rise is chosen so that a ship that comes in a shower is measured from the shower, and not from the calm
    before the shower.
    """
    count = tuning.smoothing_steps
    now_db = steps.latest(count)
    if quiet_db is not None:
        now_db = np.where(now_db >= quiet_db + tuning.above_quiet_db, now_db, -np.inf)
        if now_db.max() == -np.inf:
            return None
    first = max(since, steps.first, steps.end - tuning.look_back_steps)
    levels_db = steps.smoothed(first, steps.end, count)
    if not len(levels_db) or (now_db - levels_db.min(axis=0)).max() < tuning.dip_db:
        return None
    least_change_db = np.maximum(tuning.dip_db, tuning.spreads * _spread_db(steps, tuning))
    margins_db = now_db - least_change_db - levels_db
    if not len(low_rows := np.flatnonzero(margins_db.max(axis=1) >= 0)):
        return None
    row = int(low_rows[-1])
    steepest = int(margins_db[row].argmax())
    own_db = levels_db[:, steepest]
    if _has_stopped_rising(own_db[row:], tuning):
        return None
    earliest = max(0, row - round(tuning.deeper_trough * (len(own_db) - row)))
    lowest = earliest + int(own_db[earliest : row + 1].argmin())
    trough, trough_db = range(first + lowest, first + lowest + count), float(own_db[lowest])
    is_low = steps.smoothed(trough.start, steps.end - 1, 1)[:, steepest] <= trough_db + tuning.foot_db
    foot = trough.start + int(np.flatnonzero(is_low).max(initial=0)) + 1
    return Swell(steepest, trough, trough_db, foot, least_change_db)


def dip_before(steps: Steps, swell: Swell, start: int, opened: int, tuning: Tuning) -> int | None:
    """Return the step at the bottom of a dip in the level between an earlier passage and this swell, or None.

    The earlier passage begins at the step `start`, and was recognised at the step `opened`. Only the level over all
    bands counts, because one ship's echoes make each narrower range rise and fall in turn.
    """
    first = max(start, steps.first)
    levels_db = steps.smoothed(first, steps.end, tuning.smoothing_steps)[:, WHOLE_RANGE]
    near_peak = np.count_nonzero(levels_db >= levels_db.max() - tuning.near_peak_db)
    count = int(np.clip(tuning.dip_smoothing_share * near_peak, tuning.smoothing_steps, tuning.longest_smoothing_steps))
    now_db, levels_db = levels_db[-1], steps.smoothed(first, steps.end, count)[:, WHOLE_RANGE]
    depths_db = np.minimum(np.maximum.accumulate(levels_db), now_db) - levels_db
    depths_db[: max(0, opened - first - count // 2)] = 0
    row = int(depths_db.argmax())
    return first + row + count // 2 if depths_db[row] >= swell.least_change_db[WHOLE_RANGE] else None


def follows_a_plateau(steps: Steps, swell: Swell, since: int, tuning: Tuning) -> bool:
    """Whether the level had been steady, after the step `since`, for much longer than the swell has been rising.

    One approaching ship never sounds like that, because its level gains the same amount each time its range halves.
    """
    third = max(tuning.plateau_steps // 3, steps.end - swell.foot)
    if swell.foot - 3 * third < max(since, steps.first):
        return False
    thirds_db = [
        steps.mean(swell.foot - back * third, swell.foot - (back - 1) * third)[swell.bands] for back in (3, 2, 1)
    ]
    risen_db = steps.latest(tuning.smoothing_steps)[swell.bands] - sum(thirds_db) / 3
    is_steady = abs(thirds_db[-1] - thirds_db[0]) < tuning.plateau_db
    return bool(is_steady and risen_db >= max(tuning.above_quiet_db, swell.least_change_db[swell.bands]))


def _has_stopped_rising(rise_db: Floats, tuning: Tuning) -> bool:
    """Whether the level has made no new high for a while, or has fallen from its peak.

    Such a rise has been judged already. If the model were asked again and again, it would in the end say yes.
    """
    earlier_high_db = rise_db[: -tuning.rising_steps].max(initial=-np.inf)
    return bool(rise_db[-1] < max(earlier_high_db, rise_db.max() - tuning.past_peak_db))


def _spread_db(steps: Steps, tuning: Tuning) -> Floats:
    """Return how much the smoothed level has lately fluctuated about its own trend, in each range of bands."""
    count = tuning.smoothing_steps
    levels_db = steps.smoothed(max(steps.first, steps.end - tuning.fluctuation_steps), steps.end, count)
    if len(levels_db) < tuning.fluctuation_steps / 2:
        return np.zeros(levels_db.shape[1])
    bends = levels_db[: -2 * count] - 2 * levels_db[count:-count] + levels_db[2 * count :]
    # For Gaussian noise, the median size of a second difference is 1.65 standard deviations.
    return np.minimum(percentile(np.abs(bends[::2]), 50) / 1.65, tuning.widest_spread_db)
