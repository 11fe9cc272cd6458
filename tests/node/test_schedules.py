"""When the node sends, retries and reports, on a clock that the test sets."""

import itertools
import json
import threading
from datetime import datetime

import pytest
from support.clock import node_config

from edge_uatr.core.messages import Model
from edge_uatr.core.messages.builder import Sender
from edge_uatr.core.passages.site import SiteHistory
from edge_uatr.mqtt.session import Acknowledged
from edge_uatr.node.capture.audio_stream import AudioStatus
from edge_uatr.node.health.reporter import HealthReporter
from edge_uatr.node.link.budget import RETRY_REFUSED_S, Budget
from edge_uatr.node.link.interface import LinkStatus
from edge_uatr.node.link.items import Outgoing, outgoing
from edge_uatr.node.link.reconnect import Reconnector
from edge_uatr.node.link.sending.delivery import Delivery
from edge_uatr.node.link.status_topic import StatusTopic
from edge_uatr.node.link.storage.outbox import Outbox


class Wire:
    """Stands in for a `Session`, and keeps what is published."""

    most_in_flight, largest_packet = 20, 10_000

    def __init__(self):
        self.unanswered, self._mids = {}, itertools.count()

    def publish(self, topic, payload, retain):
        self.unanswered[mid := next(self._mids)] = topic.rpartition("/")[2], payload
        return mid


@pytest.fixture
def delivery(tmp_path, clock):
    return Delivery("a", Outbox(tmp_path / "o.db", 10**6, clock), Budget(node_config(), clock), clock)


def drain(delivery, denied=()):
    """What is published until nothing more is."""
    wire, sent = Wire(), []
    while delivery.send(wire) or wire.unanswered:
        for mid in list(wire.unanswered):
            sent.append(message := wire.unanswered.pop(mid))
            delivery.acknowledged(Acknowledged(mid, "Not authorized" if message[0] in denied else None))
    return sent


def test_types_go_by_priority_and_each_in_order(delivery):
    for number, kind in enumerate(["window", "health", "passage", "window", "passage"]):
        delivery.put(Outgoing(kind, b"%d" % number))
    assert [payload for _, payload in drain(delivery)] == [b"2", b"4", b"1", b"0", b"3"]


def test_a_denied_message_is_offered_again_after_five_minutes(delivery, clock):
    delivery.put(Outgoing("passage", b"1"))
    assert len(drain(delivery, denied=["passage"])) == 1
    clock.now_s += RETRY_REFUSED_S - 1
    assert drain(delivery) == []
    clock.now_s += 2
    assert (drain(delivery), delivery.delivered) == ([("passage", b"1")], 1)


def test_under_a_budget_a_backlog_of_health_and_summaries_leaves_room_for_passages(tmp_path, clock):
    budget = Budget(node_config(link={"bytes_per_day": 166_000}), clock)
    delivery = Delivery("a", Outbox(tmp_path / "o.db", 10**6, clock), budget, clock)
    for hour in range(240):
        delivery.put(Outgoing("health", b"%1800d" % hour))
        delivery.put(Outgoing("summary", bytes(1350)))
    sent = drain(delivery)
    assert [int(payload) for kind, payload in sent if kind == "health"] == [239]
    assert 25 < len(sent) < 40


def test_a_message_from_before_the_clock_was_set_is_redated(delivery, clock):
    true_s, clock.offset_s, clock.synced = clock.wall_s(), 0, False
    message = Model(**Sender("a").envelope(clock.stamp()), event="swapped", model="m", reason="")
    delivery.put(outgoing(message, clock))
    clock.offset_s, clock.synced = true_s - clock.now_s, True
    sent = json.loads(drain(delivery)[0][1])
    assert (datetime.fromisoformat(sent["time"]).timestamp(), sent["clock_synced"]) == (true_s, True)


@pytest.mark.parametrize(("link", "longest_s"), [({}, 60), ({"bytes_per_day": 50_000}, 5184)])
def test_retries_back_off_to_a_limit_and_start_afresh_after_a_delivery(clock, link, longest_s):
    config, ended = node_config(link=link), threading.Semaphore(0)
    reconnector = Reconnector(
        config, Budget(config, clock), StatusTopic(config, Sender("a"), clock, None), clock, ended.release
    )

    def fail_once():
        reconnector.connect_if_due(hurry=False)
        assert ended.acquire(timeout=90)
        assert reconnector.take_session() is None
        clock.now_s += (wait_s := reconnector.connect_if_due(hurry=False)) + 0.001
        return wait_s

    for attempt in range(16):
        assert 0.5 <= fail_once() / min(2**attempt, longest_s) <= 1
    reconnector.worked()
    assert fail_once() <= 1


class Sink:
    """Stands in for a `Link`."""

    def __init__(self, status):
        self.status, self.sent = status, []
        self.send = self.sent.append


def health_times(clock, tmp_path, status, seconds, alarms_at=lambda _: {}):
    link, times = Sink(status), []
    reporter = HealthReporter(node_config(state_dir=str(tmp_path)), Sender("a"), link, clock, SiteHistory())
    for second in range(1, seconds + 1):
        clock.now_s += 1
        if reporter.is_due(alarms := alarms_at(second)):
            reporter.send(alarms, "m", AudioStatus(None, None, 0, 0))
            times.append(second)
    return times


def test_health_comes_soon_then_every_minute_and_at_once_for_a_new_alarm(clock, tmp_path):
    def alarms_at(second):
        return {"no_audio": "gone."} if second >= 100 else {}

    assert health_times(clock, tmp_path, LinkStatus(True), 200, alarms_at) == [8, 68, 100, 160]


def test_health_is_hourly_while_it_piles_up_and_waits_for_room_in_a_budget(clock, tmp_path):
    assert health_times(clock, tmp_path, LinkStatus(False, waiting={"health": 3}), 8000) == [3548, 7148]
    assert health_times(clock, tmp_path, LinkStatus(True, has_budget=True, waiting={"health": 1}), 8000) == []
