"""From a source's blocks to windows, across gaps and changes of model."""

import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_uatr.classifier import Classifier
from edge_uatr.config import Config
from edge_uatr.core import Samples
from edge_uatr.core.messages import AudioHealth
from edge_uatr.errors import UatrError
from edge_uatr.modelfile import Model
from edge_uatr.node import clock
from edge_uatr.node.source import AudioGapError, Block, open_source
from edge_uatr.node.tally import Tally
from edge_uatr.stream import Stamp, Timed, TimedPipeline

NOTHING = np.empty(0, np.float32)

log = logging.getLogger(__name__)


class Heard(NamedTuple):
    windows: list[Timed]
    blocks: Sequence[Samples] = ()
    """What went into the pipeline."""
    restart_s: float | None = None
    """Their offset, if they are the first after a hole."""


class Ear:
    """Offsets run on through gaps. They are tied to the clock anew by every block, so drift cannot build up."""

    def __init__(self, config: Config, model: Model) -> None:
        self.problem: str | None = None
        self.sample_rate: int | None = None
        self.ended = False
        self.tally = Tally()
        self._overlap, self._classifier = config.overlap, Classifier(model)
        self._source = open_source(config.audio)
        if self._source.sample_rate:
            self._classifier.check(self._source.sample_rate)
        self._timed: TimedPipeline | None = None
        self._blocks: list[Samples] = []
        self._carried = NOTHING
        self._restart_s: float | None = None
        self._end_s, self._end_monotonic_s = 0.0, time.monotonic()

    @property
    def offset_s(self) -> float:
        """Now."""
        return self._end_s + (time.monotonic() - self._end_monotonic_s if self.problem else 0)

    def stamp_at(self, offset_s: float) -> Stamp:
        return clock.stamp(self._end_monotonic_s - (self._end_s - offset_s))

    def listen(self) -> Heard:
        """Wait a moment for audio."""
        try:
            block = self._source.read()
        except EOFError:
            self.ended = True
            return self.flush(fill_short=True)
        except AudioGapError as error:
            return self._break_off(str(error))
        if not block:
            return Heard([])
        try:
            timed = self._timed = self._timed or self._begin(block)
        except UatrError as error:
            return self._break_off(str(error))
        self._end_s += len(block.samples) / block.sample_rate
        self._end_monotonic_s = block.end_s
        self._blocks.append(block.samples)
        # Caches go cold between blocks, so it is cheaper to do all of a window's work in one go.
        if len(self._carried) + sum(map(len, self._blocks)) <= timed.pipeline.missing:
            return Heard([])
        return self._push(timed)

    def flush(self, fill_short: bool = False) -> Heard:
        """End the pipeline, so that no window spans what comes next."""
        timed, self._timed = self._timed, None
        if not timed:
            return Heard([])
        heard = self._push(timed)
        return heard._replace(windows=heard.windows + timed.finish(fill_short=fill_short))

    def change_model(self, model: Model) -> None:
        """The new model's first window starts where the old one's next would have."""
        self._classifier = Classifier(model)
        if old := self._timed:
            start_s, samples = old.pipeline.pending()
            try:
                self._timed = self._pipeline(old.pipeline.sample_rate, start_s)
                self._carried = np.concatenate((samples, self._carried))
            except UatrError as error:
                self._timed, self._blocks, self._carried, self.problem = None, [], NOTHING, str(error)

    def health(self) -> AudioHealth:
        until_s = self._timed.pipeline.next_offset_s if self._timed else self.offset_s if self.problem else 0
        return self.tally.report(until_s, self._source.name, self.sample_rate)

    def close(self) -> None:
        self._source.close()

    def _break_off(self, problem: str) -> Heard:
        self.tally.gaps += bool(self._timed)
        if problem != self.problem:
            log.warning("No audio: %s", problem)
        self.problem = problem
        return self.flush()

    def _begin(self, block: Block) -> TimedPipeline:
        began_s = block.end_s - len(block.samples) / block.sample_rate
        start_s = self._end_s + max(0, began_s - self._end_monotonic_s) * bool(self.problem)
        timed = self._pipeline(block.sample_rate, start_s)
        log.info('Hearing "%s" at %d Hz.', self._source.name, block.sample_rate)
        self.problem, self.sample_rate = None, block.sample_rate
        self._end_s = self._restart_s = start_s
        return timed

    def _pipeline(self, sample_rate: int, start_s: float) -> TimedPipeline:
        return TimedPipeline(
            self._classifier.pipeline(sample_rate, overlap=self._overlap, start_s=start_s, metering="always")
        )

    def _push(self, timed: TimedPipeline) -> Heard:
        windows = [window for block in (self._carried, *self._blocks) for window in timed.push(block)]
        heard = Heard(windows, self._blocks, self._restart_s)
        self._restart_s, self._blocks, self._carried = None, [], NOTHING
        return heard
