"""The node keeps monotonic time, and turns it into UTC only for a message: the wall clock may jump."""

import ctypes
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from edge_uatr.stream import Stamp

TIME_ERROR = 5
TIME_FIELDS = ("time", "loudest_time")

_libc = ctypes.CDLL(None)


def is_synced() -> bool:
    """Whether NTP, GPS or the like is disciplining the kernel's clock."""
    return _libc.adjtimex(ctypes.create_string_buffer(512)) not in (-1, TIME_ERROR)


def skew_s() -> float:
    """Wall time less monotonic time. It changes when the clock is set."""
    return time.time() - time.monotonic()


def kernel_boot() -> str:
    """Monotonic times can be compared only within one of these."""
    return Path("/proc/sys/kernel/random/boot_id").read_text()[:8]


def stamp(monotonic_s: float | None = None) -> Stamp:
    seconds = (time.monotonic() if monotonic_s is None else monotonic_s) + skew_s()
    return Stamp(datetime.fromtimestamp(round(seconds, 3), UTC), is_synced())


def redated(payload: bytes, error_s: float) -> bytes:
    """A message that was stamped by a clock which ran `error_s` behind, with its times put right."""
    fields = msgspec.json.decode(payload)
    for name in filter(fields.get, TIME_FIELDS):
        fields[name] = datetime.fromisoformat(fields[name]) + timedelta(seconds=round(error_s, 3))
    return msgspec.json.encode(fields | {"clock_synced": True})
