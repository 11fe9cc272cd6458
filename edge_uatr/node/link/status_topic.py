"""Publishing the node's retained status, and noticing another node that has the same name."""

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

NAME_CLASH_ALARM_S = 86_400.0
"""The `name_clash` alarm stays up this long after another node has announced itself under this node's name."""
MOST_CLASHING_BOOTS = 8
"""About this many boots of other nodes with this node's name are remembered, so that each is answered only once."""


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
    """Publishes the node's `status`, and reads the same topic to notice another node with the same name."""

    def __init__(self, config: Config, sender: Sender, clock: Clock, sent: Mapping[str, SentMessages]) -> None:
        self.topic = topic(config.node, "status")
        self.unanswered: int | None = None
        """The MQTT message id of a status that the broker has yet to acknowledge."""
        self._clash = f'another node is called "{config.node}" too. Rename one.'
        self._config, self._sender, self._clock, self._sent = config, sender, clock, sent
        self._clashing_boots: dict[str, float] = {}
        self._started_s = clock.monotonic_s()

    @property
    def alarm(self) -> str | None:
        seen_s = max(self._clashing_boots.values(), default=-math.inf)
        return self._clash if self._clock.monotonic_s() - seen_s < NAME_CLASH_ALARM_S else None

    def will(self) -> tuple[str, bytes]:
        """Return the topic and the payload that the broker should publish if the node vanishes."""
        return self.topic, self._payload("offline")

    def announce(self, session: Session, state: NodeState) -> None:
        self.unanswered = session.publish(self.topic, self._payload(state), retain=MESSAGE_TYPES["status"].retained)

    def needs_announcement(self, payload: bytes) -> bool:
        """Take a status that came on the node's own topic, and return whether the node should announce itself again.

        The node does so to tell another node of the same name about the clash, or to replace the will of an earlier
        boot.
        """
        status = decoded(payload, Status)
        if (
            not status
            or status.boot == self._sender.boot
            or (status.state == "online" and status.boot in self._clashing_boots)
        ):
            return False
        if status.state == "online":
            log.error("%s", self._clash)
            self._clashing_boots = dict(list(self._clashing_boots.items())[-MOST_CLASHING_BOOTS:]) | {
                status.boot: self._clock.monotonic_s()
            }
        else:
            self._clashing_boots.pop(status.boot, None)
        return True

    def _payload(self, state: NodeState) -> bytes:
        status = status_message(self._config, self._sender, self._clock, state)
        if state != "offline":
            status.passages_sent, status.summaries_sent = self._sent["passage"].counts, self._sent["summary"].counts
        status.uptime_s = round(self._clock.monotonic_s() - self._started_s, 1)
        return msgspec.json.encode(status)
