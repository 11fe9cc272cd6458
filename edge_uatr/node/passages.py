"""Turning windows into `passage` messages, with each passage's clip and picture."""

from edge_uatr.core import messages
from edge_uatr.core.manifest import FAULT
from edge_uatr.core.messages.builder import MessageBuilder
from edge_uatr.core.passages.report import Passage
from edge_uatr.core.passages.tracker import PassageTracker
from edge_uatr.core.verdict import Window
from edge_uatr.model.modelfile import Model
from edge_uatr.node.capture.audio_stream import Chunk
from edge_uatr.node.link.interface import Link
from edge_uatr.node.sound.keeper import SoundKeeper

CRASH_END_EVERY_S = 30.0
"""The `end` message that is held in case of a crash is brought up to date this often."""


class PassageReporter:
    """Follows passages and sends their messages.

    While a passage is open, the link holds an `end` message for it. If the node crashes, the next run sends that
    message.
    """

    def __init__(self, tracker: PassageTracker, builder: MessageBuilder, link: Link, sound: SoundKeeper) -> None:
        self._tracker, self._builder, self._link, self._sound = tracker, builder, link, sound
        self._label, self._crash_end_s = FAULT, 0.0

    @property
    def has_a_ship(self) -> bool:
        return self._tracker.has_a_ship

    def push_audio(self, chunk: Chunk) -> None:
        """Pass a chunk's audio to the sound keeper. Call this before pushing the chunk's windows."""
        self._sound.push(chunk, self._tracker.loudest_offset_s, self._label)

    def push(self, window: Window) -> None:
        self._label = window.label
        if reports := self._tracker.push(window):
            self._crash_end_s = window.offset_s
            self._send(reports)
        elif window.offset_s - self._crash_end_s >= CRASH_END_EVERY_S:
            self._crash_end_s = window.offset_s
            if crash_end := self._crash_end():
                self._link.send_numbered("passage", None, crash_end)
        self._sound.trial_audio.follow(self._tracker.loudest_offset_s)

    def hear_nothing_until(self, offset_s: float) -> None:
        """Tell the tracker that there has been no audio up to this offset, which may end the open passage."""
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
            message.clip = self._sound.passage_ended(message.id, report)
            self._link.send_numbered("passage", message, None)
            if report.picture and message.is_a_ships_end:
                self._link.send(self._builder.picture(report.picture))

    def _crash_end(self) -> messages.Passage | None:
        """Return the message that would end the open passage if the node crashed now, or None if no passage is open."""
        return next(map(self._builder.passage, self._tracker.report("end", "crash")), None)
