from copy import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.sea import SILENT, samples_of, steady, swell, together, windows_of
from support.signals import RATE, audio

from edge_uatr.core.passages.rules import PassageRules
from edge_uatr.core.passages.site import SiteHistory
from edge_uatr.core.passages.steps import KEPT_STEPS
from edge_uatr.core.passages.tracker import PassageTracker
from edge_uatr.core.verdict import Window


def reports_of(windows, tracker):
    """Pairs of when, and what, was reported."""
    reports = [(window.end_s, report) for window in windows for report in tracker.push(window)]
    return reports + [(None, report) for report in tracker.finish()]


@pytest.fixture
def ends(classifier):
    def ends(**sounds):
        reports = reports_of(windows_of(classifier, **sounds), classifier.tracker())
        return [report for _, report in reports if report.state == "end"]

    return ends


def loudest_minutes(passages):
    return [round(passage.loudest_offset_s / 60) for passage in passages]


def test_a_ship_is_announced_as_it_rises_and_summed_up_at_its_end(classifier):
    tanker = swell(50, 25, 20)
    (announced_s, start), (_, end) = reports_of(windows_of(classifier, tanker=tanker), classifier.tracker())
    assert (start.state, end.state) == ("start", "end")
    assert announced_s <= 3 * np.argmax(tanker >= 5) + 30
    assert (end.label, end.ending, end.several, end.no_history) == ("tanker", "quiet", False, False)
    assert end.loudest_offset_s == pytest.approx(1500, abs=15)


@pytest.mark.parametrize("passing_s", [8, 40, 300])
def test_a_passage_tells_its_rise_and_how_long_it_was_near_its_peak(ends, passing_s):
    minutes = 10 + passing_s // 2
    (near,), (nearer,) = (ends(tanker=swell(2 * minutes, minutes, peak, passing_s)) for peak in (12, 22))
    assert near.near_peak_s == pytest.approx(2 * 3**0.5 * passing_s, rel=0.2)
    assert nearer.rise_db - near.rise_db == pytest.approx(10, abs=2.5)


@pytest.mark.parametrize("fading_db", [0, 2])
def test_six_ships_in_a_lane_are_six_passages(ends, fading_db):
    minutes = [12, 17, 24, 29, 35, 42]
    lane = together(*(swell(55, at, peak, 30) for at, peak in zip(minutes, [18, 14, 20, 16, 16, 19], strict=True)))
    passages = ends(tanker=lane, fading_db=fading_db)
    assert loudest_minutes(passages) == pytest.approx(minutes, abs=1)
    assert "next" in {p.ending for p in passages} <= {"next", "quiet", "stop"}


def test_a_boat_that_follows_a_ship_has_its_own_passage(ends):
    passages = ends(tanker=swell(40, 20, 18, 60), cargo=swell(40, 25, 16, 8))
    assert [p.label for p in passages] == ["tanker", "cargo"]
    assert passages[0].offset_s + passages[0].duration_s <= passages[1].offset_s


def test_a_site_that_sounds_like_a_ship_ends_as_ambient_and_its_ships_are_found(ends):
    first, *ships = ends(tanker=steady(120, 5), cargo=together(swell(120, 50, 22), swell(120, 90, 22)))
    assert (first.ending, first.no_history, first.duration_s, first.rise_db) == ("ambient", True, 1800, None)
    assert [(p.label, p.no_history) for p in ships] == [("cargo", False)] * 2
    assert loudest_minutes(ships) == [50, 90]


def test_a_ship_that_was_there_at_the_start_counts_once_it_has_gone(ends):
    (passage,) = ends(tanker=swell(40, 0, 20, 60))
    assert (passage.no_history, passage.ending) == (True, "quiet")


@pytest.mark.parametrize("distant_db", [SILENT, 0])
@pytest.mark.parametrize("weather", [steady(80, 15, 45, 60), swell(80, 55, 15, 100), steady(80, 30, 50, 50.05)])
def test_weather_and_knocks_are_no_ship_even_over_distant_traffic(ends, distant_db, weather):
    assert [p for p in ends(tanker=steady(80, distant_db), background=weather) if p.ending != "ambient"] == []


def test_a_ship_in_the_rain_counts(ends):
    assert loudest_minutes(ends(background=steady(60, 12, 15), cargo=swell(60, 30, 22))) == [30]


def test_a_ship_that_stays_is_reported_and_so_are_those_that_pass_meanwhile(classifier, ends):
    reports = reports_of(windows_of(classifier, tanker=steady(200, 10, 15)), classifier.tracker())
    assert [(r.state, r.ending) for _, r in reports if r.state != "ongoing"] == [("start", None), ("end", "stayed")]
    assert "ongoing" in [report.state for _, report in reports]
    stayer, *others = ends(tanker=steady(70, 8, 15), cargo=together(swell(70, 35, 26, 20), swell(70, 55, 26, 20)))
    assert (stayer.label, [p.label for p in others]) == ("tanker", ["cargo"] * 2)


def test_ships_part_between_their_peaks_though_the_second_has_long_been_rising_in_its_own_bands(ends):
    first, second = ends(tanker=swell(40, 20, 24, 10), cargo=swell(40, 22, 26, 12))
    assert first.loudest_offset_s == pytest.approx(1200, abs=6) and 1200 < second.offset_s < 1320


def test_gain_makes_no_difference(ends):
    quiet, loud = (ends(tanker=together(swell(40, 15, 15), swell(40, 24, 18)), gain=gain) for gain in (0.03, 3))
    assert [(p.offset_s, p.duration_s) for p in quiet] == [(p.offset_s, p.duration_s) for p in loud]
    assert len(quiet) == 2


def test_a_kept_history_spares_a_noisy_site_its_false_passage_after_a_restart(classifier):
    before = classifier.tracker()
    reports_of(windows_of(classifier, tanker=steady(40, 5)), before)
    after = PassageTracker(classifier.manifest, classifier.model.predict, PassageRules(), before.site)
    assert reports_of(windows_of(classifier, tanker=steady(20, 5)), after) == []


def test_ships_are_found_through_dropouts(classifier):
    samples = samples_of(tanker=swell(10, 7, 18, 15))
    samples.reshape(-1, 6 * RATE)[:, RATE : RATE + round(0.3 * RATE)] = 0
    (passage,) = classifier.passages(samples, RATE)
    assert (passage.label, passage.loudest_offset_s) == ("tanker", pytest.approx(420, abs=10))


def story(classifier, text):
    """One letter for each window: sea, cargo, tanker, a fault, or a space for a gap."""
    levels = {kind: [0 if letter == kind[0] else SILENT for letter in text] for kind in ("cargo", "tanker")}
    return [
        Window(window.offset_s, 3, "fault", 1, dict.fromkeys(classifier.labels, 0), "dead") if letter == "x" else window
        for letter, window in zip(text, windows_of(classifier, **levels) if text else [], strict=True)
        if letter != " "
    ]


@pytest.fixture
def told(classifier):
    def told(text, **options):
        return [r for _, r in reports_of(story(classifier, text), classifier.tracker(**options)) if r.state == "end"]

    return told


@pytest.mark.parametrize("text", ["t", "tttt", "t.t.t.t.t.t.t.t.t.t.t.", "x" * 30])
def test_a_squeak_is_no_passage(told, text):
    assert told("." * 9 + text + "." * 9) == []


@pytest.mark.parametrize("lull", ["x", " "])
def test_a_ship_that_is_lost_for_a_while_is_still_one_passage(told, lull):
    (end,) = told("t" * 20 + lull * 10 + "t" * 20)
    assert end.duration_s == 150


@pytest.mark.parametrize(("lull", "ending"), [(".", "quiet"), ("x", "fault"), (" ", "gap")])
def test_nothing_leaves_a_passage_open(told, lull, ending):
    assert [(p.duration_s, p.ending) for p in told("t" * 20 + lull * 30 + "c" * 20)] == [(60, ending), (60, "stop")]


@pytest.mark.parametrize(("minutes", "count"), [(9, 1), (12, 2)])
def test_a_swell_carries_on_over_a_duty_cycles_gap_of_up_to_ten_minutes(told, minutes, count):
    assert len(told("t" * 20 + " " * 20 * minutes + "t" * 20, bridges_holes=True)) == count


def test_a_lasting_change_of_type_is_flagged(told):
    assert told("t" * 20 + "c" * 20)[0].several
    assert not told("tc" * 20)[0].several


def test_the_type_is_judged_where_the_ship_is_nearest(ends):
    course = swell(6, 3, 12, 30)
    is_near = course > 8
    (end,) = ends(tanker=np.where(is_near, course, SILENT), cargo=np.where(is_near, SILENT, course))
    assert end.label == "tanker"


def test_memory_is_bounded(classifier):
    tracker = classifier.tracker()
    reports_of(windows_of(classifier, tanker=np.tile(swell(20, 10, 15), 20)), tracker)
    assert len(tracker._steps.between(tracker._steps.first, tracker._steps.end)) == KEPT_STEPS


def test_overlapping_windows_do_not_make_a_short_sound_long(classifier):
    def passages(seconds):
        samples = audio(("background", 9), ("tanker", seconds), ("background", 21))
        windows = classifier.pipeline(RATE, overlap=0.75, metered=True).whole(samples)
        return [report for _, report in reports_of(windows, classifier.tracker()) if report.state == "end"]

    assert passages(9) == []
    assert passages(30)[0].duration_s == pytest.approx(30, abs=3)


def test_a_swap_keeps_the_passage_unless_the_new_model_cannot(classifier):
    tracker, manifest, predict = classifier.tracker(), classifier.manifest, classifier.model.predict
    windows = story(classifier, "t" * 40)
    assert [r.state for window in windows[:20] for r in tracker.push(window)] == ["start"]
    assert tracker.change_model(manifest, predict) == []
    assert [r for window in windows[20:] for r in tracker.push(window)] == []
    (end,) = tracker.change_model(replace(manifest, background=None), predict)
    assert (end.duration_s, end.ending) == (120, "model")


def test_a_model_without_a_background_makes_no_passages(classifier):
    manifest = replace(classifier.manifest, background=None)
    tracker = PassageTracker(manifest, classifier.model.predict, PassageRules(), SiteHistory())
    assert reports_of(story(classifier, "t" * 30), tracker) == []


@given(st.lists(st.tuples(st.sampled_from(".ctx "), st.integers(1, 60)), max_size=12), st.booleans())
def test_every_start_has_one_end_and_passages_never_overlap(classifier, runs, bridges_holes):
    windows = story(classifier, "".join(kind * count for kind, count in runs))
    reports = [report for _, report in reports_of(windows, classifier.tracker(bridges_holes=bridges_holes))]
    assert [report.state for report in reports] == ["start", "end"] * (len(reports) // 2)
    edges = [edge for end in reports[1::2] for edge in (end.offset_s, end.offset_s + end.duration_s)]
    assert edges == sorted(edges)
    assert all(0 <= report.confidence <= 1 and report.duration_s > 0 for report in reports)


@given(st.lists(st.tuples(st.floats(0, 40), st.integers(0, 24), st.integers(4, 200)), min_size=1, max_size=5))
def test_any_traffic_gives_passages_in_order(classifier, ships):
    windows = windows_of(classifier, tanker=together(*(swell(40, *ship) for ship in ships)), fading_db=2)
    ends = [report for _, report in reports_of(windows, classifier.tracker()) if report.state == "end"]
    edges = [edge for end in ends for edge in (end.offset_s, end.offset_s + end.duration_s)]
    assert edges == sorted(edges)
    assert len(ends) <= len(ships) + 1


def test_python_users_get_passages_too(classifier):
    (passage,) = classifier.passages(audio(("background", 12), ("cargo", 30), ("background", 6)), RATE)
    assert (passage.label, passage.offset_s, passage.duration_s) == ("cargo", 12, 30)


def test_boats_in_quick_succession_are_not_taken_for_fluctuation(classifier):
    assert len(classifier.passages(audio(*[("tanker", 30), ("background", 60)] * 15), RATE)) == 15


def test_the_loudest_half_minute_shows_a_slower_ship_as_quieter_by_all_that_it_is(ends):
    (fast,), (slow,) = (ends(tanker=swell(60, 30, peak, passing_s)) for peak, passing_s in ((26, 60), (18, 90)))
    assert 10 * np.log10(fast.peak_powers / slow.peak_powers) == pytest.approx([8, 8, 8], abs=0.7)
