"""Every alert arrives, once, whatever a destination refuses and however little it takes."""

import threading
import time
from contextlib import closing

import pytest
from support.fleet import passage, store
from support.receivers import Inbox

from edge_uatr.fleet.alerts import notifier
from edge_uatr.fleet.alerts.destinations import Destination, read_destinations
from edge_uatr.fleet.alerts.finder import alerts_taken_back, passage_alerts
from edge_uatr.fleet.history import alerts
from edge_uatr.fleet.history.alerts import Alert, Rank
from edge_uatr.fleet.history.store import FleetHistory


@pytest.fixture
def history(tmp_path, monkeypatch):
    monkeypatch.setattr(notifier, "FIRST_RETRY_S", 0)
    with closing(FleetHistory(tmp_path / "fleet.db")) as history:
        yield history


def delivered(history, names, most_characters=9999):
    """The messages that a destination accepts, across a restart. It refuses any that names the poison."""

    def send(title, body):
        if is_accepted := "poison" not in title + body and len(title) + len(body) + 2 <= most_characters:
            accepted.append(f"{title}\n{body}")
        return is_accepted

    accepted, destination = [], Destination("d", "d", send, most_characters)
    ranks = {name: Rank.NO_AIS if "boat" in name else Rank.NODE for name in names}
    found = [Alert(name, time.time() - 60, name, "x" * 400, "passage?id=1", rank) for name, rank in ranks.items()]
    for _ in range(2):
        sender = notifier.Notifier(destination, history, "https://example.org/", threading.Event())
        history.write(lambda db: alerts.add(db, found, time.time()))
        for _ in range(40):
            sender.turn()
    return accepted


def test_an_alert_that_is_refused_blocks_no_other(history):
    text = "".join(delivered(history, ["boat 1", "poison boat", "boat 2", "boat 3", "hot"]))
    assert [text.count(name) for name in ("boat 1", "boat 2", "boat 3", "hot")] == [1] * 4
    assert [alert.key for alert in history.read(lambda db: alerts.waiting(db, "d")).values()] == ["poison boat"]


@pytest.mark.parametrize("most_characters", [100, 160, 1024, 9999])
def test_boats_come_first_and_every_message_fits(history, most_characters):
    messages = delivered(history, ["boat 1", "boat 2", *(f"node {n}" for n in range(20)), "boat 3"], most_characters)
    before_the_nodes = "".join(messages).partition("node")[0]
    assert [before_the_nodes.count(f"boat {n}") for n in (1, 2, 3)] == [1] * 3
    assert all("https://example.org/passage?id=1" in message for message in messages)
    assert not history.read(lambda db: alerts.waiting(db, "d"))


def test_each_recipient_of_a_url_is_a_destination_and_may_be_slow(tmp_path, later):
    later((inbox := Inbox()).close)
    inbox.delay_s = 4.5
    (tmp_path / "notify").write_text(f"ntfy://127.0.0.1:{inbox.server_port}/one/two?mode=private")
    first, second = read_destinations(tmp_path / "notify")
    assert first.send("title", "body") and first.hash != second.hash
    assert len(inbox.alerts) == 1


def test_a_retired_node_raises_nothing_and_a_wrong_alert_is_taken_back_once(history):
    def new_titles():
        found = history.read(lambda db: [*passage_alerts(db, [], now), *alerts_taken_back(db, now)])
        history.write(lambda db: alerts.add(db, found, now))
        return [alert.title for alert in found]

    now = time.time()
    store(history, passage("a buoy", 1), passage("retired", 1))
    history.write(lambda db: db.execute("UPDATE passages SET ais = 'none'"))
    history.write(lambda db: db.execute("UPDATE nodes SET retired = 1 WHERE node = 'retired'"))
    assert new_titles() == ["a buoy: a ship with no AIS passed"]
    details = b'{"ship": [7, "ALBA", null, 1, 9, 0], "start": 0, "step_s": 1, "tracks": []}'
    history.write(lambda db: db.execute("UPDATE passages SET ais = 'matched'"))
    history.write(lambda db: db.execute("INSERT INTO matches VALUES ('a buoy', 'b1-1', NULL, 1, ?)", (details,)))
    assert (new_titles(), new_titles()) == (['a buoy: the "no AIS" alert is taken back'], [])
