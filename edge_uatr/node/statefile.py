"""The small JSON files in a node's `state_dir`. Each carries its format version."""

import logging
from pathlib import Path

import msgspec

from edge_uatr.common.files import write_atomically

FORMAT_VERSION = 1

log = logging.getLogger(__name__)


class State(msgspec.Struct, kw_only=True):
    """The base class for the content of every state file."""

    format_version: int = FORMAT_VERSION


def read[S: State](path: Path, kind: type[S]) -> S | None:
    """Return the file's content, or None if the file is absent or unusable. A damaged file must not stop the node."""
    try:
        state = msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError, NotADirectoryError:
        return None
    except (OSError, ValueError) as error:
        log.warning("Ignoring %s: %s.", path, error)
        return None
    return state if state.format_version == FORMAT_VERSION else None


def write(path: Path, state: State) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, msgspec.json.encode(state))


def write_if_possible(path: Path, state: State) -> bool:
    """Write a state file, and return whether that succeeded. A failure is logged, and not raised."""
    try:
        write(path, state)
    except OSError as error:
        log.warning("Cannot write %s: %s.", path, error.strerror)
        return False
    return True
