"""A node's problems and its scorecard say what is so, also when messages are absent or come in an odd way."""

import shlex
import threading
import time
from contextlib import closing

import pytest
from support.fleet import MODEL, health, passage, status, store, window
from support.processes import uatr
from support.shipping import NOON

from edge_uatr.fleet.alerts.type_watcher import TypeWatcher
from edge_uatr.fleet.history.nodes import retire
from edge_uatr.fleet.history.passages.writing import give_verdict
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.views import readiness, scorecard
from edge_uatr.fleet.views.nodes import nodes
from edge_uatr.fleet.views.selection import Selection


@pytest.fixture
def history(tmp_path):
    with closing(FleetHistory(tmp_path / "my fleet.db")) as history:
        yield history


def problems(history, later_s=0):
    return {n.name: n.problems for n in history.read(lambda db: nodes(db, time.time() + later_s)) if not n.is_retired}


def ships(history, *pairs, first=1, has_ais=True, apart_s=600):
    """Passages with clips. Each is a label and its ship's true type, which is also the likeliest."""
    for number, (label, truth) in enumerate(pairs, first):
        store(history, passage("a", number, at := NOON + number * apart_s, label, probabilities={truth: 0.6}))
        clip = "a", f"{number}.flac", at, 20, f"b1-{number}", label, True, 1

        def judge(db, clip=clip, number=number, truth=truth):
            db.execute("INSERT INTO clips VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, NULL, NULL)", clip)
            db.execute("UPDATE passages SET mmsi = ? WHERE id = ?", (number if has_ais else None, clip[4]))
            give_verdict(db, "a", clip[4], truth, 0)

        history.write(judge)


def card(history, selection=None):
    return history.read(lambda db: scorecard.cards(db, "a", selection or Selection()))[0][MODEL]


def advice(history):
    return history.read(lambda db: readiness.advice(db, nodes(db, 0)[0]))


def test_a_retired_node_shows_for_as_long_as_it_sends_and_comes_back_whatever_its_clock(history):
    store(history, status("a"))
    history.write(lambda db: retire(db, "a", time.time()))
    assert problems(history) == {}
    store(history, health("a", 2, alarms={"no_audio": "gone."}))
    assert (list(problems(history)["a"]), problems(history, 9999)) == (["deaf", "still sending"], {})
    store(history, status("a", at=86_400, boot="b2", clock_synced=False), is_caught_up=False)
    assert "a" in problems(history, 9999)


def test_a_node_without_health_is_judged_by_its_windows(history):
    store(history, status("a", health_every_s=0), window("a", 2, label="fault"))
    assert "faults" in problems(history)["a"]["deaf"]
    store(history, window("a", 3))
    assert (problems(history)["a"], list(problems(history, 600)["a"])) == ({}, ["deaf"])


def test_every_alarm_shows_under_its_true_name_and_the_worst_comes_first(history):
    store(history, health("a", 1, alarms={"hum": "hum.", "clipping": "clips."}))
    store(history, health("b", 1, alarms={"throttled": "heat."}, throttled=0x8))
    store(history, health("c", 1, alarms={"throttled": "volts.", "no_audio": "gone."}, throttled=0x50005))
    assert [(name, list(each.items())) for name, each in problems(history).items()] == [
        ("c", [("deaf", "gone."), ("low voltage", "volts.")]),
        ("b", [("hot", "heat.")]),
        ("a", [("noisy", "hum. Also, clips.")]),
    ]


def test_a_type_is_proven_and_then_shown_wrong_which_is_the_nodes_problem(history):
    watcher = TypeWatcher(history, threading.Event())
    store(history, health("a", 99))
    ships(history, *[("tug", "tug")] * 7, ("vessel", "cargo"))
    watcher.turn()
    assert (card(history).named()["tug"].standing, problems(history)["a"]) == ("proven", {})
    assert (list(card(history).named()), card(history).likeliest()["cargo"]) == (["tug"], (1, 1))
    ships(history, *[("tug", "cargo")] * 7, first=9)
    watcher.turn()
    assert problems(history)["a"]["wrong types"].startswith('"tug" was right for 7 of 14')


@pytest.mark.parametrize(
    ("truth", "apart_s", "standing"),
    [("tug", 60, "too few to tell"), ("tug", 86_400, "proven"), ("cargo", 60, "wrong")],
)
def test_a_days_boats_without_ais_prove_no_more_than_one(history, truth, apart_s, standing):
    ships(history, *[("tug", truth)] * 7, has_ais=False, apart_s=apart_s)
    assert card(history).named()["tug"].standing == standing


@pytest.mark.parametrize(("label", "has_ais", "words"), [(None, True, "needs no"), ("vessel", False, "Not enough")])
def test_teaching_is_not_advised_for_a_good_model_or_on_one_boat(history, label, has_ais, words):
    store(history, health("a", 99))
    assert "no clips" in advice(history).words
    ships(history, *((label or truth, truth) for truth in ["tug", "cargo"] * 7), has_ais=has_ais)
    assert (words in advice(history).words, advice(history).command) == (True, None)


def test_the_advised_command_runs(history, tmp_path):
    store(history, health("a", 99))
    ships(history, *(("vessel", truth) for truth in ["tug", "cargo"] * 7))
    assert "Wrote site.csv" in uatr(*shlex.split(advice(history).command)[1:], cwd=tmp_path).stdout


def test_a_ship_that_is_heard_across_midnight_is_heard_on_its_day(history):
    store(history, passage("a", 1, NOON - 100))
    history.write(lambda db: db.execute("INSERT INTO approaches VALUES ('a', ?, 1, 'tug', 1)", (NOON + 100,)))
    found = card(history, Selection({}, NOON, NOON + 86_400))
    assert (found.heard, found.passages) == (1, 0)
