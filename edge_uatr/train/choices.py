"""Chooses, from the data set, a new model's labels and the lowest sample rate that the model accepts."""

import difflib
import logging
from collections.abc import Sequence
from pathlib import Path

from edge_uatr.common.errors import UatrError
from edge_uatr.core.manifest import BACKGROUND, VESSEL, Manifest
from edge_uatr.data.dataset import Recording, labels_of
from edge_uatr.train.augment.composer import LOWEST_SAMPLE_RATE
from edge_uatr.train.recipes import Recipe

MISSPELLING_SIMILARITY = 0.87
"""A label that is at least this similar to a known one, by `difflib`'s ratio, is taken to be a misspelling."""

log = logging.getLogger(__name__)


def choose_labels(recordings: Sequence[Recording], parent: Manifest | None) -> tuple[str, ...]:
    """Choose the new model's labels. A parent model's types are all kept, and the data's new types follow them."""
    labels = labels_of(recordings)
    if parent and set(labels) - {BACKGROUND}:
        types = dict.fromkeys(label for label in (*parent.types, *labels) if label not in (BACKGROUND, VESSEL))
        labels = (*(types or [VESSEL]), *{BACKGROUND} & {*labels, *parent.labels})
        if added := [label for label in labels if label not in (*parent.labels, BACKGROUND)]:
            log.warning("These are new, and are taught as types of ship: %s.", ", ".join(added))
    if len(labels) < 2:
        found = ", ".join(labels) or "none"
        raise UatrError(f"training needs two labels or more, one of them a ship; the data has: {found}.")
    return labels


def choose_min_sample_rate(recordings: Sequence[Recording], recipe: Recipe) -> int:
    """Choose the lowest sample rate that the model accepts, and refuse any recording below that rate.

    The rate is below the front end's own only if the recipe teaches narrow audio, or if every recording is narrow.
    """
    taught = LOWEST_SAMPLE_RATE if recipe.scene_uses else recipe.front_end.sample_rate
    rate = min(taught, max(recording.sample_rate for recording in recordings))
    if narrow := next((r for r in recordings if r.sample_rate < rate), None):
        raise UatrError(
            f"{narrow.name} is sampled at {narrow.sample_rate} Hz, and this recipe needs {rate}. Remove it."
        )
    return rate


def refuse_misspelled_labels(recordings: Sequence[Recording], parent: Manifest | None, data: Path) -> None:
    """Refuse a label that looks like a misspelling of a known one, which would be taught as a new type of ship.

    A label that only adds to a known one, such as `vessel2`, is allowed unless the known one is `background`.
    """
    known = BACKGROUND, VESSEL, *(parent.labels if parent else ())
    for label in labels_of(recordings):
        near = difflib.get_close_matches(label, known, 1, MISSPELLING_SIMILARITY)
        if near and label not in known and (near[0] == BACKGROUND or not label.startswith(near[0])):
            raise UatrError(f'{data} has the label "{label}". Write "{near[0]}", or give this type a clearer name.')
