"""The AIS data for the sea around one place.

A passage is matched to a ship from this evidence alone, and the evidence is stored with the match.
"""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from edge_uatr.ais.report import Particulars
from edge_uatr.core import Floats
from edge_uatr.core.geography import Place

COLUMN_SCALES = np.array([1, 1, 1000, 1000, 10])
"""Each column of `Evidence.fixes` is multiplied by its factor here and rounded for storage.

The MMSI stays exact. The rest is kept to a second, a metre, a metre and a tenth of a knot.
"""
NO_KNOTS = -1
"""Integers have no NaN, so this value stands for an unknown speed in the stored fixes."""


class Reception(NamedTuple):
    """How well AIS was received over some period, which tells whether a ship's reports would have arrived."""

    from_the_region: bool = False
    """True if reports kept coming from around the place, with no long silence."""
    by_source: dict[str, bool] = {}  # noqa: RUF012
    """This maps each source that had lately covered the place to whether its reports kept coming."""

    @property
    def why_no_proof(self) -> str | None:
        """The reason why a lack of reports does not prove that no ship was there, or None if reception was good."""
        if failing := [source for source, kept_up in self.by_source.items() if not kept_up]:
            return f"the AIS source {failing[0]} covers this node, and was down, stalled or behind"
        return None if self.from_the_region else "no AIS was being received from around here"

    def merged(self, other: Reception) -> Reception:
        """Combine two accounts of one period. Reception counts as good wherever either account says so."""
        names = sorted(self.by_source | other.by_source)
        by_source = {name: self.by_source.get(name, False) or other.by_source.get(name, False) for name in names}
        return Reception(self.from_the_region or other.from_the_region, by_source)


class _Stored(msgspec.Struct, array_like=True):
    """The form in which `Evidence` is stored."""

    place: Place
    changes: bytes
    """These are the differences between successive rows of integer fixes, column by column, as 64-bit integers."""
    particulars: dict[int, Particulars]
    reception: Reception


class Evidence(NamedTuple):
    """The position reports (fixes) around a place, the ships' particulars, and how well AIS was being received."""

    place: Place
    fixes: Floats
    """Each row is `[mmsi, time, km to the east, km to the north, knots]`. `tidied` has rounded and sorted the rows."""
    particulars: dict[int, Particulars]
    reception: Reception = Reception()

    def by_mmsi(self) -> Iterator[tuple[int, Floats]]:
        """Yield each MMSI with its fixes, which lack the MMSI column."""
        ships, firsts = np.unique(self.fixes[:, 0], return_index=True)
        return zip(map(int, ships), np.split(self.fixes[:, 1:], firsts[1:]), strict=False)

    def merged(self, later: Evidence) -> Evidence:
        """Combine this evidence with later evidence. No fix of either is lost."""
        particulars = later.particulars | {
            mmsi: known.updated(later.particulars.get(mmsi, known)) for mmsi, known in self.particulars.items()
        }
        fixes = tidied(np.concatenate((self.fixes, later.fixes)))
        return Evidence(self.place, fixes, particulars, self.reception.merged(later.reception))

    def packed(self) -> bytes:
        """Return the evidence as compressed bytes, which `unpacked` reads back."""
        changes = np.diff(_to_integers(self.fixes), axis=0, prepend=0).T.astype("<i8")
        stored = _Stored(self.place, changes.tobytes(), dict(sorted(self.particulars.items())), self.reception)
        return zlib.compress(msgspec.msgpack.encode(stored))


def unpacked(content: bytes) -> Evidence | None:
    """Decode the bytes from `Evidence.packed`. Return None if the bytes are damaged."""
    try:
        stored = msgspec.msgpack.decode(zlib.decompress(content), type=_Stored)
        whole = np.frombuffer(stored.changes, "<i8").reshape(len(COLUMN_SCALES), -1).T.cumsum(axis=0)
    except zlib.error, ValueError, TypeError:
        return None
    return Evidence(stored.place, _from_integers(whole), stored.particulars, stored.reception)


def tidied(fixes: Floats) -> Floats:
    """Return the fixes rounded as they would be stored, sorted by MMSI and time, and without duplicates."""
    whole = _to_integers(fixes)
    whole = whole[np.lexsort(whole.T[::-1])]
    return _from_integers(whole[np.diff(whole, axis=0, prepend=-2).any(axis=1)])


def _to_integers(fixes: Floats) -> np.ndarray:
    return np.round(np.where(np.isnan(fixes), NO_KNOTS, fixes * COLUMN_SCALES)).astype(np.int64)


def _from_integers(whole: np.ndarray) -> Floats:
    fixes: Floats = whole / COLUMN_SCALES
    fixes[whole[:, -1] == NO_KNOTS, -1] = np.nan
    return fixes
