"""Sending one command to several nodes, and waiting for their answers."""

import secrets
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

import msgspec

from edge_uatr.common.errors import UatrError
from edge_uatr.common.spreadsheet import printable
from edge_uatr.core.messages import MAX_PUSHED_MODEL_BYTES, Action, Command, Reply, check_node_name, decoded, topic
from edge_uatr.mqtt.broker import Broker
from edge_uatr.mqtt.session import Acknowledged, Session

HEADER_BYTES = 200


def push(
    broker: Broker, nodes: Sequence[str], action: Action, model: bytes | None, wait_s: float
) -> Iterator[tuple[str, bool, str]]:
    """For each node as it answers: its name, whether it obeyed, and what it said."""
    if not broker.is_trusted:
        raise UatrError("commands need an mqtts:// URL, and a password or a client certificate.")
    if model and len(model) > MAX_PUSHED_MODEL_BYTES:
        raise UatrError(f"the model is over the limit of {MAX_PUSHED_MODEL_BYTES // 10**6} MB for a message.")
    try:
        for node in nodes:
            check_node_name(node)
    except ValueError as error:
        raise UatrError(f"{error}.") from error
    command = Command(
        id=secrets.token_hex(8), expires=datetime.now(UTC) + timedelta(seconds=wait_s), action=action, model=model
    )
    payload, deadline_s = msgspec.json.encode(command), time.monotonic() + wait_s
    waiting = {topic(node, "reply"): node for node in nodes}
    with Session.open(broker, f"uatrpush{secrets.token_hex(6)}") as session:
        if len(payload) + HEADER_BYTES > session.largest_packet:
            raise UatrError(f"{broker} takes no message of {len(payload)} bytes. Raise its max_packet_size.")
        asked = {session.subscribe(name, retained=False): name for name in waiting}
        asked |= {
            session.publish(topic(node, "command"), payload, expiry_s=round(wait_s)): name
            for name, node in waiting.items()
        }
        while waiting and time.monotonic() < deadline_s:
            for event in session.poll(0.5):
                if isinstance(event, Acknowledged):
                    if event.refusal and asked[event.mid] in waiting:
                        yield waiting.pop(asked[event.mid]), False, f"the broker denies it: {event.refusal}."
                elif (reply := decoded(event.payload, Reply)) and reply.id == command.id and event.topic in waiting:
                    yield waiting.pop(event.topic), reply.ok, printable(reply.detail)
    for node in waiting.values():
        yield node, False, f"no answer in {wait_s:g} s. Is it online, with `commands: true` in its config?"
