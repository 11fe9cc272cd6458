"""Writing files without loss, and naming them."""

import fcntl
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from edge_uatr.common.errors import UatrError


def unused_name(path: Path, ending: str) -> Path:
    """`path` with `ending` added, where `{}` stands for the lowest number that is free."""
    names = (path.with_name(path.name + ending.format(number)) for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def write_atomically(path: Path, content: bytes) -> None:
    """A power cut leaves the old file or the new one, never a part."""
    with replacing(path) as partial:
        partial.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary name to write to. Unless that fails, the file then takes the place of `path` in one step."""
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
    """What `write_atomically` left anywhere below `folder`, in processes that were cut off."""
    for path in folder.rglob(".*.*.partial"):
        if not Path("/proc", path.suffixes[-2][1:]).exists():
            path.unlink(missing_ok=True)


def locked(path: Path) -> IO[bytes]:
    """A lock that holds until it is closed. Raises `BlockingIOError` if another process has it."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        file.close()
        raise
    return file


def keep_copy(path: Path, unless: bytes) -> Path | None:
    """Before a user's file is replaced by other content: copy it to `NAME.N.bak`, and return that."""
    if not path.is_file() or (old := path.read_bytes()) in (b"", unless):
        return None
    write_atomically(backup := unused_name(path, ".{}.bak"), old)
    return backup


def as_text(name: str | Path) -> str:
    """A file's name is any bytes. Pictures, JSON and CSV hold only text."""
    return os.fsencode(name).decode(errors="replace")


def needs_text_name(path: Path) -> Path:
    if as_text(path) != str(path):
        raise UatrError(f"the name {as_text(path)} is not UTF-8. Rename it.")
    return path
