"""When to connect to the broker, and when to try again."""

import logging
import math
import random
from collections.abc import Callable, Collection
from concurrent.futures import Future

from msgspec.structs import replace

from edge_uatr.common.errors import UatrError
from edge_uatr.mqtt.session import Session
from edge_uatr.node.background import in_background
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.link.budget import CALL_PACE, FAILED_CONNECT_BYTES, RETRY_PACE, Budget, paced_s
from edge_uatr.node.link.client_id import client_id
from edge_uatr.node.link.status_topic import StatusTopic

FIRST_RETRY_S, LONGEST_RETRY_S = 1.0, 60.0
"""The wait after a failure doubles from the first number up to the second, which a budget may lengthen."""
GREETING_BYTES = 1000
"""The status and the subscriptions with which each connection begins cost about this many bytes."""
CONNECTION_SHARES = {"passage": 0.6, "reply": 0.6, "model": 0.6, "health": 0.3, "summary": 0.3, "window": 0.2}
"""While a message of a type waits, connections are worth this share of the budget. The largest share applies."""
IDLE_SHARE = 0.15
"""Connections are worth this share of the budget while no type in `CONNECTION_SHARES` waits."""
REST_AT_SHARE_S = 3 * 3600.0
"""Once connections have taken their share of the budget, the node waits this long after losing one."""

log = logging.getLogger(__name__)


class Reconnector:
    """Opens connections in the background, and backs off when they fail. `wake` is called when an attempt ends."""

    def __init__(
        self, config: Config, budget: Budget, status_topic: StatusTopic, clock: Clock, wake: Callable[[], object]
    ) -> None:
        self._config, self._budget, self._status_topic = config, budget, status_topic
        self._clock, self._wake = clock, wake
        self._attempt: Future[Session] | None = None
        self._retry_s, self._backoff_s = 0.0, FIRST_RETRY_S
        self._problem: str | None = None
        self._lost_s, self._may_retain = clock.monotonic_s(), True
        self.has_spoken_5 = self.has_been_cut_off = False
        """These say whether the broker is known to speak MQTT 5, and whether a connection or an attempt has failed."""

    def connect_if_due(self, hurry: bool, waiting: Collection[str] = ()) -> float:
        """Begin an attempt if one is due, and return the seconds until the next call is worthwhile.

        `hurry` cuts the waits short for a node that is stopping, and `waiting` holds the types of the messages in the
        outbox.
        """
        if hurry:
            self._retry_s = min(self._retry_s, self._clock.monotonic_s() + FIRST_RETRY_S)
        if self._attempt:
            return math.inf
        due_s = self._retry_s if hurry else max(self._retry_s, self._lost_s + self._rest_s(waiting))
        if (early_s := due_s - self._clock.monotonic_s()) > 0:
            return early_s
        if self._budget.allows(self._budget.connect_bytes):
            # DNS and the handshakes can block for a minute, and passages must reach the disk meanwhile.
            self._attempt = in_background(self._open)
            self._attempt.add_done_callback(lambda _: self._wake())
        else:
            self._log_problem("the budget is spent, and leaves no room to connect.")
        return math.inf

    def take_session(self) -> Session | None:
        """Return the new session if an attempt has just succeeded. If one has failed, schedule the next."""
        if not (self._attempt and self._attempt.done()):
            return None
        attempt, self._attempt = self._attempt, None
        try:
            session = attempt.result()
        except UatrError as error:
            self._budget.spend("own", cost := getattr(error, "wire_bytes", 0) + FAILED_CONNECT_BYTES)
            self.failed(str(error), cost)
            return None
        log.info("Connected to %s with MQTT %s.", self._config.mqtt, session.version)
        self._budget.spend("connections", session.traffic().total + GREETING_BYTES)
        self._problem, self.has_spoken_5, self._may_retain = None, session.is_v5, session.may_retain
        return session

    def worked(self) -> None:
        """Reset the backoff, because a message got through.

        A connection alone proves nothing, since the broker may hang up on each one.
        """
        self._backoff_s = FIRST_RETRY_S

    def lost(self, problem: str) -> None:
        """Schedule the next attempt after a connection has broken."""
        self._lost_s = self._clock.monotonic_s()
        self.failed(problem)

    def failed(self, problem: str, cost: int = 0) -> None:
        """Schedule the next attempt, and lengthen the backoff. `cost` is the bytes that the failed attempt took."""
        self._log_problem(problem)
        self.has_been_cut_off = True
        # The wait is partly random, so that the nodes of a fleet do not all come back to their broker at once.
        self._retry_s = self._clock.monotonic_s() + self._backoff_s * random.uniform(0.5, 1)
        self._backoff_s = min(2 * self._backoff_s, paced_s(self._config, RETRY_PACE, LONGEST_RETRY_S, cost))

    def call_later(self, problem: str) -> None:
        """Schedule the next connection for a node that has hung up because it cannot afford to stay connected."""
        self._log_problem(problem)
        self._retry_s = self._clock.monotonic_s() + paced_s(self._config, CALL_PACE, 0)

    def _open(self) -> Session:
        config, will = self._config, self._status_topic.will()
        assert config.mqtt
        return Session.open(
            config.mqtt if self._may_retain else replace(config.mqtt, retain=False),
            client_id(config),
            keepalive_s=self._budget.keepalive_s,
            will=will,
            persistent=config.commands,
            has_spoken_5=self.has_spoken_5,
        )

    def _rest_s(self, waiting: Collection[str]) -> float:
        """Return how long to wait after losing a connection, for the budget's sake.

        The first few connections of a day follow almost at once, and those of a link that keeps breaking come ever
        later.
        """
        if not (per_day := self._budget.per_day):
            return 0
        share = max((CONNECTION_SHARES.get(kind, IDLE_SHARE) for kind in waiting), default=IDLE_SHARE)
        repeats = max(0, self._budget.spent("connections") - self._budget.connect_bytes)
        return REST_AT_SHARE_S * (repeats / (share * per_day)) ** 4

    def _log_problem(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("Messages wait in the outbox: %s", problem)
        self._problem = problem
