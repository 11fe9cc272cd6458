"""The AIS report that every kind of log is read into, and the parsing that all kinds share."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from edge_uatr.core.manifest import VESSEL

NO_SPEED_KNOTS = 102.2
"""A speed from this value up counts as unknown. In AIS, 102.2 means "this or faster" and 102.3 "not available"."""
LARGE_M = 50
"""A vessel of this length or more is a large ship, whatever its type."""

TYPE_CODES = {
    "passenger": (*range(60, 70), *range(1012, 1016)),
    "cargo": (*range(70, 80), 1003, 1004, 1016),
    "tanker": (*range(80, 90), 1017, 1024),
    "tug": (31, 32, 52, 1023, 1025),
}
"""These are the AIS ship type codes for each label. The codes above 1000 are MarineCadastre's own."""
_LABELS = {code: label for label, codes in TYPE_CODES.items() for code in codes}

_DATE = r"(?P<Y>(?:19|20)\d\d)[-/.]?(?P<m>\d\d)[-/.]?(?P<d>\d\d)"
_CLOCK = r"(?P<H>\d\d?(?=:)|\d\d)[:.-]?(?P<M>\d\d)[:.-]?(?P<S>\d\d)(?P<f>[.,]\d{1,9})?"
WRITTEN_TIME = re.compile(rf"(?<![\d.]){_DATE}[T_ ,;\t]? ?{_CLOCK}(?: ?(?P<zone>[+-](?:0\d|1[0-4]):?[034][05]))?(?!\d)")
EPOCH = re.compile(r"(?<![\w.])(\d{10})(\d{3}|\.\d+)?(?![\w.])")
"""This matches a time that is given as seconds or milliseconds since 1970."""

Complain = Callable[[int], None]
"""A log's reader calls such a function with the number of each line that cannot be read."""


class Particulars(NamedTuple):
    """A ship's type, name and length, as the ship reports them. None stands for "not given"."""

    label: str | None = None
    name: str | None = None
    length_m: float | None = None
    is_shared: bool = False
    """True if two ships use this MMSI. Neither ship is then given a type or a name."""

    def updated(self, said: Particulars) -> Particulars:
        """Return these particulars with what another message says added. Two different types mean a shared MMSI.

        Messages have to be combined because a class B transponder sends its name and its type separately.
        """
        if self.is_shared or said.is_shared or (self.label and said.label and self.label != said.label):
            return SHARED
        return Particulars(said.label or self.label, said.name or self.name, said.length_m or self.length_m)

    @property
    def is_small_craft(self) -> bool:
        """True unless the vessel's type or length shows that it is a large ship, or its MMSI is shared."""
        return self.label not in TYPE_CODES and (self.length_m or 0) < LARGE_M and not self.is_shared

    @property
    def is_surely_small(self) -> bool:
        """True if the vessel has reported a type or a length, and neither shows that it is a large ship."""
        return self.is_small_craft and bool(self.label or self.length_m)


SHARED = Particulars(is_shared=True)


class Report(NamedTuple):
    """The content of one line of an AIS log. The time is in seconds since 1970. NaN stands for "not given"."""

    time: float
    mmsi: int
    latitude: float
    longitude: float
    knots: float
    particulars: Particulars | None
    is_ship: bool = True


def particulars_of(label: str | None, name: str | None, length_m: float | None) -> Particulars | None:
    """Return the particulars without a name's padding or an impossible length, or None if nothing is left."""
    found = Particulars(label, (name or "").strip(" @")[:40] or None, length_m if length_m and length_m < 500 else None)
    return found if any(found) else None


def label_of(ship_type: int) -> str | None:
    """Return this project's label for an AIS ship type, or None for type 0, which means "not available"."""
    return _LABELS.get(ship_type, VESSEL) if ship_type else None


def position_of(latitude: float, longitude: float, knots: float) -> tuple[float, float, float]:
    """Return the position and speed with NaN for "not available", which AIS sends as 91, 181 and 102.3."""
    knots = knots if 0 <= knots < NO_SPEED_KNOTS else math.nan
    if abs(latitude) <= 90 and abs(longitude) <= 180:
        return latitude, longitude, knots
    return math.nan, math.nan, knots


def time_in(text: str) -> float:
    """Return the time in `text` as seconds since 1970, or NaN. The time must be written year first, or as an epoch."""
    if found := WRITTEN_TIME.search(text):
        clock = f"{found['H']:0>2}:{found['M']}:{found['S']}{found['f'] or ''}{found['zone'] or ''}"
        try:
            time = datetime.fromisoformat(f"{found['Y']}-{found['m']}-{found['d']}T{clock}")
        except ValueError:
            return math.nan
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    found = EPOCH.search(text)
    return float(f"{found[1]}.{(found[2] or '0').lstrip('.')}") if found else math.nan
