"""Builds messages from the pipeline's windows and passages, adding the sender, the time, the latency and the energy."""

import itertools
import secrets
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple, TypedDict

from msgspec import UNSET

from edge_uatr.common.defaults import CPU_POWER_W
from edge_uatr.core import messages
from edge_uatr.core.levels import SHIPPING_BANDS, Scale, by_band
from edge_uatr.core.messages.condition import StatedPosition
from edge_uatr.core.passages.picture import LOWEST_HZ, STEP_DB, Picture
from edge_uatr.core.passages.report import Passage
from edge_uatr.core.verdict import Window

CPU_UTILISATION = 0.9
"""The ShuffleFAC paper's estimate of energy takes the processor to draw this share of its power."""


def energy_uwh(latency_ms: float, cpu_power_w: float = CPU_POWER_W) -> float:
    """Return the ShuffleFAC paper's estimate of one window's energy, 0.9 * P_cpu * t / 3600 Wh, in microwatt-hours."""
    return CPU_UTILISATION * cpu_power_w * latency_ms / 3.6


class TimedWindow(NamedTuple):
    """A window, and how long the pipeline took to process it."""

    window: Window
    latency_ms: float


class Stamp(NamedTuple):
    """A moment in UTC, and whether the clock that gave it was synchronised. None stands for unknown."""

    time: datetime | None
    clock_synced: bool | None


class Envelope(TypedDict):
    """The fields of `Message`, as keyword arguments."""

    node: str
    boot: str
    seq: int
    time: datetime | None
    clock_synced: bool | None


class Sender:
    """Numbers the messages and passages of one boot of one node. Threads may share it."""

    def __init__(self, node: str) -> None:
        self.node, self.boot = node, secrets.token_hex(6)
        self._seq, self._passages = itertools.count(), itertools.count(1)

    def envelope(self, stamp: Stamp) -> Envelope:
        return Envelope(node=self.node, boot=self.boot, seq=next(self._seq), time=stamp[0], clock_synced=stamp[1])

    def passage_id(self) -> str:
        return f"{self.boot}-{next(self._passages)}"


class MessageBuilder:
    """Makes the `window`, `passage` and `picture` messages of one stream of audio.

    `model` is the model id that the windows and passages carry.
    """

    def __init__(
        self,
        sender: Sender,
        model: str,
        stamp_at: Callable[[float], Stamp],
        scale: Scale,
        cpu_power_w: float = CPU_POWER_W,
        file: str | None = None,
        position: StatedPosition = UNSET,
    ) -> None:
        self.model, self._position = model, position
        self._sender, self._stamp_at = sender, stamp_at
        self._scale, self._cpu_power_w, self._file = scale, cpu_power_w, file
        self._passage_id = ""

    def window(self, timed: TimedWindow) -> messages.Window:
        window, latency_ms = timed.window, round(timed.latency_ms, 3)
        return messages.Window(
            **self._sender.envelope(self._stamp_at(window.offset_s)),
            offset_s=round(window.offset_s, 3),
            duration_s=round(window.duration_s, 3),
            label=window.label,
            confidence=round(window.confidence, 4),
            probabilities=_rounded(window.probabilities, 4),
            latency_ms=latency_ms,
            energy_uwh=round(energy_uwh(latency_ms, self._cpu_power_w), 4),
            model=self.model,
            fault=window.fault,
            clipped=window.clipped,
            repeated=window.repeated,
            file=self._file,
        )

    def passage(self, passage: Passage) -> messages.Passage:
        """Make a passage's message. A `start` gets a new id, which the passage's later messages share."""
        if passage.state == "start":
            self._passage_id = self._sender.passage_id()
        message = messages.Passage(
            **self._sender.envelope(self._stamp_at(passage.offset_s)),
            id=self._passage_id,
            state=passage.state,
            offset_s=round(passage.offset_s, 3),
            duration_s=round(passage.duration_s, 3),
            label=passage.label,
            confidence=round(passage.confidence, 3),
            model=self.model,
            ending=passage.ending,
            no_history=passage.no_history,
            position=self._position,
            file=self._file,
        )
        if passage.state != "start":
            message.probabilities = _rounded(passage.probabilities, 3)
            message.loudest_offset_s = round(passage.loudest_offset_s, 3)
            message.loudest_time = self._stamp_at(passage.loudest_offset_s).time
            message.several = passage.several
            broadband, *bands = self._scale(passage.powers)
            message.levels = messages.Levels(self._scale.unit, broadband, by_band(bands))
            broadband, *bands = self._scale(passage.peak_powers)
            message.peak = messages.Levels(self._scale.unit, broadband, dict(zip(SHIPPING_BANDS, bands, strict=True)))
            message.rise_db = None if passage.rise_db is None else round(passage.rise_db, 1)
            message.near_peak_s = passage.near_peak_s
        return message

    def picture(self, picture: Picture) -> messages.Picture:
        """Make the `picture` message for the passage whose own message was made last."""
        return messages.Picture(
            **self._sender.envelope(self._stamp_at(picture.offset_s)),
            id=self._passage_id,
            step_s=picture.step_s,
            lowest_hz=LOWEST_HZ,
            step_db=STEP_DB,
            rows=picture.rows,
        )


def _rounded(probabilities: dict[str, float], digits: int) -> dict[str, float]:
    return {label: round(probability, digits) for label, probability in probabilities.items()}
