"""Finding a size limit that the broker does not announce, and shows only by hanging up. A bad link hangs up too."""

from edge_uatr.core.messages.table import EVIDENCE
from edge_uatr.node.clock import Clock
from edge_uatr.node.link.storage.outbox import Entry

STRIKES = 3
FIRST_SUSPICION_S, LONGEST_SUSPICION_S = 240.0, 6 * 3600.0
MORE_PADDING_BYTES = 1000


class SizeLimit:
    """Counts the hang-ups on one message.

    After the first, each connection must carry more than that message's size in small packets before it is tried.
    A link that cannot is to blame itself. Evidence is too large for such a test, and can wait.
    """

    def __init__(self, clock: Clock) -> None:
        self.largest_accepted = 0
        self._clock = clock
        self._suspect: Entry | None = None
        self._strikes = self._too_large = 0
        self._until_s, self._suspicion_s = 0.0, FIRST_SUSPICION_S

    @property
    def padding_bytes(self) -> int:
        """What the next connection should carry first."""
        if not self._suspect or self._suspect.type in EVIDENCE:
            return 0
        return self._strikes * (len(self._suspect.payload) + MORE_PADDING_BYTES)

    def excludes(self, entry: Entry) -> bool:
        return len(entry.payload) >= self._too_large and self._clock.monotonic_s() < self._until_s

    def accepted(self, entry: Entry) -> None:
        self.largest_accepted = max(self.largest_accepted, len(entry.payload))
        if self._suspect and len(self._suspect.payload) <= self.largest_accepted:
            self.acquit()

    def acquit(self) -> None:
        self._suspect, self._strikes = None, 0

    def strike(self, entry: Entry) -> None:
        """The broker hung up with only this message under way."""
        if len(entry.payload) <= self.largest_accepted:
            return
        self._strikes = self._strikes + 1 if self._suspect and self._suspect.id == entry.id else 1
        self._suspect = entry
        if self._strikes >= STRIKES:
            self._too_large, self._until_s = len(entry.payload), self._clock.monotonic_s() + self._suspicion_s
            self._suspicion_s = min(4 * self._suspicion_s, LONGEST_SUSPICION_S)
            self.acquit()
