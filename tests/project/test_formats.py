"""What users stored opens whole. tests/formats holds files as each release wrote them: they are never made again."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from support.clock import node_config
from support.fleet import publish
from support.processes import ROOT, classify, first, json_lines, uatr
from support.signals import RATE, audio, wav

from edge_uatr import Classifier, UatrError
from edge_uatr.ais.evidence import unpacked
from edge_uatr.core.frontend import front_end
from edge_uatr.core.messages import Command
from edge_uatr.data import dataset
from edge_uatr.fleet.history import matches
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.views import export
from edge_uatr.fleet.views.nodes import nodes
from edge_uatr.fleet.views.selection import Selection
from edge_uatr.node import commands, statefile
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Audio
from edge_uatr.node.health.hearing import Hearing
from edge_uatr.node.site_file import SavedSite, SiteFile
from edge_uatr.train.nets import weights

FORMATS = ROOT / "tests/formats"


def test_a_model_of_format_1():
    classifier = Classifier.load(FORMATS / "model-1.onnx")
    assert classifier.classify(audio(("cargo", 3)), RATE)[0].label == "cargo"


def test_a_model_of_format_2():
    manifest = Classifier.load(FORMATS / "model-2.onnx").manifest
    assert [(site.site, site.types) for site in manifest.waters] == [("strait-of-georgia", manifest.types)]


def test_weights_of_format_1_are_still_their_models():
    model = Classifier.load(path := FORMATS / "trained-1.onnx").model
    log_mel = front_end(model.manifest.front_end)(audio(("tanker", 3)))
    np.testing.assert_allclose(weights.load(model, path).logits(log_mel[None])[0], model.predict(log_mel), atol=0.2)


def test_a_nodes_state_of_format_1(make_node, broker, shore, tmp_path):
    """That node had been given a model, was killed in its second passage, and had never reached its broker."""
    replay = {"file": wav(tmp_path / "sea.wav", ("background", 3)), "speed": 0}
    node = make_node(model="shufflefac", audio=replay, mqtt={"url": broker.url})
    shutil.copytree(FORMATS / "state-1", node.state)
    (cut_off := node.state / "clips/.a.flac.99999999.partial").touch()
    node.start().wait()
    assert not cut_off.exists()
    first(shore, "status", state="stopped")
    assert [(p["label"], p.get("ending")) for p in shore.of("passage")] == [
        ("tanker", None),
        ("tanker", "quiet"),
        ("cargo", None),
        ("cargo", "crash"),
    ]
    assert shore.of("window")[0]["model"].endswith("@bd0b1dce45d2")
    again = Command(id="done", expires=datetime(2200, 1, 1, tzinfo=UTC), action="health")
    with pytest.raises(UatrError, match="already run"):
        commands.admit(again, node.state / "commands.json", Clock())


def test_a_history_of_levels_of_format_1_still_tells_a_cut_cable(tmp_path):
    config = node_config(state_dir=str(tmp_path))
    saved = json.loads((FORMATS / "state-1/hearing.json").read_text())
    (tmp_path / "hearing.json").write_text(json.dumps(saved | {"setup": f"x 1 {config.hydrophone}"}))
    hearing = Hearing(SiteFile(config, Clock()).history)
    for _ in range(3):
        hearing.push(np.full(25, -60.0), has_ship=False)
    assert hearing.symptom.alarm == "level_drop"


def test_a_sites_history_of_format_1(tmp_path):
    shutil.copy(FORMATS / "site-1.json", tmp_path / "site.json")
    config = node_config(state_dir=str(tmp_path), audio=Audio(file="sea.wav"))
    assert SiteFile(config, Clock()).history.quiet_db[-1] == pytest.approx(-47.4, abs=0.1)


def test_a_clip_of_format_1(tones, tmp_path):
    renamed = shutil.copy(next(FORMATS.glob("state-1/clips/*")), tmp_path / "clip.flac")
    window = classify(renamed, "--model", tones)[0]
    assert (window["label"], window["time"][:16], window["clock_synced"]) == ("tanker", "2027-01-02T12:57", False)


def test_a_fleets_history_of_format_1(tmp_path):
    with (
        closing(FleetHistory(shutil.copy(FORMATS / "fleet-1.db", tmp_path / "fleet.db"))) as history,
        history.reading() as db,
    ):
        (node,) = nodes(db, 0)
        day, passage = (dict(zip(*table(db, Selection(), 0), strict=True)) for table in (export.days, export.passages))
    assert (node.state, node.window.label, node.health.uptime_s) == ("online", "background", 1800)
    assert (str(day["day"]), day["hours_heard"], day["tanker"], day["latency_ms"]) == ("2026-03-01", 0.5, 1, 2)
    assert (passage["label"], passage["band_63_hz"]) == ("tanker", -55.5)


def test_a_fleets_history_of_format_2(idle_fleet, tmp_path):
    shutil.copy(FORMATS / "fleet-2.db", idle_fleet.db)
    (passage,) = idle_fleet.start().table("passages.csv?from=2027-01-04&to=2027-01-04")
    assert [passage[key] for key in ("label", "ais", "mmsi", "verdict")] == ["tanker", "matched", "316000001", "tug"]
    uatr("label", "--fleet", idle_fleet.db, "--out", tmp_path / "site.csv")
    assert [(clip.label, clip.duration_s) for clip in dataset.read(tmp_path / "site.csv")] == [("tug", 20)]


def test_the_fleet_takes_a_node_of_the_first_release(fleet, shore):
    publish(shore, *(sent := json_lines((FORMATS / "messages-of-0.1.0.jsonl").read_text())))
    fleet.settle(len(sent))
    (passage,) = fleet.table("passages.csv?from=2027-01-04&to=2027-01-04")
    assert (passage["node"], passage["label"], passage["ending"]) == ("old", "tanker", "stop")
    assert "tanker" in fleet.get(f"passage?node=old&id={passage['id']}")
    assert fleet.metric('uatr_fleet_messages_total{outcome="malformed"}') == 0


def test_damaged_notes_in_the_outbox_do_not_stop_a_node(make_node, broker, shore, tmp_path):
    node = make_node(audio={"file": wav(tmp_path / "sea.wav", ("background", 120))}, mqtt={"url": broker.url})
    shutil.copytree(FORMATS / "state-1", node.state)
    with closing(sqlite3.connect(node.state / "outbox.db")) as db, db:
        db.executemany("REPLACE INTO notes VALUES (?, x'7b22')", [["budget"], ["open passage"]])
    node.start()
    first(shore, "health", lambda health: health["outbox"]["shed"] == {"passage": 1})
    node.stop()
    first(shore, "status", state="stopped")
    assert len(shore.of("passage")) == 3


def test_a_fleets_history_of_format_3(idle_fleet, tmp_path):
    shutil.copy(FORMATS / "fleet-3.db", idle_fleet.db)
    (passage,) = idle_fleet.start().table("passages.csv?from=2027-01-08&to=2027-01-08")
    assert [passage[key] for key in ("label", "ais", "mmsi", "verdict")] == ["tanker", "matched", "316000001", "tug"]
    minutes = idle_fleet.table("levels.csv?from=2027-01-08&to=2027-01-08")
    assert sum(float(row["heard_s"]) for row in minutes) == pytest.approx(120, abs=0.5)
    assert (minutes[0]["level_unit"], float(minutes[0]["broadband"])) == ("dB re 1 uPa", pytest.approx(132, abs=3))
    with closing(sqlite3.connect(idle_fleet.db)) as db:
        assert unpacked(matches.evidence_of(db, "buoy", passage["id"])).particulars[316_000_001].label == "tanker"


def test_what_a_node_of_the_third_release_left_on_its_card(tmp_path, tones):
    """That node had never reached its broker. Its state is of format 1, with summaries and a recording added."""
    place = "--node", "buoy", "--position", "49,-123.5", "--model", tones
    uatr("import", FORMATS / "state-1-of-0.3.0", "--db", tmp_path / "fleet.db", *place)
    with closing(FleetHistory(tmp_path / "fleet.db")) as history, history.reading() as db:
        day = dict(zip(*export.days(db, Selection(), 0), strict=True))
    assert (day["tanker"], day["hours_heard"]) == (1, pytest.approx(0.12, abs=0.01))
    assert classify(FORMATS / "state-1-of-0.3.0/recording", "--model", tones)[0]["time"].startswith("2027-01-08")
    saved = statefile.read(FORMATS / "state-1-of-0.3.0/site.json", SavedSite)
    assert (saved.place, len(saved.minutes)) == ((49, -123.5), 7)


def test_the_passages_and_alarms_of_a_node_of_the_second_release_reach_the_fleet(fleet, shore):
    publish(shore, *(sent := json_lines((FORMATS / "messages-of-0.2.0.jsonl").read_text())))
    fleet.settle(len(sent))
    assert [row["label"] for row in fleet.table("passages.csv?from=2027-01-08&to=2027-01-08")] == ["tanker"]
    assert "battery" in fleet.problems()["buoy"]
    assert fleet.metric('uatr_fleet_messages_total{outcome="malformed"}') == 0
