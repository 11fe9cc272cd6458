"""The rules by which the history counts each ship and each minute once."""

import json
from contextlib import closing

import msgspec
import pytest
from support.fleet import message, passage, record, status, store

from edge_uatr.core.messages import Passage
from edge_uatr.fleet.history import imported, losses
from edge_uatr.fleet.history import record as stored_record
from edge_uatr.fleet.history.intake import Intake, add_passage
from edge_uatr.fleet.history.passages import counting, finding, writing
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.mqtt.session import Received

NOON = 1_700_049_600


@pytest.fixture
def history(tmp_path):
    with closing(FleetHistory(tmp_path / "fleet.db")) as history:
        yield history


def report(seq, state="end", **fields):
    return passage("a", seq, NOON, id="b1-1", state=state, **fields)


def stored(history):
    return history.read(lambda db: finding.one(db, "a", "b1-1"))


def heard_s(history, node="a"):
    parts = history.read(lambda db: stored_record.parts(db, node, 0, 2e9))
    return sum(part.rows.recorded_s.sum() for part in parts)


def test_a_ship_counts_once_when_it_ends_and_the_sites_own_sound_never(history):
    store(history, report(1, "start", duration_s=9), report(2), report(2), passage("a", 3, NOON, ending="ambient"))
    assert history.read(counting.count_all) == 1
    assert history.read(counting.ended_by_node_and_label) == {("a", "tanker"): 1}


def test_a_late_message_never_replaces_a_later_one(history):
    store(history, report(2, "ongoing", duration_s=600), report(1, "start", duration_s=9))
    assert stored(history).duration_s == 600
    store(history, report(4, duration_s=500), report(3, "ongoing", duration_s=900))
    assert (stored(history).duration_s, stored(history).ended) == (500, True)


def test_what_ais_said_of_a_passages_beginning_is_dropped_at_its_end(history):
    store(history, report(1, "start", duration_s=9))
    history.write(lambda db: writing.set_ais(db, "a", "b1-1", "none", None))
    store(history, report(2))
    assert stored(history).ais == "unknown"


def test_what_was_imported_is_not_counted_again_when_the_node_sends_it(history):
    found = msgspec.convert(passage("a", 7, NOON + 5, id="import-1"), Passage)
    history.write(lambda db: add_passage(db, found, msgspec.json.encode(found), is_imported=True))
    store(history, *record("b", NOON, 0.5))
    history.write(lambda db: imported.note(db, "a", stored_record.parts(db, "b", 0, 2e9)[0].rows))
    store(history, report(1), *record("a", NOON, 2))
    assert (history.read(counting.count_all), heard_s(history)) == (1, 1.5 * 3600)


def test_a_summary_counts_once_even_if_a_crash_sends_it_under_another_seq(history):
    store(history, *record("a", NOON, 1), *record("a", NOON, 1, seq=5))
    assert heard_s(history) == 3600


def test_a_node_cannot_speak_for_another(history):
    Intake(history).store([Received(1, 1, "uatr/b/passage", json.dumps(report(1)).encode(), False)])
    assert stored(history) is None


def test_fetched_audio_is_not_kept(history):
    store(history, message("clip", "a", 1, name="a.flac", command="7", part=1, parts=2, data="AAAA"))
    assert history.read(lambda db: db.execute("SELECT count(*) FROM clip_parts").fetchone()) == (0,)


def test_only_what_never_came_since_the_fleet_began_to_listen_is_missing(history):
    store(history, status("a", passages_sent={"b1": 40}), passage("a", 43))
    assert sorted(history.read(lambda db: losses.ids_to_ask_for(db, losses.PASSAGES, "a", 1e12))) == ["b1-41", "b1-42"]
