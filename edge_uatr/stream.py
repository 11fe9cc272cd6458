"""From the pipeline's windows to messages: identity, time, latency and energy."""

import itertools
import secrets
import time
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple, TypedDict

from edge_uatr.core import Samples, messages
from edge_uatr.core.levels import Scale, by_band
from edge_uatr.core.passages import Passage, PassageRules, PassageTracker
from edge_uatr.core.pipeline import Pipeline
from edge_uatr.core.verdict import Window
from edge_uatr.defaults import CPU_POWER_W
from edge_uatr.modelfile import Model

CPU_UTILISATION = 0.9


def energy_uwh(latency_ms: float, cpu_power_w: float = CPU_POWER_W) -> float:
    """The ShuffleFAC paper's estimate, 0.9 * P_cpu * t / 3600 Wh."""
    return CPU_UTILISATION * cpu_power_w * latency_ms / 3.6


class Timed(NamedTuple):
    window: Window
    latency_ms: float


class TimedPipeline:
    """Charges each window with all the work since the one before, however the audio was cut into blocks."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self._owed_s = 0.0

    def push(self, samples: Samples) -> list[Timed]:
        return self._timed(time.perf_counter(), self.pipeline.push(samples))

    def finish(self, *, fill_short: bool = False) -> list[Timed]:
        return self._timed(time.perf_counter(), self.pipeline.finish(fill_short=fill_short))

    def _timed(self, started: float, windows: list[Window]) -> list[Timed]:
        self._owed_s += time.perf_counter() - started
        if not windows:
            return []
        latency_ms, self._owed_s = 1000 * self._owed_s / len(windows), 0.0
        return [Timed(window, latency_ms) for window in windows]


class Stamp(NamedTuple):
    time: datetime | None
    clock_synced: bool | None


class Envelope(TypedDict):
    node: str
    boot: str
    seq: int
    time: datetime | None
    clock_synced: bool | None


class Sender:
    """One boot of one node. Threads may share it."""

    def __init__(self, node: str) -> None:
        self.node, self.boot = node, secrets.token_hex(6)
        self._seq, self._passages = itertools.count(), itertools.count(1)

    def envelope(self, stamp: Stamp) -> Envelope:
        return Envelope(node=self.node, boot=self.boot, seq=next(self._seq), time=stamp[0], clock_synced=stamp[1])

    def passage_id(self) -> str:
        return f"{self.boot}-{next(self._passages)}"


class Narrator:
    """Tells one stream's windows, and the passages that they make, as messages."""

    def __init__(
        self,
        sender: Sender,
        model: Model,
        stamp_at: Callable[[float], Stamp],
        rules: PassageRules,
        scale: Scale,
        cpu_power_w: float = CPU_POWER_W,
        file: str | None = None,
    ) -> None:
        self.tracker = PassageTracker(model.manifest, rules)
        self._sender, self._model, self._stamp_at = sender, model.id, stamp_at
        self._scale, self._cpu_power_w, self._file = scale, cpu_power_w, file
        self._passage_id = ""

    def tell(self, timed: Timed) -> tuple[messages.Window, list[messages.Passage]]:
        window, latency_ms = timed.window, round(timed.latency_ms, 3)
        message = messages.Window(
            **self._sender.envelope(self._stamp_at(window.offset_s)),
            offset_s=round(window.offset_s, 3),
            duration_s=round(window.duration_s, 3),
            label=window.label,
            confidence=round(window.confidence, 4),
            probabilities=_rounded(window.probabilities, 4),
            latency_ms=latency_ms,
            energy_uwh=round(energy_uwh(latency_ms, self._cpu_power_w), 4),
            model=self._model,
            fault=window.fault,
            clipped=window.clipped,
            repeated=window.repeated,
            file=self._file,
        )
        return message, self.passages(self.tracker.push(window))

    def change_model(self, model: Model) -> list[messages.Passage]:
        ended = self.passages(self.tracker.change_model(model.manifest))
        self._model = model.id
        return ended

    def passages(self, reports: list[Passage]) -> list[messages.Passage]:
        return list(map(self._passage, reports))

    def _passage(self, passage: Passage) -> messages.Passage:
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
            model=self._model,
            ending=passage.ending,
            file=self._file,
        )
        if passage.state != "start":
            message.probabilities = _rounded(passage.probabilities, 3)
            message.loudest_offset_s = round(passage.loudest_offset_s, 3)
            message.loudest_time = self._stamp_at(passage.loudest_offset_s).time
            message.several = passage.several
            if passage.powers is not None:
                broadband, *bands = self._scale(passage.powers)
                message.levels = messages.Levels(self._scale.unit, broadband, by_band(bands))
        return message


def _rounded(probabilities: dict[str, float], digits: int) -> dict[str, float]:
    return {label: round(probability, digits) for label, probability in probabilities.items()}
