"""Cutting a clip from a recording, for the history."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from edge_uatr.audio.clip_tag import ClipTag
from edge_uatr.audio.compact_clip import compact
from edge_uatr.audio.survey import Piece, Reading
from edge_uatr.common.errors import UatrError

LENGTH_S = 20.0
"""A clip that is cut from a recording is this long."""


class CutClip(NamedTuple):
    """A clip that is ready to store. The fields are the arguments of `history.clips.add`."""

    node: str
    name: str
    time: float
    passage: str | None
    is_synced: bool
    flac: bytes


def around(reading: Reading, piece: Piece, tag: ClipTag) -> CutClip | None:
    """Cut a clip around the tag's time, shifted to lie within the piece. The tag's time becomes the clip's start."""
    start, duration_s = piece.start or 0, piece.duration_s or 0
    into_s = max(0, min(tag.time.timestamp() - start - LENGTH_S / 2, duration_s - LENGTH_S))
    tag.time = datetime.fromtimestamp(round(start + into_s, 3), UTC)
    ending = re.sub(r"\W", "-", tag.label)[:32] if tag.passage else "random"
    return _cut(reading, piece, into_s, LENGTH_S, tag, f"{tag.node}_{tag.time:%Y%m%dT%H%M%S}Z_{ending}.flac")


def from_node_card(reading: Reading, piece: Piece, tag: ClipTag) -> CutClip | None:
    """Convert a clip that a node kept on its memory card, keeping its name and up to a minute of its audio."""
    return _cut(reading, piece, 0, 3 * LENGTH_S, tag, piece.path.name)


def _cut(reading: Reading, piece: Piece, into_s: float, length_s: float, tag: ClipTag, name: str) -> CutClip | None:
    span_s = piece.from_s + into_s, piece.from_s + min(into_s + length_s, piece.duration_s or 0)
    try:
        with reading.open(piece.path) as audio:
            samples = np.nan_to_num(np.concatenate([np.empty(0, np.float32), *audio.blocks(length_s, *span_s)]))
    except UatrError:
        return None  # An unreadable file has already been reported, when it was classified.
    if len(samples) < piece.sample_rate:
        return None
    flac = compact(samples, piece.sample_rate, tag)
    return CutClip(tag.node, name, tag.time.timestamp(), tag.passage, tag.clock_synced, flac)
