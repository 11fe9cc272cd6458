"""Summing up the steps of one passage."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from edge_uatr.core import Floats
from edge_uatr.core.levels import Powers, percentile, stacked
from edge_uatr.core.manifest import VESSEL, Manifest
from edge_uatr.core.passages.picture import Picture
from edge_uatr.core.passages.steps import QUICK_STEPS, SLOW_STEPS, STEP_S, Step
from edge_uatr.core.verdict import decide

State = Literal["start", "ongoing", "end"]
Ending = Literal["quiet", "next", "stayed", "ambient", "fault", "gap", "stop", "model", "crash"]

HALVING_DB = 2.0
"""A step this much quieter has half the say in a passage's type."""
NEAR_PEAK_DB = 6.0
SEVERAL_SIDE_S = 24.0
SEVERAL_CONFIDENCE = 0.75
SEVERAL_DIP_DB = 6.0


class Passage(Struct, frozen=True):
    """A passage as it stands."""

    state: State
    offset_s: float
    duration_s: float
    label: str
    confidence: float
    probabilities: dict[str, float]
    """By ship type, pooled over the windows."""
    loudest_offset_s: float
    several: bool
    """The type changed for good, or the level had two clear peaks."""
    ending: Ending | None
    powers: Powers
    """The mean of `Second.powers`."""
    rise_db: float | None
    """Of its peak above the quiet. None without history."""
    near_peak_s: float
    """How long it was within 6 dB of its peak."""
    no_history: bool
    """The model alone opened it, so it may be the site's own sound."""
    picture: Picture | None = None
    """Once it has ended."""


def sum_up(
    state: State,
    ending: Ending | None,
    steps: Sequence[Step],
    levels_db: Floats,
    quiet_db: float | None,
    sureness: float,
    manifest: Manifest,
) -> Passage:
    """`levels_db` and `quiet_db` are in the passage's own range of bands. `sureness` is the probability of a ship."""
    types = np.array([[step.probabilities.get(label, 0) for label in manifest.types] for step in steps])
    nearness = _nearness(levels_db)
    votes = nearness @ types + 1e-12
    pooled = dict(zip(manifest.types, (votes / votes.sum()).tolist(), strict=True))
    nameable = [t for t in manifest.types if nearness @ [t in step.nameable for step in steps] > nearness.sum() / 2]
    # Until it ends, its loudest part may be yet to come, so its type must be as sure as one window's.
    label, confidence = decide(pooled | {str(manifest.background): 0.0}, manifest, nameable, is_pooled=state == "end")
    smooth_db = _running_median(levels_db, QUICK_STEPS)
    return Passage(
        state,
        steps[0].offset_s,
        steps[-1].offset_s + STEP_S - steps[0].offset_s,
        label,
        sureness if label == VESSEL else confidence,
        pooled,
        steps[int(levels_db.argmax())].offset_s + STEP_S / 2,
        (bool(nameable) and _type_changes(STEP_S * types)) or _has_two_peaks(levels_db),
        ending,
        stacked([step.powers for step in steps]).mean(axis=0),
        None if quiet_db is None else float(smooth_db.max() - quiet_db),
        STEP_S * float(np.count_nonzero(smooth_db >= smooth_db.max() - NEAR_PEAK_DB)),
        quiet_db is None,
    )


def _running_median(levels_db: Floats, count: int) -> Floats:
    padded = np.pad(levels_db, ((count - 1) // 2, count // 2), "edge")
    return percentile(np.lib.stride_tricks.sliding_window_view(padded, count).T, 50)


def _nearness(levels_db: Floats) -> Floats:
    """How much each step says about the type. A faint ship is mostly sea, but no one bang may outvote the rest."""
    return np.asarray(2 ** (np.minimum(0, levels_db - percentile(levels_db, 80)) / HALVING_DB))


def _type_changes(types: Floats) -> bool:
    """Whether some moment has one sure type before it and another after it. It takes seconds `[steps, types]`."""
    before = np.cumsum(types, axis=0)
    sides = np.stack((before, before[-1] - before))
    ship_s = sides.sum(axis=2)
    sure = (ship_s >= 0.9 * SEVERAL_SIDE_S) & (sides.max(axis=2) >= SEVERAL_CONFIDENCE * ship_s)
    return bool((sure.all(axis=0) & (sides[0].argmax(axis=1) != sides[1].argmax(axis=1))).any())


def _has_two_peaks(levels_db: Floats) -> bool:
    smooth = _running_median(levels_db, max(SLOW_STEPS, len(levels_db) // 20))
    walls = np.minimum(np.maximum.accumulate(smooth), np.maximum.accumulate(smooth[::-1])[::-1])
    return bool((walls - smooth).max() >= SEVERAL_DIP_DB)
