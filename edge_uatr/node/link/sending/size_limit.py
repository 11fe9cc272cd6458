"""Finding a size limit that the broker does not announce, and shows only by hanging up.

Only pictures and clips are large enough to meet such a limit. A bad link hangs up too, so hang-ups never cause them to
be dropped: they only wait for a while, and the other messages go on.
"""

from edge_uatr.node.clock import Clock
from edge_uatr.node.link.storage.outbox import Entry

HANG_UPS = 3
"""After this many hang-ups in a row on one message, messages of at least its size are held back."""
FIRST_WAIT_S, LONGEST_WAIT_S = 240.0, 6 * 3600.0
"""The time for which large messages are held back grows from the first number up to the second."""


class SizeLimit:
    """Counts the hang-ups that come while one picture or clip is under way."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._largest_accepted = self._too_large = 0
        self._suspect_id, self._hang_ups = 0, 0
        self._held_until_s, self._wait_s = 0.0, FIRST_WAIT_S

    def is_untried(self, entry: Entry) -> bool:
        """Whether the message is larger than any that the broker has accepted."""
        return len(entry.payload) > self._largest_accepted

    def holds_back(self, entry: Entry) -> bool:
        """Whether the entry must wait, because it is at least as large as one that the broker kept hanging up on."""
        return len(entry.payload) >= self._too_large and self._clock.monotonic_s() < self._held_until_s

    def accepted(self, entry: Entry) -> None:
        self._largest_accepted = max(self._largest_accepted, len(entry.payload))

    def hung_up_on(self, entry: Entry) -> None:
        """Note that the connection broke with only this message under way."""
        if not self.is_untried(entry):
            return
        self._hang_ups = self._hang_ups + 1 if self._suspect_id == entry.id else 1
        self._suspect_id = entry.id
        if self._hang_ups >= HANG_UPS:
            self._too_large, self._held_until_s = len(entry.payload), self._clock.monotonic_s() + self._wait_s
            self._wait_s, self._hang_ups = min(4 * self._wait_s, LONGEST_WAIT_S), 0
