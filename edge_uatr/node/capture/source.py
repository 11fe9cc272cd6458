"""What the node asks of anything that gives it audio."""

from typing import NamedTuple, Protocol

from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples

WAIT_S = 1.25
"""A source's `read` waits at most this long, so that the daemon's loop keeps turning without audio."""


class Block(NamedTuple):
    """Mono audio as a source hands it over."""

    samples: Samples
    sample_rate: int
    end_s: float
    """The monotonic time of the block's last sample."""
    all_channels: Samples | None = None
    """The audio of every channel as `[frames, channels]`, if the sound card was asked to keep all channels."""


class AudioGapError(UatrError):
    """The audio broke off. The source tries again by itself, and the source's next block follows a hole."""


class Source(Protocol):
    """A sound card, or a file played in its place."""

    name: str | None
    sample_rate: int | None
    """The source's sample rate, if it is known before the first block and cannot change. Otherwise None."""

    def read(self) -> Block | None:
        """Return the next block, or None if none comes within `WAIT_S`.

        Raises `AudioGapError` when the audio breaks off, and `EOFError` after the last block.
        """

    def close(self) -> None: ...
