"""Finding the audio files in folders."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from edge_uatr.common.errors import UatrError

SUFFIXES = ("aif", "aifc", "aiff", "bwf", "flac", "mp3", "oga", "ogg", "opus", "rf64", "w64", "wav", "wave")

log = logging.getLogger(__name__)


def find(folder: Path) -> Iterator[Path]:
    """The audio files at any depth below `folder`, in order, without hidden ones, and each folder once.

    A SoundTrap's `.sud` is among them unless it has been unpacked, so that whoever reads it says what to do.
    """
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=_passed_over, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        # Links come last, so that a folder is known by its own name.
        folders[:] = sorted((n for n in folders if n[0] != "."), key=lambda name: ((real / name).is_symlink(), name))
        for name in sorted(names):
            if name[0] == "." or (suffix := name.rpartition(".")[2].lower()) not in (*SUFFIXES, "sud"):
                continue
            path = Path(parent, name)
            if path.is_fifo():
                log.warning("Passing over %s, which is a pipe. To read it, name it by itself.", path)
            elif suffix != "sud" or not any(path.with_suffix(s).exists() for s in (".wav", ".WAV", ".flac")):
                yield path


def expand(paths: Iterable[Path]) -> Iterator[Path]:
    """The files as given, and the audio files in each folder."""
    for path in paths:
        found = find(path) if path.is_dir() else iter([path])
        if not (first := next(found, None)):
            raise UatrError(f"there are no audio files in {path}. Looked for: {', '.join(SUFFIXES)}.")
        yield first
        yield from found


def _passed_over(error: OSError) -> None:
    log.warning("Cannot look into %s: %s.", error.filename, error.strerror)
