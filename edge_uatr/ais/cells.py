"""The sea as a grid of numbered cells, a quarter of a degree on a side, by which AIS reports are looked up."""

import functools
import math

from edge_uatr.core.geography import KM_PER_DEGREE, Place

CELLS_PER_DEGREE = 4
COLUMNS = 360 * CELLS_PER_DEGREE
"""This many cells go round the globe at each latitude."""


def cell_of(latitude: float, longitude: float) -> int:
    """Return the number of the grid cell that holds this position."""
    return math.floor(latitude * CELLS_PER_DEGREE) * COLUMNS + math.floor(longitude * CELLS_PER_DEGREE) % COLUMNS


@functools.lru_cache(maxsize=8192)
def cells_around(place: Place, km: float) -> tuple[int, ...]:
    """Return the cells that lie at least partly within `km` to the north, south, east or west of a place."""
    north = km / KM_PER_DEGREE
    east = min(180, north / max(0.001, math.cos(math.radians(place[0]))))
    rows, columns = (
        range(math.floor((middle - half) * CELLS_PER_DEGREE), math.floor((middle + half) * CELLS_PER_DEGREE) + 1)
        for middle, half in zip(place, (north, east), strict=True)
    )
    return tuple({row * COLUMNS + column % COLUMNS for row in rows for column in columns})
