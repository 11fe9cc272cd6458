"""The message that the next run sends if this one dies: the open passage's `end`, or a summary of unsent minutes."""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec

from edge_uatr.node.link.items import Outgoing
from edge_uatr.node.link.storage.outbox import Outbox
from edge_uatr.node.link.storage.outbox_file import CRASH_PREFIX

log = logging.getLogger(__name__)


class CrashMessage:
    """Keeps the message of one type that is to be sent after a crash, as a note in the outbox.

    If a full disk keeps an outdated note from being replaced, an empty marker file tells the next run to ignore the
    note.
    """

    def __init__(self, kind: str, outbox: Outbox, folder: Path) -> None:
        self._kind, self._note, self._outbox, self._void_marker = (
            kind,
            CRASH_PREFIX + kind,
            outbox,
            folder / f"{kind}-has-ended",
        )
        self._is_void = self._void_marker.exists()

    def replace(self, message: Outgoing | None) -> None:
        """Hold this message in place of the previous one, or hold none.

        A summary is saved at once, because its minutes exist nowhere else. A passage's end can wait a little.
        """
        content = msgspec.msgpack.encode(message[1:]) if message else b""
        self._outbox.note(self._note, content, at_once=self._kind == "summary")

    def recover(self, notes: dict[str, bytes]) -> None:
        """Queue the message that an earlier run left in `notes`, unless the marker file says that it is outdated."""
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
        """Note that the real message has reached the broker, so that an outdated note on the disk must not be sent."""
        if not self._outbox.is_saved(self._note):
            with suppress(OSError):
                self._void_marker.touch()
                self._is_void = True

    def remove_marker_if_saved(self) -> None:
        """Remove the marker file once the note on the disk is up to date again."""
        if self._is_void and self._outbox.is_saved(self._note):
            with suppress(OSError):
                self._void_marker.unlink(missing_ok=True)
                self._is_void = False
