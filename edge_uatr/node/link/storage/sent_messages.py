"""The latest passages or summaries that the broker accepted. A broker can lose them, and then the fleet asks again."""

import zlib
from collections.abc import Iterable

import msgspec

from edge_uatr.core.messages import boot_and_number, decoded
from edge_uatr.node.link.items import Outgoing
from edge_uatr.node.link.storage.outbox import Entry, Outbox
from edge_uatr.node.link.storage.outbox_file import SENT_PREFIXES

KEPT_MESSAGES = 1000
"""This many of the latest delivered messages of each type are kept."""
MOST_BOOTS = 12
"""The highest message number is reported for this many of the node's latest boots."""


class _Numbered(msgspec.Struct):
    id: str
    state: str = "end"
    """Only a passage has states, and only its `end` is kept. A summary has none, and so counts as an `end`."""


class SentMessages:
    """Keeps the delivered messages of one type as notes in the outbox.

    The notes are compressed, because SQLite would give each longer note a page of its own.
    """

    def __init__(self, kind: str, outbox: Outbox) -> None:
        self._kind, self._outbox = kind, outbox
        self._notes: dict[str, str] = {}
        """This dict maps each message's id to the name of the message's note, oldest first."""
        self.counts: dict[str, int] = {}
        """The highest message number in each of the latest boots. The dict is replaced and never changed."""

    def restore(self) -> None:
        """Rebuild the index from the notes in the outbox."""
        self._notes, self.counts = {}, {}
        for name in sorted(name for name in self._outbox.notes if name.startswith(SENT_PREFIXES[self._kind])):
            if message := decoded(self._payload(name), _Numbered):
                self._index(message.id, name)

    def add(self, entry: Entry) -> bool:
        """Keep a delivered message. Return False if it is not one to keep, or was kept already."""
        message = decoded(entry.payload, _Numbered)
        if not message or message.state != "end" or message.id in self._notes:
            return False
        name = f"{SENT_PREFIXES[self._kind]}{entry.id:020}"
        self._outbox.note(name, zlib.compress(entry.payload), at_once=True)
        self._index(message.id, name)
        while len(self._notes) > KEPT_MESSAGES:
            self._outbox.note(self._notes.pop(next(iter(self._notes))), b"")
        return True

    def find(self, ids: Iterable[str]) -> list[Outgoing]:
        names = (self._notes[id_] for id_ in dict.fromkeys(ids) if id_ in self._notes)
        return [Outgoing(self._kind, self._payload(name)) for name in names]

    def _payload(self, name: str) -> bytes:
        try:
            return zlib.decompress(self._outbox.notes[name])
        except zlib.error, TypeError:  # The note was damaged on the disk.
            return b""

    def _index(self, message_id: str, name: str) -> None:
        self._notes[message_id] = name
        if parts := boot_and_number(message_id):
            boot, number = parts
            counts = self.counts | {boot: max(number, self.counts.get(boot, 0))}
            self.counts = dict(list(counts.items())[-MOST_BOOTS:])
