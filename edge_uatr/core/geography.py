"""Positions at sea, and distances between them. The sea is taken as flat, so the positions must be near each other."""

import math

import numpy as np

from edge_uatr.core import Floats

KM_PER_DEGREE = 111.195

Place = tuple[float, float]
"""Latitude and longitude, in degrees."""


def km_between(first: Place, second: Place) -> float:
    return float(np.hypot(*km_from(first, np.array(second[0]), np.array(second[1]))))


def km_from(place: Place, latitudes: Floats, longitudes: Floats) -> tuple[Floats, Floats]:
    """Return how many kilometres each position lies to the east and to the north of `place`."""
    east_km = ((longitudes - place[1] + 180) % 360 - 180) * KM_PER_DEGREE * math.cos(math.radians(place[0]))
    return east_km, (latitudes - place[0]) * KM_PER_DEGREE
