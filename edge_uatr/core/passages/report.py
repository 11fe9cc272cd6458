"""Sums up the steps of one passage into a report."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from edge_uatr.core import Floats
from edge_uatr.core.levels import SHIPPING_POWERS, Powers, percentile, stacked
from edge_uatr.core.manifest import VESSEL, Manifest
from edge_uatr.core.passages.picture import Picture
from edge_uatr.core.passages.steps import STEP_S, Step
from edge_uatr.core.passages.tuning import Tuning
from edge_uatr.core.verdict import decide

State = Literal["start", "ongoing", "end"]
Ending = Literal["quiet", "next", "stayed", "ambient", "fault", "gap", "stop", "model", "crash"]

LOUDEST_STEPS = 30 // STEP_S
"""A passage's peak levels are means over its loudest 30 s, which are this many steps."""
PEAK_MEDIAN_STEPS = 3
"""A passage's peak is taken from a running median over this many steps, so that one bang cannot be the peak."""


class Passage(Struct, frozen=True):
    """A report of one passage, made at its start, while it goes on, or at its end."""

    state: State
    offset_s: float
    duration_s: float
    label: str
    confidence: float
    probabilities: dict[str, float]
    """The probability of each ship type, pooled over the passage's windows."""
    loudest_offset_s: float
    several: bool
    """Whether the passage may be several ships, because the model was sure of one type and then of another."""
    ending: Ending | None
    powers: Powers
    """The mean of `Second.powers` over the whole passage."""
    peak_powers: Powers
    """The mean broadband, 63 Hz and 125 Hz powers of the loudest 30 s, which do not depend on the passage's length."""
    rise_db: float | None
    """How far the passage's peak rose above the site's quiet, or None if the site had no history."""
    near_peak_s: float
    """How long the level was within 6 dB of its peak."""
    no_history: bool
    """Whether the passage started on the model's answer alone, in which case the sound may be the site's own."""
    picture: Picture | None = None
    """Only a passage that has ended has a picture."""


def sum_up(
    state: State,
    ending: Ending | None,
    steps: Sequence[Step],
    levels_db: Floats,
    quiet_db: float | None,
    sureness: float,
    manifest: Manifest,
    tuning: Tuning,
) -> Passage:
    """Make the report of a passage from its steps.

    `levels_db` and `quiet_db` are measured in the passage's own range of bands. `sureness` is the probability of a
    ship.
    """
    types = np.array([[step.probabilities.get(label, 0) for label in manifest.types] for step in steps])
    weights = _vote_weights(levels_db, tuning)
    votes = weights @ types + 1e-12
    pooled = dict(zip(manifest.types, (votes / votes.sum()).tolist(), strict=True))
    nameable = [t for t in manifest.types if weights @ [t in step.nameable for step in steps] > weights.sum() / 2]
    # Until a passage ends, its loudest part may be yet to come. So its type must pass the threshold of a single window.
    label, confidence = decide(pooled | {str(manifest.background): 0.0}, manifest, nameable, is_pooled=state == "end")
    smooth_db = _running_median(levels_db, PEAK_MEDIAN_STEPS)
    powers = stacked([step.powers for step in steps])
    return Passage(
        state,
        steps[0].offset_s,
        steps[-1].offset_s + STEP_S - steps[0].offset_s,
        label,
        sureness if label == VESSEL else confidence,
        pooled,
        steps[int(levels_db.argmax())].offset_s + STEP_S / 2,
        bool(nameable) and _type_changes(types, tuning),
        ending,
        powers.mean(axis=0),
        _loudest_mean(powers[:, SHIPPING_POWERS]),
        None if quiet_db is None else float(smooth_db.max() - quiet_db),
        STEP_S * float(np.count_nonzero(smooth_db >= smooth_db.max() - tuning.near_peak_db)),
        quiet_db is None,
    )


def _loudest_mean(powers: Powers) -> Powers:
    """Return the mean powers of the `LOUDEST_STEPS` consecutive rows that have the most broadband power."""
    means: Powers = np.lib.stride_tricks.sliding_window_view(powers, min(LOUDEST_STEPS, len(powers)), 0).mean(axis=2)
    return np.asarray(means[means[:, 0].argmax()])


def _running_median(levels_db: Floats, count: int) -> Floats:
    padded = np.pad(levels_db, ((count - 1) // 2, count // 2), "edge")
    return percentile(np.lib.stride_tricks.sliding_window_view(padded, count).T, 50)


def _vote_weights(levels_db: Floats, tuning: Tuning) -> Floats:
    """Return the weight of each step's vote on the type.

    A quieter step weighs less, because a faint ship is mostly sea. The loudest fifth of the steps weigh alike, so that
    one bang cannot outvote the rest.
    """
    return np.asarray(2 ** (np.minimum(0, levels_db - percentile(levels_db, 80)) / tuning.halving_db))


def _type_changes(types: Floats, tuning: Tuning) -> bool:
    """Whether the probabilities `[steps, types]` are sure of one type before some moment and of another after it."""
    before = np.cumsum(types, axis=0)
    sides = np.stack((before, before[-1] - before))
    ship_steps = sides.sum(axis=2)
    sure = (ship_steps >= tuning.several_steps) & (sides.max(axis=2) >= tuning.several_confidence * ship_steps)
    return bool((sure.all(axis=0) & (sides[0].argmax(axis=1) != sides[1].argmax(axis=1))).any())
