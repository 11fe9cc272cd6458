"""Where audio comes from: a sound card, or a file played in its place."""

from typing import NamedTuple, Protocol

from edge_uatr.config import Audio
from edge_uatr.core import Samples
from edge_uatr.errors import UatrError

WAIT_S = 0.75
"""The longest that `read` waits, which is what keeps the daemon's loop turning."""


class Block(NamedTuple):
    samples: Samples
    sample_rate: int
    end_s: float
    """The monotonic time of its last sample."""


class AudioGapError(UatrError):
    """The audio broke off. The source tries again by itself, and its next block follows a hole."""


class Source(Protocol):
    name: str | None
    sample_rate: int | None
    """If it is known before the first block, and cannot change."""

    def read(self) -> Block | None:
        """The next block, if one comes soon. Raises `AudioGapError` at a break, and `EOFError` after the last."""

    def close(self) -> None: ...


def open_source(audio: Audio) -> Source:
    # Each is imported only if it is used, which spares a buoy libsndfile's memory.
    if audio.device:
        from edge_uatr.node.capture import SoundCard

        return SoundCard(audio)
    from edge_uatr.node.replay import Replay

    return Replay(audio)
