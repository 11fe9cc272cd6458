"""What we need from private parts of paho and amqtt. If one of these fails, look at the bounds in pyproject.toml."""

import time

from support.broker import Mosquitto
from support.link import Link

from edge_uatr.demo.broker import embedded_broker
from edge_uatr.mqtt.broker import Broker
from edge_uatr.mqtt.session import Acknowledged, Received, Session


def receive(session, count, kind=Received):
    events, deadline_s = [], time.monotonic() + 90
    while len(events) < count and time.monotonic() < deadline_s:
        events += [event for event in session.poll(0.1) if isinstance(event, kind)]
    return events


def test_a_keepalive_that_the_broker_imposes_is_taken_up(tmp_path, later):
    later((broker := Mosquitto(tmp_path, "max_keepalive 10").start()).stop)
    with Session.open(Broker(broker.url, keepalive_s=600), "a") as session:
        assert session.keepalive_s == 10


def test_a_message_that_outlasts_two_keepalives_does_not_end_the_connection(broker, shore, later):
    later((link := Link(broker)).close)
    with Session.open(Broker(link.url, keepalive_s=2), "a") as session:
        session.subscribe("large")
        receive(session, 1, Acknowledged)
        link.pause_s = 0.25
        shore.publish("large", bytes(100_000))
        assert [len(message.payload) for message in receive(session, 1)] == [100_000]


def test_the_demos_broker_passes_on_all_that_a_client_sent_before_it_left():
    with embedded_broker() as broker, Session.open(broker, "reader") as reader:
        reader.subscribe("burst")
        receive(reader, 1, Acknowledged)
        with Session.open(broker, "writer") as writer:
            for number in range(300):
                writer.publish("burst", b"%d" % number)
            receive(writer, 300, Acknowledged)
        assert len({message.payload for message in receive(reader, 300)}) == 300
