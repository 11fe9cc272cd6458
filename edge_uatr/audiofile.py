"""Finding audio files, and reading them block by block."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
import soundfile

from edge_uatr.classifier import MAX_CHANNELS
from edge_uatr.core import Samples
from edge_uatr.core.manifest import MAX_SAMPLE_RATE
from edge_uatr.errors import UatrError

SUFFIXES = {".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".aifc", ".mp3", ".ogg", ".opus"}
BLOCK_VALUES = 1 << 18
SAMPLE_BYTES = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}

log = logging.getLogger(__name__)


def find(folder: Path) -> list[Path]:
    """The audio files at any depth below `folder`, in order, without hidden files and folders."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        seen.add(real)
        folders[:] = [name for name in folders if name[0] != "." and (real / name).resolve() not in seen]
        found += [Path(parent, name) for name in names if name[0] != "." and Path(name).suffix.lower() in SUFFIXES]
    return sorted(found)


class AudioFile:
    """One channel of an audio file, counted from 1. Every failure is a `UatrError` that names the file."""

    def __init__(self, path: Path, channel: int = 1) -> None:
        self.path = path
        self._channel = channel - 1
        try:
            self._handle = path.open("rb", buffering=0)
        except OSError as error:
            raise UatrError(f"cannot read {path}: {error.strerror}.") from error
        try:
            self._file = self._open()
        except BaseException:
            self._handle.close()
            raise
        self.sample_rate: int = self._file.samplerate

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        self._handle.close()

    def blocks(self, block_s: float = 3.0, start_s: float = 0.0, end_s: float | None = None) -> Iterator[Samples]:
        """The samples from `start_s` to `end_s`, in blocks of at most `block_s`."""
        size = max(1, min(round(block_s * self.sample_rate), BLOCK_VALUES // self._file.channels))
        position = round(start_s * self.sample_rate)
        stop = float("inf") if end_s is None else round(end_s * self.sample_rate)
        try:
            if position:
                self._file.seek(position)
            while len(block := self._file.read(min(size, stop - position), "float32", always_2d=True)):
                position += len(block)
                yield np.ascontiguousarray(block[:, self._channel])
        except soundfile.LibsndfileError as error:
            at_s = position / self.sample_rate
            raise UatrError(f"{self.path} is damaged after {at_s:.0f} s: {error.error_string}") from error

    def _open(self) -> soundfile.SoundFile:
        try:
            file = soundfile.SoundFile(self._handle.fileno(), closefd=False)
        except soundfile.LibsndfileError as error:
            raise UatrError(f"cannot read {self.path} as audio: {error.error_string}") from error
        if file.samplerate > MAX_SAMPLE_RATE or file.channels > MAX_CHANNELS:
            raise UatrError(f"{self.path} is over the limit of {MAX_SAMPLE_RATE} Hz or {MAX_CHANNELS} channels.")
        if not 0 <= self._channel < file.channels:
            raise UatrError(f"{self.path} has no channel {self._channel + 1}: choose from 1 to {file.channels}.")
        return file
