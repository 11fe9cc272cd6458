"""Keeping clips as FLAC files within a quota: the loudest moment of each passage, and moments chosen at random."""

import logging
import random
import re
from collections.abc import Callable
from functools import partial

import soundfile

from edge_uatr.audio.clip_tag import ClipTag, as_flac
from edge_uatr.common.files import write_atomically
from edge_uatr.core.messages.builder import Stamp
from edge_uatr.core.passages.report import Passage
from edge_uatr.node.config import Config
from edge_uatr.node.disk_worker import DiskWorker
from edge_uatr.node.sound.clip_sender import ClipSender
from edge_uatr.node.sound.latest_audio import Excerpt, LatestAudio

NEXT_SHIP_AFTER_S = 60.0
"""A louder moment that comes more than this long after the previous one may belong to the next ship."""

log = logging.getLogger(__name__)


class ClipKeeper:
    """Cuts clips from the latest audio, and has the disk worker write and send them."""

    def __init__(
        self,
        config: Config,
        latest: LatestAudio,
        disk: DiskWorker,
        stamp_at: Callable[[float], Stamp],
        sender: ClipSender,
    ) -> None:
        assert config.clips
        self.problem: str | None = None
        """Why the last clip could not be written, or None if it was written."""
        self._config, self._settings, self._stamp_at = config, config.clips, stamp_at
        self._folder, self._sender, self._latest, self._disk = config.state / "clips", sender, latest, disk
        self._held: dict[float, Excerpt] = {}
        """The audio around each moment that may turn out to be a passage's loudest, by that moment's offset."""
        self._next_random_s = self._random_interval_s()

    def follow(self, loudest_s: float | None, label: str) -> None:
        """Hold the audio around the open passage's loudest moment, and keep a random clip if one is due.

        Call this after each block of audio. `label` is the label of the latest window.
        """
        end_s, length_s = self._latest.end_s, self._settings.length_s
        if loudest_s is not None and end_s >= loudest_s + length_s / 2:
            self.hold(loudest_s)
        if end_s >= max(self._next_random_s, self._latest.start_s + length_s):
            self._next_random_s = end_s + self._random_interval_s()
            self._keep(self._latest.last(length_s), label, None)

    def hold(self, loudest_s: float | None) -> None:
        """Hold on to the audio around the offset `loudest_s`, if the latest audio still reaches back that far."""
        if loudest_s is None or loudest_s < self._latest.start_s or loudest_s in self._held:
            return
        # A louder moment that comes much later may turn out to be the next ship's, so the one before is kept too.
        earlier = [each for each in self._held.items() if loudest_s - each[0] > NEXT_SHIP_AFTER_S]
        self._held = dict(earlier[-1:]) | {loudest_s: self._latest.around(loudest_s, self._settings.length_s)}

    def passage_ended(self, passage_id: str, passage: Passage) -> str | None:
        """Keep the clip that is nearest to the passage's loudest moment, and return the clip's name if there is one."""
        self.hold(passage.loudest_offset_s)
        held, end_s = self._held, passage.offset_s + passage.duration_s
        self._held = {moment_s: audio for moment_s, audio in held.items() if moment_s > end_s}
        if not (in_passage := [moment_s for moment_s in held if passage.offset_s <= moment_s <= end_s]):
            return None
        nearest_s = min(in_passage, key=lambda moment_s: abs(moment_s - passage.loudest_offset_s))
        return self._keep(held[nearest_s], passage.label, passage_id)

    def _random_interval_s(self) -> float:
        """Draw the time until the next random clip: at least a clip's length, so that two never overlap."""
        per_day = self._settings.random_per_day
        return self._settings.length_s + random.expovariate(per_day / 86_400) if per_day else float("inf")

    def _keep(self, audio: Excerpt, label: str, passage_id: str | None) -> str | None:
        """Queue a clip to be sent and written. Return its name, or None if it is empty or the disk's queue is full."""
        config, (time, synced) = self._config, self._stamp_at(audio.offset_s)
        assert time
        tag = ClipTag(
            1, config.node, time, bool(synced), label, passage_id, config.hydrophone.full_scale_db, config.position
        )
        ending = re.sub(r"\W", "-", label)[:32] if passage_id else "random"
        name = f"{config.node}_{time:%Y%m%dT%H%M%S}Z_{ending}.flac"
        is_taken = audio.blocks and self._disk.submit(partial(self._write, name, audio, tag), audio.size_bytes)
        return name if is_taken else None

    def _write(self, name: str, audio: Excerpt, tag: ClipTag) -> None:
        """Offer a clip to the sender, and write its file. This runs on the disk worker's thread."""
        samples = audio.samples()
        try:
            if audio.duration_s >= 1:
                self._sender.send(name, samples, audio.sample_rate, tag)
            content = as_flac(samples, audio.sample_rate, "PCM_24", tag)
            self._make_room(len(content))
            write_atomically(self._folder / name, content)
            self.problem = None
        except (OSError, soundfile.LibsndfileError) as error:
            self.problem = f"cannot keep clips in {self._folder}: {getattr(error, 'strerror', error)}."
            log.warning("%s", self.problem)

    def _make_room(self, size: int) -> None:
        """Delete the oldest clips until a new one of `size` bytes fits the quota."""
        room = self._settings.quota_mb * 1e6 - size
        if room < 0:
            raise OSError(0, "one clip is larger than clips.quota_mb")
        self._folder.mkdir(parents=True, exist_ok=True)
        clips = [(path.stat(), path) for path in self._folder.glob("*Z_*.flac")]
        for status, path in sorted(clips, key=lambda clip: (clip[0].st_mtime_ns, clip[1]), reverse=True):
            if (room := room - status.st_size) < 0:
                path.unlink()
