"""Faults of links, brokers and disks, in the combinations that lose messages unnoticed."""

import resource
import subprocess
import time
from datetime import datetime

import psutil
import pytest
from support.broker import Mosquitto
from support.clock import node_config
from support.processes import IMPATIENT, SYNCED, eventually, first, uatr
from support.signals import tone_model, wav

from edge_uatr.mqtt.broker import Broker
from edge_uatr.mqtt.session import Session
from edge_uatr.node import clock as kernel
from edge_uatr.node.link.client_id import client_id

NOWHERE = {"url": "mqtt://127.0.0.1:1"}
QUICK_RETRIES = "import edge_uatr.node.link.reconnect as r; r.FIRST_RETRY_S = r.LONGEST_RETRY_S = 0.2\n"


def ends(shore):
    return [passage for passage in shore.of("passage") if passage["state"] == "end"]


@pytest.fixture
def quiet(tmp_path):
    return {"file": wav(tmp_path / "quiet.wav", ("background", 600))}


def test_one_lost_greeting_does_not_downgrade_even_the_first_connection(link):
    link.drops_5 = 1
    with Session.open(Broker(link.url), "a") as session:
        assert session.is_v5
    link.drops_5 = 99
    with Session.open(Broker(link.url), "a") as session:
        assert not session.is_v5


def test_a_broker_that_has_spoken_5_is_not_downgraded_after_a_restart(make_node, link, shore, ships):
    node = make_node(audio=ships(1), mqtt={"url": link.url}).start().wait()
    link.drops_5 = 4
    node.start(QUICK_RETRIES).wait()
    assert (link.drops_5, "MQTT 3.1.1" in node.log, len(ends(shore))) == (0, False, 2)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_connections_that_die_early_are_no_size_limit(make_node, link, shore, ships, quiet, protocol):
    node = make_node(audio=ships(3), mqtt=NOWHERE).start(IMPATIENT).wait()
    link.lifetime_bytes = 1100
    node.settings |= {"audio": quiet, "mqtt": {"url": link.url, "protocol": protocol}}
    node.start(SYNCED + QUICK_RETRIES)
    eventually(lambda: link.connections > 15)
    link.lifetime_bytes = None
    eventually(lambda: len(ends(shore)) == 3)
    assert "too large" not in node.log
    assert [passage["state"] for passage in shore.of("passage")] == ["start", "end"] * 3


def test_a_backlog_drains_against_a_quota(make_node, link, shore, ships):
    link.quota = 100
    node = make_node(audio=ships(15), mqtt={"url": link.url}).start().wait()
    first(shore, "status", state="stopped")
    assert (len(shore.of("window")), len(ends(shore))) == (450, 15)
    assert 0 < link.over_quota < 100
    assert "denies" not in node.log


def test_a_pushed_model_is_refused_or_forced_and_mutes_nothing(make_node, broker, shore, tmp_path):
    sea = {"file": wav(tmp_path / "sea.wav", *(("background", 60), ("tanker", 30)) * 20), "speed": 12}
    node = make_node(audio=sea, mqtt={"url": broker.url}, commands=True, link={"bytes_per_day": 50_000}).start()
    first(shore, "status", state="online")
    (heavy := tmp_path / "heavy.onnx").write_bytes(tone_model("heavy", constants={"ballast": bytearray(90_000)}))
    install = "model", "install", heavy, "--node", "buoy", "--broker", broker.url
    assert "kB of its budget left" in uatr(*install, fails=True).stderr
    assert "buoy: ok" in uatr(*install, "--force").stdout
    first(shore, "passage", lambda passage: passage["model"].startswith("heavy"), state="end")
    node.stop()
    outbox = first(shore, "health", lambda health: health["outbox"].get("shore_bytes"))["outbox"]
    assert outbox["shore_bytes"] > 120_000
    assert outbox["link_bytes"] - outbox["shore_bytes"] < 25_000


def test_a_flapping_link_leaves_the_budget_for_passages(make_node, link, shore, tmp_path):
    sea = {"file": wav(tmp_path / "sea.wav", ("background", 300), ("tanker", 30), ("background", 600)), "speed": 15}
    make_node(audio=sea, mqtt={"url": link.url}, link={"bytes_per_day": 50_000}).start(SYNCED + QUICK_RETRIES)
    for _ in range(60):
        time.sleep(0.25)
        link.cut()
    first(shore, "passage", state="end")
    assert link.connections < 12


def test_a_kill_does_not_lose_the_budgets_count(make_node, broker, shore, quiet):
    node = make_node(audio=quiet, mqtt={"url": broker.url}, link={"bytes_per_day": 50_000})
    spent = []
    for _ in range(2):
        node.start("import edge_uatr.node.health.reporter as r; r.FIRST_HEALTH_S = 3")
        spent.append(eventually(lambda: shore.of("health")[len(spent) :])[0]["outbox"]["link_bytes"])
        node.kill()
    assert spent[1] > 1.8 * spent[0] > 0


def test_the_client_id_does_not_depend_on_interfaces_and_can_be_set(monkeypatch):
    before = client_id(node_config())
    monkeypatch.setattr(psutil, "net_if_addrs", dict)
    assert client_id(node_config()) == before != client_id(node_config(node="b"))
    assert client_id(node_config(mqtt=NOWHERE | {"client_id": "buoy-7"})) == "buoy-7"


@pytest.mark.parametrize("more", [{}, {"protocol": "3.1.1", "retain": False}])
def test_a_broker_without_retained_messages_is_served(make_node, listen, ships, tmp_path, later, more):
    later((broker := Mosquitto(tmp_path / "plain", "retain_available false").start()).stop)
    shore, node = listen(broker), make_node(audio=ships(1), mqtt={"url": broker.url, **more})
    assert "retains nothing" in uatr("check", "--config", node.write_config()).stdout
    node.start().wait()
    assert first(shore, "status", state="stopped") and first(shore, "health") and ends(shore)


def test_a_ca_without_key_usage_is_trusted(mosquitto):
    certs = mosquitto.as_deployed().folder / "certs"
    renew = "openssl req -x509 -new -key ca.key -subj /CN=ca -days 2 -out ca.crt"
    subprocess.run(renew.split(), cwd=certs, check=True)
    with Session.open(
        Broker(**{key: str(value) for key, value in mosquitto.start().login("buoy").items()}), "a"
    ) as session:
        assert session.is_v5


def fill_the_disk(node):
    """No file of the node's can grow, as far as the outbox's size."""
    size = (node.state / "outbox.db").stat().st_size
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def test_on_a_full_disk_passages_take_the_room_of_old_windows(make_node, broker, shore, ships, tmp_path):
    node = make_node(audio={"file": wav(tmp_path / "long.wav", ("background", 900)), "speed": 0}, mqtt=NOWHERE)
    node.settings["overlap"] = 0.95
    node.start(IMPATIENT).wait()
    node.settings |= {"audio": ships(20), "overlap": 0}
    assert "are lost" in node.start(IMPATIENT, **fill_the_disk(node)).wait().log
    node.settings |= {"audio": ships(1), "mqtt": {"url": broker.url}, "link": {"send": []}}
    node.start()
    eventually(lambda: len(ends(shore)) == 20)


def test_a_passage_that_ends_while_the_disk_cannot_be_written_ends_once(make_node, broker, shore, tmp_path):
    sea = {"file": wav(tmp_path / "sea.wav", ("tanker", 90), ("background", 600)), "speed": 10}
    node = make_node(audio=sea, mqtt={"url": broker.url}).start()
    first(shore, "window", offset_s=30)
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (1, 1))
    seq = first(shore, "passage", state="end")["seq"]
    first(shore, "window", lambda window: window["seq"] > seq + 5)
    node.kill()
    node.settings["audio"] = {"file": wav(tmp_path / "sea.wav", ("background", 3)), "speed": 0}
    node.start().wait()
    first(shore, "status", state="stopped")
    assert [passage["ending"] for passage in ends(shore)] == ["quiet"]


def test_a_backlog_waits_a_moment_for_the_clock(make_node, broker, listen, ships, tmp_path):
    shore, synced, started = listen(broker), tmp_path / "synced", time.time()
    broker.stop()
    late_clock = f"""
import os, time
from edge_uatr.node.clock import Clock
Clock.is_synced = lambda _: os.path.exists("{synced}")
Clock.skew_s = lambda clock: time.time() - time.monotonic() - (0 if clock.is_synced() else 1e9)
"""
    node = make_node(audio=ships(20, speed=20), mqtt={"url": broker.url}).start(late_clock + QUICK_RETRIES)
    eventually(lambda: "cannot reach" in node.log)
    time.sleep(3)
    broker.start()
    eventually(lambda: "Connected" in node.log)
    time.sleep(3)
    synced.touch()
    first(shore, "passage", state="end")
    assert all(
        datetime.fromisoformat(m["time"]).timestamp() > started for m in shore.of("window") + shore.of("passage")
    )


@pytest.mark.parametrize(("error_us", "is_synced"), [(20_000, True), (16_000_000, False)])
def test_a_clock_is_synchronised_as_timedatectl_says_whatever_the_kernels_flag(monkeypatch, error_us, is_synced):
    def adjtimex(timex):
        timex[3] = error_us
        return 5  # TIME_ERROR, as under chrony without rtcsync.

    monkeypatch.setattr(kernel._libc, "adjtimex", adjtimex)
    assert kernel.Clock().is_synced() == is_synced


def test_a_node_answers_requests_for_passages_without_commands_and_not_too_often(
    make_node, broker, shore, ships, quiet
):
    node = make_node(audio=ships(3), mqtt={"url": broker.url}).start().wait()
    ids = [passage["id"] for passage in eventually(lambda: len(ends(shore)) == 3 and ends(shore))]
    node.settings["audio"] = quiet
    node.start()
    boot = ids[0].partition("-")[0]
    status = first(shore, "status", lambda status: status["boot"] != boot)
    assert status["passages_sent"] == {boot: 3}
    first(shore, "window", boot=status["boot"])
    shore.messages.clear()
    for wanted in ([ids[1], ids[1], "never-1"], ids):
        shore.publish("uatr/buoy/resend", {"type": "resend", "ids": wanted})
    shore.publish("uatr/buoy/resend", b"junk")
    first(shore, "passage")
    node.stop()
    assert [m["id"] for m in shore.messages if m.get("type") == "passage"] == [ids[1]]
