"""Finding the audio files in folders."""

import logging
import os
from pathlib import Path

from edge_uatr.common.errors import UatrError

SUFFIXES = ("aif", "aifc", "aiff", "bwf", "flac", "mp3", "oga", "ogg", "opus", "rf64", "w64", "wav", "wave")

log = logging.getLogger(__name__)


def find(folder: Path) -> list[Path]:
    """The audio files at any depth below `folder`, in order, without hidden ones, and each folder once."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=_passed_over, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        # Links come last, so that a folder is known by its own name.
        folders[:] = sorted((n for n in folders if n[0] != "."), key=lambda name: ((real / name).is_symlink(), name))
        found += [Path(parent, name) for name in names if name[0] != "." and Path(name).suffix[1:].lower() in SUFFIXES]
    return sorted(found)


def expand(paths: tuple[Path, ...]) -> list[Path]:
    """The files as given, and the audio files in each folder."""
    files = []
    for path in paths:
        if not (found := find(path) if path.is_dir() else [path]):
            raise UatrError(f"there are no audio files in {path}. Looked for: {', '.join(SUFFIXES)}.")
        files += found
    return files


def _passed_over(error: OSError) -> None:
    log.warning("Cannot look into %s: %s.", error.filename, error.strerror)
