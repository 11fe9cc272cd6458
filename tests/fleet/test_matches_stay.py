"""A match outlasts restarts, full disks and the loss of the week's reports, and only teaches what is sure."""

import sqlite3
import threading
from contextlib import closing

import pytest
from support.fleet import passage, status, store
from support.shipping import NOON, far_away, track, write_log

from edge_uatr.ais.log import AisLog
from edge_uatr.fleet.ais import matcher
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.views.teachable import teachable

TANKER, RECEIVER = track(316000001, 80, 3000, 1), far_away(0, 9000)
SHIP = passage("a", 1, NOON + 2850, ending="quiet")


@pytest.fixture
def history(tmp_path, monkeypatch):
    monkeypatch.setattr(matcher, "REST", 0)
    monkeypatch.setattr("edge_uatr.fleet.ais.logs.REST", 0)
    with closing(FleetHistory(tmp_path / "fleet.db")) as history:
        store(history, status("a"))
        yield history


def started(history, *logs):
    return matcher.Matcher(logs, history, threading.Event())


def settle(running, **feeds):
    for name, fixes in feeds.items():
        running.queue += [(name, r) for r in AisLog(write_log(running._history.path.with_name("feed.csv"), fixes))]
    while running.turn() < matcher.TURN_S:
        pass
    return running._history.read(lambda db: db.execute("SELECT ais, mmsi FROM passages ORDER BY time").fetchall())


@pytest.mark.parametrize("damage", [None, b"", b"no database" * 500])
def test_a_restart_after_which_only_one_source_repeats_itself_changes_nothing(history, tmp_path, damage):
    store(history, SHIP)
    first = started(history)
    assert settle(first, near=TANKER, far=RECEIVER) == [("matched", 316000001)]
    first._store.close()
    if damage is not None:
        (tmp_path / "fleet.db.ais").write_bytes(damage)
    assert settle(started(history), far=RECEIVER) == [("matched", 316000001)]


def test_a_passage_that_comes_after_a_restart_is_matched_by_the_reports_from_before(history):
    settle(started(history), near=TANKER + RECEIVER)
    store(history, SHIP)
    assert settle(started(history)) == [("matched", 316000001)]


def test_a_match_of_an_earlier_release_is_not_undone_by_less_evidence(history):
    store(history, SHIP)
    history.write(lambda db: db.execute("UPDATE passages SET (ais, mmsi) = ('matched', 7)"))
    assert settle(started(history), far=RECEIVER) == [("matched", 7)]


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_full_disk_only_delays_a_match(history, monkeypatch, is_restarted):
    def full(_):
        raise sqlite3.OperationalError("database or disk is full")

    store(history, SHIP)
    settle(running := started(history))
    with monkeypatch.context() as patch, pytest.raises(sqlite3.OperationalError):
        patch.setattr(history, "write", full)
        settle(running, near=TANKER + RECEIVER)
    assert settle(started(history) if is_restarted else running) == [("matched", 316000001)]


@pytest.mark.parametrize("layout", ["tag blocks", "marinecadastre 2025"])
def test_a_growing_log_is_read_once_and_a_half_written_line_waits(history, tmp_path, layout):
    whole = (log := write_log(tmp_path / "ais.log", TANKER + RECEIVER, layout)).read_bytes()
    count = len(list(AisLog(log)))
    store(history, SHIP)
    for size in (999, 5555, len(whole)):
        log.write_bytes(whole[:size])
        found = settle(running := started(history, log))
    assert (found, running.sources[0].reports, running.sources[0].bad_lines) == ([("matched", 316000001)], count, 0)
    log.write_bytes(whole[:4500] + b"?" + whole[4501:] + b"noise\n")
    settle(running)
    assert running.sources[0].bad_lines == 1


def test_a_logs_old_reports_are_pruned_and_read_again_for_a_late_passage(history, tmp_path, monkeypatch):
    monkeypatch.setattr(matcher, "FORGET_EVERY_S", 0)
    log = write_log(tmp_path / "ais.csv", TANKER + RECEIVER + far_away(900_000, 900_600))
    settle(running := started(history, log))
    assert not len(running._store.evidence((49, -123.5), NOON, NOON + 9000).fixes)
    store(history, SHIP)
    assert settle(running) == [("matched", 316000001)]


@pytest.mark.parametrize(
    ("heard_as", "own_passage", "open_passage", "ais_label", "taught"),
    [
        ("background", None, None, "background", "background"),
        ("vessel", None, None, "background", "unexplained"),
        ("background", None, "none", "background", "unexplained"),
        ("background", None, "unknown", "background", "unexplained"),
        ("background", "b1-1", "unknown", "background", "unexplained"),
        ("background", "b1-9", None, "background", "unexplained"),
        ("vessel", "b1-1", "matched", "tanker", "tanker"),
        ("background", None, None, "tanker", "tanker"),
        ("vessel", "b1-1", "unknown", "tanker", None),
        ("vessel", "b1-1", "none", "tanker", "unexplained"),
        ("fault", None, None, "background", None),
    ],
)
def test_a_ship_is_never_taught_as_empty_sea(history, heard_as, own_passage, open_passage, ais_label, taught):
    clip = "a", "a.flac", NOON + 3000, 20, own_passage, heard_as, True, 1, ais_label, 7, 1, 12
    history.write(lambda db: db.execute(f"INSERT INTO clips VALUES ({', '.join('?' * len(clip))})", clip))
    if open_passage:
        store(history, SHIP)
        history.write(lambda db: db.execute("UPDATE passages SET (ais, mmsi) = (?, 7)", (open_passage,)))
    (found,) = history.read(lambda db: list(teachable(db, "a")))
    assert (None if found.why_not else found.label or found.source) == taught
