"""Choosing which message goes from the outbox to the broker next, and acting on the broker's answer.

"Evidence" means pictures and clips, which use only the room that the other types leave.
"""

import logging
import math
from collections import Counter

from edge_uatr.core.messages import topic
from edge_uatr.core.messages.table import EVIDENCE, MESSAGE_TYPES
from edge_uatr.mqtt.session import TOO_FAST, Acknowledged, LinkError, Session
from edge_uatr.node.clock import Clock
from edge_uatr.node.link.budget import MESSAGE_BYTES, Budget
from edge_uatr.node.link.items import Outgoing
from edge_uatr.node.link.sending.redating import Redating
from edge_uatr.node.link.sending.size_limit import SizeLimit
from edge_uatr.node.link.sending.throttle import Throttle
from edge_uatr.node.link.storage.outbox import Entry, Outbox

RETRY_EVIDENCE_S = 6 * 3600.0
"""Once the broker has refused a picture or a clip, all messages of that type are dropped for this long."""
PAUSE_AFTER_DENIALS = 3
"""After the broker has denied this many messages of a type in a row, the type waits until the next `rewind`."""
BLAMED_WITHIN_S = 10.0
"""A hang-up that comes later than this after a message is not blamed on the message."""
PUBLISH_HEADER_BYTES = 10
"""An MQTT packet is taken to need this many bytes beside its topic and its payload."""
LOOK_AT_CLOCK_S = 0.5
"""While a message waits for the clock to be synchronised, the clock is checked this often."""

log = logging.getLogger(__name__)


class Delivery:
    """Publishes the outbox's entries, and removes each once the broker has accepted it."""

    def __init__(self, node: str, outbox: Outbox, budget: Budget, clock: Clock) -> None:
        self.delivered = 0
        self.refused: Counter[str] = Counter()
        self.refusal: tuple[float, str] | None = None
        """The time and the reason of the broker's last refusal of a message that is not evidence."""
        self.given_up: dict[str, tuple[float, str]] = {}
        """For each type of evidence that the broker refuses, the time and the reason of the last refusal."""
        self.in_flight: dict[int, Entry] = {}
        """The entries that have been published but not yet acknowledged, by their MQTT message ids."""
        self.pause_s = math.inf
        """How soon `send` should be called again if it is holding back for a moment, and otherwise infinity."""
        self.redating, self._size_limit = Redating(outbox, clock), SizeLimit(clock)
        self._node, self._outbox, self._budget, self._clock = node, outbox, budget, clock
        self._throttle = Throttle(clock)
        self._last_sent: Counter[str] = Counter()
        self._denials: Counter[str] = Counter()
        self._rewind_s = self._sent_s = math.inf
        self._is_over_quota = False
        self._unsent_health: Entry | None = None

    def put(self, message: Outgoing) -> None:
        entry = self._outbox.put(message)
        # Under a budget, a backlog of `health` would hold up new alarms for days, so only the latest is kept. That
        # loses no counts, because they run from the daemon's start.
        if message.type == "health" and self._budget.per_day:
            if self._unsent_health:
                self._outbox.remove(self._unsent_health)
            self._unsent_health = entry
        if message.skew_s is None:
            self.redating.clock_is_synced()

    def send(self, session: Session) -> None:
        """Publish entries, the most important type first, until as many are in flight as the broker allows."""
        self.pause_s = math.inf
        if not self.in_flight and (self._is_over_quota or self._clock.monotonic_s() > self._rewind_s):
            self.rewind()
        most = session.most_in_flight - 1 or 1  # One place is kept free for the node's status.
        for kind in () if self._is_over_quota else MESSAGE_TYPES:
            while (room := most - len(self.in_flight)) > 0 and self._denials[kind] < PAUSE_AFTER_DENIALS:
                entries = self._outbox.after(kind, self._last_sent[kind], count := 1 if kind in EVIDENCE else room)
                if not all(self._offer(session, entry) for entry in entries):
                    return
                if len(entries) < count:
                    break

    def acknowledged(self, answer: Acknowledged) -> Entry | None:
        """Act on the broker's answer to a message. If the broker accepted it, return the message as it was sent."""
        if not (entry := self.in_flight.pop(answer.mid, None)):
            return None
        if answer.code in TOO_FAST:
            if not self._is_over_quota:
                self._throttle.slow_down()
            self._is_over_quota = True
            return None
        if answer.refusal:
            self._refuse(entry, f"the broker denies {topic(self._node, entry.type)}: {answer.refusal}. Check its ACL.")
            self._denials[entry.type] += 0 if entry.type in EVIDENCE else 1
            return None
        self._denials[entry.type] = 0
        self.given_up.pop(entry.type, None)
        self._size_limit.accepted(entry)
        self._throttle.accepted()
        self._outbox.remove(entry)
        self.delivered += 1
        return entry

    def cut_off(self, error: LinkError) -> None:
        """Learn what can be learned from a broken connection: some brokers refuse a message only by hanging up."""
        if error.code in TOO_FAST:
            self._throttle.slow_down()
        elif len(self.in_flight) == 1 and self._clock.monotonic_s() - self._sent_s < BLAMED_WITHIN_S:
            (entry,) = self.in_flight.values()
            if entry.type in EVIDENCE:
                self._size_limit.hung_up_on(entry)

    def rewind(self) -> None:
        """Forget what is in flight, so that sending starts again from the oldest entry of each type."""
        for state in (self.in_flight, self._last_sent, self._denials):
            state.clear()
        self._rewind_s, self._is_over_quota = math.inf, False

    def _offer(self, session: Session, entry: Entry) -> bool:
        """Send or skip the entry. Return False if the entry, and so everything behind it, has to wait."""
        name, size = topic(self._node, entry.type), len(entry.payload)
        if self._clock.monotonic_s() < self.given_up.get(entry.type, (-math.inf,))[0] + RETRY_EVIDENCE_S:
            self._outbox.remove(entry)
        elif size + len(name.encode()) + PUBLISH_HEADER_BYTES > session.largest_packet:
            self._refuse(entry, f"a {entry.type} message of {size} bytes is too large for the broker. Raise its limit.")
        elif not self._may_go(entry):
            return False
        else:
            entry = self.redating.dated(entry)
            self.in_flight[session.publish(name, entry.payload, retain=MESSAGE_TYPES[entry.type].retained)] = entry
            self._sent_s = self._clock.monotonic_s()
            self._throttle.sent()
            if entry.type in (*EVIDENCE, "summary"):
                self._budget.spend("summary" if entry.type == "summary" else "evidence", size + MESSAGE_BYTES)
            if self._unsent_health and self._unsent_health.id == entry.id:
                self._unsent_health = None
        self._last_sent[entry.type] = entry.id
        return True

    def _may_go(self, entry: Entry) -> bool:
        sizes = [len(each.payload) for each in (entry, *self.in_flight.values())]
        # Evidence goes one message at a time, or on a slow link a passage would have a long queue before it.
        if entry.type in EVIDENCE and (self.in_flight or self._size_limit.holds_back(entry)):
            return False
        # Nothing joins evidence of an untried size, so that we know what to blame for a hang-up.
        if any(each.type in EVIDENCE and self._size_limit.is_untried(each) for each in self.in_flight.values()):
            return False
        if not self._budget.allows(sum(sizes) + len(sizes) * MESSAGE_BYTES, entry.type):
            return False
        if pause_s := self._throttle.wait_s or (LOOK_AT_CLOCK_S if self.redating.must_wait(entry) else 0):
            self.pause_s = pause_s
        return not pause_s

    def _refuse(self, entry: Entry, why: str) -> None:
        """Deal with an entry that the broker will not take.

        Evidence is dropped. Any other entry stays in the outbox, so that nothing is lost if an operator mends the
        broker.
        """
        now_s = self._clock.monotonic_s()
        if entry.type in EVIDENCE:
            why = f"{entry.type.capitalize()}s are given up, because {why}"
            if entry.type not in self.given_up:
                log.warning("%s", why)
            self.given_up[entry.type] = now_s, why
            self._outbox.remove(entry)
            return
        self._rewind_s = min(self._rewind_s, now_s + self._budget.retry_refused_s)
        if not self.refused[entry.type] % 1000:
            log.error("%s", why)
        self.refused[entry.type] += 1
        self.refusal = now_s, why
