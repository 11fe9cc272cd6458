import json
import random
import re
import time
import urllib.error
from contextlib import closing
from datetime import UTC, datetime

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from support.broker import DEPLOY
from support.browser import chromium
from support.fleet import health, message, passage, publish, record, status, store, window
from support.processes import SYNCED, eventually, uatr
from support.signals import wav

from edge_uatr.core.record.rows import LOST
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.views.nodes import nodes

MIDNIGHT = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
MARKUP = "<img src=x onerror=document.title='hacked'>"


def test_a_real_node_shows_up_with_its_passages_and_hours(fleet, broker, make_node, tmp_path):
    replay = {"file": wav(tmp_path / "sea.wav", ("cargo", 36), ("background", 144), ("zeros", 36)), "speed": 0}
    make_node(audio=replay, mqtt={"url": broker.url}).start().wait()
    eventually(lambda: [node["state"] for node in fleet.overview()["nodes"]] == ["stopped"])
    assert fleet.overview()["nodes"][0]["problems"].keys() == {"silent", "deaf"}
    (ship,) = fleet.table("passages.csv")
    assert (ship["node"], ship["label"], ship["duration_s"], ship["level_unit"]) == ("buoy", "cargo", "36.0", "dBFS")
    days = fleet.table("days.csv")
    assert [sum(float(day[key]) for day in days) for key in ("hours_heard", "hours_faulty", "cargo")] == pytest.approx(
        [0.05, 0.01, 1], abs=0.002
    )
    assert fleet.metric('uatr_passages_total{label="cargo",node="buoy"}') == 1


def test_duplicates_are_dropped_and_nothing_is_missed_across_a_kill(fleet, shore):
    start = passage("a", 1, id="x", state="start", label="cargo", duration_s=18)
    publish(shore, start, start, window("a", 2), window("a", 2))
    fleet.settle(4)
    fleet.kill()
    publish(shore, passage("a", 3, id="x"), start, passage("a", 4), window("a", 2), window("a", 5))
    fleet.start()
    eventually(
        lambda: len(fleet.table("passages.csv")) == 2 and fleet.overview("node=a")["chosen"]["window"]["seq"] == 5
    )
    assert [(row["label"], row["state"]) for row in fleet.table("passages.csv")] == [("tanker", "end")] * 2
    for hours in (1, 720):
        assert [(label, sum(counts)) for label, counts in fleet.overview(f"hours={hours}")["timeline"]["lanes"]] == [
            ("tanker", 2)
        ]


def test_a_dead_day_does_not_read_as_a_quiet_one(fleet, shore):
    hour, day = 3600, 86_400
    publish(
        shore,
        *record("a", MIDNIGHT - 6 * hour, 12, level_db=-60),
        passage("a", 3, MIDNIGHT + hour),
        *record("a", MIDNIGHT + 2 * day, 0.25, boot="b2"),
        *record("a", MIDNIGHT + 2 * day + 900, 0.75, fate=LOST, number=2, boot="b2"),
    )
    fleet.settle(5)
    assert [
        [row[key] for key in ("day", "hours_heard", "hours_lost", "tanker", "broadband")]
        for row in fleet.table("days.csv?to=2026-03-04")
    ] == [
        ["2026-02-28", "6.0", "0.0", "0", "-60.0"],
        ["2026-03-01", "6.0", "0.0", "1", "-60.0"],
        ["2026-03-02", "0", "0", "0", ""],
        ["2026-03-03", "0.25", "0.75", "0", "-50.0"],
        ["2026-03-04", "0", "0", "0", ""],
    ]


def test_each_problem_is_named_on_the_page_and_for_prometheus(fleet, shore):
    publish(
        shore,
        health("well", 1),
        message("status", "silent", 1, state="offline"),
        health("deaf", 1, alarms={"level_drop": "far too quiet."}),
        health("hot", 1, alarms={"hot": "too hot."}),
        health("backed up", 1, waiting=5000),
        health("bad clock", 1, at=86_400, clock_synced=False),
    )
    fleet.settle(6)
    assert all(
        list(node["problems"]) == [node["name"]] * (node["name"] != "well") for node in fleet.overview()["nodes"]
    )
    samples = [sample for family in text_string_to_metric_families(fleet.get("metrics")) for sample in family.samples]
    raised = [s.labels for s in samples if s.name == "uatr_node_problem" and s.value]
    assert len(raised) == 5
    assert all(labels["node"] == labels["problem"] for labels in raised)
    (group,) = yaml.safe_load((DEPLOY / "prometheus-alerts.yml").read_text())["groups"]
    assert {name for rule in group["rules"] for name in re.findall(r"uatr_\w+", rule["expr"])} <= {
        s.name for s in samples
    }


@pytest.mark.parametrize(
    ("sent", "silent_after_hours"),
    [
        ([health("a", 1, every_s=3600)], 3),
        ([status("a", health_every_s=60)], 2),
        ([status("a", health_every_s=0, summary_every_s=0), passage("a", 1)], None),
    ],
)
def test_a_node_is_silent_only_if_it_owes_a_message(tmp_path, sent, silent_after_hours):
    with closing(FleetHistory(tmp_path / "fleet.db")) as history, history.reading() as db:
        store(history, *sent)
        silent = (hours for hours in (2, 3, 99) if nodes(db, time.time() + hours * 3600)[0].problems)
        assert next(silent, None) == silent_after_hours


def test_messages_count_once_in_any_order_and_from_later_releases(tmp_path):
    windows = [window("a", seq, MIDNIGHT + seq) for seq in range(3000)]
    newer = health("a", 3001, alarms={"leak": "water inside.", "hot": "too hot."}, colour="red")
    with closing(FleetHistory(tmp_path / "fleet.db")) as history, history.reading() as db:
        counts = store(history, *random.Random(0).sample(2 * windows, 6000), newer, health("a", 3000, uptime_s=1))
        store(history, passage("a", 1, ending="sank"))
        (node,) = nodes(db, time.time())
        assert counts == {"stored": 3002, "duplicate": 3000}
        assert db.execute("SELECT count(*) FROM passages").fetchone() == (1,)
    assert (node.window.seq, node.problems) == (2999, {"other": "leak: water inside.", "hot": "too hot."})


def test_the_sites_own_sound_is_not_counted(fleet, shore):
    publish(shore, passage("a", 1, state="start"), passage("a", 2, id="b1-1", ending="ambient"))
    fleet.settle(2)
    assert (fleet.table("passages.csv"), fleet.overview()["timeline"]["lanes"]) == ([], [])
    assert fleet.metric('uatr_passages_total{label="tanker"') == 0


def test_what_waited_at_the_broker_is_not_taken_for_a_sign_of_life(fleet, shore):
    fleet.kill()
    publish(shore, health("dead", 1, time.time() - 600, clock_synced=False))
    publish(shore, *record("dead", time.time() - 1200, 0.1, clock_synced=False))
    fleet.start()
    assert eventually(fleet.problems) == {"dead": ["silent"]}
    assert time.time() - fleet.overview()["nodes"][0]["seen"] >= 600
    eventually(lambda: float(fleet.table("days.csv")[0]["hours_unsynced"]) > 0)


def test_a_lost_broker_is_not_the_nodes_trouble(idle_fleet, broker, make_node, ships):
    fleet = idle_fleet.start(prelude="import edge_uatr.fleet.views.nodes as n; n.LEAST_SILENCE_S = 2")
    make_node(audio=ships(5, speed=1), mqtt={"url": broker.url}).start(SYNCED)
    eventually(lambda: fleet.problems() == {"buoy": []})
    broker.stop()
    eventually(lambda: (page := fleet.overview())["problem"] and page["now"] - page["nodes"][0]["seen"] > 5)
    assert fleet.problems() == {"buoy": []}


def test_the_page_updates_live_fits_a_phone_and_shows_hostile_text_as_text(fleet, shore):
    with chromium(viewport={"width": 375, "height": 700}) as page:
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(fleet.url)
        page.get_by_text("No node has reported yet").wait_for()

        for junk in (b"\xff\xfe", b"[" * 60_000, b"null", json.dumps(window("other", 1)).encode(), bytes(200_000)):
            shore.publish("uatr/a/window", junk)
        hostile = passage("a", 2, label="=cmd|' /C calc'!A0", model="x;@SUM(1)"), health("a", 3, alarms={"hum": MARKUP})
        publish(shore, window("a", 1, label=MARKUP), *hostile, health("b", 1), passage("b", 2, label="__proto__"))
        page.get_by_text("2 nodes, 1 in trouble: 1 noisy").wait_for()
        page.locator("#nodes").get_by_text(f"{MARKUP} 0.95").wait_for()
        page.locator("#timeline rect").nth(1).wait_for()
        page.locator("#nodes").get_by_role("link", name="b").click()
        page.get_by_text("Sound levels at b (dBFS)").wait_for()
        assert page.locator("#passages tbody tr").count() == 1
        assert (page.title(), page.locator("img").count(), errors) == ("Fleet", 0, [])
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert all(url.startswith(fleet.url) for url in requests)

        assert fleet.metric('uatr_fleet_messages_total{outcome="malformed"}') == 5
        (row,) = fleet.table("passages.csv?node=a")
        assert (row["label"][:2], row["model"]) == ("'=", "x;'@SUM(1)")
        assert ",=" not in fleet.get("days.csv")
        fleet.kill()
        page.get_by_text("This page is out of date").wait_for()


def test_the_page_is_for_this_machine_and_takes_only_sound_queries(fleet, broker):
    for path, headers in (("", {"Host": "rebound.invalid"}), ("api/overview?hours=x", {}), ("days.csv?since=1", {})):
        with pytest.raises(urllib.error.HTTPError, match="400"):
            fleet.get(path, **headers)
    assert fleet.table("passages.csv?type='%20OR%201=1--") == []
    assert "another fleet" in uatr("fleet", "--broker", broker.url, "--port", 0, "--db", fleet.db, fails=True).stderr
