"""What any kind of AIS log says, line by line."""

import math
from collections.abc import Callable
from typing import NamedTuple

from edge_uatr.core.manifest import VESSEL

NO_SPEED_KNOTS = 102.2

Complain = Callable[[int], None]
"""Takes the number of a line that cannot be read."""


class Report(NamedTuple):
    """Whatever one line says. NaN stands for "not given"."""

    time: float
    mmsi: int
    latitude: float
    longitude: float
    knots: float
    label: str | None
    is_ship: bool = True


def label_of(ship_type: int) -> str | None:
    """Our label for an AIS ship type, or None for "not available"."""
    if ship_type in (31, 32, 52):
        return "tug"
    return {6: "passenger", 7: "cargo", 8: "tanker"}.get(ship_type // 10, VESSEL) if ship_type else None


def position_of(latitude: float, longitude: float, knots: float) -> tuple[float, float, float]:
    """AIS says "not available" with 91, 181 and 102.3."""
    knots = knots if 0 <= knots < NO_SPEED_KNOTS else math.nan
    if abs(latitude) <= 90 and abs(longitude) <= 180:
        return latitude, longitude, knots
    return math.nan, math.nan, knots
