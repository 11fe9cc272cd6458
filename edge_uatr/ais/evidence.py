"""What AIS has said of the sea around one place. A match rests on this alone, which is stored with it."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from edge_uatr.ais.report import Particulars
from edge_uatr.core import Floats
from edge_uatr.core.geography import Place

STEPS = np.array([1, 1, 1000, 1000, 10])
"""The columns of `Evidence.fixes` are kept to a whole number, a second, a metre, a metre and a tenth of a knot."""
NO_KNOTS = -1


class Reception(NamedTuple):
    """Whether a ship's AIS would have been heard throughout some time."""

    from_the_region: bool = False
    """Reports were coming from around the place, with no long silence."""
    by_source: dict[str, bool] = {}  # noqa: RUF012
    """For each source that had lately covered the place, whether it kept up."""

    @property
    def why_no_proof(self) -> str | None:
        if failing := [source for source, kept_up in self.by_source.items() if not kept_up]:
            return f"the AIS source {failing[0]} covers this node, and was down, stalled or behind"
        return None if self.from_the_region else "no AIS was being received from around here"

    def merged(self, other: Reception) -> Reception:
        names = sorted(self.by_source | other.by_source)
        by_source = {name: self.by_source.get(name, False) or other.by_source.get(name, False) for name in names}
        return Reception(self.from_the_region or other.from_the_region, by_source)


class _Stored(msgspec.Struct, array_like=True):
    place: Place
    changes: bytes
    particulars: dict[int, Particulars]
    reception: Reception


class Evidence(NamedTuple):
    """The fixes around a place, what their ships say of themselves, and how well AIS was being received."""

    place: Place
    fixes: Floats
    """Rows of `[mmsi, time, km to the east, km to the north, knots]`, as `tidied` leaves them."""
    particulars: dict[int, Particulars]
    reception: Reception = Reception()

    def by_mmsi(self) -> Iterator[tuple[int, Floats]]:
        """Each MMSI, and its fixes without that column."""
        ships, firsts = np.unique(self.fixes[:, 0], return_index=True)
        return zip(map(int, ships), np.split(self.fixes[:, 1:], firsts[1:]), strict=False)

    def merged(self, later: Evidence) -> Evidence:
        """All that either says, so that new evidence only adds."""
        particulars = later.particulars | {
            mmsi: known.updated(later.particulars.get(mmsi, known)) for mmsi, known in self.particulars.items()
        }
        fixes = tidied(np.concatenate((self.fixes, later.fixes)))
        return Evidence(self.place, fixes, particulars, self.reception.merged(later.reception))

    def packed(self) -> bytes:
        changes = np.diff(_whole(self.fixes), axis=0, prepend=0).T.astype("<i8")
        stored = _Stored(self.place, changes.tobytes(), dict(sorted(self.particulars.items())), self.reception)
        return zlib.compress(msgspec.msgpack.encode(stored))


def unpacked(content: bytes) -> Evidence | None:
    """The reverse of `Evidence.packed`, or None if the content is damaged."""
    try:
        stored = msgspec.msgpack.decode(zlib.decompress(content), type=_Stored)
        whole = np.frombuffer(stored.changes, "<i8").reshape(len(STEPS), -1).T.cumsum(axis=0)
    except zlib.error, ValueError, TypeError:
        return None
    return Evidence(stored.place, _from_whole(whole), stored.particulars, stored.reception)


def tidied(fixes: Floats) -> Floats:
    """The fixes rounded, in order of MMSI and time, and each only once."""
    whole = _whole(fixes)
    whole = whole[np.lexsort(whole.T[::-1])]
    return _from_whole(whole[np.diff(whole, axis=0, prepend=-2).any(axis=1)])


def _whole(fixes: Floats) -> np.ndarray:
    return np.round(np.where(np.isnan(fixes), NO_KNOTS, fixes * STEPS)).astype(np.int64)


def _from_whole(whole: np.ndarray) -> Floats:
    fixes: Floats = whole / STEPS
    fixes[whole[:, -1] == NO_KNOTS, -1] = np.nan
    return fixes
