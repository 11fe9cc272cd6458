"""Checks whether a window sounds like the waters where a model learned its types. Elsewhere a type is a guess."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from edge_uatr.core import LogMel
from edge_uatr.core.manifest import Manifest, Waters

WITHHELD = "the model names no types where the waters sound unlike those that it learned. Teach it with `train --from`."
"""Users are given this explanation when ships are labelled `vessel` because the waters are unknown."""


def outline(log_mel: LogMel) -> NDArray[np.float32]:
    """Return a window's outline: its mean spectrum `[bands]` in dB, shifted to a mean of 0 so that gain is removed."""
    means: NDArray[np.float32] = np.einsum("bt->b", log_mel) / log_mel.shape[1]
    means -= means.sum() / len(means)
    return means


def nameable_types(log_mel: LogMel, manifest: Manifest) -> tuple[str, ...]:
    """Return the types that the model may name for this window."""
    if manifest.waters is None:
        return manifest.types
    heard = outline(log_mel)
    return tuple(label for site in manifest.waters if _sounds_like(site, heard) for label in site.types)


def _sounds_like(site: Waters, heard: NDArray[np.float32]) -> bool:
    mean_db, spread_db, weights = _vectors(site)
    difference = heard - mean_db
    by_band = difference / spread_db
    spreads = math.sqrt(by_band @ by_band / len(heard))
    return bool(
        spreads <= site.most_spreads and weights @ difference - site.spread_cost * spreads >= site.least_likeness
    )


@functools.lru_cache(maxsize=256)
def _vectors(site: Waters) -> NDArray[np.float64]:
    return np.array([site.mean_db, site.spread_db, site.weights])
