"""The rule that says when a type is proven."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from edge_uatr.core.proof import Naming, Tally, tallies


def proven_share(right_share, vessels, trials=40_000):
    counts = np.bincount(np.random.default_rng(vessels).binomial(vessels, right_share, trials))
    return sum(count for right, count in enumerate(counts) if Tally(right, vessels).standing == "proven") / trials


def test_a_type_that_is_right_six_times_in_ten_is_seldom_proven_and_a_good_one_mostly_is():
    assert max(proven_share(0.6, vessels) for vessels in range(1, 80)) < 0.05
    assert proven_share(0.9, 30) > 0.9


@pytest.mark.parametrize(
    ("right", "given", "standing"),
    [
        (0, 0, "too few to tell"),
        (5, 5, "too few to tell"),
        (6, 6, "proven"),
        (8, 10, "too few to tell"),
        (760, 1000, "wrong"),
        (4, 9, "wrong"),
    ],
)
def test_each_standing(right, given, standing):
    assert Tally(right, given).standing == standing


@given(st.integers(0, 60), st.integers(0, 25))
def test_the_rule_agrees_with_scipy(right, wrong):
    count, standing = right + wrong, Tally(right, right + wrong).standing
    is_good = count and right >= 0.8 * count and binomtest(right, count, 0.6, "greater").pvalue <= 0.05
    is_bad = count and binomtest(right, count, 0.8, "less").pvalue <= 0.05
    assert (standing == "proven", standing == "wrong") == (bool(is_good), bool(is_bad))


def test_a_vessel_counts_once_however_often_it_passes_and_a_tie_goes_against_the_model():
    ferry = [Naming("ferry", "passenger", "passenger")] * 99 + [Naming("ferry", "passenger", "tug")]
    others = [Naming(1, "cargo", "cargo"), Naming(1, "cargo", "tanker"), Naming(2, "tug", "vessel")]
    assert tallies(ferry + others) == {"passenger": Tally(1, 1), "tanker": Tally(0, 1)}


def test_it_says_how_many_more_vessels_are_needed():
    assert (Tally().more_needed, Tally(3, 3).more_needed, Tally(6, 6).more_needed) == (6, 3, 0)
    assert "It needs about 3 more" in Tally(3, 3).in_words()
