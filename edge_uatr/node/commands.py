"""Deciding whether a command from the shore may run. Each runs at most once, even across a restart."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from edge_uatr.common.errors import UatrError
from edge_uatr.core.messages import MAX_PUSHED_MODEL_BYTES, Command, Name, decoded
from edge_uatr.node import statefile
from edge_uatr.node.clock import Clock

REMEMBERED_IDS = 1000
"""The ids of this many of the latest commands are kept, so that a repeated command is refused."""
MAX_COMMAND_BYTES = MAX_PUSHED_MODEL_BYTES * 4 // 3 + 1000
"""The largest command holds the largest model in base64, and a few short fields."""


class CommandsRun(statefile.State):
    """The commands that have run, as commands.json holds them."""

    ids: list[str]


class Answer(NamedTuple):
    """The result of a command that took some time, which the daemon sends to the shore as a `reply`."""

    command: Command
    ok: bool
    detail: str


class _CommandId(msgspec.Struct):
    id: Name


def id_of(payload: bytes) -> str | None:
    """Return the command's id, if the payload has one. The id is read alone, so that a bad command can be answered."""
    found = decoded(payload, _CommandId)
    return found.id if found else None


def parse(payload: bytes) -> Command:
    if len(payload) > MAX_COMMAND_BYTES:
        raise UatrError(f"it is over the limit of {MAX_PUSHED_MODEL_BYTES // 10**6} MB for a pushed model.")
    try:
        return msgspec.json.decode(payload, type=Command)
    except (ValueError, RecursionError) as error:
        raise UatrError(f"it is no command: {str(error)[:200]}.") from error


def admit(command: Command, path: Path, clock: Clock) -> None:
    """Add the command to the list at `path` of those that have run, or raise `UatrError` to say why it must not run."""
    seen = statefile.read(path, CommandsRun) or CommandsRun([])
    if command.id in seen.ids:
        raise UatrError("a command with this id has already run.")
    if (now := clock.stamp().time) and now > command.expires:
        raise UatrError(f"it has expired: the node's clock says {now:%Y-%m-%d %H:%M:%S} UTC.")
    if command.action == "install" and not command.model:
        raise UatrError("it carries no model.")
    if command.action == "fetch" and not (command.at and command.seconds and command.at.year in range(1971, 9000)):
        raise UatrError("a fetch needs a time in `at`, and `seconds`.")
    try:
        statefile.write(path, CommandsRun([*seen.ids[1 - REMEMBERED_IDS :], command.id]))
    except OSError as error:
        raise UatrError(f"the node cannot write down that it ran: {error.strerror}.") from error
