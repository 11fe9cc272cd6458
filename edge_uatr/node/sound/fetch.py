"""Cutting from the recording the audio that the shore asks for."""

import io
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from edge_uatr.audio import compact_clip
from edge_uatr.audio.overlaps import FOLLOWS_WITHIN_S
from edge_uatr.audio.reader import AudioFile
from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples
from edge_uatr.node.sound.recording import FILE_S
from edge_uatr.node.sound.recording_files import RecordedFile, RecordingFiles, read_header

BLOCK_S = 10.0
"""The recording is read, resampled and encoded in blocks of this length, so that a long fetch needs little memory."""
MOST_SPANS_LISTED = 6
"""When the requested time is not recorded, the error lists at most this many stretches that are."""


class Fetched(NamedTuple):
    """The content of a FLAC file that was cut from the recording, with the start and the length of its audio."""

    flac: bytes
    start: datetime
    duration_s: float


def cut(files: RecordingFiles, start: float, seconds: float) -> Fetched:
    """Return up to `seconds` of the recording from `start`, which is in seconds since 1970.

    The audio ends early at a hole in the recording or a change of sample rate. Raises `UatrError` if nothing was
    recorded at `start`.
    """
    unbroken: list[RecordedFile] = []
    for file in files.between(start, start + seconds, FILE_S):
        if abs(file.start - (unbroken[-1].end if unbroken else min(start, file.start))) > FOLLOWS_WITHIN_S:
            break
        if unbroken and file.sample_rate != unbroken[0].sample_rate:
            break
        unbroken.append(file)
    if not unbroken:
        raise UatrError(f"the node has no recording of {_format_time(start)}. {_describe_recording(files, start)}")

    begins = datetime.fromtimestamp(round(max(start, unbroken[0].start), 3), UTC)
    source_rate = unbroken[0].sample_rate
    rate = min(compact_clip.RATE, source_rate)
    resampler = soxr.ResampleStream(source_rate, rate, 1, "float32")
    with soundfile.SoundFile(content := io.BytesIO(), "w", rate, 1, "PCM_24", format="FLAC") as flac:
        flac.date = begins.isoformat(timespec="milliseconds")
        for block in _blocks(unbroken, begins.timestamp(), seconds):
            flac.write(compact_clip.with_fewest_bits(resampler.resample_chunk(block)))
        flac.write(compact_clip.with_fewest_bits(resampler.resample_chunk(np.empty(0, np.float32), last=True)))
        duration_s = flac.frames / rate
    return Fetched(content.getvalue(), begins, duration_s)


def _blocks(unbroken: list[RecordedFile], start: float, seconds: float) -> Iterator[Samples]:
    """Yield `seconds` of audio from `start`, out of files that follow each other without a hole."""
    from_s = max(0, start - unbroken[0].start)
    for file in unbroken:
        with AudioFile(file.path) as audio:
            for block in audio.blocks(BLOCK_S, from_s, from_s + seconds):
                seconds -= len(block) / file.sample_rate
                yield block
        from_s = 0


def _describe_recording(files: RecordingFiles, near: float) -> str:
    """Say which stretches of time the recording holds. If there are many, list those nearest to the time `near`."""
    spans: list[tuple[float, float]] = []
    starts = list(files.starts().items())
    for (path, start), (_, following) in zip(starts, [*starts[1:], (None, None)], strict=False):
        begins = start.timestamp()
        # An SD card may hold a hundred thousand files. So a file is taken to have the full length if the next one
        # starts `FILE_S` later, and is opened only otherwise.
        if following and abs(following.timestamp() - begins - FILE_S) <= FOLLOWS_WITHIN_S:
            ends = begins + FILE_S
        elif file := read_header(path, start):
            ends = file.end
        else:
            continue
        if spans and abs(begins - spans[-1][1]) <= FOLLOWS_WITHIN_S:
            begins = spans.pop()[0]
        spans.append((begins, ends))
    if not spans:
        return "It holds nothing yet."
    nearest = sorted(sorted(spans, key=lambda span: max(span[0] - near, near - span[1]))[:MOST_SPANS_LISTED])
    listed = "; ".join(f"{_format_time(np.ceil(begins))} to {_format_time(ends)}" for begins, ends in nearest)
    if len(spans) == len(nearest):
        return f"It holds {listed}."
    whole = f"{_format_time(np.ceil(spans[0][0]))} to {_format_time(spans[-1][1])}"
    return f"It holds {len(spans)} stretches from {whole}. The nearest are {listed}."


def _format_time(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"
