"""Where audio comes from: a sound card, or a file played in its place."""

import fcntl
import logging
import os
import select
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from edge_uatr.audiofile import AudioFile
from edge_uatr.config import Audio
from edge_uatr.core import Samples
from edge_uatr.errors import UatrError
from edge_uatr.node import recorder
from edge_uatr.node.recorder import BLOCK_S, HEADER

WAIT_S = 0.75
"""The longest that `read` waits, which is what keeps the daemon's loop turning."""
OPEN_TIMEOUT_S = 8.0
STALL_S = 2.5
RETRY_S = 4.0
LATE_S = 0.75
MOST_DRIFT = 0.001
PIPE_BYTES = 1 << 20

log = logging.getLogger(__name__)


class Block(NamedTuple):
    samples: Samples
    sample_rate: int
    end_s: float
    """The monotonic time of its last sample."""


class AudioGapError(UatrError):
    """The audio broke off. The source tries again by itself, and its next block follows a hole."""


class Replay:
    def __init__(self, audio: Audio) -> None:
        self._file = AudioFile(Path(str(audio.file)), audio.channel)
        if self._file.warning:
            log.warning("%s", self._file.warning)
        self.name: str | None = self._file.path.name
        self.sample_rate = self._file.sample_rate
        self._speed = audio.speed
        self._blocks = self._file.blocks(min(3.0, BLOCK_S * audio.speed) or 3.0)
        self._next: Samples | None = None
        self._started_s: float | None = None
        self._played = 0

    def read(self) -> Block | None:
        """The next block, once it is due. Raises `EOFError` after the last."""
        self._started_s = self._started_s or time.monotonic()
        samples = self._next = next(self._blocks, None) if self._next is None else self._next
        if samples is None:
            raise EOFError
        end_s = (self._played + len(samples)) / self.sample_rate
        if self._speed:
            early_s = self._started_s + end_s / self._speed - time.monotonic()
            time.sleep(min(max(0, early_s), WAIT_S))
            if early_s > WAIT_S:
                return None
        self._played, self._next = self._played + len(samples), None
        return Block(samples, self.sample_rate, self._started_s + end_s)

    def close(self) -> None:
        self._file.close()


class _Opened(msgspec.Struct):
    inputs: list[str]
    problem: str | None = None
    name: str | None = None
    sample_rate: int = 0
    channels: int = 0


class SoundCard:
    """Runs the recorder, and starts it afresh after anything that breaks the audio."""

    def __init__(self, audio: Audio) -> None:
        self.name: str | None = None
        self.inputs: list[str] = []
        self._audio = audio
        self._child: subprocess.Popen[bytes] | None = None
        self._opened: _Opened | None = None
        self._buffer, self._filled = bytearray(), 0
        self._retry_s = self._deadline_s = 0.0
        self._end_s: float | None = None

    def read(self) -> Block | None:
        """The next block, if one comes soon. Raises `AudioGapError` each time that the card fails."""
        if not self._child:
            if time.monotonic() < self._retry_s:
                time.sleep(WAIT_S)
                return None
            self._start()
        assert self._child and self._child.stdout
        pipe = self._child.stdout
        if not select.select([pipe], [], [], WAIT_S)[0]:
            # PortAudio reports nothing when a device dies or freezes: the blocks just stop.
            if time.monotonic() > self._deadline_s:
                raise self._gap(f'"{self.name or self._audio.device}" sends no audio. Check its cable and power.')
            return None
        if not self._opened:
            self._greet(pipe.readline())
            return None
        count = os.readv(pipe.fileno(), [memoryview(self._buffer)[self._filled :]])
        if not count:
            raise self._gap(f'"{self.name}" went away. Check its cable and power.')
        self._filled += count
        return self._block(self._opened) if self._filled == len(self._buffer) else None

    def close(self) -> None:
        if self._child and self._child.stdout:
            self._child.kill()
            self._child.stdout.close()
            # A process stuck in a driver cannot die yet, and must not hold us up.
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(0.5)
        self._child = self._opened = self._end_s = None

    def _start(self) -> None:
        arguments = map(str, (self._audio.device, self._audio.channel, self._audio.sample_rate))
        self._child = subprocess.Popen(
            [sys.executable, "-P", recorder.__file__, *arguments],
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # ALSA complains at length of every device that it probes.
            start_new_session=True,
        )
        assert self._child.stdout
        with suppress(OSError):
            fcntl.fcntl(self._child.stdout, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        self._retry_s, self._deadline_s = time.monotonic() + RETRY_S, time.monotonic() + OPEN_TIMEOUT_S

    def _greet(self, line: bytes) -> None:
        try:
            opened = msgspec.json.decode(line, type=_Opened)
        except msgspec.DecodeError:
            raise self._gap("PortAudio crashed while opening the sound card.") from None
        self.inputs = opened.inputs
        if opened.problem:
            raise self._gap(opened.problem)
        self._opened, self.name = opened, opened.name
        self._buffer, self._filled = (
            bytearray(HEADER.size + 4 * opened.channels * round(opened.sample_rate * BLOCK_S)),
            0,
        )
        self._deadline_s = time.monotonic() + 2 * STALL_S

    def _block(self, opened: _Opened) -> Block:
        arrived_s, overflowed = HEADER.unpack_from(self._buffer)
        samples = np.frombuffer(self._buffer, np.float32, offset=HEADER.size)[
            self._audio.channel - 1 :: opened.channels
        ]
        self._filled, self._deadline_s = 0, time.monotonic() + STALL_S
        # A block can arrive late but never early. So follow early arrivals at once, and late ones only as
        # fast as a crystal can drift: the card's error never builds up, and a hole shows as lateness.
        due_s = arrived_s if self._end_s is None else self._end_s + BLOCK_S * (1 + MOST_DRIFT)
        if overflowed or arrived_s > due_s + LATE_S:
            raise self._gap(f'"{self.name}" overran, or paused, and audio was lost.')
        self._end_s = end_s = min(arrived_s, due_s)
        return Block(samples.copy(), opened.sample_rate, end_s)

    def _gap(self, problem: str) -> AudioGapError:
        self.close()
        return AudioGapError(problem)


def open_source(audio: Audio) -> Replay | SoundCard:
    return SoundCard(audio) if audio.device else Replay(audio)
