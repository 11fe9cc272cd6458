"""Changing a recorded ship to sound as it would at another buoy: with another hydrophone, sea floor and sea noise.

The threshold for naming a type is fitted on such audio. A threshold that is fitted on ships as they were recorded names
too many types wrongly anywhere else.
"""

import numpy as np

from edge_uatr.core import Samples
from edge_uatr.evaluation.scenes import simulate, water
from edge_uatr.evaluation.scenes.plan import odd_hydrophone, random_floor
from edge_uatr.evaluation.scenes.sounds import Sea
from edge_uatr.evaluation.scenes.water import RATE, Fading, Loop, Random, Spread, Track

HEARD_S = 30
"""This many seconds of a ship are simulated, because a passage's type rests mostly on about this much at its peak."""


def heard_elsewhere(ship: Samples, sea: Sea, rng: Random) -> Samples:
    """Return a random `HEARD_S` seconds of the ship, changed at random. Both the input and the result are at `RATE`.

    Propagation, sea noise and another hydrophone are each applied about half of the time, and mains hum less often.
    """
    start = int(rng.integers(max(1, len(ship) - HEARD_S * RATE)))
    loop, steady_db = Loop(ship[start : start + HEARD_S * RATE], steady=True), np.zeros(HEARD_S + 2)
    sources: list[water.Source] = [Spread(loop, steady_db)]
    if rng.random() < 0.5:
        range_m = water.log_uniform(rng, 100, 3000)
        sources = [Track(loop, HEARD_S / 2, range_m, rng.uniform(4, 9), 0, rng.uniform(1, 7), random_floor(rng))]
    if rng.random() < 0.6:
        sources.append(Spread(Loop(sea(HEARD_S)), steady_db - rng.uniform(3, 20)))
    if rng.random() < 0.15:
        sources.append(Spread(Loop(simulate.hum(rng)), steady_db - rng.uniform(0, 15)))
    sensor = odd_hydrophone(rng) if rng.random() < 0.6 else np.ones_like(water.HZ)
    faded = [(source, Fading(rng, HEARD_S, 0.5)) for source in sources]
    return np.concatenate(list(water.render(faded, ship.std() * sensor, HEARD_S)))
