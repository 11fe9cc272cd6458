"""The demo's simulated sea: a few buoys, and the ships that pass each of them again and again."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edge_uatr.core import Samples
from edge_uatr.evaluation.scenes import simulate, water

LEVEL = 0.001


class Voyage(NamedTuple):
    """One ship in each of a buoy's rounds. It goes east, and passes to the north."""

    name: str | None
    """None if it has no AIS."""
    sound: str
    closest_s: float
    range_m: float
    speed_m_s: float
    peak_db: float


class Buoy(NamedTuple):
    """Its audio begins `lead_s` before the demo does."""

    latitude: float
    longitude: float
    round_s: int
    lead_s: int
    voyages: tuple[Voyage, ...]


FEATURED = "demo"
BUOYS = {
    FEATURED: Buoy(
        49.04,
        -123.43,
        round_s=1200,
        lead_s=360,
        voyages=(Voyage("SIM TANKER", "tanker", 130, 70, 7, 22), Voyage("SIM TUG", "tug", 240, 40, 6, 24)),
    ),
    "channel": Buoy(
        49.20,
        -123.75,
        round_s=1500,
        lead_s=4200,
        voyages=(Voyage("SIM CARGO", "cargo", 560, 300, 7, 18), Voyage("SIM FERRY", "passenger", 1100, 200, 9, 20)),
    ),
    "reserve": Buoy(
        48.85,
        -123.15,
        round_s=3900,
        lead_s=3900,
        voyages=(Voyage("SIM BULKER", "cargo", 1200, 600, 6, 16), Voyage(None, "tug", 3000, 90, 6, 21)),
    ),
}


def blocks_of(buoy: Buoy) -> Iterator[Samples]:
    """Without end."""
    rng, floor = np.random.default_rng(buoy.round_s), water.Floor(40, 1, 0.1)
    sea, *ships = (water.Loop(simulate.sound(name, 30, rng)) for name in ("sea", *(v.sound for v in buoy.voyages)))
    for _ in itertools.count():
        sources: list[water.Source] = [water.Spread(sea, np.zeros(buoy.round_s))]
        for loop, voyage in zip(ships, buoy.voyages, strict=True):
            sources.append(
                water.Track(loop, voyage.closest_s, voyage.range_m, voyage.speed_m_s, voyage.peak_db, 5, floor)
            )
        faded = [(source, water.Fading(rng, buoy.round_s, 0.5)) for source in sources]
        yield from water.render(faded, np.full_like(water.HZ, LEVEL), buoy.round_s)
