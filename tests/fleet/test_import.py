"""A recorder's files and a buoy's card go into the history once, and give what the buoy itself would have."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
from support.fleet import Fleet, passage, record, status, store
from support.processes import IMPATIENT, SYNCED, eventually, uatr
from support.sea import samples_of, swell, together
from support.shipping import NOON, far_away, track, write_log
from support.signals import RATE, wav

from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.views import export
from edge_uatr.fleet.views.selection import Selection

SEA = samples_of(tanker=together(swell(24, 9, 20, 15), swell(24, 19, 20, 15)))
STARTS_AT_NOON = f"""
import time
from edge_uatr.node.capture.replay import Replay
began_s = time.monotonic()
c.Clock.skew_s = lambda _: {NOON} - began_s
Replay.read = lambda self, read=Replay.read: setattr(self, "_started_s", began_s) or read(self)
"""
DIES_IN_THE_SECOND_SHIP = """
import os
from edge_uatr.fleet.importing import importer
importer.WRITTEN_AT_ONCE = 1
def take(self, found, *rest, take=importer.Importer._take_passage):
    if found.state == "end" and self.done.passages:
        os._exit(1)
    take(self, found, *rest)
importer.Importer._take_passage = take
"""


@pytest.fixture
def run_import(tmp_path, tones):
    def run_import(*paths, **options):
        own = "--db", tmp_path / "fleet.db", "--node", "buoy", "--position", "49,-123.5", "--model", tones
        return uatr("import", *paths, *own, **options)

    return run_import


def card(folder, start=NOON):
    folder.mkdir()
    for number, samples in enumerate(np.split(SEA, 6)):
        soundfile.write(
            folder / f"{datetime.fromtimestamp(start + 240 * number, UTC):%Y%m%d_%H%M%S}.wav", samples, RATE
        )
    return folder


def table(path, make):
    with closing(FleetHistory(path, is_guest=True)) as history, history.reading() as db:
        header, *rows = make(db, Selection(), 2e9)
    return [dict(zip(header, row, strict=True)) for row in rows]


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return list(db.iterdump())


def test_two_commands_give_a_recorders_owner_the_pages_and_a_second_import_changes_nothing(tmp_path, run_import, later):
    wav(card(tmp_path / "card") / "undated.wav", ("tanker", 9))
    done = run_import(tmp_path / "card", fails=True)
    assert ("undated.wav" in done.stderr, "0.4 hours and 2 passages" in done.stdout) == (True, True)
    log = write_log(tmp_path / "ais.csv", far_away(-600, 3000) + track(316000001, 80, 540, 0.1, reach_s=240))
    later((fleet := Fleet(tmp_path, None).start("--ais", log)).kill)
    first, _ = eventually(lambda: (rows := fleet.table("passages.csv"))[0]["ais"] == "matched" and rows)
    assert all(part in fleet.get(f"passage?node=buoy&id={first['id']}") for part in ("<audio", "<rect"))
    assert ("February 2024" in fleet.get("report"), fleet.problems(), fleet.metric("uatr_node_up")) == (True, {}, None)
    assert "history?node=buoy" in fleet.get("live")
    fleet.post("api/verdict", node="buoy", id=first["id"], verdict="tug")
    assert "0.0 hours and 0 passages" in run_import(tmp_path / "card", fails=True).stdout
    fleet.kill()
    before = dump(fleet.db)
    run_import(tmp_path / "card", fails=True)
    assert dump(fleet.db) == before


def test_an_import_that_dies_in_a_passage_resumes(tmp_path, run_import):
    run_import(card(tmp_path / "card"), prelude=DIES_IN_THE_SECOND_SHIP, fails=True)
    assert 0 < table(tmp_path / "fleet.db", export.days)[0]["hours_heard"] < 0.4
    run_import(tmp_path / "card")
    assert [(day["hours_heard"], day["passages"]) for day in table(tmp_path / "fleet.db", export.days)] == [(0.4, 2)]


def test_an_import_fills_a_live_nodes_gap_and_its_late_messages_do_not_count_again(tmp_path, run_import):
    with closing(FleetHistory(tmp_path / "fleet.db")) as history:
        store(history, status("buoy"), *record("buoy", NOON, 0.2), passage("buoy", 1, NOON + 400))
        assert "0.2 hours and 1 passages" in run_import(card(tmp_path / "card")).stdout
        store(history, *record("buoy", NOON + 720, 0.3, number=2), passage("buoy", 2, NOON + 1000, duration_s=150))
    day = table(tmp_path / "fleet.db", export.days)[0]
    assert (day["hours_heard"], day["passages"], day["passages_missing"]) == (0.5, 2, 0)


def test_a_nodes_own_run_and_an_import_of_its_audio_agree(tmp_path, make_node, run_import):
    soundfile.write(tmp_path / "sea.wav", SEA, RATE)
    node = make_node(audio={"file": tmp_path / "sea.wav", "speed": 0}, mqtt={"url": "mqtt://127.0.0.1:1"})
    node.start(SYNCED + IMPATIENT + STARTS_AT_NOON).wait()
    assert "0 messages" in (run_import(node.state), run_import(node.state))[1].stdout
    (tmp_path / "fleet.db").rename(own := tmp_path / "own.db")
    run_import(card(tmp_path / "card"))
    for make, names in (
        (export.passages, ("time", "duration_s", "label", "ending", "broadband", "peak_broadband", "rise_db")),
        (export.days, ("day", "hours_heard", "passages", "broadband", "band_63_hz", "hours_in_passages")),
    ):
        ours, imported = (
            [[row[name] for name in names] for row in table(db, make)] for db in (own, tmp_path / "fleet.db")
        )
        assert ours == imported != []
