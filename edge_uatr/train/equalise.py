"""Undoes a new site's frequency response before fine-tuning.

Another hydrophone and sea floor act mostly as one fixed filter. A few ships are enough to measure that filter, but far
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
"""The equaliser is tried at each of these shares of the measured difference, and the best is kept."""
LEAST_RECORDINGS = 5
"""With fewer labelled ships than this, no equaliser is fitted."""
MOST_DB = 40
"""The measured difference in any band is limited to this."""
TRUSTED_ABOVE = 0.6
"""The parent is trusted if it gives the ships' true types at least this mean probability."""

Excerpts = Callable[[Recording], list[Samples]]
"""A function that gives a few windows of a recording."""


class Equalised(NamedTuple):
    """A parent model, adapted to a new site's frequency response."""

    parent: Model
    """The parent model, with the equaliser in its front end if one was fitted."""
    trusted: bool
    """Whether the parent names the site's labelled ships well enough to be asked to label made-up ships too."""


def ship_spectrum_db(ships: Iterable[list[Samples]], settings: FrontEndSettings) -> list[float]:
    """Return the network's mean input by band, from some windows of each ship. Each ship counts once."""
    means = [np.mean(_log_mels(windows, settings), axis=(0, 2), dtype=float) for windows in ships]
    return [round(level, 1) for level in np.mean(means, axis=0).tolist()] if means else []


def equalise(parent: Model, ships: Sequence[Recording], excerpts: Excerpts) -> Equalised:
    """Fit an equaliser that moves the site's mean ship spectrum towards that of the parent's training ships.

    The equaliser goes only as far as helps the parent to name the site's ships.
    """
    manifest, parents_spectrum_db = parent.manifest, parent.manifest.provenance.ship_spectrum_db
    ships = [ship for ship in ships if ship.label in manifest.types]
    if not parents_spectrum_db or len(ships) < LEAST_RECORDINGS:
        return Equalised(parent, trusted=False)
    windows = [excerpts(ship) for ship in ships]
    difference = np.subtract(parents_spectrum_db, ship_spectrum_db(windows, manifest.front_end)).clip(-MOST_DB, MOST_DB)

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
