"""What is kept of AIS with each passage."""

from msgspec import Struct

from edge_uatr.ais.matching import Sighting


class RangeTrack(Struct):
    """One ship's range at each of a passage's moments, or None where it is not known."""

    mmsi: int
    name: str | None
    label: str | None
    range_km: list[float | None]


class MatchedShip(Struct):
    """The ship that a passage was, if any. Decoding this alone is quicker than decoding all the details."""

    ship: Sighting | None


class MatchDetails(MatchedShip):
    """The same, with the nearest ships over the passage's minutes."""

    start: float
    step_s: float
    tracks: list[RangeTrack]
    why_unknown: str | None = None
