"""When to connect to the broker, and when to try again."""

import hashlib
import logging
import math
import random
import time
from collections.abc import Callable
from concurrent.futures import Future

import psutil

from edge_uatr.config import Config
from edge_uatr.errors import UatrError
from edge_uatr.mqtt import Session
from edge_uatr.node.background import in_background
from edge_uatr.node.budget import FAILED_CONNECT_BYTES, Budget, paced_s
from edge_uatr.node.presence import Presence

FIRST_RETRY_S, LONGEST_RETRY_S = 1.0, 60.0

log = logging.getLogger(__name__)


class Dialler:
    """For the uplink's thread. `wake` is called, from any thread, when an attempt has ended."""

    def __init__(self, config: Config, budget: Budget, presence: Presence, wake: Callable[[], object]) -> None:
        self._config, self._budget, self._presence, self._wake = config, budget, presence, wake
        self._attempt: Future[Session] | None = None
        self._retry_s, self._backoff_s = 0.0, FIRST_RETRY_S
        self._problem: str | None = None

    def dial(self, hurry: bool) -> float:
        """Begin an attempt if one is due; return the seconds until it is worth calling again."""
        if hurry:
            self._retry_s = min(self._retry_s, time.monotonic() + FIRST_RETRY_S)
        if self._attempt:
            return math.inf
        if (early_s := self._retry_s - time.monotonic()) > 0:
            return early_s
        if self._budget.allows("connect", self._budget.connect_bytes):
            # DNS and the handshakes can block for a minute, and passages must reach the disk meanwhile.
            self._attempt = in_background(self._open)
            self._attempt.add_done_callback(lambda _: self._wake())
        else:
            self._complain("the budget is spent, and leaves no room to connect.")
        return math.inf

    def answer(self) -> Session | None:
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
        self._retry_s = time.monotonic() + self._backoff_s * random.uniform(0.5, 1)
        self._backoff_s = min(2 * self._backoff_s, paced_s(self._config, "retry", LONGEST_RETRY_S, cost))

    def call_later(self, problem: str) -> None:
        self._complain(problem)
        self._retry_s = time.monotonic() + paced_s(self._config, "call", 0)

    def _open(self) -> Session:
        config, will = self._config, self._presence.will()
        assert config.mqtt
        return Session.open(
            config.mqtt, _client_id(config), keepalive_s=self._budget.keepalive_s, will=will, persistent=config.commands
        )

    def _complain(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("Messages wait in the outbox: %s", problem)
        self._problem = problem


def _client_id(config: Config) -> str:
    """The same at each start, but not for a twin or a cloned SD card: equal ids throw each other off for ever."""
    addresses = [a.address for each in psutil.net_if_addrs().values() for a in each if a.family == psutil.AF_LINK]
    identity = repr((config.node, config.state.absolute(), sorted(addresses)))
    return "uatr" + hashlib.sha256(identity.encode()).hexdigest()[:19]
