"""From the broker into the history, missing nothing while the fleet is down."""

import logging
import random
import sqlite3
import threading
from collections.abc import Sequence

from edge_uatr.broker import Broker
from edge_uatr.core.messages import topic
from edge_uatr.errors import UatrError
from edge_uatr.fleet.state import History
from edge_uatr.mqtt import Received, Session

# The broker queues only so much for a session that is away. With two, windows cannot crowd out passages.
SESSIONS = {"news": ("passage", "status", "health", "summary", "model"), "windows": ("window",)}
GATHER_S = 0.01
LONGEST_RETRY_S = 15.0

log = logging.getLogger(__name__)


class Subscriber(threading.Thread):
    def __init__(self, broker: Broker, history: History, name: str, kinds: Sequence[str]) -> None:
        super().__init__(name=name, daemon=True)
        self.problem: str | None = "not connected yet."
        self.stopping = threading.Event()
        self._broker, self._history, self._kinds = broker, history, kinds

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
