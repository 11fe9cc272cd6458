"""The simulated sea behaves as it says, and passages are scored against it fairly."""

import numpy as np
import pytest

from edge_uatr.core.levels import decibels
from edge_uatr.evaluation.scenes import simulate, water
from edge_uatr.evaluation.scenes.baselines import Detection
from edge_uatr.evaluation.scenes.plan import Scene
from edge_uatr.evaluation.scenes.scoring import Truth

SECONDS = 3600


def scene(*closest_s, seconds=SECONDS):
    rng = np.random.default_rng(0)
    sea, ship = (water.Loop(simulate.sound(name, 20, rng)) for name in ("sea", "cargo"))
    tracks = [water.Track(ship, at_s, 140, 7, 18, 5, water.Floor(50, 2, 0.3)) for at_s in closest_s]
    ambient, ships = (
        [(source, water.Fading(rng, seconds, 0)) for source in each]
        for each in ([water.Spread(sea, np.zeros(seconds))], tracks)
    )
    return Scene("lane", seconds, ambient, ships, [None] * len(ships), np.ones_like(water.HZ))


def test_the_audio_has_the_levels_that_the_scoring_goes_by():
    planned = scene(100, seconds=200)
    tens = np.concatenate(list(planned.blocks())).reshape(20, -1)
    hz = np.fft.rfftfreq(tens.shape[1], 1 / water.RATE)
    in_band = np.interp(hz, water.HZ, water.IN_BAND) > 0.5
    heard_db = decibels((np.abs(np.fft.rfft(tens)) ** 2)[:, in_band].sum(axis=1))
    sources = [source for source, _ in planned.ambient + planned.ships]
    planned_db = decibels(sum(water.power_of(s, planned.sensor, np.arange(5.0, 200, 10)) for s in sources))
    assert np.ptp(heard_db - planned_db) < 2 < 10 < np.ptp(planned_db)


@pytest.mark.parametrize(
    ("spans", "fates", "false"),
    [
        ([(1900, 2100), (2300, 2500)], ["found", "found"], 0),
        ([(1900, 2500)], ["merged", "merged"], 0),
        ([(1900, 2010), (2010, 2080), (3200, 3300)], ["split", "missed"], 1),
    ],
)
def test_each_ship_has_its_fate(spans, fates, false):
    played = Truth(scene(2000, 2400)).judge([Detection(start, end, start + 20, None) for start, end in spans])
    assert ([fate.name for fate in played.fates], played.false_passages) == (fates, false)
