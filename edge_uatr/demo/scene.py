"""The demo's simulated sea: a few buoys, and the ships that pass each of them again and again."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edge_uatr.core import Samples
from edge_uatr.evaluation.scenes import simulate, water

SEA_RMS = 0.001
"""The empty sea has about this RMS level, as a share of full scale."""


class Voyage(NamedTuple):
    """A ship that passes a buoy once in every round. The ship goes east, and passes to the north of the buoy."""

    name: str | None
    """The ship sends this name over AIS. None stands for a boat without AIS."""
    sound: str
    """This names the ship's spectrum in `simulate.sound`, and is also its AIS type."""
    closest_s: float
    """The ship is nearest to the buoy this many seconds into the round."""
    range_m: float
    speed_m_s: float
    peak_db: float


class Buoy(NamedTuple):
    """A simulated buoy: its position, and the ships that pass it."""

    latitude: float
    longitude: float
    round_s: int
    """The buoy's voyages repeat in rounds of this many seconds."""
    lead_s: int
    """The buoy's audio begins this many seconds before the demo does."""
    voyages: tuple[Voyage, ...]


FEATURED = "demo"
"""The demo prints the messages of the buoy with this name."""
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
    """Yield the buoy's audio in blocks, round after round, without end."""
    rng, floor = np.random.default_rng(buoy.round_s), water.Floor(40, 1, 0.1)
    sea, *ships = (water.Loop(simulate.sound(name, 30, rng)) for name in ("sea", *(v.sound for v in buoy.voyages)))
    for _ in itertools.count():
        sources: list[water.Source] = [water.Spread(sea, np.zeros(buoy.round_s))]
        for loop, voyage in zip(ships, buoy.voyages, strict=True):
            sources.append(
                water.Track(loop, voyage.closest_s, voyage.range_m, voyage.speed_m_s, voyage.peak_db, 5, floor)
            )
        faded = [(source, water.Fading(rng, buoy.round_s, 0.5)) for source in sources]
        yield from water.render(faded, np.full_like(water.HZ, SEA_RMS), buoy.round_s)
