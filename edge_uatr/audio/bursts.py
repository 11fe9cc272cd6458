"""Files that hold several bursts of recording, with time left out between them."""

import struct
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np

from edge_uatr.audio.reader import AudioFile
from edge_uatr.audio.wav_header import Layout

HARP_COUNT_AT, HARP_HEADER_BYTES = 36, 56
HARP_ENTRY = "<6BHII{}x"
HARP_ENTRY_PADDING = 16
HARP_SLACK_S = 0.05
MOTH_BLOCK_BYTES, MOTH_COUNT_BITS = 512, 32
MOTH_BLOCKS_AT_ONCE = 8192


class Burst(NamedTuple):
    """Audio from `from_s` in the file up to `to_s`, which was recorded `delay_s` after the file's start."""

    from_s: float
    to_s: float
    delay_s: float


def bursts_of(audio: AudioFile, duration_s: float) -> list[Burst]:
    """For most files there is one: all of it."""
    found: list[Burst] = []
    if audio.layout and audio.frame_bytes and b"harp" in audio.layout.chunks:
        found = list(_of_harp(audio, audio.layout))
    elif audio.layout and audio.frame_bytes == 2 and _is_triggered(audio):
        found = list(_of_audiomoth(audio, audio.layout, duration_s))
    found = [b._replace(to_s=min(b.to_s, duration_s)) for b in found if 0 <= b.from_s < min(b.to_s, duration_s)]
    return found or [Burst(0, duration_s, 0)]


def _of_harp(audio: AudioFile, layout: Layout) -> Iterator[Burst]:
    """The `harp` chunk lists the raw files that were joined, each with its time and its place."""
    chunk, bytes_per_s = layout.chunks[b"harp"], audio.frame_bytes * audio.sample_rate
    count = int.from_bytes(chunk[HARP_COUNT_AT : HARP_COUNT_AT + 2], "little")
    # Version 2 adds four bytes for each channel to the head, and to each entry.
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
    says_so = "Amplitude threshold" in audio.comment or "Frequency trigger" in audio.comment
    return audio.path.name.upper().endswith("T.WAV") or says_so


def _of_audiomoth(audio: AudioFile, layout: Layout, duration_s: float) -> Iterator[Burst]:
    """One block of the file stands for a number of silent ones: 32 samples of +-1 are its bits, and the rest are 0."""
    bytes_per_s, from_s, left_out_s = 2 * audio.sample_rate, 0.0, 0.0
    for place, blocks in _silence_markers(audio, layout):
        at_s = (place.start - layout.data_offset) / bytes_per_s
        yield Burst(from_s, at_s, from_s + left_out_s)
        from_s = at_s + len(place) / bytes_per_s
        left_out_s += (blocks - 1) * MOTH_BLOCK_BYTES / bytes_per_s
    yield Burst(from_s, duration_s, from_s + left_out_s)


def _silence_markers(audio: AudioFile, layout: Layout) -> Iterator[tuple[range, int]]:
    """Each marker's bytes in the file, and its count."""
    with audio.path.open("rb") as file:
        # Blocks are aligned in the file, so the header shortens the first.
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
