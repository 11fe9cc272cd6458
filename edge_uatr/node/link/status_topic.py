"""The node's retained status, and noticing another node that has its name."""

import logging
import math
from collections.abc import Mapping

import msgspec

from edge_uatr import __version__
from edge_uatr.core.messages import Hydrophone, Status, decoded, topic
from edge_uatr.core.messages.builder import Sender
from edge_uatr.core.messages.condition import NodeState
from edge_uatr.core.messages.table import MESSAGE_TYPES
from edge_uatr.mqtt.session import Session
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.link.budget import periods_s
from edge_uatr.node.link.storage.sent_messages import SentMessages

TWIN_ALARM_S = 86_400.0
MOST_TWINS = 8


log = logging.getLogger(__name__)


def status_message(config: Config, sender: Sender, clock: Clock, state: NodeState) -> Status:
    return Status(
        **sender.envelope(clock.stamp()),
        state=state,
        version=__version__,
        position=config.position,
        hydrophone=None if config.hydrophone == Hydrophone() else config.hydrophone,
        bytes_per_day=config.link.bytes_per_day,
        health_every_s=periods_s(config).get("health", 0),
        summary_every_s=periods_s(config).get("summary", 0),
    )


class StatusTopic:
    """Publishes the node's `status`, and reads the same topic to notice a twin: another node with this name."""

    def __init__(self, config: Config, sender: Sender, clock: Clock, sent: Mapping[str, SentMessages]) -> None:
        self.topic = topic(config.node, "status")
        self.unanswered: int | None = None
        """The mid of a status that the broker has yet to acknowledge."""
        self._clash = f'another node is called "{config.node}" too. Rename one.'
        self._config, self._sender, self._clock, self._sent = config, sender, clock, sent
        self._twins: dict[str, float] = {}
        self._started_s = clock.monotonic_s()

    @property
    def alarm(self) -> str | None:
        seen_s = max(self._twins.values(), default=-math.inf)
        return self._clash if self._clock.monotonic_s() - seen_s < TWIN_ALARM_S else None

    def will(self) -> tuple[str, bytes]:
        return self.topic, self._payload("offline")

    def announce(self, session: Session, state: NodeState) -> None:
        self.unanswered = session.publish(self.topic, self._payload(state), retain=MESSAGE_TYPES["status"].retained)

    def is_contradicted(self, payload: bytes) -> bool:
        """Whether to announce again: to tell a twin about us, or to put right a will that an earlier boot left."""
        status = decoded(payload, Status)
        if not status or status.boot == self._sender.boot or (status.state == "online" and status.boot in self._twins):
            return False
        if status.state == "online":
            log.error("%s", self._clash)
            self._twins = dict(list(self._twins.items())[-MOST_TWINS:]) | {status.boot: self._clock.monotonic_s()}
        else:
            self._twins.pop(status.boot, None)
        return True

    def _payload(self, state: NodeState) -> bytes:
        status = status_message(self._config, self._sender, self._clock, state)
        if state != "offline":
            status.passages_sent, status.summaries_sent = self._sent["passage"].counts, self._sent["summary"].counts
        status.uptime_s = round(self._clock.monotonic_s() - self._started_s, 1)
        return msgspec.json.encode(status)
