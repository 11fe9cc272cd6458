"""Evidence: the loudest moment of each passage, and moments at random, as FLAC within a quota."""

import logging
import random
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import soundfile

from edge_uatr.audio.clip_tag import ClipTag, as_flac
from edge_uatr.common.files import write_atomically
from edge_uatr.core import Samples
from edge_uatr.core.messages.builder import Stamp
from edge_uatr.core.passages.report import Passage
from edge_uatr.core.ring import Ring
from edge_uatr.node.config import Config
from edge_uatr.node.passages.clip_sender import ClipSender

LOOK_BACK_S = 30.0
"""How long after its loudest moment a passage may be recognised, and still have a clip."""
NEXT_SHIP_AFTER_S = 60.0

log = logging.getLogger(__name__)


class _Cut(NamedTuple):
    centre_s: float
    offset_s: float
    samples: Samples
    sample_rate: int


class ClipKeeper:
    """Holds the latest audio, and writes clips of it."""

    def __init__(self, config: Config, stamp_at: Callable[[float], Stamp], sender: ClipSender) -> None:
        assert config.clips
        self.problem: str | None = None
        self._config, self._settings, self._stamp_at = config, config.clips, stamp_at
        self._folder, self._sender = config.state / "clips", sender
        self._ring, self._rate, self._start_s = Ring(1), 1, 0.0
        self._held: list[_Cut] = []
        self._random_s = self._wait_s()

    def restart(self, offset_s: float, sample_rate: int, loudest_s: float | None) -> None:
        """Begin after a hole in the audio."""
        self._hold(loudest_s)
        self._ring = Ring(round((self._settings.length_s + LOOK_BACK_S) * sample_rate))
        self._rate, self._start_s = sample_rate, offset_s

    def push(self, samples: Samples, loudest_s: float | None, label: str) -> None:
        """Take the audio that has just been classified, with the open passage's loudest moment and the latest label."""
        self._ring.write(samples)
        end_s, length_s = self._start_s + self._ring.end / self._rate, self._settings.length_s
        if loudest_s is not None and end_s >= loudest_s + length_s / 2:
            self._hold(loudest_s)
        if end_s >= max(self._random_s, self._start_s + length_s):
            self._random_s = end_s + self._wait_s()
            self._write(self._cut(end_s - length_s / 2), label, None)

    def passage_ended(self, passage_id: str, passage: Passage) -> str | None:
        """Keep the clip that is nearest to the passage's loudest moment, and return its name."""
        self._hold(passage.loudest_offset_s)
        own = [cut for cut in self._held if 0 <= cut.centre_s - passage.offset_s <= passage.duration_s]
        self._held = [cut for cut in self._held if cut.centre_s > passage.offset_s + passage.duration_s]
        cut = min(own, key=lambda cut: abs(cut.centre_s - passage.loudest_offset_s), default=None)
        return self._write(cut, passage.label, passage_id) if cut else None

    def _wait_s(self) -> float:
        per_day = self._settings.random_per_day
        return self._settings.length_s + random.expovariate(per_day / 86_400) if per_day else float("inf")

    def _hold(self, loudest_s: float | None) -> None:
        """Cut the audio around this moment, if it is still in the ring."""
        oldest_s = self._start_s + max(0, self._ring.end - self._ring.capacity) / self._rate
        if loudest_s is None or loudest_s < oldest_s or any(cut.centre_s == loudest_s for cut in self._held):
            return
        # A louder moment that comes much later may turn out to be the next ship's, so the one before is kept too.
        earlier = [cut for cut in self._held if loudest_s - cut.centre_s > NEXT_SHIP_AFTER_S]
        self._held = [*earlier[-1:], self._cut(loudest_s)]

    def _cut(self, centre_s: float) -> _Cut:
        ring, length = self._ring, round(self._settings.length_s * self._rate)
        start = min(round((centre_s - self._start_s) * self._rate) - length // 2, ring.end - length)
        start = max(start, ring.end - ring.capacity, 0)
        samples = np.nan_to_num(ring.read(start, min(start + length, ring.end))).clip(-1, 1)
        return _Cut(centre_s, self._start_s + start / self._rate, samples, self._rate)

    def _write(self, cut: _Cut, label: str, passage_id: str | None) -> str | None:
        config, (time, synced) = self._config, self._stamp_at(cut.offset_s)
        assert time
        tag = ClipTag(
            1, config.node, time, bool(synced), label, passage_id, config.hydrophone.full_scale_db, config.position
        )
        ending = re.sub(r"\W", "-", label)[:32] if passage_id else "random"
        name = f"{config.node}_{time:%Y%m%dT%H%M%S}Z_{ending}.flac"
        try:
            if len(cut.samples) >= cut.sample_rate:
                self._sender.send(name, cut.samples, cut.sample_rate, tag)
            content = as_flac(cut.samples, cut.sample_rate, "PCM_24", tag)
            self._make_room(len(content))
            write_atomically(self._folder / name, content)
        except (OSError, soundfile.LibsndfileError) as error:
            self.problem = f"cannot keep clips in {self._folder}: {getattr(error, 'strerror', error)}."
            log.warning("%s", self.problem)
            return None
        self.problem = None
        return name

    def _make_room(self, size: int) -> None:
        room = self._settings.quota_mb * 1e6 - size
        if room < 0:
            raise OSError(0, "one clip is larger than clips.quota_mb")
        self._folder.mkdir(parents=True, exist_ok=True)
        clips = [(path.stat(), path) for path in self._folder.glob("*Z_*.flac")]
        for status, path in sorted(clips, key=lambda clip: (clip[0].st_mtime_ns, clip[1]), reverse=True):
            if (room := room - status.st_size) < 0:
                path.unlink()
