"""One connection to the broker, from the node's `online` status to the end of the connection."""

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

ANSWER_BYTES = 40
"""The broker's answer to one message of the node takes at most about this many bytes."""
PROTOCOL_BYTES = 400
"""Up to this many bytes in one poll, beyond the answers, are put down to the protocol and not to the shore."""
GOODBYE_S = 2.0
"""A node that is stopping waits this long for the broker to acknowledge its `stopped` status."""

log = logging.getLogger(__name__)


class Connection:
    """Announces the node, subscribes to its topics, and charges every byte either to the node or to the shore."""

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
        """Whether the broker has yet to acknowledge the node's status.

        Until the broker has, a hang-up cannot be blamed on a message from the outbox.
        """
        return self._status_topic.unanswered is not None

    def poll(self, wait_s: float, mailbox: Mailbox | None = None) -> list[Acknowledged | Received]:
        """Wait up to `wait_s` for the broker, or until `mailbox` wakes the thread.

        Return the events, except those about the status topic and the subscriptions, which are handled here.
        """
        events = self.session.poll(wait_s, mailbox.wake_socket if mailbox else None)
        for_others = [event for event in events if not self._handle_own_event(event)]
        has_message = any(isinstance(event, Received) for event in for_others)
        # A long message from the shore arrives over many polls before it becomes an event. The broker's answers to the
        # node are short, so many bytes without an event are the shore's too.
        self._count(lambda received: has_message or received > PROTOCOL_BYTES + ANSWER_BYTES * len(events))
        return for_others

    def say_goodbye(self) -> list[Acknowledged | Received]:
        """Announce that the node has stopped, and close the connection. Return the events that came meanwhile."""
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
        """Drop a broken connection, and charge its last bytes to the budget."""
        self.session.abandon()
        self._count(is_from_shore=lambda received: received > PROTOCOL_BYTES)

    def _handle_own_event(self, event: Acknowledged | Received) -> bool:
        """Handle an event if it is about the status topic or a subscription, and return whether it was."""
        status = self._status_topic
        if isinstance(event, Received):
            if event.topic != status.topic:
                return False
            self.session.acknowledge(event)
            should_announce = not event.retained and status.needs_announcement(event.payload)
            if should_announce and self._budget.allows(self._budget.connect_bytes):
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
        """Charge the traffic since the last count to the budget.

        `is_from_shore` is given the number of bytes received since then, and says whether the shore is charged for
        them.
        """
        now, before = self.session.traffic(), self._counted
        shore = now.inbound - before.inbound if is_from_shore(now.received - before.received) else 0
        self._budget.spend("shore", shore)
        self._budget.spend("own", now.total - before.total - shore)
        self._counted = now
