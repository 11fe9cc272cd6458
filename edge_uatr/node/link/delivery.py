"""From the outbox to the broker: what goes next, and what to do with the answer."""

import logging
from collections import Counter

from edge_uatr.core.messages import decoded, topic
from edge_uatr.core.messages.table import MESSAGE_TYPES
from edge_uatr.mqtt.session import Acknowledged, Session
from edge_uatr.node.clock import Clock, redated
from edge_uatr.node.link.budget import MESSAGE_BYTES, Budget
from edge_uatr.node.link.items import Outgoing
from edge_uatr.node.link.outbox import Entry, Outbox

RETRY_REFUSED_S = 300.0
PAUSE_AFTER_DENIALS = 3
STRIKES = 3
STRIKE_WITHIN_S = 10.0
FIRST_SUSPICION_S, LONGEST_SUSPICION_S = 240.0, 6 * 3600.0
PUBLISH_HEADER_BYTES = 10

log = logging.getLogger(__name__)


class Delivery:
    """Publishes the outbox's entries, and removes each once the broker has accepted it."""

    def __init__(self, node: str, outbox: Outbox, budget: Budget, clock: Clock) -> None:
        self._clock = clock
        self.delivered = 0
        self.refused: Counter[str] = Counter()
        self.refusal: tuple[float, str] | None = None
        """When the broker last refused something, and why."""
        self.in_flight: dict[int, Entry] = {}
        self._node, self._outbox, self._budget = node, outbox, budget
        self._kernel_boot = clock.kernel_boot()
        self._last_sent: Counter[str] = Counter()
        self._denials: Counter[str] = Counter()
        self._retry_refused_s = self._sent_s = float("inf")
        self._largest_accepted = 0
        self._strikes: Counter[int] = Counter()
        self._too_large, self._too_large_until_s, self._suspicion_s = 0, 0.0, FIRST_SUSPICION_S

    def put(self, message: Outgoing) -> None:
        self._outbox.put(message)
        # Kept for each boot of the kernel, so that a reboot before delivery does not lose the correction.
        if message.skew_s is None and self._true_skew_s(self._kernel_boot) is None:
            self._note_true_skew()

    def send(self, session: Session) -> None:
        """Fill the window of unacknowledged messages, most important type first."""
        if self._clock.monotonic_s() > self._retry_refused_s and not self.in_flight:
            self.rewind()
        most = session.most_in_flight - 1 or 1  # One is kept for the status.
        for kind in MESSAGE_TYPES:
            while (room := most - len(self.in_flight)) > 0 and self._denials[kind] < PAUSE_AFTER_DENIALS:
                entries = self._outbox.after(kind, self._last_sent[kind], room)
                if not all(self._offer(session, entry) for entry in entries):
                    return
                if len(entries) < room:
                    break

    def acknowledged(self, answer: Acknowledged) -> bool:
        """Return whether a message was delivered."""
        if not (entry := self.in_flight.pop(answer.mid, None)):
            return False
        if answer.refusal:
            self._refuse(entry, f"the broker denies {topic(self._node, entry.type)}: {answer.refusal}. Check its ACL.")
            self._denials[entry.type] += 1
            return False
        self._denials[entry.type] = 0
        self._largest_accepted = max(self._largest_accepted, len(entry.payload))
        self._strikes.pop(entry.id, None)
        self._outbox.remove(entry)
        self.delivered += 1
        return True

    def cut_off(self) -> None:
        """The broker hung up. Some brokers refuse a message that is too large in no other way, so count how often."""
        if len(self.in_flight) == 1 and self._clock.monotonic_s() - self._sent_s < STRIKE_WITHIN_S:
            (entry,) = self.in_flight.values()
            if len(entry.payload) > self._largest_accepted:
                self._strikes[entry.id] += 1
            if self._strikes[entry.id] >= STRIKES:
                self._too_large, self._too_large_until_s = (
                    len(entry.payload),
                    self._clock.monotonic_s() + self._suspicion_s,
                )
                # A link that flaps looks the same, so the suspicion is short at first.
                self._suspicion_s = min(4 * self._suspicion_s, LONGEST_SUSPICION_S)
                self._strikes.clear()

    def rewind(self) -> None:
        """Start again from the oldest of each type."""
        for state in (self.in_flight, self._last_sent, self._denials):
            state.clear()
        self._retry_refused_s = float("inf")

    def _offer(self, session: Session, entry: Entry) -> bool:
        """Send or skip the entry; return False if it, and so everything behind it, has to wait."""
        name, size = topic(self._node, entry.type), len(entry.payload)
        suspected = self._clock.monotonic_s() < self._too_large_until_s and size >= self._too_large
        if suspected or size + len(name.encode()) + PUBLISH_HEADER_BYTES > session.largest_packet:
            self._refuse(entry, f"a {entry.type} message of {size} bytes is too large for the broker. Raise its limit.")
            self._last_sent[entry.type] = entry.id
            return True
        flying = [len(other.payload) for other in self.in_flight.values()]
        # A message larger than any so far goes alone, so that we know whom to blame for a hang-up.
        if flying and max(size, *flying) > self._largest_accepted:
            return False
        row = MESSAGE_TYPES[entry.type]
        if not self._budget.allows(sum(each + MESSAGE_BYTES for each in (size, *flying)), row.ceiling):
            return False
        self.in_flight[session.publish(name, self._dated(entry), retain=row.retained)] = entry
        self._last_sent[entry.type], self._sent_s = entry.id, self._clock.monotonic_s()
        return True

    def _refuse(self, entry: Entry, why: str) -> None:
        """The entry stays in the outbox: an operator can mend the broker, and then nothing has been lost."""
        self._retry_refused_s = min(self._retry_refused_s, self._clock.monotonic_s() + RETRY_REFUSED_S)
        if not self.refused[entry.type] % 1000:
            log.error("%s", why)
        self.refused[entry.type] += 1
        self.refusal = self._clock.monotonic_s(), why

    def _dated(self, entry: Entry) -> bytes:
        if entry.kernel_boot is None or entry.skew_s is None:
            return entry.payload
        if synced := entry.kernel_boot == self._kernel_boot and self._clock.is_synced():
            self._note_true_skew()
        true_skew_s = self._true_skew_s(entry.kernel_boot)
        # An unchanged skew proves nothing: the note may be from before the clock lost its source.
        if true_skew_s is None or not (synced or abs(true_skew_s - entry.skew_s) > 1):
            return entry.payload
        try:
            return redated(entry.payload, true_skew_s - entry.skew_s)
        except (ValueError, OverflowError):  # Damaged on the disk. The shore will count it as malformed.
            return entry.payload

    def _true_skew_s(self, kernel_boot: str) -> float | None:
        return decoded(self._outbox.notes.get(f"skew {kernel_boot}", b""), float)

    def _note_true_skew(self) -> None:
        self._outbox.note(f"skew {self._kernel_boot}", b"%.2f" % self._clock.skew_s())
