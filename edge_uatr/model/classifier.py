"""The `Classifier`, through which Python programs classify audio and find passages."""

import logging
import os
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from edge_uatr.common import defaults
from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples
from edge_uatr.core.levels import Response
from edge_uatr.core.manifest import MAX_CHANNELS, MAX_SAMPLE_RATE
from edge_uatr.core.passages.report import Passage
from edge_uatr.core.passages.rules import PassageRules
from edge_uatr.core.passages.site import SiteHistory
from edge_uatr.core.passages.tracker import PassageTracker, passages_in
from edge_uatr.core.passages.tuning import TUNING, Tuning
from edge_uatr.core.pipeline import MAX_OVERLAP, Pipeline
from edge_uatr.core.verdict import Window
from edge_uatr.model import modelfile

log = logging.getLogger(__name__)


class Classifier:
    """A checked model, ready for audio. Threads may share one."""

    def __init__(self, model: modelfile.Model) -> None:
        self.model = model
        self.manifest = model.manifest
        self.labels = model.manifest.labels
        self.window_s = model.manifest.front_end.window_s

    @classmethod
    def load(cls, model: str | os.PathLike[str] = defaults.MODEL) -> Self:
        """Load a shipped model by name, or a model file by path. Raises `UatrError` if it is unusable."""
        return cls(modelfile.load(model))

    def classify(self, samples: ArrayLike, sample_rate: float, *, overlap: float = 0.0) -> list[Window]:
        """Return one result for each whole window of `samples`, which have the shape `[n]` or `[n, channels]`.

        Only the first channel is used. Audio that is shorter than a window, but at least half as long, is repeated to
        fill one. Anything shorter gives no result. `overlap` is the share of each window that the next one repeats.
        """
        audio = _mono(samples)
        return self.pipeline(sample_rate, overlap=overlap).whole(audio)

    def passages(self, samples: ArrayLike, sample_rate: float) -> list[Passage]:
        """Return one result for each ship that passes in `samples`."""
        audio = _mono(samples)
        return passages_in(self.pipeline(sample_rate, metered=True).whole(audio), self.tracker())

    def pipeline(
        self,
        sample_rate: float,
        *,
        overlap: float = 0.0,
        start_s: float = 0.0,
        metered: bool = False,
        response_db: Response = (),
    ) -> Pipeline:
        """Make a pipeline for audio that arrives in blocks."""
        self.check(sample_rate, overlap)
        return Pipeline(self.manifest, self.model.predict, round(sample_rate), overlap, start_s, metered, response_db)

    def tracker(
        self,
        rules: PassageRules | None = None,
        site: SiteHistory | None = None,
        *,
        bridges_holes: bool = False,
        tuning: Tuning = TUNING,
    ) -> PassageTracker:
        """Make a tracker, which finds the passages in a metered pipeline's windows.

        Without a `site`, the tracker starts with no history.
        """
        rules, site = rules or PassageRules(), site or SiteHistory()
        return PassageTracker(self.manifest, self.model.predict, rules, site, bridges_holes, log.debug, tuning)

    def check(self, sample_rate: float, overlap: float = 0.0) -> None:
        """Raise `UatrError` unless the model can take audio at this sample rate, with this overlap."""
        if not sample_rate >= self.manifest.min_sample_rate:
            raise UatrError(
                f"audio at {sample_rate:g} Hz lacks frequencies that the model {self.manifest.name} needs. "
                f"Record at {self.manifest.min_sample_rate} Hz or more."
            )
        if sample_rate > MAX_SAMPLE_RATE:
            raise UatrError(f"{sample_rate:.0f} Hz is over the limit of {MAX_SAMPLE_RATE} Hz. Resample the audio.")
        if not 0 <= overlap <= MAX_OVERLAP:
            raise UatrError(f"the overlap is a share of the window, from 0 to {MAX_OVERLAP}; got {overlap}.")


def _mono(samples: ArrayLike) -> Samples:
    array = np.asarray(samples)
    if array.ndim == 2 and 1 <= array.shape[1] <= MAX_CHANNELS:
        array = array[:, 0]
    if array.ndim != 1 or array.dtype.kind not in "fi":
        raise UatrError(
            f"samples are floats or signed integers of shape [n] or [n, channels], with up to {MAX_CHANNELS} "
            f"channels; got {array.dtype} of shape {list(array.shape)}."
        )
    if array.dtype.kind == "i":
        array = np.divide(array, np.iinfo(array.dtype).max + 1.0, dtype=np.float32)
    return np.ascontiguousarray(array, np.float32)
