"""The `end` that the next start sends for the open passage, if this run dies."""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec

from edge_uatr.node.link.items import Outgoing
from edge_uatr.node.link.storage.outbox import Outbox

NOTE = "open passage"

log = logging.getLogger(__name__)


class CrashEnd:
    """It is a note in the outbox. Where a full disk keeps that from being struck out, an empty file voids it."""

    def __init__(self, outbox: Outbox, folder: Path) -> None:
        self._outbox, self._void = outbox, folder / "passage-has-ended"
        self._is_void = self._void.exists()

    def replace(self, end: Outgoing | None) -> None:
        self._outbox.note(NOTE, msgspec.msgpack.encode(end[1:]) if end else b"")

    def recover(self, notes: dict[str, bytes]) -> None:
        """Send the one that an earlier run left."""
        if not (left := notes.get(NOTE)):
            return
        try:
            fields = msgspec.msgpack.decode(left, type=tuple[bytes, str | None, float | None])
            if not self._is_void:
                self._outbox.put(Outgoing("passage", *fields))
        except ValueError:
            log.error("The end of the passage that was open at the crash is damaged, and is lost.")
            self._outbox.shed["passage"] += 1
        if self._outbox.notes.get(NOTE) == left:
            self._outbox.note(NOTE, b"", at_once=True)

    def end_delivered(self) -> None:
        if not self._outbox.is_saved(NOTE):
            with suppress(OSError):
                self._void.touch()
                self._is_void = True

    def tidy(self) -> None:
        if self._is_void and self._outbox.is_saved(NOTE):
            with suppress(OSError):
                self._void.unlink(missing_ok=True)
                self._is_void = False
