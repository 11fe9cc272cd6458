"""The real daemon against a real broker that fails in every way."""

import resource
import sqlite3
import time
from contextlib import closing
from datetime import datetime

import pytest
from support.broker import Mosquitto
from support.link import Link
from support.processes import IMPATIENT, eventually, first
from support.signals import wav


def saved(node, kind):
    with closing(sqlite3.connect(node.state / "outbox.db")) as db:
        return db.execute("SELECT count(*) FROM messages WHERE type = ?", (kind,)).fetchone()[0]


def offsets(shore):
    first(shore, "status", state="stopped")
    return [window["offset_s"] for window in shore.of("window")]


def away(broker, listen):
    """A subscriber whose session the broker keeps; then the broker goes down."""
    shore = listen(broker)
    broker.stop()
    return shore


def test_nothing_is_lost_to_a_broker_that_is_down_at_boot_and_restarts(make_node, broker, listen, ships):
    shore = away(broker, listen)
    node = make_node(audio=ships(4, speed=30), mqtt={"url": broker.url}).start()
    eventually(lambda: "cannot reach" in node.log.lower())
    broker.start()
    first(shore, "window")
    broker.stop()
    broker.start()
    node.wait()
    assert offsets(shore) == list(range(0, 360, 3))
    assert [p["state"] for p in shore.of("passage")] == ["start", "end"] * 4


def test_what_waited_through_a_restart_is_sent_with_passages_first(make_node, broker, listen, ships):
    shore = away(broker, listen)
    node = make_node(audio=ships(20), mqtt={"url": broker.url}).start(IMPATIENT).wait()
    assert "wait in the outbox" in node.log
    broker.start()
    node.settings["audio"] = ships(1)
    node.start().wait()
    assert offsets(shore) == [*range(0, 1800, 3), *range(0, 90, 3)]
    order = [m["type"] for m in shore.messages if m["boot"] == shore.of("window")[0]["boot"]]
    assert order[:40] == ["passage"] * 40
    assert saved(node, "window") == 0


def test_passages_survive_a_kill_while_the_broker_is_away(make_node, broker, listen, ships):
    shore = away(broker, listen)
    node = make_node(audio=ships(9, speed=30), mqtt={"url": broker.url}).start()
    eventually(lambda: "cannot reach" in node.log.lower() and saved(node, "passage") >= 3)
    node.kill()
    broker.start()
    node.settings["audio"] = ships(1)
    node.start().wait()
    offsets(shore)
    states = [p["state"] for p in shore.of("passage")]
    assert states == ["start", "end"] * max(3, len(states) // 2)


def test_nothing_is_lost_to_a_half_open_link(make_node, broker, shore, ships, later):
    later((link := Link(broker)).close)
    node = make_node(audio=ships(3, speed=30), mqtt={"url": link.url, "keepalive_s": 1200})
    node.start("import edge_uatr.node.link.worker as u; u.ACK_TIMEOUT_S = 2")
    first(shore, "window")
    link.swallowing = True
    eventually(lambda: "stopped answering" in node.log)
    link.swallowing = False
    node.wait()
    assert offsets(shore) == list(range(0, 270, 3))


def test_with_the_link_up_windows_never_touch_the_disk(make_node, broker, shore, tmp_path):
    node = make_node(
        audio={"file": wav(tmp_path / "s.wav", ("background", 900)), "speed": 30},
        mqtt={"url": broker.url},
        link={"send": ["window", "health"]},
    ).start("import edge_uatr.node.link.storage.outbox as o; o.SAVE_AFTER_S = 3")
    first(shore, "window", offset_s=60)
    changed = (node.state / "outbox.db").stat().st_mtime_ns
    first(shore, "window", offset_s=360)  # Over three times that delay.
    assert (node.state / "outbox.db").stat().st_mtime_ns == changed


def test_a_full_outbox_sheds_the_oldest_windows_and_counts_them(make_node, broker, listen, ships):
    shore = away(broker, listen)
    node = (
        make_node(
            audio=ships(12, speed=200),
            mqtt={"url": broker.url},
            link={"outbox_mb": 0.06, "send": ["window", "passage", "health"]},
        )
        .start(IMPATIENT)
        .wait()
    )
    broker.start()
    node.settings |= {"audio": ships(1), "link": {"send": []}}
    node.start().wait()
    kept = offsets(shore)
    assert 0 < len(kept) < 180
    assert kept == list(range(1080 - 3 * len(kept), 1080, 3))
    assert len(shore.of("passage")) == 24
    health = shore.of("health")[-1]
    assert health["outbox"]["shed"]["window"] > 100
    assert "outbox" in health["alarms"]


@pytest.mark.parametrize("fault", ["corrupt", "full", "read-only"])
def test_a_broken_disk_does_not_stop_the_labels(make_node, broker, shore, ships, fault):
    node, options = make_node(audio=ships(2, speed=60), mqtt={"url": broker.url}), {}
    if fault == "corrupt":
        node.state.mkdir()
        (node.state / "outbox.db").write_bytes(b"not a database" * 999)
    elif fault == "full":
        options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
    else:
        node.settings["state_dir"] = "/proc/uatr"
    node.start(**options).wait()
    assert offsets(shore) == list(range(0, 180, 3))
    assert len(shore.of("passage")) == 4
    assert ("outbox" if fault == "corrupt" else "disk") in shore.of("health")[-1]["alarms"]
    if fault == "corrupt":
        assert (node.state / "outbox.db.corrupt-1").read_bytes().startswith(b"not a database")


def test_denied_messages_are_reported_kept_and_block_nothing(make_node, mosquitto, listen, ships):
    acl = mosquitto.as_deployed().folder / "acl"
    acl.write_text(acl.read_text().replace("pattern write uatr/%u/passage", ""))
    shore = listen(mosquitto.start(), "fleet")
    node = make_node(audio=ships(2, speed=60), mqtt=mosquitto.login("buoy")).start().wait()
    assert offsets(shore) == list(range(0, 180, 3))
    health = shore.of("health")[-1]
    assert "uatr/buoy/passage" in health["alarms"]["refused"]
    assert health["outbox"]["refused"] == {"passage": 3}
    assert (shore.of("passage"), saved(node, "passage")) == ([], 4)


def test_a_message_too_large_for_the_broker_is_reported_and_blocks_nothing(make_node, listen, ships, tmp_path, later):
    later((broker := Mosquitto(tmp_path / "small", "max_packet_size 500").start()).stop)
    shore = listen(broker)
    node = make_node(audio=ships(1), mqtt={"url": broker.url}, link={"send": ["window", "passage"]})
    assert "passage message of" in node.start("import edge_uatr.node.daemon as d; d.PATIENCE_S = 60").wait().log
    assert offsets(shore) == list(range(0, 90, 3))
    assert ([p["state"] for p in shore.of("passage")], saved(node, "passage")) == (["start"], 1)


@pytest.mark.parametrize(("limit", "protocol"), [("max_packet_size", "3.1.1"), ("message_size_limit", "5")])
def test_clips_that_the_broker_hangs_up_on_hold_up_no_passage(
    make_node, listen, ships, tmp_path, later, limit, protocol
):
    later((broker := Mosquitto(tmp_path / "small", f"{limit} 20000").start()).stop)
    shore, clips = listen(broker), {"quota_mb": 9, "send_mb_per_day": 9}
    node = make_node(audio=ships(2), mqtt={"url": broker.url, "protocol": protocol}, clips=clips)
    node.start("import edge_uatr.node.daemon as d; d.PATIENCE_S = 60").wait()
    first(shore, "status", state="stopped")
    assert ([p["state"] for p in shore.of("passage")], saved(node, "clip") > 0) == (["start", "end"] * 2, True)


def test_two_nodes_with_one_name_both_say_so_and_both_deliver(make_node, broker, shore, ships):
    twins = []
    for folder in "ab":
        twins.append(make_node(folder, audio=ships(2, speed=1), mqtt={"url": broker.url}).start())
        eventually(lambda: len({m["boot"] for m in shore.of("window")}) == len(twins))
    eventually(lambda: len({h["boot"] for h in shore.of("health") if "name_clash" in h["alarms"]}) == 2)
    assert "offline" not in [status["state"] for status in shore.of("status")]


def test_waiting_messages_are_redated_once_the_clock_is_set(make_node, broker, listen, ships, tmp_path):
    shore, synced = away(broker, listen), tmp_path / "synced"
    kernel = f"""
import os, time
from edge_uatr.node.clock import Clock
Clock.is_synced = lambda _: os.path.exists("{synced}")
Clock.skew_s = lambda clock: time.time() - time.monotonic() - (0 if clock.is_synced() else 1e9)
"""
    started = time.time()
    node = make_node(audio=ships(3, speed=30), mqtt={"url": broker.url}).start(kernel)
    eventually(lambda: "cannot reach" in node.log.lower() and saved(node, "passage") >= 2)
    synced.touch()
    broker.start()
    node.wait()
    offsets(shore)
    messages = shore.of("window") + shore.of("passage")
    assert all(m["clock_synced"] and datetime.fromisoformat(m["time"]).timestamp() > started for m in messages)
    assert shore.of("passage")[1]["loudest_time"] > shore.of("passage")[1]["time"]


def test_a_clock_that_has_lost_its_source_is_not_vouched_for(make_node, broker, shore, ships, tmp_path):
    lost = tmp_path / "lost"
    kernel = f"import os, edge_uatr.node.clock as c; c.Clock.is_synced = lambda _: not os.path.exists('{lost}')"
    make_node(audio=ships(3, speed=3), mqtt={"url": broker.url}).start(kernel)
    synced = first(shore, "health", clock_synced=True)
    lost.touch()
    assert first(shore, "health", clock_synced=False)["seq"] > synced["seq"]


def test_an_outbox_that_opens_late_is_still_delivered(make_node, broker, listen, ships):
    shore = away(broker, listen)
    node = make_node(audio=ships(2), mqtt={"url": broker.url}).start(IMPATIENT).wait()
    broker.start()
    with closing(sqlite3.connect(node.state / "outbox.db")) as other:
        other.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        node.settings["audio"] = ships(2, speed=3)
        node.start("import edge_uatr.node.link.storage.outbox as o; o.SAVE_AFTER_S = 1")
        boot = first(shore, "passage")["boot"]
    assert first(shore, "passage", lambda p: p["boot"] != boot)["offset_s"] == 0


def test_a_keepalive_that_the_budget_cannot_pay_for_is_not_paid(make_node, listen, ships, tmp_path, later):
    later((broker := Mosquitto(tmp_path / "strict", "max_keepalive 60").start()).stop)
    node = make_node(audio=ships(2, speed=1), mqtt={"url": broker.url}, link={"bytes_per_day": 166_000}).start()
    assert eventually(lambda: "calls at intervals" in node.log)


def test_a_budget_is_kept_on_the_wire_and_across_a_restart(make_node, broker, shore, ships, later):
    later((link := Link(broker)).close)
    node = make_node(
        audio=ships(25), mqtt={"url": link.url}, link={"bytes_per_day": 50_000, "send": ["passage", "health", "window"]}
    )
    for _ in range(2):
        node.start(IMPATIENT.replace("0.5", "3")).wait()
    assert 25_000 < link.bytes + 52 * link.reads < 50_000
    # About 25 passage messages fit in the budget, and the count varies by a few from run to run.
    assert len(shore.of("passage")) >= 18


def test_under_a_budget_summaries_stand_in_for_windows(make_node, broker, shore, ships):
    make_node(audio=ships(2), mqtt={"url": broker.url}, link={"bytes_per_day": 166_000}).start().wait()
    assert offsets(shore) == []
    (summary,) = shore.of("summary")
    assert (summary["windows"], summary["duration_s"]) == ({"tanker": 20, "background": 40}, 180)
    assert summary["latency_ms"] > 0 < summary["energy_uwh"]
