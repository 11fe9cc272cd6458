"""Passages that the broker or the disk lost are shown as missing, and fetched again."""

import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.broker import DEPLOY
from support.fleet import Fleet, health, passage, publish, status, store
from support.processes import SYNCED, eventually, first
from support.signals import wav

from edge_uatr.fleet.history.store import FleetHistory

MISSING = 'uatr_passages_missing{node="buoy"}'


@pytest.mark.parametrize("may_ask", [True, False])
def test_passages_lost_in_a_broker_restart_are_shown_and_come_back(
    mosquitto, make_node, ships, tmp_path, later, may_ask
):
    acl = mosquitto.as_deployed().folder / "acl"
    acl.write_text(acl.read_text().replace("" if may_ask else "topic write uatr/+/resend", ""))
    login = "--username", "fleet", "--password-file", mosquitto.folder / "password", "--ca-file", mosquitto.ca_file
    later((fleet := Fleet(tmp_path, mosquitto.start("false").url).start(*login)).kill)
    node = make_node(audio=ships(1), mqtt=mosquitto.login("buoy")).start(SYNCED).wait()
    eventually(lambda: len(fleet.table("passages.csv")) == 1 and fleet.problems() == {"buoy": ["silent"]})
    fleet.kill()
    node.settings["audio"] = ships(4)
    node.start(SYNCED).wait()
    mosquitto.stop()
    mosquitto.start("false")
    fleet.start(*login)
    node.settings["audio"] = {"file": wav(tmp_path / "quiet.wav", ("background", 600))}
    node.start(SYNCED)
    if may_ask:
        eventually(lambda: len(fleet.table("passages.csv")) == 5)
        assert fleet.metric(MISSING) == 0
        return
    eventually(lambda: "uatr/+/resend" in str(fleet.overview()["notices"]))
    assert (fleet.metric(MISSING), fleet.overview()["missing"], fleet.overview()["problem"]) == (4, 4, None)
    assert "missing passages" in fleet.problems()["buoy"]
    assert sum(int(day["passages_missing"]) for day in fleet.table("days.csv")) == 4


def test_the_fleet_can_never_command():
    rights = (DEPLOY / "mosquitto.acl").read_text().partition("user fleet\n")[2].partition("\n\n")[0]
    assert rights.splitlines() == ["topic read uatr/#", "topic write uatr/+/resend"]


@given(st.lists(st.integers(1, 30), max_size=40))
def test_every_passage_is_either_there_or_missing(tmp_path_factory, arrived):
    with closing(FleetHistory(tmp_path_factory.mktemp("fleet") / "fleet.db")) as history, history.reading() as db:
        last = health("a", 99)
        last["outbox"]["passages_sent"] = {"b1": 30}
        store(history, status("a", passages_sent={"b0": 7}), *(passage("a", n) for n in arrived), last)
        ids = db.execute("SELECT id FROM passages UNION ALL SELECT id FROM missing").fetchall()
    assert sorted(ids) == sorted((f"b1-{number}",) for number in range(1, 31))


@pytest.mark.parametrize("checked_up_to_bytes", [10**9, 0])
def test_a_damaged_history_is_set_aside_and_saved_and_the_fleet_carries_on(idle_fleet, shore, checked_up_to_bytes):
    with closing(FleetHistory(idle_fleet.db)) as history:
        store(
            history, status("a", passages_sent={}), *(passage("a", n, time.time() - 9000 + n) for n in range(1, 1001))
        )
    content = bytearray(idle_fleet.db.read_bytes())
    at = content.index(b'"b1-500"') // 4096 * 4096
    content[at : at + 4096] = b"\xff" * 4096
    idle_fleet.db.write_bytes(content)
    fleet = idle_fleet.start(
        prelude=f"import edge_uatr.fleet.history.store as s; s.CHECKED_UP_TO_BYTES = {checked_up_to_bytes}"
    )
    saved = len(fleet.table("passages.csv"))
    assert 990 <= saved < 1000
    assert fleet.metric('uatr_passages_missing{node="a"}') == 1000 - saved
    assert "kept as fleet.db.corrupt-1" in fleet.overview()["notices"][0]
    assert fleet.db.with_name("fleet.db.corrupt-1").stat().st_size == len(content)
    assert "b1-500" in first(shore, "resend")["ids"]
    publish(shore, passage("a", 500))
    eventually(lambda: len(fleet.table("passages.csv")) == saved + 1)


def test_what_a_node_sent_before_the_fleet_began_is_no_loss(idle_fleet, shore):
    last = health("a", 9999, uptime_s=864_000)
    last["outbox"]["passages_sent"] = {"b0": 70, "b1": 500}
    for each in (status("a", at=time.time() - 864_000, passages_sent={"b0": 70}), last):
        shore.publish(f"uatr/a/{each['type']}", each, retain=True)
    fleet = idle_fleet.start()
    publish(shore, passage("a", 502))
    fleet.settle(3)
    assert fleet.metric('uatr_passages_missing{node="a"}') == 1
