"""From windows to `passage` messages, with each passage's clip and the record that ends it after a crash."""

from collections.abc import Callable

from edge_uatr.core import messages
from edge_uatr.core.manifest import FAULT
from edge_uatr.core.messages.builder import MessageBuilder, Stamp
from edge_uatr.core.passages.report import Passage
from edge_uatr.core.passages.tracker import PassageTracker
from edge_uatr.core.verdict import Window
from edge_uatr.model.modelfile import Model
from edge_uatr.node.capture.audio_stream import Chunk
from edge_uatr.node.config import Config
from edge_uatr.node.link.interface import Link
from edge_uatr.node.passages.site_file import SiteFile

CRASH_END_EVERY_S = 30.0
FIRST_SAVE_S, SAVE_EVERY_S = 360.0, 1800.0


class PassageReporter:
    """Follows passages and sends their messages.

    While one is open, the link holds an `end` for it, which the next start sends if this one crashes.
    """

    def __init__(
        self,
        config: Config,
        model: Model,
        builder: MessageBuilder,
        link: Link,
        stamp_at: Callable[[float], Stamp],
    ) -> None:
        self._builder, self._link = builder, link
        self._site, self._saved_s = SiteFile(config), FIRST_SAVE_S - SAVE_EVERY_S
        self._tracker = PassageTracker(model.manifest, model.predict, config.passages, self._site.history)
        self._label, self._crash_end_s = FAULT, 0.0
        self._clips = None
        if config.clips:
            from edge_uatr.node.passages.clips import ClipKeeper  # Only now, because it loads libsndfile.

            self._clips = ClipKeeper(config, stamp_at)

    @property
    def disk_problem(self) -> str | None:
        return self._clips.problem if self._clips else None

    def push_audio(self, chunk: Chunk) -> None:
        """Call this before pushing the chunk's windows."""
        if not self._clips:
            return
        if chunk.restart:
            self._clips.restart(*chunk.restart, self._tracker.loudest_offset_s)
        for block in chunk.blocks:
            self._clips.push(block, self._tracker.loudest_offset_s, self._label)

    def push(self, window: Window) -> None:
        self._label = window.label
        if window.offset_s - self._saved_s >= SAVE_EVERY_S:
            self._saved_s = window.offset_s
            self._site.save()
        if reports := self._tracker.push(window):
            self._crash_end_s = window.offset_s
            self._send(reports)
        elif window.offset_s - self._crash_end_s >= CRASH_END_EVERY_S:
            self._crash_end_s = window.offset_s
            if crash_end := self._crash_end():
                self._link.send_passage(None, crash_end)

    def hear_nothing_until(self, offset_s: float) -> None:
        self._send(self._tracker.wait_until(offset_s, "gap"))

    def change_model(self, model: Model) -> None:
        self._send(self._tracker.change_model(model.manifest, model.predict))

    def close(self) -> None:
        self._send(self._tracker.finish())
        self._site.save()

    def _send(self, reports: list[Passage]) -> None:
        for report in reports:
            message = self._builder.passage(report)
            if report.state == "end" and self._clips:
                message.clip = self._clips.passage_ended(message.id, report)
            self._link.send_passage(message, None if report.state == "end" else self._crash_end())

    def _crash_end(self) -> messages.Passage | None:
        return next(map(self._builder.passage, self._tracker.report("end", "crash")), None)
