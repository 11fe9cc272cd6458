"""One of the demo's nodes: the real daemon in a process of its own, fed with a file or with simulated audio.

The audio is dated in the past. It plays fast until it reaches the present, and then keeps pace with the clock.
"""

import itertools
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from edge_uatr.audio.reader import AudioFile
from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples
from edge_uatr.demo import scene
from edge_uatr.evaluation.scenes.water import RATE
from edge_uatr.node.capture.source import WAIT_S, Block
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.daemon import Daemon


class Job(msgspec.Struct):
    """What one node plays: the file that its config names or, without one, its buoy's simulated sea."""

    config: Config
    start: float
    """The audio begins at this time, in seconds since 1970."""
    lead_s: float
    """This many seconds at the start of the audio play at the config's speed."""
    stays: bool
    """If true, the node goes on in real time after `lead_s`. Otherwise it stops there."""


class _SyncedClock(Clock):
    """A clock that always claims to be synchronised, whatever the machine says."""

    def is_synced(self) -> bool:
        return True


class _Playback(_SyncedClock):
    """Serves as both the node's audio `Source` and its clock, so that the node's time moves with the audio."""

    def __init__(self, job: Job) -> None:
        self._job, self._played_s, self._began_s = job, 0.0, time.monotonic()
        self._start_s = job.start - self.skew_s()
        self.name: str | None = "simulated"
        self.sample_rate: int | None = RATE
        if file := job.config.audio.file:
            with AudioFile(Path(file)) as audio:
                self.name, self.sample_rate = audio.path.name, audio.sample_rate
        blocks = _repeated(Path(file), job.stays) if file else scene.blocks_of(scene.BUOYS[job.config.node])
        self._rate = self.sample_rate or RATE
        self._seconds = (block[at : at + self._rate] for block in blocks for at in range(0, len(block), self._rate))

    def monotonic_s(self) -> float:
        return self._start_s + self._played_s

    def real(self) -> Clock:
        return _SyncedClock()

    def read(self) -> Block | None:
        is_catching_up, speed = self._played_s < self._job.lead_s, self._job.config.audio.speed
        if not (is_catching_up or self._job.stays):
            raise EOFError
        due_s = self._began_s + self._played_s / speed if is_catching_up and speed else 0
        if (early_s := max(due_s, self.monotonic_s() + 1) - time.monotonic()) > 0:
            time.sleep(min(early_s, WAIT_S))
            return None
        if (samples := next(self._seconds, None)) is None:
            raise EOFError
        self._played_s += len(samples) / self._rate
        return Block(samples, self._rate, self.monotonic_s())

    def close(self) -> None:
        """Do nothing, because the audio file is closed when the process ends."""


def _repeated(path: Path, without_end: bool) -> Iterator[Samples]:
    for _ in itertools.count() if without_end else [0]:
        with AudioFile(path) as audio:
            yield from audio.blocks(1)


def _main(job: Job) -> None:
    daemon = Daemon(job.config, playback := _Playback(job), playback)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(daemon, "stopping", True))
    daemon.run()


if __name__ == "__main__":
    try:
        _main(msgspec.json.decode(sys.argv[1], type=Job))
    except UatrError as error:
        sys.exit(f"error: {error}")
