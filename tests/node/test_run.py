import json
import signal
import socket
import time
from datetime import datetime

import jsonschema
import pytest
from support.broker import PASSWORD
from support.processes import ROOT, classify, eventually, first, uatr
from support.signals import wav

from edge_uatr.demo.broker import embedded_broker

SCHEMAS = ROOT / "docs" / "schemas"
PASSAGE = ("background", 6), ("tanker", 30), ("background", 54)


@pytest.fixture
def replay(tmp_path):
    return {"file": wav(tmp_path / "sea.wav", *PASSAGE), "speed": 0}


def test_a_file_is_published_whole_and_the_node_leaves_cleanly(make_node, broker, shore, listen, replay, tones):
    place = {"position": {"latitude": 49.0, "longitude": -123.4, "depth_m": 30.0}, "hydrophone": {"name": "HTI"}}
    make_node(audio=replay, mqtt={"url": broker.url}, cpu_power_w=4, **place).start().wait()
    assert place.items() <= first(shore, "status", state="stopped").items()
    assert [m["state"] for m in shore.of("status")] == ["online", "stopped"]
    windows = shore.of("window")
    assert [w["probabilities"] for w in windows] == [
        w["probabilities"] for w in classify(replay["file"], "--model", tones)
    ]
    assert all(w["energy_uwh"] == pytest.approx(0.9 * 4 * w["latency_ms"] / 3.6, abs=1e-3) for w in windows)
    assert [(p["state"], p.get("ending")) for p in shore.of("passage")] == [("start", None), ("end", "quiet")]
    assert shore.of("health")[-1]["audio"]["heard_s"] == 90
    assert len({(m["boot"], m["seq"]) for m in shore.messages}) == len(shore.messages)
    latecomer = listen(broker, name="late")
    eventually(lambda: sorted(m["type"] for m in latecomer.retained) == ["health", "status"])


def test_real_messages_hold_to_the_published_schemas(make_node, broker, shore, tmp_path):
    audio = {"file": wav(tmp_path / "sea.wav", *PASSAGE, ("zeros", 600)), "speed": 20}
    clips = {"quota_mb": 9, "send_mb_per_day": 9}
    nodes = [
        make_node(name, node=name, audio=audio, mqtt={"url": broker.url}, commands=True, link=link, clips=clips).start()
        for name, link in (("a", {}), ("b", {"send": ["summary"], "summary_every_s": 9}))
    ]
    first(shore, "window", fault="dead")
    shore.publish(
        "uatr/a/command", {"type": "command", "id": "1", "action": "rollback", "expires": "2999-01-01T00:00:00Z"}
    )
    shore.publish("uatr/a/resend", {"type": "resend", "ids": []})
    for kind in ("reply", "model", "summary", "clip", "resend"):
        first(shore, kind)
    for node in nodes:
        node.stop()
    validators = {p.stem: jsonschema.Draft202012Validator(json.loads(p.read_text())) for p in SCHEMAS.iterdir()}
    assert {message["type"] for message in shore.messages} == validators.keys()
    for message in shore.messages:
        validators[message["type"]].validate(message)
    assert not validators["window"].is_valid(shore.of("window")[0] | {"confidence": 2})


def test_without_a_broker_section_it_prints(make_node, replay):
    node = make_node(audio=replay, overlap=0.5).start().wait()
    assert [w["offset_s"] for w in node.of("window")] == [1.5 * i for i in range(59)]
    assert node.of("health")[-1]["audio"]["heard_s"] == 90
    times = [datetime.fromisoformat(w["time"]).timestamp() - w["offset_s"] for w in node.of("window")]
    assert max(times) - min(times) < 0.1


def test_sigterm_ends_the_passage_and_says_stopped(make_node, broker, shore, tmp_path):
    node = make_node(
        audio={"file": wav(tmp_path / "s.wav", ("cargo", 900)), "speed": 10}, mqtt={"url": broker.url}
    ).start()
    start = first(shore, "passage")
    node.stop()
    first(shore, "status", state="stopped")
    assert first(shore, "passage", state="end", ending="stop")["id"] == start["id"]


def test_after_a_kill_the_will_is_sent_and_the_next_start_ends_the_passage(make_node, broker, shore, tmp_path, replay):
    node = make_node(
        audio={"file": wav(tmp_path / "s.wav", ("cargo", 900)), "speed": 10}, mqtt={"url": broker.url}
    ).start()
    start = first(shore, "passage")
    node.kill()
    first(shore, "status", state="offline")
    node.settings["audio"] = replay
    node.start().wait()
    assert first(shore, "passage", id=start["id"], state="end")["ending"] == "crash"
    assert first(shore, "passage", label="tanker")["id"] != start["id"]


@pytest.mark.parametrize("certificates", [False, True])
def test_the_deployed_broker_takes_a_password_or_a_certificate(make_node, mosquitto, listen, replay, certificates):
    broker = mosquitto.as_deployed(certificates).start()
    shore, certs = listen(broker, "fleet", topic="uatr/buoy/status"), broker.folder / "certs"
    login = {
        "url": broker.url,
        "ca_file": broker.ca_file,
        "cert_file": certs / "buoy.crt",
        "key_file": certs / "buoy.key",
    }
    node = make_node(audio=replay, mqtt=login if certificates else broker.login("buoy")).start().wait()
    first(shore, "status", state="stopped")
    assert "not delivered" not in node.log
    assert PASSWORD not in node.log


@pytest.mark.parametrize(
    ("change", "words"),
    [({"ca_file": None}, "cannot trust"), ({"password_file": None, "password": "hunter2"}, "turned us away")],
)
def test_an_untrusted_broker_or_a_wrong_password_is_explained(make_node, mosquitto, tmp_path, change, words):
    broker = mosquitto.as_deployed().start()
    node = make_node(
        audio={"file": wav(tmp_path / "s.wav", ("cargo", 200))}, mqtt=broker.login("buoy") | change
    ).start()
    eventually(lambda: words in node.log.lower())
    assert "hunter2" not in node.stop().log


def test_a_broker_without_mqtt_5_is_spoken_to_in_3_1_1(make_node, replay):
    with embedded_broker() as old:
        node = make_node(audio=replay, mqtt={"url": old.url}).start().wait()
    assert "MQTT 3.1.1" in node.log
    assert "not delivered" not in node.log


def test_systemd_hears_that_it_is_ready_and_alive(make_node, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{(name := f'uatr-{time.time_ns()}')}")
        systemd.settimeout(90)
        node = make_node(audio={"file": wav(tmp_path / "s.wav", ("cargo", 200))}).start(
            env={"NOTIFY_SOCKET": f"@{name}"}
        )
        assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
        node.process.send_signal(signal.SIGINT)
        node.wait()


def test_mistakes_end_in_one_message(make_node, tmp_path, replay):
    def error(**settings):
        return uatr("run", "--config", make_node(**settings).write_config(), fails=True).stderr

    assert "no model file" in error(audio=replay, model="missing.onnx")
    assert "cannot read" in error(audio={"file": "missing.wav"})
    assert "16000 Hz or more" in error(audio={"file": wav(tmp_path / "narrow.wav", ("cargo", 9), rate=8000)})
    assert "password file" in error(
        audio=replay, mqtt={"url": "mqtt://127.0.0.1:1", "username": "a", "password_file": "missing"}
    )


def test_two_daemons_cannot_share_a_state_folder(make_node, broker, shore, replay):
    node = make_node(audio=replay | {"speed": 1}, mqtt={"url": broker.url}).start()
    first(shore, "status")
    assert "another node is using" in uatr("run", "--config", node.config, fails=True).stderr
