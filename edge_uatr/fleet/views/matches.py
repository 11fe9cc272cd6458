"""The details of an AIS match, which are stored as JSON with each passage."""

from msgspec import Struct

from edge_uatr.ais.matching import Sighting


class RangeTrack(Struct):
    """One ship's range at equal steps of time around a passage. A range that is not known is None."""

    mmsi: int
    name: str | None
    label: str | None
    range_km: list[float | None]


class MatchedShip(Struct):
    """The ship that a passage was matched with, if any. Decoding only this is quicker than decoding `MatchDetails`."""

    ship: Sighting | None


class MatchDetails(MatchedShip):
    """The matched ship, and the tracks of the nearest ships, which begin at `start` and advance by `step_s`."""

    start: float
    step_s: float
    tracks: list[RangeTrack]
    why_unknown: str | None = None
