"""Finding where and when recordings were made, and reading the AIS reports for those places and times."""

import logging
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from edge_uatr.ais.log import AisLog
from edge_uatr.ais.store import REGION_KM, AisStore
from edge_uatr.ais.tracks import LONGEST_SILENCE_S
from edge_uatr.audio.joining import Collection
from edge_uatr.audio.survey import Piece
from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import as_text
from edge_uatr.core.geography import Place, km_between

MISPLACED_KM = 1.0
"""It is an error if --position is further than this from the position that a clip carries."""

log = logging.getLogger(__name__)


def place_of(piece: Piece, given: Place | None) -> Place | None:
    """Return the position in the clip's own tag or, if it has none, the position that the user gave."""
    own = piece.tag and piece.tag.position
    return (own.latitude, own.longitude) if own else given


def why_unusable(piece: Piece, given: Place | None, trust_clock: bool) -> str | None:
    """Return a message that says why the file cannot be labelled, or None if it can be."""
    if as_text(piece.file) != piece.file:
        return f"the name {as_text(piece.file)} is not UTF-8. Rename it."
    if piece.start is None:
        return f"{piece.file} has no readable date in its name or header. Give --time-pattern."
    if piece.tag and not (piece.tag.clock_synced or trust_clock):
        return f"{piece.file} is from a clock that was not synchronised. If its time is right, give --trust-clock."
    return None if place_of(piece, given) else f"{piece.file} does not say where it was recorded. Give --position."


def read_ais(logs: Sequence[Path], collection: Collection, given: Place | None, farthest_km: float) -> AisStore:
    """Read from the logs the AIS reports for the places and times of the collection's recordings.

    Raise `UatrError` if the logs cover another time or another area, or if the user's position contradicts a clip's.
    """
    store, places, first, last = AisStore(farthest_km), set[Place](), math.inf, -math.inf
    for piece in (placed.piece for placed in collection):
        if piece.start is not None and (place := place_of(piece, given)):
            if given and (apart_km := km_between(given, place)) > MISPLACED_KM:
                raise UatrError(
                    f"{piece.file} was recorded at {place[0]},{place[1]}, which is {apart_km:.1f} km from --position. "
                    "Leave out --position, because clips carry their own position."
                )
            places.add(place)
            first, last = min(first, piece.start), max(last, piece.start + (piece.duration_s or 0))
    if not places:
        raise UatrError("none of the files can be labelled.")
    for place in places:
        store.watch(place)
    for reader in map(AisLog, logs):
        store.add(reader, first=first, last=last)
        if count := reader.bad_lines:
            log.warning("Skipped %d bad lines of %s, the first at line %d.", count, reader.path, reader.first_bad_line)
    if not overlaps(store, first, last):
        raise UatrError(
            f"the AIS log ({time_range_text(store.earliest, store.latest)}) does not overlap the audio "
            f"({time_range_text(first, last)}). Check the log's dates, and --timezone."
        )
    if not any(store.slots_received(place, 0, 2**33) for place in places):
        raise UatrError(
            f"the AIS log has no report from within {REGION_KM:.0f} km of the hydrophone while the audio runs. "
            "Check --position: latitude first, with south and west negative."
        )
    return store


def overlaps(store: AisStore, first: float, last: float, slack_s: float = LONGEST_SILENCE_S) -> bool:
    """Whether the store's reports overlap the time from `first` to `last`, or miss it by at most `slack_s`."""
    return first - slack_s <= store.latest and store.earliest <= last + slack_s


def time_range_text(first: float, last: float) -> str:
    return " to ".join(f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}" for time in (first, last)) + " UTC"
