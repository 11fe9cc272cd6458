"""The quiet that a node keeps across a restart must be that of its present site and gain."""

import json

import numpy as np
import pytest
import scipy.signal
import soundfile
from support.clock import node_config
from support.sea import samples_of, swell
from support.signals import RATE, audio

from edge_uatr.core.passages.site import LEAST_MINUTES
from edge_uatr.node.site_file import SiteFile

HERE, SWUNG, ELSEWHERE = ({"latitude": 49 + north, "longitude": -123.5} for north in (0, 0.002, 0.02))


def coloured(samples):
    return scipy.signal.lfilter([0.2], [1, -0.95], samples)


def sea(minutes, seed=0):
    return coloured(audio(("background", 60 * minutes), seed=seed)) / 30


@pytest.fixture
def play(make_node, tmp_path):
    """Runs one node again and again, and gives its last health and the passages that ended."""
    node = make_node(audio={"file": tmp_path / "sea.wav", "speed": 0}, position=HERE)

    def play(samples, **settings):
        soundfile.write(tmp_path / "sea.wav", samples, RATE, "FLOAT")
        node.settings |= settings
        node.start().wait()
        return node.of("health")[-1], [p for p in node.of("passage") if p["state"] == "end"]

    return play


def test_a_node_that_is_moved_to_a_quieter_place_is_not_deaf_and_hears_its_first_ship(play):
    play(100 * sea(7))
    health, passages = play(samples_of(tanker=swell(12, 9, 18, 10)) / 10, position=ELSEWHERE)
    assert (health["alarms"], health["audio"]["fault_s"], len(passages)) == ({}, 0, 1)


@pytest.mark.parametrize("gain", [0.03, 30])
def test_after_a_change_of_gain_ships_are_heard_and_a_cut_cable_is_caught(play, gain):
    play(sea(7))
    ship, cut = coloured(samples_of(tanker=swell(12, 8, 18, 10))), audio(("background", 300)) / 1000
    health, (passage,) = play(gain * np.r_[ship, cut])
    assert passage["rise_db"] == pytest.approx(23, abs=2)
    assert (list(health["alarms"]), health["audio"]["fault_s"] <= 300) == (["level_drop"], True)


def test_a_hydrophone_that_had_failed_is_not_taken_for_a_new_gain(play):
    assert list(play(np.r_[sea(7), sea(4, 1) / 100])[0]["alarms"]) == ["level_drop"]
    assert list(play(sea(5, 2) / 100)[0]["alarms"]) == ["level_drop"]


@pytest.mark.parametrize("stop_min", [7.7, 8.2])
def test_a_ship_that_is_still_there_after_a_restart_is_counted_once_and_the_next_one_too(play, stop_min):
    samples = samples_of(tanker=np.maximum(swell(18, 8, 24, 15), swell(18, 15, 18, 10)))
    before, after = (play(part)[1] for part in np.split(samples, [round(60 * stop_min * RATE)]))
    assert [p["ending"] for p in before + after] == ["stop", "quiet"]
    assert after[0]["loudest_offset_s"] == pytest.approx(60 * (15 - stop_min), abs=10)


@pytest.fixture
def restart(tmp_path, clock):
    """Saves a history here, and then starts again after so many hours, at some position."""

    def site_file(position):
        return SiteFile(node_config(state_dir=str(tmp_path), position=position), clock)

    def restart(hours, position=HERE):
        clock.offset_s += 3600 * hours
        return site_file(position)

    first = site_file(HERE)
    for _ in range(LEAST_MINUTES):
        first.history.learn(np.zeros(25))
    first.keep_up(600, has_a_ship=True)
    return restart


@pytest.mark.parametrize(
    ("hours", "position", "is_kept", "had_a_ship"),
    [
        (0, SWUNG, True, True),
        (0, None, True, True),
        (1, HERE, True, False),
        (0, ELSEWHERE, False, False),
        (30, HERE, False, False),
    ],
)
def test_the_history_is_kept_unless_it_is_stale_or_from_elsewhere(restart, hours, position, is_kept, had_a_ship):
    site = restart(hours, position)
    assert (site.history.is_known, site.had_a_ship) == (is_kept, had_a_ship)


def test_small_moves_add_up(restart, tmp_path):
    restart(0, SWUNG).save()
    assert json.loads((tmp_path / "site.json").read_text())["place"] == [49, -123.5]


def test_a_history_turns_out_stale_once_the_clock_is_set(restart, clock):
    clock.synced = False
    site = restart(0)
    assert site.history.is_known
    clock.offset_s, clock.synced = clock.offset_s + 7 * 86_400, True
    site.keep_up(1, has_a_ship=False)
    assert not site.history.is_known
