"""When to connect to the broker, and when to try again."""

import hashlib
import logging
import math
import random
from collections.abc import Callable
from concurrent.futures import Future

import psutil

from edge_uatr.common.errors import UatrError
from edge_uatr.mqtt.session import Session
from edge_uatr.node.background import in_background
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.link.budget import CALL_PACE, FAILED_CONNECT_BYTES, RETRY_PACE, Budget, paced_s
from edge_uatr.node.link.status_topic import StatusTopic

FIRST_RETRY_S, LONGEST_RETRY_S = 1.0, 60.0

log = logging.getLogger(__name__)


class Reconnector:
    """Opens connections in the background, and backs off when they fail. It calls `wake` when an attempt ends."""

    def __init__(
        self, config: Config, budget: Budget, status_topic: StatusTopic, clock: Clock, wake: Callable[[], object]
    ) -> None:
        self._config, self._budget, self._status_topic = config, budget, status_topic
        self._clock, self._wake = clock, wake
        self._attempt: Future[Session] | None = None
        self._retry_s, self._backoff_s = 0.0, FIRST_RETRY_S
        self._problem: str | None = None

    def connect_if_due(self, hurry: bool) -> float:
        """Begin an attempt if one is due; return the seconds until it is worth calling again."""
        if hurry:
            self._retry_s = min(self._retry_s, self._clock.monotonic_s() + FIRST_RETRY_S)
        if self._attempt:
            return math.inf
        if (early_s := self._retry_s - self._clock.monotonic_s()) > 0:
            return early_s
        if self._budget.allows(self._budget.connect_bytes):
            # DNS and the handshakes can block for a minute, and passages must reach the disk meanwhile.
            self._attempt = in_background(self._open)
            self._attempt.add_done_callback(lambda _: self._wake())
        else:
            self._complain("the budget is spent, and leaves no room to connect.")
        return math.inf

    def take_session(self) -> Session | None:
        """The connection, once an attempt has made one."""
        if not (self._attempt and self._attempt.done()):
            return None
        attempt, self._attempt = self._attempt, None
        try:
            session = attempt.result()
        except UatrError as error:
            self._budget.spend(cost := getattr(error, "wire_bytes", 0) + FAILED_CONNECT_BYTES)
            self.failed(str(error), cost)
            return None
        log.info("Connected to %s with MQTT %s.", self._config.mqtt, session.version)
        self._problem = None
        return session

    def worked(self) -> None:
        """A message got through. A connection alone is no proof: the broker may hang up on each one."""
        self._backoff_s = FIRST_RETRY_S

    def failed(self, problem: str, cost: int = 0) -> None:
        self._complain(problem)
        # With jitter, so that a fleet does not come back to its broker all at once.
        self._retry_s = self._clock.monotonic_s() + self._backoff_s * random.uniform(0.5, 1)
        self._backoff_s = min(2 * self._backoff_s, paced_s(self._config, RETRY_PACE, LONGEST_RETRY_S, cost))

    def call_later(self, problem: str) -> None:
        self._complain(problem)
        self._retry_s = self._clock.monotonic_s() + paced_s(self._config, CALL_PACE, 0)

    def _open(self) -> Session:
        config, will = self._config, self._status_topic.will()
        assert config.mqtt
        return Session.open(
            config.mqtt, _client_id(config), keepalive_s=self._budget.keepalive_s, will=will, persistent=config.commands
        )

    def _complain(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("Messages wait in the outbox: %s", problem)
        self._problem = problem


def _client_id(config: Config) -> str:
    """Stable across starts, but different on a cloned SD card: two clients with one id disconnect each other."""
    addresses = [a.address for each in psutil.net_if_addrs().values() for a in each if a.family == psutil.AF_LINK]
    identity = repr((config.node, config.state.absolute(), sorted(addresses)))
    return "uatr" + hashlib.sha256(identity.encode()).hexdigest()[:19]
