"""A file, played in place of a sound card."""

import logging
import time
from pathlib import Path

from edge_uatr.audio.reader import AudioFile
from edge_uatr.core import Samples
from edge_uatr.node.capture.recorder import BLOCK_S
from edge_uatr.node.capture.source import WAIT_S, Block
from edge_uatr.node.config import Audio

log = logging.getLogger(__name__)


class Replay:
    """A `Source` that plays a file at `audio.speed`."""

    def __init__(self, audio: Audio) -> None:
        self._file = AudioFile(Path(str(audio.file)), audio.channel)
        if self._file.warning:
            log.warning("%s", self._file.warning)
        self.name: str | None = self._file.path.name
        self.sample_rate: int | None = self._file.sample_rate
        self._speed = audio.speed
        self._blocks = self._file.blocks(min(3.0, BLOCK_S * audio.speed) or 3.0)
        self._next: Samples | None = None
        self._started_s: float | None = None
        self._played = 0

    def read(self) -> Block | None:
        self._started_s = self._started_s or time.monotonic()
        samples = self._next = next(self._blocks, None) if self._next is None else self._next
        if samples is None:
            raise EOFError
        end_s = (self._played + len(samples)) / self._file.sample_rate
        if self._speed:
            early_s = self._started_s + end_s / self._speed - time.monotonic()
            time.sleep(min(max(0, early_s), WAIT_S))
            if early_s > WAIT_S:
                return None
        self._played, self._next = self._played + len(samples), None
        return Block(samples, self._file.sample_rate, self._started_s + end_s)

    def close(self) -> None:
        self._file.close()
