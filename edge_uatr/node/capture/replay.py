"""A file or a pipe, played in place of a sound card."""

import logging
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from edge_uatr.audio.reader import AudioFile
from edge_uatr.core import Samples
from edge_uatr.node.capture.recorder import BLOCK_S
from edge_uatr.node.capture.source import WAIT_S, AudioGapError, Block
from edge_uatr.node.config import Audio

LONGEST_BLOCK_S = 3.0
"""A file that is played fast is read in longer blocks than a sound card gives, up to this length."""
PIPE_STALL_S = 10.0
"""A pipe that gives no audio for this long counts as a gap in the audio."""

log = logging.getLogger(__name__)


class Replay:
    """A `Source` that plays a file at `audio.speed`."""

    def __init__(self, audio: Audio) -> None:
        path, self._speed = Path(str(audio.file)), audio.speed
        self.name: str | None = path.name
        self.sample_rate: int | None = None
        block_s = min(LONGEST_BLOCK_S, BLOCK_S * audio.speed) or LONGEST_BLOCK_S
        self._reader: _FileReader | _PipeReader
        if path.is_fifo() or path.is_socket() or path.is_char_device():
            self._reader = _PipeReader(path, audio.channel, block_s)
        else:
            self._reader = _FileReader(path, audio.channel, block_s)
            self.sample_rate = self._reader.sample_rate
        self._next: Samples | None = None
        self._started_s: float | None = None
        self._played, self._has_stalled = 0, False

    def read(self) -> Block | None:
        try:
            samples = self._next = self._reader.read() if self._next is None else self._next
        except AudioGapError:
            self._has_stalled = True
            raise
        if samples is None:
            return None
        rate = self._reader.sample_rate
        end_s = (self._played + len(samples)) / rate
        if self._started_s is None:
            self._started_s = time.monotonic()
        if self._has_stalled:  # What comes after a stall was heard just now, and not when the stall began.
            self._started_s, self._has_stalled = max(self._started_s, time.monotonic() - end_s), False
        if self._speed:
            early_s = self._started_s + end_s / self._speed - time.monotonic()
            time.sleep(min(max(0, early_s), WAIT_S))
            if early_s > WAIT_S:
                return None
        self._played, self._next = self._played + len(samples), None
        return Block(samples, rate, self._started_s + end_s)

    def close(self) -> None:
        self._reader.close()


class _FileReader:
    def __init__(self, path: Path, channel: int, block_s: float) -> None:
        self._file = AudioFile(path, channel)
        if self._file.warning:
            log.warning("%s", self._file.warning)
        self.sample_rate = self._file.sample_rate
        self._blocks: Iterator[Samples] = self._file.blocks(block_s)

    def read(self) -> Samples:
        if (samples := next(self._blocks, None)) is None:
            raise EOFError
        return samples

    def close(self) -> None:
        self._file.close()


class _PipeReader:
    """Reads a pipe on a thread of its own, because opening or reading a pipe can block for ever and ignore signals."""

    def __init__(self, path: Path, channel: int, block_s: float) -> None:
        self.sample_rate = 0
        """The pipe's sample rate, which is 0 until the pipe has been opened, and is known once `read` gives a block."""
        self._name, self._heard_s = path.name, time.monotonic()
        self._arrivals: queue.Queue[Samples | Exception] = queue.Queue(4)
        threading.Thread(target=self._run, args=(path, channel, block_s), name="pipe", daemon=True).start()

    def read(self) -> Samples | None:
        try:
            arrival = self._arrivals.get(timeout=WAIT_S)
        except queue.Empty:
            if time.monotonic() - self._heard_s > PIPE_STALL_S:
                raise AudioGapError(f'"{self._name}" sends no audio. Check the program that writes to it.') from None
            return None
        if isinstance(arrival, Exception):
            raise arrival
        self._heard_s = time.monotonic()
        return arrival

    def close(self) -> None:
        self._arrivals.shutdown(immediate=True)

    def _run(self, path: Path, channel: int, block_s: float) -> None:
        with suppress(queue.ShutDown):
            try:
                with closing(_FileReader(path, channel, block_s)) as reader:
                    self.sample_rate = reader.sample_rate
                    while True:
                        self._arrivals.put(reader.read())
            except Exception as error:  # The `EOFError` at the end of the pipe is passed on in this way too.
                self._arrivals.put(error)
