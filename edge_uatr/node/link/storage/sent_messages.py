"""The latest passages or summaries that the broker accepted. A broker can lose them, and then the fleet asks again."""

import zlib
from collections.abc import Iterable

import msgspec

from edge_uatr.core.messages import boot_and_number, decoded
from edge_uatr.node.link.items import Outgoing
from edge_uatr.node.link.storage.outbox import Entry, Outbox
from edge_uatr.node.link.storage.outbox_file import SENT_PREFIXES

KEPT = 1000
MOST_BOOTS = 12


class _Numbered(msgspec.Struct):
    id: str
    state: str = "end"
    """Only a passage has states, and only its end is kept."""


class SentMessages:
    """Keeps those of one type as notes in the outbox, packed: SQLite would give a longer note a page of its own."""

    def __init__(self, kind: str, outbox: Outbox) -> None:
        self._kind, self._outbox = kind, outbox
        self._notes: dict[str, str] = {}
        """The names of the notes by their messages' ids, oldest first."""
        self.counts: dict[str, int] = {}
        """For the latest boots, the highest number among the messages. It is replaced, never changed."""

    def restore(self) -> None:
        self._notes, self.counts = {}, {}
        for name in sorted(name for name in self._outbox.notes if name.startswith(SENT_PREFIXES[self._kind])):
            if message := decoded(self._payload(name), _Numbered):
                self._index(message.id, name)

    def add(self, entry: Entry) -> bool:
        """Take a message that has been delivered. Return whether it is one to keep, and was not kept already."""
        message = decoded(entry.payload, _Numbered)
        if not message or message.state != "end" or message.id in self._notes:
            return False
        name = f"{SENT_PREFIXES[self._kind]}{entry.id:020}"
        self._outbox.note(name, zlib.compress(entry.payload), at_once=True)
        self._index(message.id, name)
        while len(self._notes) > KEPT:
            self._outbox.note(self._notes.pop(next(iter(self._notes))), b"")
        return True

    def find(self, ids: Iterable[str]) -> list[Outgoing]:
        names = (self._notes[id_] for id_ in dict.fromkeys(ids) if id_ in self._notes)
        return [Outgoing(self._kind, self._payload(name)) for name in names]

    def _payload(self, name: str) -> bytes:
        try:
            return zlib.decompress(self._outbox.notes[name])
        except zlib.error, TypeError:  # Damaged on the disk.
            return b""

    def _index(self, message_id: str, name: str) -> None:
        self._notes[message_id] = name
        if parts := boot_and_number(message_id):
            boot, number = parts
            counts = self.counts | {boot: max(number, self.counts.get(boot, 0))}
            self.counts = dict(list(counts.items())[-MOST_BOOTS:])
