"""Keeping one session with the broker, which queues messages while the fleet is down."""

import math
import random
import threading
import time

from edge_uatr.common.errors import UatrError
from edge_uatr.core.messages import topic
from edge_uatr.core.messages.table import MESSAGE_TYPES
from edge_uatr.fleet.history.chore import Chore
from edge_uatr.fleet.history.intake import Intake
from edge_uatr.mqtt.broker import Broker
from edge_uatr.mqtt.session import Received, Session

SESSIONS = sorted({row.fleet_session for row in MESSAGE_TYPES.values() if row.fleet_session})
"""These name the fleet's MQTT sessions. A broker queues only so much for each, so bulky types have their own."""
GATHER_S = 0.01
"""After storing a batch, the subscriber pauses this long, so that more messages share the next transaction."""
IDLE_S = 0.25
"""If the broker sends nothing for this long, the messages that it had queued are taken to have all arrived."""
LONGEST_RETRY_S = 15.0
LONGEST_CATCHING_UP_S = 60.0
"""This long after connecting, the queued messages are taken to have arrived, even if there was no pause."""
BEFORE_LOSS_S = 5.0
"""A lost connection is backdated by this long, because a broker that is shutting down sends every node's last will."""
NODES_RETURN_S = 90.0
"""After a lost broker is back, the nodes get this long to reconnect before their silence counts against them."""


class Subscriber(Chore):
    """A thread that keeps one of the `SESSIONS` open, and stores the messages that arrive on it."""

    def __init__(
        self, name: str, broker: Broker, client_id: str, intake: Intake, last_heard: float, stopping: threading.Event
    ) -> None:
        super().__init__(name, stopping)
        self.problem = "not connected yet."
        self._broker, self._client_id, self._intake = broker, client_id + name, intake
        self._kinds = [kind for kind, row in MESSAGE_TYPES.items() if row.fleet_session == name]
        self._retry_s, self._has_spoken_5, self._has_failed = 1.0, False, False
        self._lost_at, self._trusted_from = last_heard, math.inf

    @property
    def heard_until(self) -> float:
        """The time up to which the fleet was receiving. Later silence may be the broker's fault, not a node's."""
        now = time.time()
        return now if now >= self._trusted_from else self._lost_at

    def turn(self) -> float:
        with Session.open(self._broker, self._client_id, persistent=True, has_spoken_5=self._has_spoken_5) as session:
            self._retry_s, self._has_spoken_5 = 1.0, session.is_v5
            self._listen(session)
        return 0

    def failed(self, problem: str) -> float:
        super().failed(problem)
        if (now := time.time()) >= self._trusted_from:
            self._lost_at = now - BEFORE_LOSS_S
        self._trusted_from, self._has_failed = math.inf, True
        wait_s, self._retry_s = self._retry_s, min(2 * self._retry_s, LONGEST_RETRY_S)
        return wait_s * random.uniform(0.5, 1)

    def _listen(self, session: Session) -> None:
        unanswered = {session.subscribe(topic("+", kind)) for kind in self._kinds}
        is_caught_up, connected_s = False, time.monotonic()
        while not self.stopping.is_set():
            events = session.poll(IDLE_S)
            for answer in (event for event in events if not isinstance(event, Received)):
                if answer.refusal:
                    raise UatrError(f"the broker denies the subscription: {answer.refusal}. Check its ACL.")
                unanswered.discard(answer.mid)
            if batch := [event for event in events if isinstance(event, Received)]:
                is_caught_up = self._intake.store(batch, is_caught_up)
                for message in batch:
                    session.acknowledge(message)
                self.stopping.wait(GATHER_S)
            is_idle = not (events or unanswered) and time.monotonic() - session.heard_s >= IDLE_S
            is_caught_up |= is_idle or time.monotonic() - connected_s > LONGEST_CATCHING_UP_S
            if is_caught_up and not unanswered and self.problem:
                self._trusted_from = time.time() + (NODES_RETURN_S if self._has_failed else 0)
                self.problem = None
