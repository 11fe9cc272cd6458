"""Asking nodes for the passages that the broker lost."""

import sqlite3
import threading
import time
from collections import defaultdict

import msgspec

from edge_uatr.common.errors import UatrError
from edge_uatr.core.messages import MOST_RESENT, Resend, Status, decoded, topic
from edge_uatr.fleet.history.chore import Chore
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.mqtt.broker import Broker
from edge_uatr.mqtt.session import Acknowledged, Session

LOOK_EVERY_S = 2.0
NODE_EVERY_S = 12.0
"""A node answers once in ten seconds."""
LONGEST_WAIT_S, MOST_ASKS = 6 * 3600.0, 40
MOST_NODES = 20
ANSWER_S, DENIED_S = 15.0, 300.0


class Resender(Chore):
    """It has a connection of its own, because some brokers hang up on a client that they deny."""

    def __init__(self, broker: Broker, client_id: str, history: FleetHistory, stopping: threading.Event) -> None:
        super().__init__("asking for lost passages", stopping)
        self._broker, self._client_id, self._history = broker, client_id + "resend", history
        self._asked: dict[str, float] = {}

    def turn(self) -> float:
        if not (wanted := self._history.read(self._wanted)):
            if self.problem and not self._history.read(lambda db: db.execute("SELECT 1 FROM missing").fetchone()):
                self.problem = None
            return LOOK_EVERY_S
        if refusal := self._ask(wanted):
            self.failed(f"the broker denies it: {refusal}. Let this user write {topic('+', 'resend')}.")
            return DENIED_S
        self.problem, now = None, time.time()
        self._asked |= dict.fromkeys(wanted, now)
        later = "UPDATE missing SET asks = asks + 1, due = ? + min(? * (1 << asks), ?) WHERE (node, id) = (?, ?)"
        rows = [(now, NODE_EVERY_S, LONGEST_WAIT_S, node, id_) for node, ids in wanted.items() for id_ in ids]
        self._history.write(lambda db: db.executemany(later, rows))
        return LOOK_EVERY_S

    def _wanted(self, db: sqlite3.Connection) -> dict[str, list[str]]:
        """By node, for those that are online and of a release that can answer."""
        now, wanted = time.time(), defaultdict[str, list[str]](list)
        due = "FROM missing WHERE due <= ? AND asks < ?"
        query = f"SELECT node, status FROM nodes WHERE node IN (SELECT node {due})"
        for node, payload in db.execute(query, (now, MOST_ASKS)).fetchall():
            status = decoded(payload or b"", Status)
            can_answer = not status or (status.state == "online" and status.version != "0.1.0")
            if can_answer and now - self._asked.get(node, 0) >= NODE_EVERY_S and len(wanted) < MOST_NODES:
                ids = f"SELECT id {due} AND node = ? ORDER BY asks, time DESC LIMIT {MOST_RESENT}"
                wanted[node] = [id_ for (id_,) in db.execute(ids, (now, MOST_ASKS, node))]
        return wanted

    def _ask(self, wanted: dict[str, list[str]]) -> str | None:
        """Return why the broker refuses, if it does."""
        with Session.open(self._broker, self._client_id) as session:
            unanswered = {
                session.publish(
                    topic(node, "resend"), msgspec.json.encode(Resend(ids=ids)), expiry_s=round(NODE_EVERY_S)
                )
                for node, ids in wanted.items()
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
