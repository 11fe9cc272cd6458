"""Reading an audio file block by block."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import soundfile

from edge_uatr.audio import wav_header
from edge_uatr.common.errors import UatrError
from edge_uatr.core import Samples
from edge_uatr.core.manifest import MAX_CHANNELS, MAX_SAMPLE_RATE

STDIN = Path("-")
UNRECOGNISED_FORMAT = 1
"""libsndfile gives this error code for a file whose header it does not know."""
BLOCK_VALUES = 1 << 19
"""One read takes at most this many samples over all channels, which bounds the memory that a block needs."""
SAMPLE_BYTES = {"PCM_U8": 1, "PCM_S8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}


class Raw(NamedTuple):
    """How to read samples that have no header."""

    samplerate: int
    channels: int
    subtype: str
    endian: str = "LITTLE"


class _SequentialFile(soundfile.SoundFile):  # type: ignore[misc]
    """A sound file that is read straight through."""

    def seekable(self) -> bool:
        # Otherwise soundfile seeks after every read, which makes an MP3 click and a FLAC slow.
        return False


class _FileFromOffset(io.FileIO):
    """A view of an open file in which the byte at `offset` appears to be the first."""

    def __init__(self, fd: int, offset: int) -> None:
        super().__init__(f"/dev/fd/{fd}")
        self.offset = offset
        self.seek(0)

    def seek(self, position: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_SET:
            position += self.offset
        return super().seek(position, whence) - self.offset

    def tell(self) -> int:
        return super().tell() - self.offset


class AudioFile:
    """Reads one channel of an audio file. Channels count from 1. Every failure is a `UatrError` naming the file."""

    def __init__(self, path: Path, channel: int = 1, raw: Raw | None = None) -> None:
        self.path, self._channel = path, channel - 1
        self.warning: str | None = None
        self.layout: wav_header.Layout | None = None
        self._tail: _FileFromOffset | None = None
        with ExitStack() as self._stack:
            self._part = self._stack.enter_context(ExitStack())
            try:
                fd = 0 if path == STDIN else self._stack.enter_context(path.open("rb", buffering=0)).fileno()
                self._fd, self._file = fd, self._open(fd, raw)
                self.comment: str = self._file.comment
                self.date: str = self._file.date
                is_pipe = not soundfile.SoundFile.seekable(self._file)
                if not raw and self._file.subtype in SAMPLE_BYTES:
                    self._file = self._pipe_reader(fd) if is_pipe else self._recovered_reader(fd)
            except OSError as error:
                raise UatrError(f"cannot read {path}: {error.strerror}.") from error
            except soundfile.LibsndfileError as error:
                raise UatrError(f"cannot read {path} as audio: {_why_unreadable(path, error)}") from error
            self.sample_rate: int = self._file.samplerate
            self.duration_s: float | None = (
                None if is_pipe or self._file.frames > 1 << 60 else self._file.frames / self.sample_rate
            )
            self.channels: int = self._file.channels
            self.frame_bytes = self.channels * SAMPLE_BYTES.get(self._file.subtype, 0)
            self.seeks_exactly = self.duration_s is not None and self._file.subtype in SAMPLE_BYTES and path != STDIN
            if self.sample_rate > MAX_SAMPLE_RATE or self._file.channels > MAX_CHANNELS:
                raise UatrError(f"{path} is over the limit of {MAX_SAMPLE_RATE} Hz or {MAX_CHANNELS} channels.")
            if not 1 <= channel <= self._file.channels:
                raise UatrError(f"{path} has no channel {channel}: choose from 1 to {self._file.channels}.")
            self._stack = self._stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def blocks(self, block_s: float = 3.0, start_s: float = 0.0, end_s: float | None = None) -> Iterator[Samples]:
        """Yield the samples from `start_s` to `end_s`, in blocks of at most `block_s`. Call this only once per file."""
        size = max(1, min(round(block_s * self.sample_rate), BLOCK_VALUES // self._file.channels))
        start = round(start_s * self.sample_rate)
        stop = float("inf") if end_s is None else round(end_s * self.sample_rate)
        # libsndfile converts 16-bit samples to float several times slower than NumPy does.
        dtype = "int16" if self._file.subtype == "PCM_16" else "float32"
        position = min(start, self._file.frames)
        try:
            if position:
                self._file.seek(position)
            while position < stop:
                block = self._file.read(min(size, stop - position), dtype, always_2d=True)[:, self._channel]
                if not (len(block) or self._resume_mp3()):
                    break
                wanted, position = block[max(0, start - position) :], position + len(block)
                if len(wanted):
                    yield wanted * np.float32(2**-15) if dtype == "int16" else np.ascontiguousarray(wanted)
        except soundfile.LibsndfileError as error:
            at_s = position / self.sample_rate
            raise UatrError(f"{self.path} is damaged after {at_s:.0f} s: {error.error_string}") from error

    def has_its_stated_length(self) -> bool:
        """Whether the file is known to hold the last sample that its header promises.

        The check may move the read position, so do not call `blocks` afterwards.
        """
        if not self.seeks_exactly or self._file.format != "FLAC":
            return self.seeks_exactly
        try:
            self._file.seek(self._file.frames - 1)
        except soundfile.LibsndfileError:
            return False
        return True

    def _resume_mp3(self) -> bool:
        """Reopen an MP3 where the decoder stopped, and return whether more audio follows.

        libsndfile stops at the length that it guesses from an MP3's first frame, even if the file goes on.
        """
        if self._file.format != "MP3" or self.duration_s is None:
            return False
        offset = os.lseek(self._tail.fileno() if self._tail else self._fd, 0, os.SEEK_CUR)
        if self._tail and offset <= self._tail.offset:
            return False
        channels = self._file.channels
        self._part.close()
        self._tail = self._part.enter_context(_FileFromOffset(self._fd, offset))
        try:
            self._file = self._part.enter_context(_SequentialFile(self._tail))
        except soundfile.LibsndfileError:
            return False  # Only a tag, or nothing, is left.
        if (self._file.samplerate, self._file.channels) != (self.sample_rate, channels):
            raise UatrError(f"{self.path} changes its sample rate or channel count part-way. Split it there.")
        return True

    def _open(self, source: int | io.FileIO, raw: Raw | None) -> Any:
        layout = raw._asdict() | {"format": "RAW"} if raw else {}
        # libsndfile closes a descriptor that it fails to open, even when told not to, so it is given a duplicate.
        return self._stack.enter_context(
            _SequentialFile(os.dup(source) if isinstance(source, int) else source, **layout)
        )

    def _as_raw(self, big_endian: bool = False) -> Raw:
        return Raw(self._file.samplerate, self._file.channels, self._file.subtype, "BIG" if big_endian else "LITTLE")

    def _pipe_reader(self, fd: int) -> Any:
        """Return a reader for a pipe, which ignores the length in a WAV header if the length is a placeholder.

        A program that writes a WAV into a pipe cannot know the length, and puts zero or a guess in the header.
        """
        size = self._file.frames * self._file.channels * SAMPLE_BYTES[self._file.subtype]
        unknown = self._file.format in ("WAV", "WAVEX") and not 0 < size < 0x7FFF_0000
        return self._open(fd, self._as_raw()) if unknown else self._file

    def _recovered_reader(self, fd: int) -> Any:
        """Return a reader for all the samples that the file holds, and set `warning` if the header's length is wrong.

        A recorder that loses power leaves a length of zero, or a stale one, in front of good samples.
        """
        if not (layout := wav_header.layout(fd)):
            return self._file
        self.layout = layout
        size = self._file.frames * self._file.channels * SAMPLE_BYTES[self._file.subtype]
        if not size or wav_header.holds_samples(fd, layout.data_offset + size, layout.big_endian):
            file = self._open(
                self._stack.enter_context(_FileFromOffset(fd, layout.data_offset)), self._as_raw(layout.big_endian)
            )
        elif self._file.format != "RF64" and abs(layout.data_size - size) > 1024:
            file = self._file
        else:
            return self._file
        if file.frames:
            held_s = file.frames / file.samplerate
            self.warning = f"{self.path} has a wrong length in its header. Using the {held_s:.1f} s that it holds."
        return file


def _why_unreadable(path: Path, error: soundfile.LibsndfileError) -> str:
    if path.is_file() and not path.stat().st_size:
        return "it is empty."
    if path.suffix.lower() == ".sud":
        return "it is a SoundTrap's packed file. Unpack it to WAV with the SoundTrap Host software."
    if error.code == UNRECOGNISED_FORMAT:
        return "it has no known header. For bare samples, `classify` takes --raw."
    return str(error.error_string) + (" Name the file instead of piping it." if path == STDIN else "")
