import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.signals import RATE, audio

from edge_uatr.core.levels import Second
from edge_uatr.core.passages import STEPS, PassageRules, PassageTracker
from edge_uatr.core.verdict import Window

KINDS = {
    ".": {"cargo": 0.01, "tanker": 0.01, "background": 0.98},
    "c": {"cargo": 0.9, "tanker": 0.08, "background": 0.02},
    "t": {"cargo": 0.08, "tanker": 0.9, "background": 0.02},
    "x": {"cargo": 0, "tanker": 0, "background": 0},
}


@pytest.fixture
def track(classifier):
    def track(story, levels_db=None, manifest=classifier.manifest, hop_s=3):
        """One letter for each window: sea, cargo, tanker, a fault, or a space for a gap. Gives (when, report)."""
        tracker, reports = PassageTracker(manifest, PassageRules()), []
        for index, kind in enumerate(story):
            if kind != " ":
                powers = np.full(3, 10 ** ((levels_db[index] if levels_db else 0) / 10), np.float32)
                fault, seconds = "dead" if kind == "x" else None, [Second(powers, powers)] * 3
                window = Window(hop_s * index, 3, "", 1, KINDS[kind], fault, seconds=seconds)
                reports += [(window.end_s, report) for report in tracker.push(window)]
        return reports + [(None, report) for report in tracker.close("stop")]

    return track


def ends(reports):
    return [report for _, report in reports if report.state == "end"]


def test_a_ship_is_announced_within_half_a_minute_and_summed_up_at_its_end(track):
    (announced_s, start), (_, end) = track(
        "." * 20 + "t" * 15 + "c" + "t" * 14 + "." * 30, [-abs(i - 40) for i in range(80)]
    )
    assert (start.state, start.offset_s) == ("start", 60)
    assert announced_s - 60 <= 30
    assert (end.label, end.offset_s, end.duration_s, end.ending, end.several) == ("tanker", 60, 90, "quiet", False)
    assert end.loudest_offset_s == 121.5


@pytest.mark.parametrize("story", ["t", "tttt", "t.t.t.t.t.t.t.t.t.t.t.", "ttt" + " " * 9 + "tt", "x" * 30])
def test_a_squeak_is_no_passage(track, story):
    assert track("." * 9 + story + "." * 9) == track(story) == []


@pytest.mark.parametrize("lull", [".", "x", " "])
def test_a_ship_that_is_lost_for_a_while_is_still_one_passage(track, lull):
    (end,) = ends(track("t" * 20 + lull * 10 + "t" * 20))
    assert end.duration_s == 150


@pytest.mark.parametrize(("lull", "ending"), [(".", "quiet"), ("x", "fault"), (" ", "gap")])
def test_nothing_leaves_a_passage_open(track, lull, ending):
    assert [(p.duration_s, p.ending) for p in ends(track("t" * 20 + lull * 30 + "c" * 20))] == [
        (60, ending),
        (60, "stop"),
    ]


def test_a_lasting_change_of_type_or_two_peaks_is_flagged(track):
    hill = [-abs(i - 20) for i in range(40)]
    assert ends(track("t" * 20 + "c" * 20))[0].several
    assert ends(track("t" * 80, hill * 2))[0].several
    assert not ends(track("tc" * 20, hill))[0].several
    assert not ends(track("t" * 40, [level + 30 * (i == 5) for i, level in enumerate(hill)]))[0].several


def test_the_type_is_judged_where_the_ship_is_nearest(track):
    (end,) = ends(track("c" * 15 + "t" * 10 + "c" * 15, [-abs(i - 20) for i in range(40)]))
    assert end.label == "tanker"


def test_a_ship_that_stays_is_reported_again_in_bounded_memory(track, classifier):
    reports = track("t" * 2500)
    assert [report.state for _, report in reports] == ["start", *["ongoing"] * 4, "end"]
    assert ends(reports)[0].duration_s == 7500
    tracker = PassageTracker(classifier.manifest, PassageRules())
    for index in range(5 * STEPS):
        tracker.push(Window(3 * index, 3, "", 1, KINDS["t"]))
    assert len(tracker._course.steps) < STEPS


def test_overlapping_windows_do_not_make_a_short_sound_long(track):
    assert track("t" * 12, hop_s=0.75) == []
    assert ends(track("t" * 37, hop_s=0.75))[0].duration_s == 30


def test_a_swap_to_shorter_overlapping_windows_keeps_the_passage(classifier):
    tracker = PassageTracker(classifier.manifest, PassageRules())
    for index in range(60):
        tracker.push(Window(1.5 * index, 6 if index < 30 else 3, "", 1, KINDS["t"]))
    assert tracker.close("stop")[0].duration_s == 91.5


def test_a_model_without_a_background_makes_no_passages(track, classifier):
    assert track("t" * 30, manifest=msgspec.structs.replace(classifier.manifest, background=None)) == []


@given(st.lists(st.tuples(st.sampled_from(".ctx "), st.integers(1, 25)), max_size=12))
def test_every_start_has_one_end_and_passages_never_overlap(track, runs):
    reports = [report for _, report in track("".join(kind * count for kind, count in runs))]
    assert [report.state for report in reports] == ["start", "end"] * (len(reports) // 2)
    edges = [edge for end in reports[1::2] for edge in (end.offset_s, end.offset_s + end.duration_s)]
    assert edges == sorted(edges)
    assert all(0 <= report.confidence <= 1 for report in reports)


def test_python_users_get_passages_too(classifier):
    (passage,) = classifier.passages(audio(("background", 12), ("cargo", 30), ("background", 6)), RATE)
    assert (passage.label, passage.offset_s, passage.duration_s) == ("cargo", 12, 30)
