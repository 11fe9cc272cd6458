"""Undoing a new site's colour before fine-tuning.

Another hydrophone and sea floor are mostly one fixed filter. A few ships are enough to measure it, and far
too few to learn the types again through it.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import replace
from typing import NamedTuple

import numpy as np

from edge_uatr.core import LogMel, Samples
from edge_uatr.core.frontend import front_end
from edge_uatr.core.manifest import FrontEndSettings
from edge_uatr.core.verdict import probabilities_of
from edge_uatr.data.dataset import Recording
from edge_uatr.model.modelfile import Model

STRENGTHS = (0.0, 0.5, 1.0)
LEAST_RECORDINGS = 5
MOST_DB = 40
TRUSTED_ABOVE = 0.6

Excerpts = Callable[[Recording], list[Samples]]
"""A few windows of a recording."""


class Equalised(NamedTuple):
    """A parent model, adapted to a new site's colour."""

    parent: Model
    """With the equaliser in its front end."""
    trusted: bool
    """It names most of the site's labelled ships right, so its opinion of made-up ones is worth keeping."""


def ship_spectrum_db(ships: Iterable[list[Samples]], settings: FrontEndSettings) -> list[float]:
    """The mean input of the network by band, from some windows of each ship. Each ship counts once."""
    means = [np.mean(_log_mels(windows, settings), axis=(0, 2), dtype=float) for windows in ships]
    return [round(level, 1) for level in np.mean(means, axis=0).tolist()] if means else []


def equalise(parent: Model, ships: Sequence[Recording], excerpts: Excerpts) -> Equalised:
    """Bring the site's mean ship towards the parent's, as far as that helps the parent to name these ships."""
    manifest, home = parent.manifest, parent.manifest.provenance.ship_spectrum_db
    ships = [ship for ship in ships if ship.label in manifest.types]
    if not home or len(ships) < LEAST_RECORDINGS:
        return Equalised(parent, trusted=False)
    windows = [excerpts(ship) for ship in ships]
    difference = np.subtract(home, ship_spectrum_db(windows, manifest.front_end)).clip(-MOST_DB, MOST_DB)

    def trial(strength: float) -> tuple[float, FrontEndSettings]:
        gains = np.round(np.add(manifest.front_end.equaliser_db or 0.0, strength * difference), 1)
        settings = replace(manifest.front_end, equaliser_db=tuple(gains.tolist()))
        right = [
            np.mean([probabilities_of(parent.predict(x), manifest)[ship.label] for x in _log_mels(own, settings)])
            for ship, own in zip(ships, windows, strict=True)
        ]
        return float(np.mean(right)), settings

    right, best = max(map(trial, STRENGTHS), key=lambda result: result[0])
    return Equalised(replace(parent, manifest=replace(manifest, front_end=best)), right >= TRUSTED_ABOVE)


def _log_mels(windows: list[Samples], settings: FrontEndSettings) -> list[LogMel]:
    return [front_end(settings)(window) for window in windows]
