"""Reading a sound card through the child process in `recorder`."""

import fcntl
import os
import select
import subprocess
import sys
import time
from contextlib import suppress

import msgspec
import numpy as np

from edge_uatr.node.capture import kernel_cards, recorder
from edge_uatr.node.capture.recorder import BLOCK_S, HEADER
from edge_uatr.node.capture.source import WAIT_S, AudioGapError, Block
from edge_uatr.node.config import Audio

OPEN_TIMEOUT_S = 8.0
"""The recorder is given up if it has not opened the card after this long."""
STALL_S = 3.0
"""The card counts as dead if no block comes for this long. The first block may take twice as long."""
RETRY_S = 4.0
"""The recorder is started at most this often."""
LATE_S = 0.75
"""A block that arrives more than this long after it was due means that audio was lost."""
MOST_DRIFT = 0.001
"""The card's clock is taken to run slower than the system's by no more than this share."""
PIPE_BYTES = 1 << 20
"""The pipe from the recorder is enlarged to this size, so that it can hold the audio while the daemon is busy."""


class _Opened(msgspec.Struct):
    """The recorder's first line of output: the names of all inputs, and either a problem or the open card's format."""

    inputs: list[str]
    problem: str | None = None
    name: str | None = None
    sample_rate: int = 0
    channels: int = 0


class SoundCard:
    """A `Source` that runs the recorder process, and starts a new one after anything that breaks the audio."""

    def __init__(self, audio: Audio, keeps_all_channels: bool = False) -> None:
        self.name: str | None = None
        self.sample_rate: int | None = None
        self.inputs: list[str] = []
        self._audio, self._keeps_all_channels = audio, keeps_all_channels
        self._child: subprocess.Popen[bytes] | None = None
        self._opened: _Opened | None = None
        self._buffer, self._filled = bytearray(), 0
        self._retry_s = self._deadline_s = 0.0
        self._end_s: float | None = None
        self._held: Block | None = None

    def read(self) -> Block | None:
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
            self._read_header(pipe.readline())
            return None
        count = os.readv(pipe.fileno(), [memoryview(self._buffer)[self._filled :]])
        if not count:
            raise self._gap(f'"{self.name}" went away. Check its cable and power.')
        self._filled += count
        if self._filled < len(self._buffer):
            return None
        # PortAudio flags an overrun one read late, so each block is held until the next has come without the flag.
        cleared, self._held = self._held, self._block(self._opened)
        return cleared

    def close(self) -> None:
        if self._child and self._child.stdout:
            self._child.kill()
            self._child.stdout.close()
            # A process stuck in a driver cannot die yet, and must not hold us up.
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(0.5)
        self._child = self._opened = self._end_s = self._held = None

    def _start(self) -> None:
        audio = self._audio
        arguments = map(str, (audio.device, audio.channel, audio.sample_rate, int(self._keeps_all_channels)))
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

    def _read_header(self, line: bytes) -> None:
        try:
            opened = msgspec.json.decode(line, type=_Opened)
        except msgspec.DecodeError:
            raise self._gap("PortAudio crashed while opening the sound card.") from None
        self.inputs = opened.inputs
        if opened.problem:
            wanted = str(self._audio.device)
            is_listed = any(wanted.casefold() in name.casefold() for name in opened.inputs)
            raise self._gap((None if is_listed else kernel_cards.why_unavailable(wanted)) or opened.problem)
        self._opened, self.name = opened, opened.name
        self._buffer = bytearray(HEADER.size + 4 * opened.channels * round(opened.sample_rate * BLOCK_S))
        self._filled = 0
        self._deadline_s = time.monotonic() + 2 * STALL_S

    def _block(self, opened: _Opened) -> Block:
        """Turn the full buffer into a block, and date the block. Raises `AudioGapError` if audio was lost."""
        arrived_s, overflowed = HEADER.unpack_from(self._buffer)
        frames = np.frombuffer(self._buffer, np.float32, offset=HEADER.size).reshape(-1, opened.channels)
        self._filled, self._deadline_s = 0, time.monotonic() + STALL_S
        # A block can arrive late but never early. So follow early arrivals at once, and late ones only as
        # fast as a crystal can drift: the card's error never builds up, and a hole shows as lateness.
        due_s = arrived_s if self._end_s is None else self._end_s + BLOCK_S * (1 + MOST_DRIFT)
        if overflowed or arrived_s > due_s + LATE_S:
            raise self._gap(f'"{self.name}" overran, or paused, and audio was lost.')
        self._end_s = end_s = min(arrived_s, due_s)
        all_channels = frames.copy() if self._keeps_all_channels else None
        return Block(frames[:, self._audio.channel - 1].copy(), opened.sample_rate, end_s, all_channels)

    def _gap(self, problem: str) -> AudioGapError:
        """End the recorder, and return the error for the caller to raise."""
        self.close()
        return AudioGapError(problem)
