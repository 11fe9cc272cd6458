"""Keeping below the rate at which a broker says that its quota is exceeded."""

from edge_uatr.node.clock import Clock

FIRST_INTERVAL_S, LONGEST_INTERVAL_S = 0.0125, 60.0
"""Each complaint of the broker doubles the interval between messages, from the first number up to the second."""
PAUSE_S = 1.0
"""After a complaint, nothing is sent for at least this long."""
RECOVERY = 0.995
"""Each accepted message multiplies the interval by this factor. An interval of `PAUSE_S` or more shrinks faster."""


class Throttle:
    """Spaces out messages, once the broker has complained."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._interval_s, self._next_s = clock, 0.0, 0.0

    @property
    def wait_s(self) -> float:
        return max(0, self._next_s - self._clock.monotonic_s())

    def sent(self) -> None:
        self._next_s = self._clock.monotonic_s() + self._interval_s

    def accepted(self) -> None:
        self._interval_s *= RECOVERY if self._interval_s < PAUSE_S else 0.8
        if self._interval_s < FIRST_INTERVAL_S / 10:
            self._interval_s = 0

    def slow_down(self) -> None:
        self._interval_s = min(LONGEST_INTERVAL_S, max(FIRST_INTERVAL_S, 2 * self._interval_s))
        self._next_s = self._clock.monotonic_s() + max(PAUSE_S, self._interval_s)
