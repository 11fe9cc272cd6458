"""Pictures and clips, from a real node to the fleet."""

import io
import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import soundfile
from support.broker import Mosquitto
from support.fleet import Fleet
from support.processes import IMPATIENT, SYNCED, eventually, first
from support.signals import RATE, wav

from edge_uatr import Classifier
from edge_uatr.audio.clip_tag import ClipTag
from edge_uatr.audio.compact_clip import compact

CLIPS = {"quota_mb": 50, "random_per_day": 0, "send_mb_per_day": 10}


def clips_of(fleet):
    with closing(sqlite3.connect(fleet.db)) as db:
        return db.execute("SELECT name, passage FROM clips ORDER BY time").fetchall()


def test_evidence_outlasts_an_outage_goes_last_and_fits_a_small_broker(make_node, ships, listen, tmp_path, later):
    later((broker := Mosquitto(tmp_path / "small", "max_packet_size 131072").start()).stop)
    later((fleet := Fleet(tmp_path, broker.url).start()).kill)
    node = make_node(audio=ships(2), mqtt={"url": "mqtt://127.0.0.1:1"}, clips=CLIPS).start(SYNCED + IMPATIENT).wait()
    shore = listen(broker)
    node.settings |= {
        "audio": {"file": wav(tmp_path / "sea.wav", ("background", 3)), "speed": 0},
        "mqtt": {"url": broker.url},
    }
    node.start().wait()
    eventually(lambda: len(clips_of(fleet)) == 2)
    kinds = [m["type"] for m in shore.messages if m["boot"] == shore.of("passage")[0]["boot"]]
    assert list(dict.fromkeys(kinds)) == ["passage", "health", "summary", "window", "picture", "clip"]
    assert all(len(json.dumps(picture, separators=(",", ":"))) < 1100 for picture in shore.of("picture"))
    end, (name, passage) = shore.of("passage")[-1], clips_of(fleet)[-1]
    assert (name, passage) == (end["clip"], end["id"])
    samples, rate = soundfile.read(io.BytesIO(fleet.fetch(f"clip.flac?node=buoy&name={name}")))
    assert (len(samples), rate) == (20 * RATE, RATE)


def test_clips_stay_on_the_node_unless_asked_for_and_keep_to_their_limit(make_node, ships, broker, shore):
    node = make_node(audio=ships(4), mqtt={"url": broker.url}, clips={"quota_mb": 50}).start().wait()
    assert first(shore, "status", state="stopped") and shore.of("clip") == []
    node.settings["clips"] = CLIPS | {"send_mb_per_day": 0.8}
    for _ in range(2):
        node.start().wait()
    assert 300_000 < sum(len(part["data"]) for part in shore.of("clip")) < 800_000


def test_evidence_that_an_older_acl_denies_is_given_up_with_one_message(make_node, mosquitto, listen, ships):
    acl = mosquitto.as_deployed().folder / "acl"
    acl.write_text(acl.read_text().replace("pattern write uatr/%u/picture", ""))
    shore = listen(mosquitto.start(), "fleet")
    node = make_node(audio=ships(4, speed=60), mqtt=mosquitto.login("buoy")).start().wait()
    first(shore, "status", state="stopped")
    health = shore.of("health")[-1]
    assert (node.log.count("picture"), health["alarms"], len(shore.of("passage"))) == (1, {}, 8)
    assert "uatr/buoy/picture" in health["outbox"]["evidence_problem"]
    assert "wait in the outbox" not in node.log


def test_the_fleet_keeps_clips_with_a_verdict_longest(idle_fleet, make_node, broker, ships):
    fleet = idle_fleet.start()
    make_node(audio=ships(4), mqtt={"url": broker.url}, clips=CLIPS).start(SYNCED).wait()
    clips = eventually(lambda: len(clips_of(fleet)) == 4 and clips_of(fleet))
    size = len(fleet.fetch(f"clip.flac?node=buoy&name={clips[0][0]}"))
    fleet.post("api/verdict", node="buoy", id=clips[0][1], verdict="tug")
    fleet.kill()
    assert clips_of(fleet.start("--clips-mb", 2.5 * size / 1e6)) == [clips[0], clips[3]]


@pytest.mark.parametrize("name", ["deepship/Tanker/10.wav", "weather/rain-2.flac"])
def test_a_sent_clip_sounds_to_a_model_as_the_original_does(data, name):
    samples, rate = soundfile.read(data / "sea" / name, dtype="float32")
    samples, tag = samples[: 20 * rate], ClipTag(1, "a", None, True, "tanker", None, 170, None)
    with soundfile.SoundFile(io.BytesIO(compact(samples, rate, tag))) as file:
        sent, full_scale_db = file.read(dtype="float32"), json.loads(file.comment)["full_scale_db"]
    before, after = (Classifier.load("shufflefac").classify(*each) for each in ((samples, rate), (sent, RATE)))
    np.testing.assert_allclose(*([list(w.probabilities.values()) for w in each] for each in (before, after)), atol=0.08)
    assert 20 * np.log10(sent.std()) + full_scale_db == pytest.approx(20 * np.log10(samples.std()) + 170, abs=3)
