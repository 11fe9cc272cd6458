"""Sending commands to nodes, and collecting what they say."""

import secrets
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

import msgspec

from edge_uatr.common.errors import UatrError
from edge_uatr.core.messages import Action, Command, Health, Reply, Status, decoded, topic
from edge_uatr.mqtt.session import Acknowledged, Received, Session

HEADER_BYTES = 200
RETAINED_S = 0.5
"""How long a broker may take, after it has answered a subscription, to send what it has retained."""


class Channel:
    """One connection, subscribed to some nodes' replies, status and health."""

    def __init__(self, session: Session, nodes: Sequence[str], wait_s: float) -> None:
        self.statuses: dict[str, Status] = {}
        self.healths: dict[str, Health] = {}
        self.replies: dict[str, Reply] = {}
        """By the command's id. A denial by the broker is among them."""
        self._session, self._wait_s = session, wait_s
        self._published: dict[int, tuple[str, Command]] = {}
        self._unanswered = {session.subscribe(topic(n, kind)) for n in nodes for kind in ("reply", "status", "health")}
        self.wait_for(lambda: not self._unanswered, wait_s)
        self.wait_for(lambda: len(self.statuses) == len(self.healths) == len(nodes), RETAINED_S)

    def send(self, node: str, action: Action, model: bytes | None = None, force: bool = False) -> str:
        """Return the command's id."""
        expires = datetime.now(UTC) + timedelta(seconds=self._wait_s)
        command = Command(id=secrets.token_hex(8), expires=expires, action=action, model=model, force=force)
        if len(payload := msgspec.json.encode(command)) + HEADER_BYTES > self._session.largest_packet:
            raise UatrError(f"the broker takes no message of {len(payload)} bytes. Raise its max_packet_size.")
        mid = self._session.publish(topic(node, "command"), payload, expiry_s=round(self._wait_s))
        self._published[mid] = node, command
        return command.id

    def wait_for(self, condition: Callable[[], object], seconds: float) -> bool:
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
        message: Status | Health | Reply | None = decoded(received.payload, Status | Health | Reply)  # type: ignore[arg-type]
        if not message or received.topic != topic(message.node, message.type):
            return
        if isinstance(message, Status):
            self.statuses[message.node] = message
        elif isinstance(message, Health):
            self.healths[message.node] = message
        elif "has already run" not in message.detail:  # It came twice, and the first has its own answer.
            self.replies[message.id] = message
