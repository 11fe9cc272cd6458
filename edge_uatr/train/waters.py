"""Fits a model's known waters, which tell whether a window sounds like a site where the model learned its types."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from edge_uatr.core import Floats
from edge_uatr.core.manifest import MAX_WATERS, VESSEL, FrontEndSettings, Waters
from edge_uatr.data.dataset import Recording
from edge_uatr.train.augment.sensors import sensors
from edge_uatr.train.augment.spectral import Random

OUTLINES_PER_SITE = 3000
"""About this many outlines of a site's ships are drawn to fit that site."""
REAL_STRANGERS_SHARE = 0.35
"""For each outline of the site's own, this many are drawn from the recordings of other sites, if there are any."""
NOISE_DB2 = 0.1
"""This is added to each band's variance, so that no weight rests on a difference that is too fine to last."""
LEAST_LIKENESS, SPREAD_COST = -0.82, 0.25
"""Every site gets these as its `Waters.least_likeness` and `Waters.spread_cost`, which say how like it a window must
be.
"""
MOST_SPREADS = 2.2
"""A window that lies further than this many spreads from a site's mean ship does not count as that site's."""
LEAST_SPREAD_DB = 2.0
"""No band's spread is taken to be less than this, however alike the site's ships are."""

Outlines = Callable[[Recording], Floats]
"""A function that gives the outlines `[windows, bands]` of some windows of a recording.

An outline is a window's mean spectrum, without its gain.
"""


def fit_waters(
    training: Sequence[Recording], types: Sequence[str], outlines: Outlines, settings: FrontEndSettings
) -> tuple[Waters, ...]:
    """Fit one `Waters` for each site that has typed ships, with all the types heard there. Only real recordings count.

    A site's sea floor and hydrophone mark its ships at fixed frequencies. The distance between two outlines does not
    find those marks among all that differs from ship to ship. So a linear discriminant tells the site's ships from
    strangers: the same ships shifted in frequency or heard through other sensors, and whatever was recorded at other
    sites.
    """
    by_site = defaultdict(list)
    for recording in training:
        if recording.label in types and recording.label != VESSEL:
            by_site[recording.site].append(recording)
    rng, fitted = np.random.default_rng(0), []
    for site in sorted(by_site, key=lambda site: (-len(by_site[site]), site))[:MAX_WATERS]:
        own = _sample(by_site[site], OUTLINES_PER_SITE, outlines, rng)
        strangers = _as_if_from_elsewhere(own, settings, rng)
        if elsewhere := [r for r in training if site and r.site not in ("", site)]:
            strangers = np.r_[
                strangers, _sample(elsewhere, round(REAL_STRANGERS_SHARE * OUTLINES_PER_SITE), outlines, rng)
            ]
        covariance = (np.cov(own.T) + np.cov(strangers.T)) / 2 + NOISE_DB2 * np.eye(settings.n_mels)
        difference = own.mean(axis=0) - strangers.mean(axis=0)
        weights = np.linalg.solve(covariance, difference)
        fitted.append(
            Waters(
                site,
                tuple(label for label in types if any(r.label == label for r in by_site[site])),
                tuple(own.mean(axis=0).round(2).tolist()),
                tuple(np.maximum(own.std(axis=0), LEAST_SPREAD_DB).round(1).tolist()),
                tuple((weights / (weights @ difference)).round(5).tolist()),
                LEAST_LIKENESS,
                SPREAD_COST,
                MOST_SPREADS,
            )
        )
    return tuple(fitted)


def _sample(recordings: Sequence[Recording], count: int, outlines: Outlines, rng: Random) -> Floats:
    """Draw about `count` outlines, the same number from each recording."""
    chosen = [recordings[index] for index in rng.permutation(len(recordings))[:count]]
    return np.concatenate([rng.choice(outlines(recording), count // len(chosen)) for recording in chosen])


def _as_if_from_elsewhere(outlines: Floats, settings: FrontEndSettings, rng: Random) -> Floats:
    """Make the outlines sound like another site's: shift all in frequency, and pass half through other sensors."""
    bands, count = np.arange(settings.n_mels), len(outlines)
    stretches, origins = np.exp(rng.choice([-1, 1], count) * rng.uniform(0.05, 0.25, count)), rng.uniform(1, 31, count)
    shifted = np.array(
        [np.interp((bands + o) * s - o, bands, each) for each, s, o in zip(outlines, stretches, origins, strict=True)]
    )
    shifted[::2] += sensors(settings).wild(len(shifted[::2]), rng)
    return np.asarray(shifted - shifted.mean(axis=1, keepdims=True))
