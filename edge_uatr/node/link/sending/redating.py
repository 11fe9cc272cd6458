"""Putting right the times of messages that were made before the clock was set."""

import math

from edge_uatr.core.messages import decoded
from edge_uatr.node.clock import Clock, redated
from edge_uatr.node.link.storage.outbox import Entry, Outbox

WAIT_FOR_CLOCK_S = 20.0
"""After connecting, a backlog with doubtful times waits up to this long for the clock to be synchronised."""


class Redating:
    """Corrects a message's times by the skew, which is wall time minus monotonic time.

    The true skew is saved for each boot of the machine, so that a reboot before delivery loses no correction.
    """

    def __init__(self, outbox: Outbox, clock: Clock) -> None:
        self._outbox, self._clock, self._kernel_boot = outbox, clock, clock.kernel_boot()
        self._connected_s, self._has_backlog, self._is_worth_waiting = math.inf, False, True

    def clock_is_synced(self) -> None:
        """Save this boot's true skew, unless it is saved already. Call this when the clock is known to be right."""
        if self._true_skew_s(self._kernel_boot) is None:
            self._note_true_skew()

    def connected(self, has_backlog: bool) -> None:
        """Start the wait for the clock. NTP comes over the same link, a few seconds after the broker is reached."""
        self._connected_s, self._has_backlog = self._clock.monotonic_s(), has_backlog

    def stop_waiting(self) -> None:
        self._is_worth_waiting = False

    def must_wait(self, entry: Entry) -> bool:
        """Whether the entry should wait, because the clock may be about to be set and so to correct the entry's times.

        Once one wait has run out, the clock is not waited for again.
        """
        if self._clock.monotonic_s() - self._connected_s >= WAIT_FOR_CLOCK_S:
            self.stop_waiting()
        if not (self._is_worth_waiting and self._has_backlog and entry.kernel_boot == self._kernel_boot):
            return False
        return self._true_skew_s(self._kernel_boot) is None and not self._clock.is_synced()

    def dated(self, entry: Entry) -> Entry:
        """Return the entry with its times corrected, if they are in doubt and the true skew of its boot is known."""
        if entry.kernel_boot is None or entry.skew_s is None:
            return entry
        if synced := entry.kernel_boot == self._kernel_boot and self._clock.is_synced():
            self._note_true_skew()
        true_skew_s = self._true_skew_s(entry.kernel_boot)
        # An unchanged skew proves nothing: the note may be from before the clock lost its source.
        if true_skew_s is None or not (synced or abs(true_skew_s - entry.skew_s) > 1):
            return entry
        try:
            return entry._replace(payload=redated(entry.payload, true_skew_s - entry.skew_s))
        except ValueError, OverflowError:  # The payload is damaged. The shore will count it as malformed.
            return entry

    def _true_skew_s(self, kernel_boot: str) -> float | None:
        return decoded(self._outbox.notes.get(f"skew {kernel_boot}", b""), float)

    def _note_true_skew(self) -> None:
        self._outbox.note(f"skew {self._kernel_boot}", b"%.2f" % self._clock.skew_s())
