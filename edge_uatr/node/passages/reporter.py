"""From windows to `passage` messages, with each passage's evidence and the record that ends it after a crash."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from edge_uatr.core import messages
from edge_uatr.core.manifest import FAULT
from edge_uatr.core.messages.builder import MessageBuilder, Sender, Stamp
from edge_uatr.core.passages.report import Passage
from edge_uatr.core.passages.tracker import PassageTracker
from edge_uatr.core.verdict import Window
from edge_uatr.model.modelfile import Model
from edge_uatr.node.capture.audio_stream import Chunk
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.link.interface import Link
from edge_uatr.node.models.recent_audio import RecentAudio

if TYPE_CHECKING:
    from edge_uatr.node.passages.clips import ClipKeeper

CRASH_END_EVERY_S = 30.0


def clip_keeper(
    config: Config, sender: Sender, link: Link, clock: Clock, stamp_at: Callable[[float], Stamp]
) -> ClipKeeper | None:
    if not config.clips:
        return None
    # Only now, because they load libsndfile.
    from edge_uatr.node.passages.clip_sender import ClipSender
    from edge_uatr.node.passages.clips import ClipKeeper

    return ClipKeeper(config, stamp_at, ClipSender(config, sender, link, clock))


class PassageReporter:
    """Follows passages and sends their messages.

    While one is open, the link holds an `end` for it, which the next start sends if this one crashes.
    """

    def __init__(
        self,
        tracker: PassageTracker,
        builder: MessageBuilder,
        link: Link,
        recent: RecentAudio,
        clips: ClipKeeper | None,
    ) -> None:
        self._tracker, self._builder, self._link, self._recent, self._clips = tracker, builder, link, recent, clips
        self._label, self._crash_end_s = FAULT, 0.0

    @property
    def disk_problem(self) -> str | None:
        return self._clips.problem if self._clips else None

    @property
    def has_a_ship(self) -> bool:
        return self._tracker.has_a_ship

    def push_audio(self, chunk: Chunk) -> None:
        """Call this before pushing the chunk's windows."""
        if chunk.restart:
            self._recent.restart(chunk.restart[1])
            if self._clips:
                self._clips.restart(*chunk.restart, self._tracker.loudest_offset_s)
        for block in chunk.blocks:
            self._recent.push(block)
            if self._clips:
                self._clips.push(block, self._tracker.loudest_offset_s, self._label)

    def push(self, window: Window) -> None:
        self._label = window.label
        if reports := self._tracker.push(window):
            self._crash_end_s = window.offset_s
            self._send(reports)
        elif window.offset_s - self._crash_end_s >= CRASH_END_EVERY_S:
            self._crash_end_s = window.offset_s
            if crash_end := self._crash_end():
                self._link.send_numbered("passage", None, crash_end)
        self._recent.follow(self._tracker.loudest_offset_s)

    def hear_nothing_until(self, offset_s: float) -> None:
        self._send(self._tracker.wait_until(offset_s, "gap"))

    def change_model(self, model: Model) -> None:
        self._send(self._tracker.change_model(model.manifest, model.predict))

    def close(self) -> None:
        self._send(self._tracker.finish())

    def _send(self, reports: list[Passage]) -> None:
        for report in reports:
            message = self._builder.passage(report)
            if report.state != "end":
                self._link.send_numbered("passage", message, self._crash_end())
                continue
            if self._clips:
                message.clip = self._clips.passage_ended(message.id, report)
            self._link.send_numbered("passage", message, None)
            if report.picture and message.is_a_ships_end:
                self._link.send(self._builder.picture(report.picture))
            self._recent.passage_ended(report)

    def _crash_end(self) -> messages.Passage | None:
        return next(map(self._builder.passage, self._tracker.report("end", "crash")), None)
