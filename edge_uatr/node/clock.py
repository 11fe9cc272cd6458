"""The node's clock.

The node keeps monotonic time, and turns that into UTC only for a message, because the wall clock may jump.
"""

import ctypes
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from edge_uatr.core.messages.builder import Stamp

LARGEST_ERROR_US = 16_000_000
"""The kernel's estimate of its clock's error stops at this value, which means that the clock is not synchronised."""
MAX_ERROR_FIELD = 3
"""The index of the field `maxerror` in `struct timex`, when the struct is read as an array of longs."""
TIME_FIELDS = ("time", "loudest_time")
"""These fields of a message hold times, which `redated` corrects."""

_libc = ctypes.CDLL(None)


class Clock:
    """The kernel's clocks.

    Code that schedules or dates anything is given a `Clock`, so that a test can set the time.
    """

    def monotonic_s(self) -> float:
        return time.monotonic()

    def skew_s(self) -> float:
        """Return wall time minus monotonic time. The difference changes when the clock is set."""
        return time.time() - time.monotonic()

    def is_synced(self) -> bool:
        """Whether NTP, GPS or the like has lately set the kernel's clock.

        Like timedatectl, this method goes by the kernel's estimate of the error. The kernel's "unsynchronised" flag is
        of no use, because chrony leaves it set.
        """
        timex = (ctypes.c_long * 64)()
        return bool(_libc.adjtimex(timex) != -1 and timex[MAX_ERROR_FIELD] < LARGEST_ERROR_US)

    def kernel_boot(self) -> str:
        """Return an id for this boot of the machine. Monotonic times can be compared only within one boot."""
        return Path("/proc/sys/kernel/random/boot_id").read_text()[:8]

    def real(self) -> Clock:
        """Return a clock that runs in real time, for code that waits on a network.

        A subclass that hurries through simulated audio returns another clock than itself.
        """
        return self

    def wall_s(self) -> float:
        return self.monotonic_s() + self.skew_s()

    def stamp(self, monotonic_s: float | None = None) -> Stamp:
        """Convert a monotonic time, or by default the present moment, to UTC by the wall clock as it is set now."""
        seconds = self.wall_s() if monotonic_s is None else monotonic_s + self.skew_s()
        return Stamp(datetime.fromtimestamp(round(seconds, 3), UTC), self.is_synced())


def redated(payload: bytes, error_s: float) -> bytes:
    """Correct the times in a JSON message whose clock ran `error_s` behind, and mark the message as synchronised."""
    fields = msgspec.json.decode(payload)
    for name in filter(fields.get, TIME_FIELDS):
        fields[name] = datetime.fromisoformat(fields[name]) + timedelta(seconds=round(error_s, 3))
    return msgspec.json.encode(fields | {"clock_synced": True})
