"""Writing the fleet's history."""

import logging
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import locked
from edge_uatr.core.levels import SHIPPING_BANDS
from edge_uatr.core.messages import (
    MAX_MESSAGE_BYTES,
    Health,
    Message,
    Model,
    Passage,
    Status,
    Summary,
    Window,
    topic,
)
from edge_uatr.core.messages.table import AnyMessage
from edge_uatr.mqtt.session import Received

FORMAT_VERSION = 1
HOUR_S = 3600
NO_SHIP = ""
LONGEST_SPREAD_S = 31 * 86_400

_decoder: msgspec.json.Decoder[Message] = msgspec.json.Decoder(AnyMessage)
log = logging.getLogger(__name__)


class FleetHistory:
    """The fleet's database, which one process may have open at a time. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.counts: Counter[str] = Counter()
        """Messages since the start: stored, duplicate and malformed."""
        self._lock = threading.Lock()
        try:
            self._owner = locked(path.with_name(f"{path.name}.lock"))
            self._db = sqlite3.connect(path, check_same_thread=False)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise UatrError(f"{path} was written by a later release. Upgrade edge-uatr.")
            if not version and self._db.execute("SELECT 1 FROM sqlite_schema").fetchone():
                raise UatrError(f"{path} is some other database. Choose another --db.")
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            if not version:
                self._db.executescript(Path(__file__).with_name("schema.sql").read_text())
            self.client_id: str = self._db.execute("SELECT client_id FROM fleet").fetchone()[0]
        except BlockingIOError:
            raise UatrError(f"another fleet is using {path}. Stop it, or choose another --db.") from None
        except sqlite3.Error as error:
            raise UatrError(f"cannot use {path} as a fleet's history: {error}. Choose another --db.") from error

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection of the caller's own, which holds up no writer."""
        with closing(sqlite3.connect(self.path, check_same_thread=False)) as db:
            db.execute("PRAGMA query_only = ON")
            yield db

    def store(self, batch: Iterable[Received]) -> None:
        """When this returns, the messages are on the disk and may be acknowledged."""
        with self._lock:
            with self._db:
                outcomes = Counter(self._store(received, time.time()) for received in batch)
            self.counts += outcomes

    def close(self) -> None:
        with self._lock:
            self._db.close()
            self._owner.close()

    def _store(self, received: Received, now: float) -> str:
        try:
            if len(received.payload) > MAX_MESSAGE_BYTES:
                raise ValueError("it is too large")
            message = _decoder.decode(received.payload)
            # The broker's ACL guards the topic, so a payload must not speak for any other node.
            if received.topic != topic(message.node, message.type):
                raise ValueError("it is on the wrong topic")
            sent = message.time.timestamp() if message.time else -1
            if not 0 <= sent < 2**33:
                raise ValueError("it has no usable time")
        except (ValueError, OverflowError, RecursionError) as error:
            if not self.counts["malformed"] % 1000:
                log.warning("Dropping a message on %.100r: %.200r.", received.topic, str(error))
            return "malformed"

        seen = "INSERT INTO nodes (node, seen) VALUES (?, ?) ON CONFLICT DO UPDATE SET seen = max(seen, excluded.seen)"
        is_will = isinstance(message, Status) and message.state == "offline"
        self._db.execute(seen, (message.node, min(sent, now) if received.retained or is_will else now))
        if isinstance(message, Passage):
            return "stored" if self._passage(message, sent) else "duplicate"
        # A will is numbered before the `online` that it follows.
        if not isinstance(message, Status) and not self._is_news(message):
            return "duplicate"
        if isinstance(message, Status | Health | Window | Summary | Model):  # Those that `nodes` has a column for.
            self._db.execute(
                f"UPDATE nodes SET {message.type} = ? WHERE node = ?", (msgspec.json.encode(message), message.node)
            )
        if isinstance(message, Window):
            self._count_windows(message, sent, {message.label: 1})
        elif isinstance(message, Summary):
            self._count_windows(message, sent + min(message.duration_s, LONGEST_SPREAD_S) / 2, message.windows)
        elif isinstance(message, Health):
            self._health(message, sent, None if received.retained else now)
        return "stored"

    def _is_news(self, message: Message) -> bool:
        mark = "INSERT INTO marks VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET seq = ?4 WHERE ?4 > seq"
        return bool(self._db.execute(mark, (message.node, message.boot, message.type, message.seq)).rowcount)

    def _passage(self, passage: Passage, sent: float) -> bool:
        upsert = """
            INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
            SET (time, duration_s, label, ended, message) =
                (excluded.time, excluded.duration_s, excluded.label, excluded.ended, excluded.message)
            WHERE NOT ended AND (excluded.ended OR excluded.duration_s > duration_s)
        """
        # The site's own sound has no label to count. Its row stays, so that a late `start` is a duplicate.
        label = NO_SHIP if passage.ending == "ambient" else passage.label
        row = passage.node, passage.id, sent, passage.duration_s, label, passage.state == "end"
        is_news = bool(self._db.execute(upsert, (*row, msgspec.json.encode(passage))).rowcount)
        if is_news and passage.is_a_ships_end:
            add = "INSERT INTO passage_totals VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1"
            self._db.execute(add, (passage.node, passage.label))
        return is_news

    def _count_windows(self, message: Window | Summary, at: float, counts: dict[str, int]) -> None:
        add = """
            INSERT INTO window_hours VALUES (?1, ?2, ?3, ?4, ?4 * ?5, ?4 * ?6) ON CONFLICT DO UPDATE
            SET count = count + ?4, latency_ms = latency_ms + ?4 * ?5, energy_uwh = energy_uwh + ?4 * ?6
        """
        for label, count in counts.items():
            self._db.execute(
                add, (message.node, int(at // HOUR_S), label, count, message.latency_ms, message.energy_uwh)
            )

    def _health(self, health: Health, sent: float, arrived: float | None) -> None:
        """Spread what has been heard since the boot's last health over the hours in between."""
        totals = health.uptime_s, health.audio.heard_s, health.audio.fault_s, health.audio.lost_s
        key = health.node, health.boot
        before = self._db.execute(
            "SELECT uptime_s, heard_s, fault_s, lost_s FROM totals WHERE (node, boot) = (?, ?)", key
        ).fetchone()
        self._db.execute("REPLACE INTO totals VALUES (?, ?, ?, ?, ?, ?)", (*key, *totals))
        if arrived:
            # From a good clock, an old message has merely been waiting in the outbox.
            error_s = sent - arrived if sent > arrived or not health.clock_synced else 0
            self._db.execute("UPDATE nodes SET clock_error_s = ? WHERE node = ?", (error_s, health.node))
        # Hours from before we subscribed would look quiet, because their passages never reached us.
        if not before and (not arrived or health.uptime_s > health.every_s + HOUR_S):
            return
        span_s, *seconds = (max(0, now - then) for now, then in zip(totals, before or (0, 0, 0, 0), strict=True))
        levels = health.levels
        medians = (
            [levels.broadband[1], *(levels.bands.get(hz, (0, 0))[1] for hz in SHIPPING_BANDS)] if levels else [0.0] * 3
        )
        weight = seconds[0] if levels else 0
        amounts = *seconds, weight, *(weight * median for median in medians)
        add = """
            INSERT INTO audio_hours VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                heard_s = heard_s + excluded.heard_s, fault_s = fault_s + excluded.fault_s,
                lost_s = lost_s + excluded.lost_s, level_s = level_s + excluded.level_s,
                broadband = broadband + excluded.broadband,
                band_63 = band_63 + excluded.band_63, band_125 = band_125 + excluded.band_125
        """
        start = sent - min(max(span_s, 0.001), LONGEST_SPREAD_S)
        for hour in range(int(start // HOUR_S), int(sent // HOUR_S) + 1):
            if share := (min(sent, (hour + 1) * HOUR_S) - max(start, hour * HOUR_S)) / (sent - start):
                self._db.execute(
                    add, (health.node, hour, health.model, levels.unit if levels else "", *(share * x for x in amounts))
                )
