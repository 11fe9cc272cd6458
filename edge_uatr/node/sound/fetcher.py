"""Obeying the command `fetch`, which sends some of the recording ashore."""

from concurrent.futures import Future
from functools import partial

from edge_uatr.common.errors import UatrError
from edge_uatr.core.messages import Command
from edge_uatr.core.messages.builder import Sender
from edge_uatr.node.background import in_background
from edge_uatr.node.clock import Clock
from edge_uatr.node.commands import Answer
from edge_uatr.node.link import clip_parts
from edge_uatr.node.link.interface import Link
from edge_uatr.node.sound import fetch
from edge_uatr.node.sound.recording_files import RecordingFiles

MOST_WAITING = 20
"""At most this many fetches may be queued. Further ones are refused."""


class Fetcher:
    """Cuts the audio for one command at a time, in the background, and sends it if the link has room."""

    def __init__(self, files: RecordingFiles, sender: Sender, link: Link, clock: Clock) -> None:
        self._files, self._sender, self._link, self._clock = files, sender, link, clock
        self._commands: list[Command] = []
        self._cutting: Future[fetch.Fetched] | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._commands)

    def is_working_on(self, command_id: str) -> bool:
        """Whether the command with this id is queued, or its audio is being cut."""
        return any(command.id == command_id for command in self._commands)

    def add(self, command: Command) -> None:
        if len(self._commands) >= MOST_WAITING:
            raise UatrError(f"the node is busy with {MOST_WAITING} other fetches. Ask again later.")
        self._commands.append(command)

    def poll(self) -> list[Answer]:
        """Start cutting for the next command, or send the audio that has been cut and return that command's answer."""
        if self._cutting and self._cutting.done():
            command, cutting, self._cutting = self._commands.pop(0), self._cutting, None
            try:
                return [Answer(command, True, self._send(command, cutting.result()))]
            except (UatrError, OSError) as error:
                return [Answer(command, False, str(error))]
        if self._commands and not self._cutting:
            at, seconds = self._commands[0].at, self._commands[0].seconds
            assert at and seconds
            self._cutting = in_background(partial(fetch.cut, self._files, at.timestamp(), seconds))
        return []

    def _send(self, command: Command, fetched: fetch.Fetched) -> str:
        """Queue the audio on the link, and return the text of the reply. Raises `UatrError` if there is no room."""
        cost, room = clip_parts.cost_bytes(fetched.flac), max(0, self._link.status.room_for_clips)
        if cost > room:
            fitting_s = int(0.9 * fetched.duration_s * room / cost)
            raise UatrError(
                f"{fetched.duration_s:.0f} s would take {cost / 1000:.0f} kB, and the node's budget and outbox have "
                f"room for {room / 1000:.0f} kB, which is about {fitting_s} s."
            )
        name = f"{self._sender.node}_{fetched.start:%Y%m%dT%H%M%S}Z_fetched.flac"
        for part in clip_parts.messages(self._sender, self._clock.stamp(), name, fetched.flac):
            part.command = command.id
            self._link.send(part)
        sent = f"{fetched.duration_s:.1f} s from {fetched.start:%Y-%m-%dT%H:%M:%SZ}, in {cost / 1000:.0f} kB."
        is_short = fetched.duration_s < (command.seconds or 0) - 0.1
        return f"{sent} The recording breaks off there." if is_short else sent
