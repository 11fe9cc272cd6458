"""What a node writes into the comment of each clip that it keeps."""

import msgspec

from edge_uatr.audio.reader import AudioFile
from edge_uatr.core.messages import Position, Time, decoded


class ClipTag(msgspec.Struct):
    """The JSON in the comment of a clip that a node kept."""

    edge_uatr_clip: int
    """The format version."""
    node: str
    time: Time
    clock_synced: bool
    label: str
    passage: str | None
    full_scale_db: float | None
    position: Position | None


def clip_tag(audio: AudioFile) -> ClipTag | None:
    return decoded(audio.comment, ClipTag)
