"""One connection to the broker, from its greeting to its end."""

import logging
from collections.abc import Callable
from contextlib import suppress

from edge_uatr.core.messages import topic
from edge_uatr.mqtt.session import TOO_FAST, Acknowledged, LinkError, Received, Session
from edge_uatr.mqtt.traffic import Traffic
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config
from edge_uatr.node.link.budget import Budget
from edge_uatr.node.link.mailbox import Mailbox
from edge_uatr.node.link.status_topic import StatusTopic

ANSWER_BYTES, SMALL_TALK_BYTES = 40, 400
GOODBYE_S = 2.0

log = logging.getLogger(__name__)


class Connection:
    """Announces the node and subscribes, and books every byte to the node or to the shore."""

    def __init__(
        self, session: Session, config: Config, status_topic: StatusTopic, budget: Budget, clock: Clock
    ) -> None:
        self.session = session
        self._status_topic, self._budget, self._clock = status_topic, budget, clock
        self._counted = Traffic()
        self._count(is_from_shore=lambda _: False)
        status_topic.announce(session, "online")
        kinds = ["status", "resend", *(["command"] if config.commands else [])]
        self._subscribing = {session.subscribe(topic(config.node, kind), retained=False): kind for kind in kinds}

    @property
    def is_greeting(self) -> bool:
        """Until the broker has answered, a hang-up cannot be blamed on a message."""
        return self._status_topic.unanswered is not None

    def poll(self, wait_s: float, mailbox: Mailbox | None = None) -> list[Acknowledged | Received]:
        """All events but those on the status topic."""
        events = self.session.poll(wait_s, mailbox.bell if mailbox else None)
        for_others = [event for event in events if not self._takes(event)]
        has_message = any(isinstance(event, Received) for event in for_others)
        # A long message arrives over many turns, and the broker's answers to our own are short.
        self._count(lambda received: has_message or received > SMALL_TALK_BYTES + ANSWER_BYTES * len(events))
        return for_others

    def say_goodbye(self) -> list[Acknowledged | Received]:
        self._status_topic.announce(self.session, "stopped")
        deadline_s, events = self._clock.monotonic_s() + GOODBYE_S, []
        with suppress(LinkError):
            while self._status_topic.unanswered is not None and self._clock.monotonic_s() < deadline_s:
                events += self.poll(0.1)
        self.close()
        return events

    def close(self) -> None:
        self.session.close()
        self._count(is_from_shore=lambda _: False)

    def abandon(self) -> None:
        self.session.abandon()
        self._count(is_from_shore=lambda received: received > SMALL_TALK_BYTES)

    def _takes(self, event: Acknowledged | Received) -> bool:
        status = self._status_topic
        if isinstance(event, Received):
            if event.topic != status.topic:
                return False
            self.session.acknowledge(event)
            is_contradicted = not event.retained and status.is_contradicted(event.payload)
            if is_contradicted and self._budget.allows(self._budget.connect_bytes):
                status.announce(self.session, "online")
            return True
        kind = "status" if event.mid == status.unanswered else self._subscribing.pop(event.mid, None)
        if kind and event.code in TOO_FAST:
            raise LinkError(f"it takes no more for now: {event.refusal}", code=event.code)
        if kind and event.refusal:
            log.error("The broker denies this node its %s topic: %s. Check its ACL.", kind, event.refusal)
        if event.mid == status.unanswered:
            status.unanswered = None
        return bool(kind)

    def _count(self, is_from_shore: Callable[[int], bool]) -> None:
        """`is_from_shore` takes how many bytes have been received since the last count."""
        now, before = self.session.traffic(), self._counted
        shore = now.inbound - before.inbound if is_from_shore(now.received - before.received) else 0
        self._budget.spend("shore", shore)
        self._budget.spend("own", now.total - before.total - shore)
        self._counted = now
