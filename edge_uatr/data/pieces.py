"""Noticing a data set that was cut into short files, so that one recording's pieces stay on one side of a split."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from edge_uatr.common.files import as_text

LONGEST_PIECE_S = 15.0
"""Files whose usual length is above this are taken as whole recordings, not as pieces."""
SAME_LENGTH_SHARE = 0.7
"""Files are pieces if this share of them have one length. It is under 1 because a last piece may be shorter."""
MANY_PIECES = 20
"""The user is warned if at least this many files of one label look like pieces but cannot be grouped."""

log = logging.getLogger(__name__)


def recordings_cut_from(lengths_by_label: Iterable[Mapping[Path, float]]) -> dict[Path, str]:
    """Map each file that is a piece to a name for the recording that the piece was cut from.

    The argument holds, for each label, its files and their lengths in seconds. The pieces of one recording share a
    folder or, failing that, a name with a number at its end.
    """
    found: dict[Path, str] = {}
    unclear = None
    for lengths_s in filter(_are_pieces, lengths_by_label):
        groupings: tuple[Callable[[Path], Path], ...] = (lambda path: path.parent), _without_its_number
        for grouping in groupings:
            wholes = {path: as_text(grouping(path.absolute())) for path in lengths_s}
            if 1 < len(set(wholes.values())) < len(wholes):
                found |= {path: "/".join(Path(whole).parts[-3:]) for path, whole in wholes.items()}
                break
        else:
            unclear = next(iter(lengths_s)) if len(lengths_s) >= MANY_PIECES else unclear
    if found:
        log.info(
            "Took %d short files as pieces of %d recordings. A split keeps the pieces of each recording together.",
            len(found),
            len(set(found.values())),
        )
    if unclear:
        log.warning(
            "The files beside %s look like pieces of longer recordings. If they are, every score will be inflated: "
            "give each recording a folder, or name it in a `vessel` column of a CSV.",
            unclear,
        )
    return found


def _are_pieces(lengths_s: Mapping[Path, float]) -> bool:
    ((usual_s, count),) = Counter(round(each, 1) for each in lengths_s.values()).most_common(1)
    return usual_s <= LONGEST_PIECE_S and count >= SAME_LENGTH_SHARE * len(lengths_s)


def _without_its_number(path: Path) -> Path:
    return path.parent / re.sub(r"\d+$", "#", path.stem)
