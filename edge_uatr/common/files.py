"""Replacing files safely, locking them, and handling their names."""

import fcntl
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from edge_uatr.common.errors import UatrError


def unused_name(path: Path, ending: str) -> Path:
    """Return `path` with `ending` added. The `{}` in `ending` becomes the lowest number that gives an unused name."""
    names = (path.with_name(path.name + ending.format(number)) for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that a power cut leaves the old content or the new, and never a part."""
    with replacing(path) as partial:
        partial.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. If the block succeeds, the written file replaces `path` in one step."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.unlink(missing_ok=True)
        yield partial
        _sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    _sync(path.parent)


def _sync(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def remove_partials(folder: Path) -> None:
    """Delete the temporary files that `replacing` left anywhere below `folder`, if their process no longer runs."""
    for path in folder.rglob(".*.*.partial"):
        if not Path("/proc", path.suffixes[-2][1:]).exists():
            path.unlink(missing_ok=True)


def locked(path: Path) -> IO[bytes]:
    """Lock a file until the returned handle is closed. Raise `BlockingIOError` if another process has the lock."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        file.close()
        raise
    return file


def keep_copy(path: Path, unless: bytes) -> Path | None:
    """Copy a user's file to `NAME.N.bak` before the file is replaced, and return the copy's path.

    Return None, and copy nothing, if the file is missing, is empty, or already holds the bytes `unless`.
    """
    if not path.is_file() or (old := path.read_bytes()) in (b"", unless):
        return None
    write_atomically(backup := unused_name(path, ".{}.bak"), old)
    return backup


def as_text(name: str | Path) -> str:
    """Return a file's name as valid text for a picture, JSON or CSV. Bytes that are not UTF-8 are replaced."""
    return os.fsencode(name).decode(errors="replace")


def needs_text_name(path: Path) -> Path:
    """Return the path unchanged, or raise `UatrError` if the path is not valid UTF-8."""
    if as_text(path) != str(path):
        raise UatrError(f"the name {as_text(path)} is not UTF-8. Rename it.")
    return path
