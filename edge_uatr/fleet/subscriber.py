"""From the broker into the history, missing nothing while the fleet is down."""

import logging
import random
import sqlite3
import threading

from edge_uatr.common.errors import UatrError
from edge_uatr.core.messages import topic
from edge_uatr.core.messages.table import MESSAGE_TYPES
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.mqtt.broker import Broker
from edge_uatr.mqtt.session import Received, Session

SESSIONS = sorted({row.fleet_session for row in MESSAGE_TYPES.values() if row.fleet_session})
GATHER_S = 0.01
LONGEST_RETRY_S = 15.0

log = logging.getLogger(__name__)


class Subscriber(threading.Thread):
    """Keeps one of the `SESSIONS` open, and stores what comes."""

    def __init__(self, broker: Broker, history: FleetHistory, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self.problem: str | None = "not connected yet."
        self.stopping = threading.Event()
        self._broker, self._history = broker, history
        self._kinds = [kind for kind, row in MESSAGE_TYPES.items() if row.fleet_session == name]

    def run(self) -> None:
        retry_s = 1.0
        while not self.stopping.is_set():
            try:
                with Session.open(self._broker, self._history.client_id + self.name, persistent=True) as session:
                    retry_s = 1.0
                    self._listen(session)
            except (UatrError, sqlite3.Error) as error:
                if str(error) != self.problem:
                    log.warning("Not receiving %s: %s", self.name, error)
                self.problem = str(error)
                self.stopping.wait(retry_s * random.uniform(0.5, 1))
                retry_s = min(2 * retry_s, LONGEST_RETRY_S)

    def _listen(self, session: Session) -> None:
        unanswered = {session.subscribe(topic("+", kind)) for kind in self._kinds}
        while not self.stopping.is_set():
            batch = []
            for event in session.poll(0.25):
                if isinstance(event, Received):
                    batch.append(event)
                elif event.refusal:
                    raise UatrError(f"the broker denies the subscription: {event.refusal}. Check its ACL.")
                else:
                    unanswered.discard(event.mid)
            if not unanswered:
                self.problem = None
            if batch:
                self._history.store(batch)
                for message in batch:
                    session.acknowledge(message)
                self.stopping.wait(GATHER_S)
