"""Asking nodes for the passages and summaries that the broker lost."""

import sqlite3
import threading
import time

import msgspec

from edge_uatr.common.errors import UatrError
from edge_uatr.core.messages import Resend, Status, decoded, topic
from edge_uatr.fleet.history import losses, nodes
from edge_uatr.fleet.history.chore import Chore
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.mqtt.broker import Broker
from edge_uatr.mqtt.session import Acknowledged, Session

LOOK_EVERY_S = 2.0
NODE_EVERY_S = 12.0
"""One node is asked at most this often, because a node answers only one request in ten seconds."""
MOST_NODES = 20
"""At most this many nodes are asked in one turn."""
ANSWER_S = 15.0
"""The broker must acknowledge the requests within this long."""
DENIED_S = 300.0
"""After the broker has denied a request, the fleet waits this long before it asks again."""


class Resender(Chore):
    """A thread that asks nodes to send missing messages again.

    The thread has a connection of its own, because some brokers hang up on a client that they deny.
    """

    def __init__(self, broker: Broker, client_id: str, history: FleetHistory, stopping: threading.Event) -> None:
        super().__init__("asking for lost passages", stopping)
        self._broker, self._client_id, self._history = broker, client_id + "resend", history
        self._asked: dict[str, float] = {}

    def turn(self) -> float:
        if not (wanted := self._history.read(self._wanted)):
            if self.problem and not self._history.read(losses.is_any_missing):
                self.problem = None
            return LOOK_EVERY_S
        if refusal := self._ask(wanted):
            self.failed(f"the broker denies the request: {refusal}. Let this user write {topic('+', 'resend')}.")
            return DENIED_S
        self.problem, now = None, time.time()
        self._asked |= dict.fromkeys(wanted, now)

        def note_asked(db: sqlite3.Connection) -> None:
            for node, request in wanted.items():
                losses.note_asked(db, losses.PASSAGES, node, request.ids, now)
                losses.note_asked(db, losses.SUMMARIES, node, request.summaries, now)

        self._history.write(note_asked)
        return LOOK_EVERY_S

    def _wanted(self, db: sqlite3.Connection) -> dict[str, Resend]:
        """Return a request for each node that has messages missing, is online, and has not just been asked."""
        now, wanted = time.time(), dict[str, Resend]()
        for node in losses.nodes_to_ask(db, now):
            status = decoded(stored.status or b"", Status) if (stored := nodes.one(db, node)) else None
            can_answer = not status or status.state == "online"
            if can_answer and now - self._asked.get(node, 0) >= NODE_EVERY_S and len(wanted) < MOST_NODES:
                wanted[node] = Resend(
                    ids=losses.ids_to_ask_for(db, losses.PASSAGES, node, now),
                    summaries=losses.ids_to_ask_for(db, losses.SUMMARIES, node, now),
                )
        return wanted

    def _ask(self, wanted: dict[str, Resend]) -> str | None:
        """Publish the requests. Return the broker's reason if it refuses one, or else None."""
        with Session.open(self._broker, self._client_id) as session:
            unanswered = {
                session.publish(topic(node, "resend"), msgspec.json.encode(request), expiry_s=round(NODE_EVERY_S))
                for node, request in wanted.items()
            }
            deadline_s = time.monotonic() + ANSWER_S
            while unanswered:
                if time.monotonic() > deadline_s:
                    raise UatrError("the broker does not answer.")
                for answer in (event for event in session.poll(0.25) if isinstance(event, Acknowledged)):
                    if answer.refusal:
                        return answer.refusal
                    unanswered.discard(answer.mid)
        return None
