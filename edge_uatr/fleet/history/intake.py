"""Storing the nodes' messages in the history. They may come in any order, twice, late, or from a later release."""

import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from edge_uatr.common.defaults import FLEET_CLIPS_MB
from edge_uatr.core.messages import (
    MAX_MESSAGE_BYTES,
    Clip,
    Health,
    Message,
    OutboxHealth,
    Passage,
    Picture,
    Status,
    Summary,
    Window,
    boot_and_number,
    decoded,
    topic,
)
from edge_uatr.core.messages.table import AnyMessage
from edge_uatr.core.record.packing import unpack_untrusted
from edge_uatr.core.record.rows import Rows
from edge_uatr.fleet.history import arrivals, clips, imported, losses, matches, nodes, positions, record
from edge_uatr.fleet.history.matches import Span
from edge_uatr.fleet.history.passages import writing
from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.mqtt.session import Received

FRESH_S = 5.0
"""A message that arrives within this long of its own time shows that the broker's queue has been emptied."""
FIRST_MESSAGES = 10
"""A live status with a `seq` below this is from a boot that has just begun, and so has sent no passages yet."""
RECHECKED_S = 7 * 86_400
"""When a node's position changes or becomes known, its passages from up to this long ago are matched with AIS again."""

_decoder: msgspec.json.Decoder[Message] = msgspec.json.Decoder(AnyMessage)
log = logging.getLogger(__name__)


class Arrival(NamedTuple):
    """A message that has passed the checks, with the facts of its arrival."""

    message: Message
    payload: bytes
    sent: float
    """This is the message's own time, by the node's clock."""
    now: float
    """This is when the message arrived, by the fleet's clock."""
    is_retained: bool
    is_live: bool
    """True if the message came straight from its node, and did not wait at the broker."""
    rows: Rows | None
    """If the message is a summary, these are its unpacked rows of the sound record."""


class _BootAndSeq(msgspec.Struct):
    """The two fields of a stored message that tell whether another message is later."""

    boot: str
    seq: int


class Intake:
    """The entrance to the history, which checks messages and stores them. Threads may share one intake."""

    def __init__(self, history: FleetHistory, clips_mb: float = FLEET_CLIPS_MB, is_recovering: bool = False) -> None:
        """With `is_recovering`, the messages come from a node's memory card, and do not show that the node is alive."""
        self._is_recovering = is_recovering
        self.counts: Counter[str] = Counter()
        """This counts the messages since the start by their outcome: stored, duplicate or malformed."""
        self._history, self._quota_bytes = history, clips_mb * 1e6
        history.write(lambda db: clips.keep_within(db, self._quota_bytes))

    def store(self, batch: Sequence[Received], is_caught_up: bool = True) -> bool:
        """Store the messages, which are on the disk when this returns.

        `is_caught_up` says whether the messages that waited at the broker have all been received. Return its new value.
        """
        found, now = [], time.time()
        for received in batch:
            if checked := self._checked(received):
                message, sent, rows = checked
                is_caught_up |= not received.retained and bool(message.clock_synced) and abs(now - sent) < FRESH_S
                is_live = is_caught_up and not (received.retained or self._is_recovering)
                found.append(Arrival(message, received.payload, sent, now, received.retained, is_live, rows))
        are_new = self._history.write(lambda db: [self._store(db, arrival) for arrival in found])
        self.counts.update("stored" if is_new else "duplicate" for is_new in are_new)
        return is_caught_up

    def _checked(self, received: Received) -> tuple[Message, float, Rows | None] | None:
        """Return the message, its time and a summary's unpacked rows, or None if the message is malformed."""
        try:
            if len(received.payload) > MAX_MESSAGE_BYTES:
                raise ValueError("it is too large")
            message = _decoder.decode(received.payload)
            # The broker's ACL guards the topic, so a payload must not speak for any other node.
            if received.topic != topic(message.node, message.type):
                raise ValueError("it is on the wrong topic")
            if not (message.time and 0 <= message.time.timestamp() < 2**33):
                raise ValueError("it has no usable time")
            sent, packed = message.time.timestamp(), message.rows if isinstance(message, Summary) else None
            return message, sent, unpack_untrusted(packed, sent) if packed else None
        except (ValueError, OverflowError, RecursionError) as error:
            if not self.counts["malformed"] % 1000:
                log.warning("Dropping a message on %.100r: %.200r.", received.topic, str(error))
            self.counts["malformed"] += 1
            return None

    def _store(self, db: sqlite3.Connection, arrival: Arrival) -> bool:
        """Store one message. Return False if it is a duplicate."""
        message, sent = arrival.message, arrival.sent
        if isinstance(message, Status | Health | Passage):
            _note_position(db, message, arrival)
        if isinstance(message, Status):
            record.note_calibration(db, message.node, message.boot, message.hydrophone)
        _note_alive(db, arrival, self._is_recovering)
        match message:
            case Passage():
                if is_new := add_passage(db, message, arrival.payload):
                    losses.note_passage(db, message, sent, arrival.now)
                return is_new
            case Status():
                return _store_status(db, message, arrival)
        if not arrivals.is_new(db, message):
            return False
        match message:
            case Picture():
                writing.keep_picture(db, message, arrival.payload)
                return True
            case Clip():
                if not message.command and clips.add_part(db, message, sent, arrival.now, self._quota_bytes):
                    matches.ask_for_check(db, Span(message.node, sent, sent + clips.LONGEST_S))
                return True
            case Summary():
                _store_summary(db, message, arrival)
            case Health():
                nodes.keep_supply(db, message, sent)
                if message.outbox and message.outbox.passages_sent is not None:
                    _note_counts(db, message.outbox, arrival)
        if message.type != "reply":
            _keep_if_latest(db, arrival)
        return True


def add_passage(db: sqlite3.Connection, passage: Passage, payload: bytes, is_imported: bool = False) -> bool:
    """Store a passage's message, and ask for the passage to be checked against AIS.

    Return False, and do nothing, if the same or a later message of the passage is already stored.
    """
    assert passage.time
    if not writing.keep(db, passage, payload, is_imported):
        return False
    if passage.state == "end":  # What AIS said of the passage's beginning was provisional.
        matches.drop_match(db, passage.node, passage.id)
    start = passage.time.timestamp()
    matches.ask_for_check(db, Span(passage.node, start, start + passage.duration_s))
    return True


def _known(db: sqlite3.Connection, node: str) -> nodes.StoredNode:
    stored = nodes.one(db, node)
    assert stored, "every message first notes that its node is alive"
    return stored


def _note_alive(db: sqlite3.Connection, arrival: Arrival, is_recovered: bool) -> None:
    """Update when the node was last seen. A delayed message shows only that the node was alive when it was made."""
    message, now = arrival.message, arrival.now
    is_will = isinstance(message, Status) and message.state == "offline"
    made = arrival.sent + (message.duration_s if isinstance(message, Passage | Window | Summary) else 0)
    nodes.note_alive(db, message.node, None if arrival.is_live and not is_will else made, now, is_recovered)


def _store_summary(db: sqlite3.Connection, summary: Summary, arrival: Arrival) -> None:
    """Add a summary's rows to the sound record. A summary from before release 0.3.0 has no rows, and adds nothing."""
    if arrival.rows and summary.id and (numbered := boot_and_number(summary.id)):
        filled = imported.from_recordings(db, summary.node, arrival.sent, float(arrival.rows.end.max()))
        if arrivals.is_new_summary(db, summary.node, *numbered) and (rows := filled.outside(arrival.rows)):
            record.add(db, summary, rows)
        losses.note_arrival(db, losses.SUMMARIES, summary.node, summary.id, arrival.sent, arrival.now)


def _keep_if_latest(db: sqlite3.Connection, arrival: Arrival) -> None:
    """Keep the message as the node's latest of its type, unless a later one is stored.

    Within a boot, `seq` says which message is later. The backlog of an earlier boot never replaces a message from the
    running boot.
    """
    message = arrival.message
    stored = _known(db, message.node)
    kept, status = (decoded(payload or b"", _BootAndSeq) for payload in (getattr(stored, message.type), stored.status))
    if kept and (kept.seq > message.seq if kept.boot == message.boot else status and kept.boot == status.boot):
        return
    nodes.keep_latest(db, message, arrival.payload)
    # A health message from before the node connected has waited in the outbox, and so cannot show the clock's error.
    if isinstance(message, Health) and (not status or (status.boot == message.boot and status.seq < message.seq)):
        _note_clock(db, arrival)


def _note_clock(db: sqlite3.Connection, arrival: Arrival) -> None:
    """Record how far the node's clock is ahead or behind, if the message is live.

    If the clock is synchronised, a message that seems old was only delayed, so no lag is recorded.
    """
    if arrival.is_live:
        error_s = arrival.sent - arrival.now
        error_s = max(0, error_s) if arrival.message.clock_synced else error_s
        nodes.note_clock_error(db, arrival.message.node, error_s)


def _store_status(db: sqlite3.Connection, status: Status, arrival: Arrival) -> bool:
    """Store the node's status. Return False if it is a duplicate, or if a later status is already stored."""
    node, now = status.node, arrival.now
    stored = _known(db, node)
    kept = decoded(stored.status or b"", Status)
    # The MQTT last will (`offline`) arrives after the `online` status, although its `seq` is just below.
    is_overtaken = kept and kept.boot == status.boot and kept.seq > status.seq and status.state != "offline"
    if is_overtaken or stored.status == arrival.payload:
        return False
    nodes.keep_status(db, node, arrival.payload, now if arrival.is_live else stored.seen)
    has_counts = status.passages_sent is not None or (status.seq < FIRST_MESSAGES and arrival.is_live)
    # A retained status may be months old, so the count of lost messages must not start from one.
    if has_counts and (not arrival.is_retained or stored.has_counted):
        _note_counts(db, status, arrival)
    if status.state == "online":
        _note_clock(db, arrival)
        losses.ask_again_soon(db, node, now)
        nodes.retire(db, node, None)
    return True


def _note_position(db: sqlite3.Connection, message: Status | Health | Passage, arrival: Arrival) -> None:
    """Record the position that the message states. Before release 0.3.0, a health or a passage stated none."""
    if message.position is msgspec.UNSET:
        return
    is_passage = isinstance(message, Passage)
    into_boot_s = message.offset_s if isinstance(message, Passage) else message.uptime_s or 0
    # The MQTT last will of an earlier boot may come late, and so may whatever waited in the outbox.
    is_latest = message.state != "offline" if isinstance(message, Status) else arrival.is_live and not is_passage
    began = (arrival.now if is_latest and arrival.is_live else min(arrival.sent, arrival.now)) - into_boot_s
    seen = stored.seen if (stored := nodes.one(db, message.node)) else 0
    place = message.position.place if message.position else None
    changed_from = positions.note(db, message.node, message.boot, place, began, seen if is_latest else None)
    if changed_from is not None:
        matches.ask_for_check(db, Span(message.node, max(changed_from, arrival.now - RECHECKED_S), arrival.now))


def _note_counts(db: sqlite3.Connection, counts: Status | OutboxHealth, arrival: Arrival) -> None:
    message = arrival.message
    losses.note_counts(db, message.node, message.boot, counts, min(arrival.sent, arrival.now), arrival.now)
