"""What the node asks of anything that gives it audio."""

from typing import NamedTuple, Protocol

from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples

WAIT_S = 0.75
"""The longest that `read` waits, which is what keeps the daemon's loop turning."""


class Block(NamedTuple):
    """Mono audio as a source hands it over."""

    samples: Samples
    sample_rate: int
    end_s: float
    """The monotonic time of its last sample."""
    all_channels: Samples | None = None
    """The same audio as `[frames, channels]`, from a sound card that was asked to keep them."""


class AudioGapError(UatrError):
    """The audio broke off. The source tries again by itself, and its next block follows a hole."""


class Source(Protocol):
    """A sound card, or a file played in its place."""

    name: str | None
    sample_rate: int | None
    """If it is known before the first block, and cannot change."""

    def read(self) -> Block | None:
        """The next block, if one comes soon. Raises `AudioGapError` at a break, and `EOFError` after the last."""

    def close(self) -> None: ...
