"""Each of the tracker's rules has a sea in which the tracker is right with the rule, and wrong without it."""

import numpy as np
import pytest
from support.processes import uatr
from support.sea import SILENT, steady, swell, windows_of
from support.signals import wav
from support.tracker_rules import SWITCHED_OFF

from edge_uatr.core.passages.site import SiteHistory
from edge_uatr.core.passages.tracker import passages_in
from edge_uatr.core.passages.tuning import TUNING

CALM_START = steady(10, SILENT)
BEATING_DB = 4.5 * np.sin(2 * np.pi * np.arange(0, 2400, 3) / 90)


def count_is(count):
    return lambda passages: len(passages) == count


SEAS = {
    # A steady sound stops for two minutes, and comes back.
    "a swell must stand above the quiet": ({"tanker": np.where(steady(60, 0, 40, 42) == 0, -8, 10)}, count_is(0)),
    # A slow ship fades by 9 dB for half a minute.
    "a far ship's dip is smoothed for longer": (
        {"tanker": swell(90, 45, 22, 500) - 9 * (steady(90, 0, 50, 50.6) == 0)},
        count_is(1),
    ),
    "a ship that rain drowns is judged by what rose": (
        {"background": steady(60, 12, 15), "cargo": swell(60, 30, 22, 60)},
        lambda passages: passages[0].offset_s + passages[0].duration_s > 2060,
    ),
    # Two engines beat against each other for forty minutes.
    "a rise or a dip must exceed the fluctuation": (
        {"tanker": np.r_[CALM_START, 14 + BEATING_DB]},
        lambda passages: len(passages) < 6,
    ),
    "a wide swing is many ships, and no fluctuation": (
        {"tanker": np.r_[CALM_START, np.tile(swell(2, 1, 18, 6), 12)]},
        count_is(12),
    ),
    "a deeper trough is sought": (
        {"tanker": steady(60, 5), "cargo": swell(60, 45, 20, 100)},
        lambda passages: passages[0].duration_s > 1300,
    ),
    # A squall passes, and leaves the sound of distant traffic behind.
    "a rise that has stopped starts no passage": (
        {"background": steady(60, 20, 15, 20), "tanker": steady(60, 8, 15)},
        count_is(0),
    ),
    "a short recording is judged on what there is": ({"tanker": steady(0.15, 10)}, count_is(1)),
    "a sound that never changes is the site's own": ({"tanker": steady(40, 5)}, count_is(0)),
    "a rise after a plateau is another ship": (
        {"tanker": steady(70, 8, 15), "cargo": swell(70, 35, 26, 20)},
        count_is(2),
    ),
    "a ship that holds its level has stayed": (
        {"tanker": steady(90, 10, 15)},
        lambda passages: passages[0].ending == "stayed",
    ),
}
ALREADY_THERE = "a ship may be there when the audio begins"


def test_every_rule_has_a_test():
    assert {*SEAS, ALREADY_THERE} == set(SWITCHED_OFF)


@pytest.mark.parametrize("rule", SEAS)
def test_the_tracker_needs_the_rule(classifier, rule):
    sounds, is_right = SEAS[rule]
    windows = windows_of(classifier, **sounds)
    found = [passages_in(windows, classifier.tracker(tuning=tuning)) for tuning in (TUNING, SWITCHED_OFF[rule])]
    assert list(map(is_right, found)) == [True, False]


def test_a_ship_that_is_leaving_a_known_site_needs_no_swell(classifier):
    def count(tuning):
        passages_in(windows_of(classifier, tanker=CALM_START), classifier.tracker(site=(site := SiteHistory())))
        leaving = windows_of(classifier, tanker=swell(15, 0, 20, 60))
        return len(passages_in(leaving, classifier.tracker(site=site, tuning=tuning)))

    assert (count(TUNING), count(SWITCHED_OFF[ALREADY_THERE])) == (1, 0)


def test_the_debug_log_says_which_rule_fired(tones, tmp_path):
    sea = wav(tmp_path / "a.wav", ("background", 9), ("tanker", 30), ("background", 60))
    log = uatr("--debug", "classify", sea, "--model", tones).stderr
    assert "a passage starts, because" in log and 'the passage ends as "quiet"' in log
    assert "a passage starts" not in uatr("classify", sea, "--model", tones).stderr
