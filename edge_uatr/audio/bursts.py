"""Splitting a file that holds several bursts of recording, with time left out between them.

HARP recorders write such files, and so does an AudioMoth that records only when a sound triggers it.
"""

import struct
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np

from edge_uatr.audio.reader import AudioFile
from edge_uatr.audio.wav_header import Layout

HARP_COUNT_AT, HARP_HEADER_BYTES = 36, 56
"""The `harp` chunk has its count of entries at the first of these offsets. In version 1, the entries begin at the
second.
"""
HARP_ENTRY = "<6BHII{}x"
"""An entry holds the year, month, day, hour, minute, second, millisecond, byte offset and size, and then padding."""
HARP_ENTRY_PADDING = 16
HARP_SLACK_S = 0.05
"""An entry that starts within this time of the end of the one before continues the same burst."""
MOTH_BLOCK_BYTES, MOTH_COUNT_BITS = 512, 32
"""An AudioMoth replaces silence with one block of this size, which holds a count of this many bits."""
MOTH_BLOCKS_AT_ONCE = 8192
"""The search for an AudioMoth's silence markers reads this many blocks at a time."""


class Burst(NamedTuple):
    """The audio from `from_s` to `to_s` in a file. The burst began `delay_s` after the file's start time."""

    from_s: float
    to_s: float
    delay_s: float


def bursts_of(audio: AudioFile, duration_s: float) -> list[Burst]:
    """Return the file's bursts. Most files have a single burst, which is the whole file."""
    found: list[Burst] = []
    if audio.layout and audio.frame_bytes and b"harp" in audio.layout.chunks:
        found = list(_harp_bursts(audio, audio.layout))
    elif audio.layout and audio.frame_bytes == 2 and _is_triggered(audio):
        found = list(_audiomoth_bursts(audio, audio.layout, duration_s))
    found = [b._replace(to_s=min(b.to_s, duration_s)) for b in found if 0 <= b.from_s < min(b.to_s, duration_s)]
    return found or [Burst(0, duration_s, 0)]


def _harp_bursts(audio: AudioFile, layout: Layout) -> Iterator[Burst]:
    """Yield the bursts of a HARP file, whose `harp` chunk gives the time and size of each raw file joined into it."""
    chunk, bytes_per_s = layout.chunks[b"harp"], audio.frame_bytes * audio.sample_rate
    count = int.from_bytes(chunk[HARP_COUNT_AT : HARP_COUNT_AT + 2], "little")
    # Version 2 adds four bytes for each channel to the chunk's header, and to each entry.
    added = 4 * audio.channels if chunk[:1] == b"\x02" else 0
    entry = struct.Struct(HARP_ENTRY.format(HARP_ENTRY_PADDING + added))
    if not count or len(chunk) != HARP_HEADER_BYTES + added + count * entry.size:
        return
    entries = list(entry.iter_unpack(chunk[HARP_HEADER_BYTES + added :]))
    try:
        times = [datetime(2000 + y, m, d, h, minute, s, 1000 * ms) for y, m, d, h, minute, s, ms, _, _ in entries]
    except ValueError:
        return
    burst = Burst(0, 0, 0)
    for time, (*_, size) in zip(times, entries, strict=True):
        delay_s = (time - times[0]).total_seconds()
        if abs(delay_s - burst.delay_s - (burst.to_s - burst.from_s)) > HARP_SLACK_S:
            yield burst
            burst = Burst(burst.to_s, burst.to_s, delay_s)
        burst = burst._replace(to_s=burst.to_s + size / bytes_per_s)
    yield burst


def _is_triggered(audio: AudioFile) -> bool:
    """Whether the file's name or comment shows that an AudioMoth recorded only when a sound triggered it."""
    says_so = "Amplitude threshold" in audio.comment or "Frequency trigger" in audio.comment
    return audio.path.name.upper().endswith("T.WAV") or says_so


def _audiomoth_bursts(audio: AudioFile, layout: Layout, duration_s: float) -> Iterator[Burst]:
    """Yield the bursts of a triggered AudioMoth file, which lie between its silence markers.

    A marker is one block that stands for a number of silent blocks. The marker's first 32 samples are +1 or -1 and give
    the bits of the number. The other samples are 0.
    """
    bytes_per_s, from_s, left_out_s = 2 * audio.sample_rate, 0.0, 0.0
    for place, blocks in _silence_markers(audio, layout):
        at_s = (place.start - layout.data_offset) / bytes_per_s
        yield Burst(from_s, at_s, from_s + left_out_s)
        from_s = at_s + len(place) / bytes_per_s
        left_out_s += (blocks - 1) * MOTH_BLOCK_BYTES / bytes_per_s
    yield Burst(from_s, duration_s, from_s + left_out_s)


def _silence_markers(audio: AudioFile, layout: Layout) -> Iterator[tuple[range, int]]:
    """Yield each marker's range of bytes in the file, and the number of silent blocks that the marker stands for."""
    with audio.path.open("rb") as file:
        # Blocks are aligned to the start of the file, so the header makes the first block shorter.
        size = -file.seek(layout.data_offset) % MOTH_BLOCK_BYTES
        first = file.read(size)
        if size >= 2 * MOTH_COUNT_BITS and size % 2 == 0:
            yield from _markers_in(first, layout.data_offset, size)
        while content := file.read(MOTH_BLOCKS_AT_ONCE * MOTH_BLOCK_BYTES):
            yield from _markers_in(content, file.tell() - len(content), MOTH_BLOCK_BYTES)


def _markers_in(content: bytes, start: int, size: int) -> Iterator[tuple[range, int]]:
    rows = np.frombuffer(content, "<i2", len(content) // size * size // 2).reshape(-1, size // 2)
    bits, rest = rows[:, :MOTH_COUNT_BITS], rows[:, MOTH_COUNT_BITS:]
    for row in np.flatnonzero((np.abs(bits) == 1).all(axis=1) & ~rest.any(axis=1)).tolist():
        if count := sum(1 << bit for bit in np.flatnonzero(bits[row] == 1).tolist()):
            yield range(start + row * size, start + (row + 1) * size), count
