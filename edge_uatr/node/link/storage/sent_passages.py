"""The latest passages that the broker accepted. A broker can lose them, and then the fleet asks again."""

import zlib
from collections.abc import Iterable

from edge_uatr.core.messages import Passage, boot_and_number, decoded
from edge_uatr.node.link.items import Outgoing
from edge_uatr.node.link.storage.outbox import Entry, Outbox

KEPT = 1000
MOST_BOOTS = 12
PREFIX = "sent "


class SentPassages:
    """Keeps each `end` as a note in the outbox, packed: SQLite would give a longer one a page of its own."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._notes: dict[str, str] = {}
        """The names of the notes by their passages' ids, oldest first."""
        self.counts: dict[str, int] = {}
        """For the latest boots, the highest number among them. It is replaced, never changed."""

    def restore(self) -> None:
        self._notes, self.counts = {}, {}
        for name in sorted(name for name in self._outbox.notes if name.startswith(PREFIX)):
            if passage := decoded(self._payload(name), Passage):
                self._index(passage.id, name)

    def add(self, entry: Entry) -> bool:
        """Take a message that has been delivered; return whether it is the first delivery of an `end`."""
        passage = decoded(entry.payload, Passage) if entry.type == "passage" else None
        if not passage or passage.state != "end" or passage.id in self._notes:
            return False
        self._outbox.note(name := f"{PREFIX}{entry.id:020}", zlib.compress(entry.payload), at_once=True)
        self._index(passage.id, name)
        while len(self._notes) > KEPT:
            self._outbox.note(self._notes.pop(next(iter(self._notes))), b"")
        return True

    def find(self, ids: Iterable[str]) -> list[Outgoing]:
        names = (self._notes[id_] for id_ in dict.fromkeys(ids) if id_ in self._notes)
        return [Outgoing("passage", self._payload(name)) for name in names]

    def _payload(self, name: str) -> bytes:
        try:
            return zlib.decompress(self._outbox.notes[name])
        except (zlib.error, TypeError):  # Damaged on the disk.
            return b""

    def _index(self, passage_id: str, name: str) -> None:
        self._notes[passage_id] = name
        if parts := boot_and_number(passage_id):
            boot, number = parts
            counts = self.counts | {boot: max(number, self.counts.get(boot, 0))}
            self.counts = dict(list(counts.items())[-MOST_BOOTS:])
