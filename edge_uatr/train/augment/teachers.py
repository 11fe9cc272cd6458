"""Teachers are existing models that label ships with types, for a new network to learn from."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import scipy.special
import soxr
from numpy.typing import NDArray

from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples
from edge_uatr.core.frontend import front_end
from edge_uatr.core.manifest import FrontEndSettings, label_name
from edge_uatr.model.modelfile import Model


class Teachers:
    """A group of models, each of which hears audio through its own front end.

    Every model must know all the `types`, unless `may_lack` is set.
    """

    def __init__(self, models: Sequence[Model], types: Sequence[str], may_lack: bool = False) -> None:
        self.models = models
        self._by_front_end: dict[FrontEndSettings, list[tuple[Model, list[int | None]]]] = defaultdict(list)
        for model in models:
            known = [label_name(label) for label in model.manifest.labels]
            if not may_lack and (missing := [label for label in types if label not in known]):
                raise UatrError(
                    f"the teacher {model.id} does not know {', '.join(missing)}; it knows {', '.join(known)}. "
                    "Leave it out, or give the data the same labels."
                )
            columns = [known.index(label) if label in known else None for label in types]
            self._by_front_end[model.manifest.front_end].append((model, columns))

    def __bool__(self) -> bool:
        return bool(self.models)

    def opinion(self, samples: Samples, sample_rate: int) -> NDArray[np.float64]:
        """Return the teachers' mean probabilities `[types]` for a clip of any length."""
        votes = []
        for settings, members in self._by_front_end.items():
            same_rate = settings.sample_rate == sample_rate
            audio = samples if same_rate else soxr.resample(samples, sample_rate, settings.sample_rate)
            windows = np.resize(audio, (max(1, len(audio) // settings.window_samples), settings.window_samples))
            spectrograms = [front_end(settings)(window) for window in windows]
            for model, columns in members:
                calibration, labels = model.manifest.calibration, model.manifest.labels
                rows = map(model.network.logits, spectrograms)
                logits = [
                    [-np.inf if i is None else calibration.type_logit(labels[i], row[i]) for i in columns]
                    for row in rows
                ]
                votes.append(scipy.special.softmax(logits, axis=1).mean(axis=0))
        return np.asarray(np.mean(votes, axis=0))
