"""Two simple ship detectors, against which the node's passage tracker is compared."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edge_uatr.core.manifest import VESSEL, Manifest
from edge_uatr.core.passages.steps import WHOLE_RANGE, range_levels
from edge_uatr.core.verdict import Window, ship_probability

AVERAGE_S = 18
"""Each detector averages its values over this many seconds before it compares them with its thresholds."""
END_AFTER_S = 45
"""A detection ends when the average has been below the lower threshold for this long."""


class Detection(NamedTuple):
    """One passage as a detector reported it. `announced_s` is when the detector first said that it had begun."""

    start_s: float
    end_s: float
    announced_s: float
    type_probabilities: dict[str, float] | None = None
    label: str = VESSEL


def by_energy(windows: Sequence[Window]) -> list[Detection]:
    """Detect ships by loudness alone. The windows must come from a pipeline that meters levels.

    The level from 45 to 3550 Hz is compared with its own 20th percentile of the last hour. A detection starts at 6 dB
    above that percentile, and ends below 3 dB.
    """
    windows = [window for window in windows if window.seconds]
    hour: deque[float] = deque(maxlen=round(3600 / windows[0].duration_s)) if windows else deque()
    rises_db, quiet_db = [], 0.0
    for index, window in enumerate(windows):
        hour.append(float(np.median([range_levels(second.powers[1:])[WHOLE_RANGE] for second in window.seconds])))
        if index % 10 == 0:
            quiet_db = float(np.percentile(hour, 20))
        rises_db.append(hour[-1] - quiet_db)
    return list(_with_hysteresis(windows, rises_db, 6, 3))


def by_model_alone(windows: Sequence[Window], manifest: Manifest) -> list[Detection]:
    """Detect ships by the model's probability of a ship alone. A detection starts at 0.75, and ends below 0.4."""
    return list(_with_hysteresis(windows, [ship_probability(w.probabilities, manifest) for w in windows], 0.75, 0.4))


def _with_hysteresis(windows: Sequence[Window], values: Sequence[float], on: float, off: float) -> Iterator[Detection]:
    """Yield detections that start when the averaged value reaches `on`, and end after `END_AFTER_S` below `off`."""
    found = None
    for index, window in enumerate(windows):
        count = round(AVERAGE_S / window.duration_s) or 1
        average = sum(values[max(0, index + 1 - count) : index + 1]) / count
        if not found and average >= on:
            found = Detection(window.end_s - AVERAGE_S, window.end_s, window.end_s)
        elif found and average >= off:
            found = found._replace(end_s=window.end_s)
        elif found and window.end_s - found.end_s > END_AFTER_S:
            yield found
            found = None
    if found:
        yield found
