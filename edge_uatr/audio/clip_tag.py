"""What a node writes into the comment of each clip that it keeps."""

import io

import msgspec
import soundfile

from edge_uatr.audio.reader import AudioFile
from edge_uatr.core import Samples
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


def as_flac(samples: Samples, sample_rate: int, subtype: str, tag: ClipTag) -> bytes:
    buffer = io.BytesIO()
    with soundfile.SoundFile(buffer, "w", sample_rate, 1, subtype, format="FLAC") as file:
        file.comment = msgspec.json.encode(tag).decode()
        file.write(samples)
    return buffer.getvalue()


def clip_tag(audio: AudioFile) -> ClipTag | None:
    return decoded(audio.comment, ClipTag)
