"""Noticing a data set that was cut into short files, so that one recording's pieces stay on one side of a split."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from edge_uatr.common.files import as_text

LONGEST_PIECE_S = 15.0
USUAL_SHARE = 0.7
"""Files are pieces if this share of them have one length. The last piece of a recording may be shorter."""
MANY_PIECES = 20

log = logging.getLogger(__name__)


def recordings_cut_from(labels: Iterable[Mapping[Path, float]]) -> dict[Path, str]:
    """Given each label's files and their lengths, name the recording that each file was cut from, if it was.

    A recording's pieces share a folder or, failing that, a name with a number at its end.
    """
    found: dict[Path, str] = {}
    unclear = None
    for lengths_s in filter(_are_pieces, labels):
        ways: tuple[Callable[[Path], Path], ...] = (lambda path: path.parent), _without_its_number
        for way in ways:
            wholes = {path: as_text(way(path.absolute())) for path in lengths_s}
            if 1 < len(set(wholes.values())) < len(wholes):
                found |= {path: "/".join(Path(whole).parts[-3:]) for path, whole in wholes.items()}
                break
        else:
            unclear = next(iter(lengths_s)) if len(lengths_s) >= MANY_PIECES else unclear
    if found:
        log.info(
            "Took %d short files as pieces of %d recordings, which stay whole.", len(found), len(set(found.values()))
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
    return usual_s <= LONGEST_PIECE_S and count >= USUAL_SHARE * len(lengths_s)


def _without_its_number(path: Path) -> Path:
    return path.parent / re.sub(r"\d+$", "#", path.stem)
