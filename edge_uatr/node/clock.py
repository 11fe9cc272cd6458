"""The node keeps monotonic time, and turns it into UTC only for a message: the wall clock may jump."""

import ctypes
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from edge_uatr.core.messages.builder import Stamp

LARGEST_ERROR_US = 16_000_000
MAX_ERROR_FIELD = 3
"""Of `struct timex`, counted in longs."""
TIME_FIELDS = ("time", "loudest_time")

_libc = ctypes.CDLL(None)


class Clock:
    """The kernel's clocks. Whatever schedules or dates something is handed one, so that a test can set the time."""

    def monotonic_s(self) -> float:
        return time.monotonic()

    def skew_s(self) -> float:
        """Wall time less monotonic time. It changes when the clock is set."""
        return time.time() - time.monotonic()

    def is_synced(self) -> bool:
        """Whether NTP, GPS or the like has lately set the kernel's clock.

        As timedatectl does, it goes by the error that the kernel reckons with: chrony leaves the flag "unsynchronised".
        """
        timex = (ctypes.c_long * 64)()
        return bool(_libc.adjtimex(timex) != -1 and timex[MAX_ERROR_FIELD] < LARGEST_ERROR_US)

    def kernel_boot(self) -> str:
        """Names this boot of the machine. Monotonic times can be compared only within one."""
        return Path("/proc/sys/kernel/random/boot_id").read_text()[:8]

    def real(self) -> Clock:
        """A clock that hurries through simulated audio gives another here, for what must wait on a network."""
        return self

    def wall_s(self) -> float:
        return self.monotonic_s() + self.skew_s()

    def stamp(self, monotonic_s: float | None = None) -> Stamp:
        """That moment, or else this one, by the wall clock as it is set now."""
        seconds = self.wall_s() if monotonic_s is None else monotonic_s + self.skew_s()
        return Stamp(datetime.fromtimestamp(round(seconds, 3), UTC), self.is_synced())


def redated(payload: bytes, error_s: float) -> bytes:
    """A message that was stamped by a clock which ran `error_s` behind, with its times put right."""
    fields = msgspec.json.decode(payload)
    for name in filter(fields.get, TIME_FIELDS):
        fields[name] = datetime.fromisoformat(fields[name]) + timedelta(seconds=round(error_s, 3))
    return msgspec.json.encode(fields | {"clock_synced": True})
