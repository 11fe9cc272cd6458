"""The rules between a network's answer and the label that is published."""

import math
from copy import replace

import numpy as np
import pytest
from support.signals import RATE, audio

from edge_uatr.core.manifest import Calibration, Waters
from edge_uatr.core.passages.report import sum_up
from edge_uatr.core.passages.steps import Step
from edge_uatr.core.passages.tuning import TUNING
from edge_uatr.core.pipeline import Pipeline
from edge_uatr.core.quality import inspect
from edge_uatr.core.verdict import decide, probabilities_of
from edge_uatr.core.waters import nameable_types

THRESHOLDS = Calibration(name_type_above=0.8, name_pooled_type_above=0.6)


@pytest.fixture
def manifest(classifier):
    return replace(classifier.manifest, calibration=THRESHOLDS)


@pytest.mark.parametrize(
    ("tanker", "background", "nameable", "is_pooled", "label"),
    [
        (0.9, 0.0, ["tanker"], False, "tanker"),
        (0.9, 0.0, ["cargo"], False, "vessel"),
        (0.7, 0.0, ["tanker"], False, "vessel"),
        (0.7, 0.0, ["tanker"], True, "tanker"),
        (0.45, 0.55, ["tanker"], False, "background"),
    ],
)
def test_a_type_needs_a_ship_known_waters_and_enough_probability(
    manifest, tanker, background, nameable, is_pooled, label
):
    probabilities = {"tanker": tanker, "cargo": 1 - tanker - background, "background": background}
    assert decide(probabilities, manifest, nameable, is_pooled)[0] == label


def test_the_calibration_moves_the_odds_of_a_ship_and_of_each_type(manifest):
    calibration = Calibration(type_bias={"tanker": math.log(3)}, presence_bias=math.log(2))
    probabilities = probabilities_of([0, 0, 0], replace(manifest, calibration=calibration))
    assert probabilities == pytest.approx({"cargo": 0.2, "tanker": 0.6, "background": 0.2})


@pytest.mark.parametrize(
    ("first_band_db", "ripple_db", "spread_cost", "is_known"),
    [(0, 0.5, 0.1, True), (-2, 0.5, 0.1, False), (0, 3, 0.1, False), (0, 1.5, 1, False)],
)
def test_waters_are_known_only_if_they_are_both_like_the_sites_and_near_them(
    manifest, first_band_db, ripple_db, spread_cost, is_known
):
    zeros, ones, only_the_first = (0.0,) * 128, (1.0,) * 128, (1.0,) + (0.0,) * 127
    site = Waters("a", ("tanker",), zeros, ones, only_the_first, -1, spread_cost, most_spreads=2)
    outline_db = np.r_[first_band_db, 0, np.tile([ripple_db, -ripple_db], 63)].astype(np.float32)
    assert nameable_types(outline_db[:, None], replace(manifest, waters=(site,))) == ("tanker",) * is_known


@pytest.mark.parametrize(
    ("state", "tanker", "known_steps", "label"),
    [("end", 0.7, 10, "tanker"), ("start", 0.7, 10, "vessel"), ("end", 0.99, 4, "vessel")],
)
def test_a_passages_type_needs_mostly_known_waters_and_more_certainty_until_it_ends(
    manifest, state, tanker, known_steps, label
):
    probabilities, powers = {"tanker": tanker, "cargo": 1 - tanker, "background": 0.0}, np.ones(26, np.float32)
    steps = [Step(3 * n, powers, 1.0, probabilities, ("tanker",) * (n < known_steps), None) for n in range(10)]
    assert sum_up(state, None, steps, np.zeros(10), 0.0, 1.0, manifest, TUNING).label == label


def test_a_network_that_gives_no_number_makes_a_fault(manifest):
    (window,) = Pipeline(manifest, lambda _: [0, math.nan, 0], RATE).whole(audio(("tanker", 3)))
    assert (window.label, window.fault) == ("fault", "model")


def test_one_loud_click_is_no_clipping_and_a_stuck_start_is_a_fault():
    samples = audio(("tanker", 3))
    samples[100] = 1
    assert inspect(samples) == (None, False)
    samples[: RATE // 2] = 0.2
    assert inspect(samples)[0] == "stuck"
