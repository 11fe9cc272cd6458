"""Who each passage was, and telling the operator of those that nobody was."""

import socket
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from pyais.encode import encode_dict
from support.fleet import health, passage, publish, record, status, store
from support.processes import eventually, free_port, uatr
from support.receivers import AisFeed, Inbox
from support.shipping import far_away, track, write_log

from edge_uatr.fleet.alerts.finder import Troubles
from edge_uatr.fleet.history.positions import Positions
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.fleet.views import scorecard
from edge_uatr.fleet.views.selection import Selection

QUICK = """
from edge_uatr.fleet.alerts import finder, notifier
finder.SETTLE_S = notifier.FIRST_RETRY_S = 1
"""


def heard(node, number, closest, **fields):
    loudest = datetime.fromtimestamp(closest, UTC).isoformat()
    return passage(node, number, closest - 150, ending="quiet", loudest_time=loudest, near_peak_s=250) | fields


def matches(fleet):
    return {(row["node"], row["id"]): (row["ais"], row["mmsi"]) for row in fleet.table("passages.csv")}


@pytest.fixture
def inbox(tmp_path, later):
    later((inbox := Inbox()).close)
    (tmp_path / "notify").write_text(f"# The keeper\r\n{inbox.url}\r\n", "utf-8-sig")
    inbox.options = "--notify-file", tmp_path / "notify"
    return inbox


@pytest.mark.parametrize("source", ["log", "feed"])
def test_each_passage_is_matched_none_or_unknown_and_scored(idle_fleet, shore, tmp_path, later, source):
    origin = time.time() // 3600 * 3600 - 6 * 3600
    fixes = [fix for fix in far_away(0, 18_000, origin) if not 11_000 < fix.time - origin < 13_000]
    for mmsi, kind, closest_s in ((1, 80, 2000), (2, 70, 5000), (3, 80, 15_500)):
        fixes += track(mmsi, kind, closest_s, 1, origin=origin)
    log = write_log(tmp_path / "ais.nmea", fixes, "tag blocks")
    later((feed := AisFeed()).close)
    fleet = idle_fleet.start("--ais", log if source == "log" else feed.url)
    publish(shore, status("a"), status("nowhere", position=None), *record("a", origin, 5))
    publish(shore, *(heard("a", n, origin + s) for n, s in enumerate((2000, 5000, 8500, 12_000), 1)))
    publish(shore, heard("a", 5, origin + 8500, clock_synced=False), heard("nowhere", 1, origin + 2000))
    feed.text = log.read_text()
    expected = [("matched", "1"), ("matched", "2"), ("none", ""), ("unknown", ""), ("unknown", "")]
    expected = {("a", f"b1-{n}"): each for n, each in enumerate(expected, 1)} | {("nowhere", "b1-1"): ("unknown", "")}
    eventually(lambda: matches(fleet) == expected and "2 of 3" in fleet.get("scorecard"))
    assert all(words in fleet.get("passage?node=a&id=b1-1") for words in ("1.0 km", "12.0 knots"))
    fleet.post("api/verdict", node="a", id="b1-4", verdict="no ship")
    fleet.kill()
    assert matches(fleet.start("--ais", "tcp://127.0.0.1:1")) == expected
    fleet.kill()
    with closing(FleetHistory(fleet.db)) as history:
        (card,) = history.read(lambda db: scorecard.cards(db, "a", Selection()))[0].values()
    assert (card.heard, card.missed, card.right, card.wrong, card.without_ais, card.no_ship) == (2, 1, 1, 1, 1, 1)


def test_a_rewritten_log_only_adds_until_its_time_is_forgotten(idle_fleet, shore, tmp_path):
    origin = time.time() // 3600 * 3600 - 9 * 3600

    def write(first_s, mmsi, closest_s):
        fixes = far_away(first_s, first_s + 12_000, origin) + track(mmsi, 80, closest_s, 1, origin=origin)
        write_log(tmp_path / "new.csv", fixes).replace(tmp_path / "ais.csv")

    def wait_for(*verdicts):
        eventually(lambda: [ais for _, (ais, _) in sorted(matches(fleet).items())] == list(verdicts))

    write(0, 1, 3000)
    fleet = idle_fleet.start("--ais", tmp_path / "ais.csv")
    publish(shore, status("a"), *(heard("a", n, origin + s) for n, s in enumerate((3000, 7600, 18_000), 1)))
    wait_for("matched", "none", "unknown")
    write(11_999, 2, 18_000)
    wait_for("matched", "none", "matched")
    fleet.kill()
    write(0, 3, 7600)
    times = [f"{datetime.fromtimestamp(origin + s, UTC):%Y-%m-%dT%H:%M}" for s in (0, 12_000)]
    assert "2 passages" in uatr("forget-ais", "--db", fleet.db, "--from", times[0], "--until", times[1]).stdout
    fleet.start("--ais", tmp_path / "ais.csv")
    wait_for("none", "matched", "matched")


def test_a_boat_without_ais_is_told_once_while_under_way_with_retries_and_no_secret(idle_fleet, shore, inbox):
    port, inbox.refusals = free_port(), 2
    options = "--ais", f"udp://127.0.0.1:{port}", *inbox.options, "--public-url", "https://example.org/boats"
    fleet = idle_fleet.start(*options, prelude=QUICK)

    def after_a_report(condition):
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            (sentence,) = encode_dict({"type": 4, "mmsi": 9, "lat": 49.1, "lon": -123.5}, sentence_type="VDM")
            sock.sendto(sentence.encode(), ("127.0.0.1", port))
        return condition

    publish(shore, status("a", health_every_s=0), status("b", health_every_s=0))
    eventually(lambda: after_a_report(fleet.metric("uatr_fleet_ais_reports")))
    start = passage("a", 1, state="start", duration_s=0)
    publish(shore, start, passage("b", 1, state="start", duration_s=0, no_history=True))
    (alert,) = eventually(lambda: after_a_report(inbox.alerts))
    assert alert["title"] == "a: a ship with no AIS is passing"
    assert alert["message"].endswith("https://example.org/boats/passage?node=a&id=b1-1")
    assert fleet.metric('uatr_passages_without_ais{node="a"}') == 1
    assert fleet.metric('uatr_passages_without_ais{node="b"}') == 0

    eventually(lambda: not fleet.overview()["notices"])
    fleet.kill()
    fleet.start(*options, prelude=QUICK)
    publish(shore, status("b", 9, state="stopped"))
    eventually(lambda: len(inbox.alerts) == 2)
    publish(shore, status("b", 10, health_every_s=0))
    eventually(lambda: len(inbox.alerts) == 3)
    assert [alert["title"] for alert in inbox.alerts[1:]] == ["b: silent", "b: recovered"]
    publish(shore, start | {"state": "end", "ending": "ambient"})
    assert eventually(lambda: inbox.alerts[3:])[0]["title"] == 'a: the "no AIS" alert is taken back'
    assert fleet.metric('uatr_passages_total{label="tanker",node="b"}') == 0
    assert Inbox.SECRET not in fleet.log + fleet.get("metrics") + fleet.db.read_bytes().decode("latin-1")


def test_a_backlog_of_chosen_types_gives_one_digest(idle_fleet, shore, inbox):
    idle_fleet.start(*inbox.options, "--notify-type", "tnaker", prelude=QUICK).kill()
    assert "tanker" in idle_fleet.log
    ages_s = [9000, *range(3000, 600, -300)]
    publish(
        shore,
        *(passage("a", n, time.time() - age_s) for n, age_s in enumerate(ages_s, 1)),
        passage("a", 10, label="tug"),
    )
    idle_fleet.start(*inbox.options, "--notify-type", "Tanker", prelude=QUICK)
    (digest,) = eventually(lambda: inbox.alerts)
    assert (digest["title"], digest["message"].count("a tanker passed")) == ("8 alerts from the fleet", 8)


def test_a_flapping_problem_gives_one_alert_and_hides_no_other(tmp_path):
    troubles, titles, began = Troubles(), [], time.time()
    with closing(FleetHistory(tmp_path / "fleet.db")) as history:
        for second in range(0, 6000, 5):
            state = "offline" if second < 3000 and second % 20 >= 10 else "online"
            store(history, status("a", second, state=state, health_every_s=9999))
            if second == 1000:
                store(history, health("a", 1001, alarms={"hot": "too hot."}))
            now = began + 3600 + second
            for node, told, alert in history.read(lambda db, now=now: list(troubles.alerts(db, now))):
                history.write(lambda db, row=(node, told): db.execute("REPLACE INTO told VALUES (?, ?)", row))
                titles.append(alert.title)
    assert titles == ["a: silent on and off", "a: silent on and off, hot", "a: hot"]


def test_mistakes_in_the_options_are_named_without_quoting_a_secret(idle_fleet, broker, tmp_path):
    def error(*options):
        return uatr("fleet", "--broker", broker.url, "--port", 0, "--db", idle_fleet.db, *options, fails=True).stderr

    (tmp_path / "notify").write_text("\nslak://s3cr3t\n")
    assert "line 2" in (text := error("--notify-file", tmp_path / "notify")) and "s3cr3t" not in text
    assert "tcp://HOST:PORT" in error("--ais", "tcp://127.0.0.1")
    assert "tcp://HOST:PORT" in error("--ais", "tcp://127.0.0..1:5631")
    assert "does not exist" in error("--ais", tmp_path / "absent.log")


def test_a_buoy_that_is_moved_has_each_position_from_the_start_of_its_boot(tmp_path):
    now = time.time()
    with closing(FleetHistory(tmp_path / "fleet.db")) as history:
        store(history, status("a", at=now - 9000, uptime_s=1000), is_caught_up=False)
        store(history, status("a", boot="b2", position=(50, -124), uptime_s=3000))
        store(history, status("a", boot="b3", position=None, uptime_s=1000))
        store(history, health("a", 1, boot="b4", uptime_s=100, position={"latitude": 51, "longitude": 0}))
        positions = history.read(Positions)
    expected = [(49, -123.5), None, (50, -124), None, (51, 0)]
    assert [positions.of("a", now - ago_s) for ago_s in (9500, 5000, 2000, 500, 50)] == expected
