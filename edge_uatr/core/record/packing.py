"""Packs rows of the record into few bytes, as a `summary` carries them and the fleet stores them.

docs/record.md describes the format for other programs.
"""

import zlib

import numpy as np

from edge_uatr.core.levels import BANDS_HZ
from edge_uatr.core.record.rows import HEARD, IN_PASSAGE, MEANS, SHIPPING_MEANS, Rows

FORMAT_VERSION = 1
LEADING_COLUMNS = 6
"""This many columns come before a row's levels: its start, its duration and its four counts of seconds."""
FEWEST_COLUMNS = LEADING_COLUMNS + SHIPPING_MEANS[-1] + 1
MOST_COLUMNS = LEADING_COLUMNS + MEANS.start + 1 + len(BANDS_HZ)
MOST_UNPACKED_BYTES = 16_000_000
"""Unpacking stops at this size, so that a small message cannot fill the memory."""
LONGEST_ROW_S, LONGEST_SPAN_S, LARGEST_DB = 3700, 2 * 86_400, 340
"""Rows from the link are refused beyond these limits on a row's duration, its start after the origin, and a level."""


def pack(rows: Rows, origin: float) -> bytes:
    """Pack the rows, rounded to tenths of a second and of a decibel. Starts are counted from the time `origin`."""
    start, end = (np.round(10 * (time - origin)) for time in (rows.start, rows.end))
    tenths = np.column_stack((start, np.maximum(1, end - start), 10 * rows.seconds, 10 * rows.levels_db))
    changes = np.diff(np.round(tenths).astype("<i4"), axis=0, prepend=np.int32(0)).T
    # Small changes of either sign become small numbers, whose upper bytes are zeros that compress to nothing.
    folded = np.ascontiguousarray((changes << 1) ^ (changes >> 31), "<i4")
    planes = folded.view(np.uint8).reshape(-1, 4).T
    return bytes([FORMAT_VERSION, tenths.shape[1]]) + zlib.compress(planes.tobytes())


def unpack(content: bytes, origin: float) -> Rows:
    """Return the rows that `pack` packed. Raise `ValueError` if the content is damaged."""
    if len(content) < 2 or content[0] != FORMAT_VERSION or not FEWEST_COLUMNS <= content[1] <= MOST_COLUMNS:
        raise ValueError("the packed rows are in an unknown format")
    try:
        planes = (stream := zlib.decompressobj()).decompress(content[2:], MOST_UNPACKED_BYTES)
    except zlib.error as error:
        raise ValueError("the packed rows are damaged") from error
    if not (planes and stream.eof) or len(planes) % (4 * content[1]):
        raise ValueError("the packed rows are cut short, or there are too many")
    by_byte = np.frombuffer(planes, np.uint8).reshape(4, content[1], -1)
    folded = by_byte[0].astype(np.int32)
    for place in (1, 2, 3):
        folded |= by_byte[place].astype(np.int32) << 8 * place
    tenths = ((folded >> 1) ^ -(folded & 1)).cumsum(axis=1, dtype=np.int32)
    leading, levels_db = tenths[:LEADING_COLUMNS] / 10, tenths[LEADING_COLUMNS:].astype(np.float32) / np.float32(10)
    return Rows(origin + leading[0], leading[1], leading[2:].T, levels_db.T)


def unpack_untrusted(content: bytes, origin: float) -> Rows:
    """Unpack rows that have come over the link.

    Raise `ValueError` if they are damaged, or if no node could have made them.
    """
    rows = unpack(content, origin)
    is_possible = (
        origin <= rows.start.min() <= rows.start.max() <= origin + LONGEST_SPAN_S
        and 0 < rows.duration_s.min() <= rows.duration_s.max() <= LONGEST_ROW_S
        and rows.seconds.min() >= 0
        and (rows.recorded_s <= rows.duration_s + 1).all()
        and (rows.seconds[:, IN_PASSAGE] <= rows.seconds[:, HEARD]).all()
        and np.abs(rows.levels_db).max() <= LARGEST_DB
    )
    if not is_possible:
        raise ValueError("the packed rows hold impossible values")
    return rows
