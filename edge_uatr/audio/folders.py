"""Finding the audio files in folders."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from edge_uatr.common.errors import UatrError

SUFFIXES = ("aif", "aifc", "aiff", "bwf", "flac", "mp3", "oga", "ogg", "opus", "rf64", "w64", "wav", "wave")

log = logging.getLogger(__name__)


def find(folder: Path) -> Iterator[Path]:
    """Yield the audio files at any depth below `folder`, in order.

    Hidden names are skipped, and so is a folder that was already reached by another path.

    A SoundTrap's packed `.sud` file is included unless it has been unpacked, so that the reader's error tells the user
    to unpack it.
    """
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=_warn_of_unreadable_folder, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        # Links come last, so that a folder is found under its real name and not under a link's.
        folders[:] = sorted((n for n in folders if n[0] != "."), key=lambda name: ((real / name).is_symlink(), name))
        for name in sorted(names):
            if name[0] == "." or (suffix := name.rpartition(".")[2].lower()) not in (*SUFFIXES, "sud"):
                continue
            path = Path(parent, name)
            if path.is_fifo():
                log.warning("Skipping %s, which is a pipe. To read it, give its own path, not its folder's.", path)
            elif suffix != "sud" or not any(path.with_suffix(s).exists() for s in (".wav", ".WAV", ".flac")):
                yield path


def expand(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield each path that is a file, and the audio files in each path that is a folder."""
    for path in paths:
        found = find(path) if path.is_dir() else iter([path])
        if not (first := next(found, None)):
            raise UatrError(f"there are no audio files in {path}. Looked for: {', '.join(SUFFIXES)}.")
        yield first
        yield from found


def _warn_of_unreadable_folder(error: OSError) -> None:
    log.warning("Cannot list the folder %s: %s.", error.filename, error.strerror)
