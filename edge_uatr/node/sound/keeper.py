"""Handing a node's audio to everything that keeps some of it: the recording, the clips and the trial audio."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from edge_uatr.core.messages.builder import Sender, Stamp
from edge_uatr.core.passages.report import Passage
from edge_uatr.node.capture.audio_stream import Chunk
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.disk_worker import DiskWorker
from edge_uatr.node.link.interface import Link
from edge_uatr.node.sound import trial_audio
from edge_uatr.node.sound.latest_audio import Excerpt, LatestAudio

if TYPE_CHECKING:
    from edge_uatr.node.sound.clips import ClipKeeper
    from edge_uatr.node.sound.fetcher import Fetcher
    from edge_uatr.node.sound.recording import Recording

LOOK_BACK_S = 30.0
"""A passage that is recognised up to this long after its loudest moment still gets a clip of that moment."""


class SoundKeeper:
    """Holds the latest audio, and passes it on to the recording, the clips and the audio for model trials.

    All the methods are for the main thread, and they leave the writing to the disk worker.
    """

    def __init__(
        self,
        config: Config,
        sender: Sender,
        link: Link,
        disk: DiskWorker,
        clock: Clock,
        stamp_at: Callable[[float], Stamp],
    ) -> None:
        self._disk, self._stamp_at = disk, stamp_at
        self._latest = LatestAudio(config.clips.length_s + LOOK_BACK_S if config.clips else trial_audio.LENGTH_S)
        self._sample_rate = 0
        self.trial_audio = trial_audio.TrialAudio(config.state, self._latest, disk)
        self.fetcher: Fetcher | None = None
        """The fetcher carries out `fetch` commands. A node that keeps no recording has no fetcher."""
        self._clips: ClipKeeper | None = None
        self._recording: Recording | None = None
        # These modules are imported late, so that a node without clips or a recording never loads libsndfile.
        if config.clips:
            from edge_uatr.node.sound import clip_sender, clips

            to_shore = clip_sender.ClipSender(config, sender, link, clock)
            self._clips = clips.ClipKeeper(config, self._latest, disk, stamp_at, to_shore)
        if config.recording:
            from edge_uatr.node.sound import fetcher, recording

            self._recording = recording.Recording(config, disk, clock)
            self.fetcher = fetcher.Fetcher(self._recording.files, sender, link, clock)

    @property
    def disk_problem(self) -> str | None:
        """Why the recording or the clips cannot be written, if there is such a problem."""
        return next((part.problem for part in (self._recording, self._clips) if part and part.problem), None)

    def push(self, chunk: Chunk, loudest_s: float | None, label: str) -> None:
        """Take new audio. Call this before the passage tracker sees the chunk's windows.

        `loudest_s` is the offset of the open passage's loudest moment, and `label` is the label of the latest window.
        """
        if chunk.restart:
            if self._clips:
                self._clips.hold(loudest_s)
            self._latest.restart(*chunk.restart)
            self._sample_rate = chunk.restart[1]
        if self._recording and chunk.blocks:
            start_s = self._latest.end_s
            self._recording.push(Excerpt(start_s, self._sample_rate, list(chunk.blocks)), self._stamp_at(start_s))
        for block in chunk.blocks:
            self._latest.push(block)
            if self._clips:
                self._clips.follow(loudest_s, label)

    def passage_ended(self, passage_id: str, passage: Passage) -> str | None:
        """Keep the audio of a passage that has ended. Return the name of the passage's clip, if it gets one."""
        self.trial_audio.passage_ended(passage)
        return self._clips.passage_ended(passage_id, passage) if self._clips else None

    def end_file(self) -> None:
        """Complete the recording's file, because the audio has broken off or the node is stopping."""
        if self._recording:
            self._disk.submit(self._recording.end_file)
