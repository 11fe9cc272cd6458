"""The metadata that a node writes into the FLAC comment of each audio clip that it keeps."""

import io

import msgspec
import soundfile

from edge_uatr.audio.reader import AudioFile
from edge_uatr.core import Samples
from edge_uatr.core.messages import Position, Time, decoded


class ClipTag(msgspec.Struct):
    """The JSON in the comment of a clip that a node kept."""

    edge_uatr_clip: int
    """This is the version of the tag's format."""
    node: str
    time: Time
    clock_synced: bool
    label: str
    passage: str | None
    full_scale_db: float | None
    position: Position | None


def as_flac(samples: Samples, sample_rate: int, subtype: str, tag: ClipTag) -> bytes:
    """Encode mono samples as a FLAC file with the tag in its comment."""
    buffer = io.BytesIO()
    with soundfile.SoundFile(buffer, "w", sample_rate, 1, subtype, format="FLAC") as file:
        file.comment = msgspec.json.encode(tag).decode()
        file.write(samples)
    return buffer.getvalue()


def clip_tag(audio: AudioFile) -> ClipTag | None:
    """Return the tag in a file's comment, or None if the file is not a node's clip."""
    return decoded(audio.comment, ClipTag)
