"""The message that the next start sends if this run dies: the open passage's `end`, or the unsent record."""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec

from edge_uatr.node.link.items import Outgoing
from edge_uatr.node.link.storage.outbox import Outbox
from edge_uatr.node.link.storage.outbox_file import CRASH_PREFIX

log = logging.getLogger(__name__)


class CrashMessage:
    """Keeps one such message of a type, as a note in the outbox.

    Where a full disk keeps a note from being struck out, an empty file voids it.
    """

    def __init__(self, kind: str, outbox: Outbox, folder: Path) -> None:
        self._kind, self._note, self._outbox, self._void = (
            kind,
            CRASH_PREFIX + kind,
            outbox,
            folder / f"{kind}-has-ended",
        )
        self._is_void = self._void.exists()

    def replace(self, message: Outgoing | None) -> None:
        """A summary is saved at once, because its minutes exist nowhere else. A passage's end can wait a little."""
        content = msgspec.msgpack.encode(message[1:]) if message else b""
        self._outbox.note(self._note, content, at_once=self._kind == "summary")

    def recover(self, notes: dict[str, bytes]) -> None:
        """Send the message that an earlier run left."""
        if not (left := notes.get(self._note)):
            return
        try:
            fields = msgspec.msgpack.decode(left, type=tuple[bytes, str | None, float | None])
            if not self._is_void:
                self._outbox.put(Outgoing(self._kind, *fields))
        except ValueError:
            log.error("The %s that was open at the crash is damaged, and is lost.", self._kind)
            self._outbox.shed[self._kind] += 1
        if self._outbox.notes.get(self._note) == left:
            self._outbox.note(self._note, b"", at_once=True)

    def successor_delivered(self) -> None:
        """The message that the note stood in for has reached the broker, so a stale note must not be sent."""
        if not self._outbox.is_saved(self._note):
            with suppress(OSError):
                self._void.touch()
                self._is_void = True

    def tidy(self) -> None:
        if self._is_void and self._outbox.is_saved(self._note):
            with suppress(OSError):
                self._void.unlink(missing_ok=True)
                self._is_void = False
