"""The record of the sound: every second is counted once, and every level is an energy mean."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.sea import swell, windows_of
from support.signals import RATE, audio

from edge_uatr.core.levels import Scale
from edge_uatr.core.record import levels_table
from edge_uatr.core.record.packing import pack, unpack, unpack_untrusted
from edge_uatr.core.record.recorder import Recorder
from edge_uatr.core.record.rows import (
    FAULTY,
    HEARD,
    IN_PASSAGE,
    LOST,
    MEANS,
    MEDIANS,
    SHIPPING_MEANS,
    WITHOUT_SHIPS,
    Rows,
)
from edge_uatr.core.record.totals import Totals, totals_of

NOON = 1_800_014_400.0


def recorded(classifier, windows, start=NOON, drift=0.0, holes_are_lost=True):
    tracker = classifier.tracker()
    recorder = Recorder(tracker, Scale(), lambda offset_s: start + offset_s * (1 + drift), "m", holes_are_lost)
    minutes, reports = [], []
    for window in windows:
        reports += tracker.push(window)
        recorder.push(window, 1, 1)
        minutes += recorder.take_decided()
    ends = [report for report in reports + tracker.finish() if report.state == "end"]
    return Rows.joined([minute.row for minute in minutes + recorder.waiting()]), ends


def metered(classifier, samples, **options):
    return classifier.pipeline(RATE, metered=True, **options).whole(samples)


@pytest.mark.parametrize("overlap", [0, 0.5, 0.9])
def test_rows_follow_the_clock_and_hold_each_second_once(classifier, overlap):
    samples = audio(("background", 150))
    samples[40 * RATE : 46 * RATE] *= 10
    rows, _ = recorded(classifier, metered(classifier, samples, overlap=overlap), NOON + 20)
    assert (rows.start - NOON).tolist() == [20, 60, 120]
    assert rows.seconds[:, HEARD] == pytest.approx([40, 60, 50])
    means_db, medians_db = rows.levels_db[:, MEANS][:, 0], rows.levels_db[:, MEDIANS][:, 0]
    assert (means_db[1], *medians_db) == pytest.approx([-40 + 10 * np.log10(0.9 + 0.1 * 100), -40, -40, -40], abs=0.5)


def test_a_drifting_card_still_fills_every_minute_exactly(classifier):
    rows, _ = recorded(classifier, windows_of(classifier, tanker=swell(120, 0, -50)), drift=300e-6)
    assert (rows.start - NOON).tolist() == list(range(0, 7201, 60))
    assert rows.seconds[:-1, HEARD] == pytest.approx(60)


@pytest.mark.parametrize(("holes_are_lost", "lost_s"), [(True, [0, 30, 60, 0]), (False, [0, 0, 0])])
def test_faults_and_holes_keep_their_times(classifier, holes_are_lost, lost_s):
    windows = metered(classifier, audio(("background", 45), ("zeros", 45), ("background", 150)))
    rows, _ = recorded(classifier, [w for w in windows if not 90 <= w.offset_s < 180], holes_are_lost=holes_are_lost)
    assert (rows.seconds[:2, FAULTY].tolist(), rows.seconds[:, LOST].tolist()) == ([15, 30], lost_s)


@pytest.mark.parametrize("passing_s", [10, 200])
def test_a_passage_is_booked_from_its_foot_although_it_is_recognised_later(classifier, passing_s):
    rows, ends = recorded(classifier, windows_of(classifier, tanker=swell(90, 50, 20, passing_s)))
    (passage,) = (end for end in ends if end.ending != "ambient")
    assert rows.seconds[:, IN_PASSAGE].sum() == pytest.approx(passage.duration_s)
    total = rows.total().levels_db[0]
    assert total[MEANS][8] > total[WITHOUT_SHIPS][1] + 1


def test_the_sites_own_sound_is_no_passage(classifier):
    rows, (passage,) = recorded(classifier, windows_of(classifier, tanker=np.full(800, 5.0)))
    assert (passage.ending, rows.seconds[:, IN_PASSAGE].sum()) == ("ambient", 0)


@st.composite
def some_rows(draw):
    fates = draw(
        st.lists(st.tuples(st.sampled_from([HEARD, HEARD, FAULTY, LOST, None]), st.integers(1, 40)), max_size=8)
    )
    fates = [HEARD] + [fate for fate, count in fates for _ in range(count)]
    minutes = [minute for minute, fate in enumerate(fates) if fate is not None]
    rng, seconds = np.random.default_rng(len(fates)), 60 * np.eye(4)[[fates[minute] for minute in minutes]]
    seconds[:, IN_PASSAGE] = seconds[:, HEARD] * rng.choice([0, 0.5, 1], len(minutes))
    levels_db = rng.uniform(40, 160, (len(minutes), 31)).round(1).astype(np.float32)
    return Rows(NOON + 60.0 * np.array(minutes), np.full(len(minutes), 60.0), seconds, levels_db)


def energy(rows):
    return rows.seconds[:, HEARD] @ 10 ** (rows.levels_db[:, MEANS].astype(float) / 10)


@given(some_rows(), st.sampled_from([120, 900, 3600]))
def test_merging_keeps_the_energy_and_the_times_of_faults_and_gaps(rows, span_s):
    merged, edges = rows.merged(span_s), NOON + 60.0 * np.arange(400)
    assert energy(merged) == pytest.approx(energy(rows), rel=1e-4)
    pieces, _ = merged.cut(edges)
    assert pieces.start.tolist() == rows.start.tolist()
    assert pieces.seconds[:, :IN_PASSAGE] == pytest.approx(rows.seconds[:, :IN_PASSAGE])


@given(some_rows(), st.floats(0, 59))
def test_rows_that_were_redated_are_shared_among_the_minutes_without_loss(rows, error_s):
    minutes = levels_table.by_minute(rows.shifted(round(error_s)))
    assert len(np.unique(minutes.start // 60)) == len(minutes)
    assert minutes.seconds.sum(axis=0) == pytest.approx(rows.seconds.sum(axis=0))
    assert energy(minutes) == pytest.approx(energy(rows), rel=1e-4)


@given(some_rows())
def test_packing_loses_nothing(rows):
    again = unpack_untrusted(pack(rows, NOON), NOON)
    for name in ("start", "duration_s", "seconds", "levels_db"):
        np.testing.assert_allclose(getattr(again, name), getattr(rows, name), atol=1e-4, rtol=0)


@given(some_rows(), st.integers(0, 200), st.binary(min_size=1, max_size=3))
def test_damaged_rows_are_refused_or_unharmed(rows, place, junk):
    content = pack(rows, NOON)
    try:
        again = unpack(content[:place] + junk + content[place + len(junk) :], NOON)
    except ValueError:
        return
    assert place < 2 or again.start.tolist() == rows.start.tolist()


@pytest.mark.parametrize("column", [HEARD, IN_PASSAGE])
def test_rows_with_more_seconds_than_they_last_are_refused(column):
    seconds = 90.0 * np.eye(4)[[column]]
    with pytest.raises(ValueError, match="impossible"):
        unpack_untrusted(pack(Rows(np.array([NOON]), np.array([60.0]), seconds, np.zeros((1, 31))), NOON), NOON)


def test_the_time_in_which_the_node_was_deaf_is_faulty_and_has_no_level(classifier):
    samples = audio(("background", 60))
    samples[30 * RATE :] /= 100
    recorder = Recorder(classifier.tracker(), Scale(), lambda offset_s: NOON + offset_s, "m", True)
    for window in metered(classifier, samples):
        recorder.push(window, 1, 1)
    row = recorder.waiting(deaf=[(30, np.inf)])[0].row
    assert row.seconds[0, [HEARD, FAULTY]].tolist() == [30, 30]
    assert row.levels_db[0, MEANS][0] == pytest.approx(-40, abs=0.2)


def test_the_level_without_ships_is_weighted_by_the_seconds_without_them():
    seconds, levels_db = np.array([[60.0, 0, 0, 0], [60, 0, 0, 59]]), np.repeat(np.float32([[0], [10]]), 9, axis=1)
    total = Rows(np.array([0.0, 60]), np.full(2, 60.0), seconds, levels_db).total()
    assert total.levels_db[0, WITHOUT_SHIPS] == pytest.approx(10 * np.log10(70 / 61), abs=0.01)


def test_a_days_energy_mean_is_weighted_by_the_seconds_heard():
    seconds, levels_db = np.array([[60.0, 0, 0, 0], [6, 54, 0, 0]]), np.repeat(np.float32([[0], [10]]), 31, axis=1)
    totals = totals_of(Rows(np.array([0.0, 60]), np.full(2, 60.0), seconds, levels_db), True, [0, 0, 0])
    assert Totals(*totals.sum(axis=0)).energy_means_db() == [round(10 * np.log10(120 / 66), 1)] * 3


def test_a_minute_in_which_a_ship_comes_keeps_the_level_of_its_empty_part_apart(classifier):
    samples = audio(("background", 30), ("tanker", 30))
    samples[30 * RATE :] *= 10
    rows, _ = recorded(classifier, metered(classifier, samples))
    empty_db, with_the_ship_db = rows.levels_db[0, WITHOUT_SHIPS], rows.levels_db[0, SHIPPING_MEANS[1:]]
    assert with_the_ship_db - empty_db == pytest.approx([17, 17], abs=1)
