"""Sending commands to nodes, and collecting what the nodes say."""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from edge_uatr.common.errors import UatrError
from edge_uatr.core.messages import Action, Clip, Command, Health, Reply, Status, check_node_name, decoded, topic
from edge_uatr.mqtt.broker import Broker
from edge_uatr.mqtt.session import Acknowledged, Received, Session

HEADER_BYTES = 200
"""This much is allowed for the MQTT header when a command is checked against the broker's largest packet."""
RETAINED_S = 0.5
"""A broker may take this long, after it has answered a subscription, to send what it has retained."""
NO_ANSWER_ADVICE = (
    "If it got the command in time, it may still obey. Is it online, with `commands: true` in its config?"
)

Heard = Status | Health | Reply | Clip


class Channel:
    """One connection to the broker, subscribed to some types of message from some nodes."""

    def __init__(self, session: Session, nodes: Sequence[str], kinds: Sequence[str], wait_s: float) -> None:
        self.statuses: dict[str, Status] = {}
        self.healths: dict[str, Health] = {}
        self.replies: dict[str, Reply] = {}
        """The replies are keyed by their commands' ids. The broker's denial of a command becomes a reply too."""
        self.parts: dict[str, dict[int, Clip]] = defaultdict(dict)
        """The parts of fetched audio are keyed by their commands' ids, and then by their numbers."""
        self._session, self._wait_s = session, wait_s
        self._published: dict[int, tuple[str, Command]] = {}
        self._sent_to: dict[str, str] = {}
        self._unanswered = {session.subscribe(topic(node, kind)) for node in nodes for kind in kinds}
        self.wait_for(lambda: not self._unanswered, wait_s)
        if "status" in kinds:
            self.wait_for(lambda: len(self.statuses) == len(self.healths) == len(nodes), RETAINED_S)

    def send(self, node: str, action: Action, **fields: Any) -> str:
        """Send a `Command` with these fields, and return its id."""
        expires = datetime.now(UTC) + timedelta(seconds=self._wait_s)
        command = Command(id=secrets.token_hex(8), expires=expires, action=action, **fields)
        if len(payload := msgspec.json.encode(command)) + HEADER_BYTES > self._session.largest_packet:
            raise UatrError(f"the broker does not accept a message of {len(payload)} bytes. Raise its max_packet_size.")
        mid = self._session.publish(topic(node, "command"), payload, expiry_s=round(self._wait_s))
        self._published[mid], self._sent_to[command.id] = (node, command), node
        return command.id

    def wait_for(self, condition: Callable[[], object], seconds: float) -> bool:
        """Receive messages until the condition holds. Return False if it still does not hold after `seconds`."""
        deadline_s = time.monotonic() + seconds
        while not condition():
            if (left_s := deadline_s - time.monotonic()) <= 0:
                return False
            for event in self._session.poll(min(0.25, left_s)):
                self._on_answer(event) if isinstance(event, Acknowledged) else self._on_message(event)
        return True

    def _on_answer(self, answer: Acknowledged) -> None:
        self._unanswered.discard(answer.mid)
        if (sent := self._published.pop(answer.mid, None)) and answer.refusal:
            (node, command), detail = sent, f"the broker denies it: {answer.refusal}."
            denial = Reply(node=node, boot="", seq=0, time=None, id=command.id, expires=None, ok=False, detail=detail)
            self.replies[command.id] = denial

    def _on_message(self, received: Received) -> None:
        message: Heard | None = decoded(received.payload, Heard)  # type: ignore[arg-type]
        if not message or received.topic != topic(message.node, message.type):
            return
        match message:
            case Status():
                self.statuses[message.node] = message
            case Health():
                self.healths[message.node] = message
            case Reply() if self._sent_to.get(message.id) == message.node:
                # A command that reaches its node twice is refused the second time. The first reply is the one to keep.
                self.replies.setdefault(message.id, message)
            case Clip(command=str(command)) if self._sent_to.get(command) == message.node:
                self.parts[command][message.part] = message


@contextmanager
def opened(broker: Broker, nodes: Sequence[str], kinds: Sequence[str], wait_s: float) -> Iterator[Channel]:
    """Connect, and subscribe to these `kinds` of message from the nodes. Commands expire after `wait_s`."""
    if not broker.is_trusted:
        raise UatrError("commands need an mqtts:// URL, and a password or a client certificate.")
    try:
        for node in nodes:
            check_node_name(node)
    except ValueError as error:
        raise UatrError(f"{error}.") from error
    with Session.open(broker, broker.client_id or f"uatrpush{secrets.token_hex(6)}") as session:
        yield Channel(session, nodes, kinds, wait_s)
