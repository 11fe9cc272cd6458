"""Booking windows, audio, levels and the supply by the hour."""

import sqlite3

from edge_uatr.core.levels import SHIPPING_BANDS
from edge_uatr.core.messages import Health, Summary, Window
from edge_uatr.fleet.history.store import HOUR_S

LONGEST_SPREAD_S = 31 * 86_400

_ADD_WINDOWS = """
    INSERT INTO window_hours VALUES (?1, ?2, ?3, ?4, ?4 * ?5, ?4 * ?6) ON CONFLICT DO UPDATE
    SET count = count + ?4, latency_ms = latency_ms + ?4 * ?5, energy_uwh = energy_uwh + ?4 * ?6
"""
_ADD_AUDIO = """
    INSERT INTO audio_hours VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
        heard_s = heard_s + excluded.heard_s, fault_s = fault_s + excluded.fault_s,
        lost_s = lost_s + excluded.lost_s, level_s = level_s + excluded.level_s,
        broadband = broadband + excluded.broadband,
        band_63 = band_63 + excluded.band_63, band_125 = band_125 + excluded.band_125,
        unsynced_s = unsynced_s + excluded.unsynced_s
"""


def book_windows(db: sqlite3.Connection, message: Window | Summary, sent: float) -> None:
    if isinstance(message, Window):
        at, counts = sent, {message.label: 1}
    else:
        at, counts = sent + min(message.duration_s, LONGEST_SPREAD_S) / 2, message.windows
    for label, count in counts.items():
        db.execute(
            _ADD_WINDOWS, (message.node, int(at // HOUR_S), label, count, message.latency_ms, message.energy_uwh)
        )


def book_health(db: sqlite3.Connection, health: Health, sent: float, is_retained: bool) -> None:
    """Spread what has been heard since the boot's last health over the hours in between."""
    supply = health.supply_v, health.charge_percent, health.used_wh
    if any(value is not None for value in supply):
        db.execute("REPLACE INTO supply_hours VALUES (?, ?, ?, ?, ?)", (health.node, int(sent // HOUR_S), *supply))

    key, totals = (
        (health.node, health.boot),
        (health.uptime_s, health.audio.heard_s, health.audio.fault_s, health.audio.lost_s),
    )
    query = "SELECT uptime_s, heard_s, fault_s, lost_s FROM totals WHERE (node, boot) = (?, ?)"
    before = db.execute(query, key).fetchone()
    if before and totals < before:
        return  # It was overtaken by a later one, whose totals included its own.
    db.execute("REPLACE INTO totals VALUES (?, ?, ?, ?, ?, ?, ?)", (*key, *totals, sent))
    # Hours from before we subscribed would look quiet, because their passages never reached us.
    is_followed = db.execute("SELECT 1 FROM boots WHERE (node, boot, first) = (?, ?, 0)", key).fetchone()
    if not before and (is_retained or (health.uptime_s > health.every_s + HOUR_S and not is_followed)):
        return
    span_s, *seconds = (max(0, now - then) for now, then in zip(totals, before or (0, 0, 0, 0), strict=True))
    levels, medians = health.levels, [0.0] * 3
    if levels:
        medians = [levels.broadband[1], *(levels.bands.get(hz, (0, 0))[1] for hz in SHIPPING_BANDS)]
    weight = seconds[0] if levels else 0
    amounts = *seconds, weight, *(weight * median for median in medians), 0 if health.clock_synced else seconds[0]
    start = sent - min(max(span_s, 0.001), LONGEST_SPREAD_S)
    for hour in range(int(start // HOUR_S), int(sent // HOUR_S) + 1):
        if share := (min(sent, (hour + 1) * HOUR_S) - max(start, hour * HOUR_S)) / (sent - start):
            names = health.node, hour, health.model, levels.unit if levels else ""
            db.execute(_ADD_AUDIO, (*names, *(share * amount for amount in amounts)))
