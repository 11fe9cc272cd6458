"""Simulated band levels, minute by minute, of a healthy sea and of a hydrophone that fails in it."""

import numpy as np

from edge_uatr.core.levels import BANDS_HZ
from edge_uatr.core.passages.site import SiteHistory
from edge_uatr.node.health.hearing import Hearing

OCTAVES = np.log2(np.array(BANDS_HZ[:26]) / 500)
WIDTHS_DB = np.arange(26.0)
DAY = 1440


def _power(density_db, levels_db=0):
    return 10 ** ((density_db + WIDTHS_DB + np.reshape(levels_db, (-1, 1))) / 10)


def _spells(rng, minutes, per_day, length, ramp, levels_db):
    total = np.full(minutes, -60.0)
    for start in rng.integers(minutes, size=rng.poisson(per_day * minutes / DAY)):
        corners = start + np.cumsum([0, rng.uniform(*ramp), rng.uniform(*length), rng.uniform(*ramp)])
        level = rng.uniform(*levels_db)
        total = np.maximum(total, np.interp(np.arange(minutes), corners, [-20, level, level, -20], -60, -60))
    return total


def healthy_sea(rng, days):
    """Powers `[minutes, bands]`, and whether a ship is near. Wind changes by up to 24 dB in as little as two hours."""
    minutes = np.arange(count := round(days * DAY))
    corners = np.cumsum(rng.uniform(120, 900, count // 120 + 2)) - 900
    wind_db = np.interp(minutes, corners, rng.uniform(-12, 12, len(corners)))
    wind_db += rng.normal(0, rng.uniform(0.05, 0.7), count)
    traffic_db = rng.uniform(-15, 8) + np.interp(minutes, corners, rng.normal(0, 2, len(corners)))
    is_night = (minutes + rng.integers(DAY)) % DAY < 600
    shrimp_db = rng.uniform(-5, 15) + 25 * (
        np.convolve(is_night, np.ones(ramp := rng.integers(1, 40)) / ramp, "same") - 1
    )
    ships_db = _spells(rng, count, 20, (1, 10), (3, 30), (10, 30))
    powers = (
        _power(-5 * np.logaddexp(0, 2 * OCTAVES) / 2, wind_db)
        + _power(-7 * np.abs(OCTAVES + 3) + 10, traffic_db)
        + _power(-4 * np.maximum(0, 2.5 - OCTAVES) ** 1.5 - 8, shrimp_db)
        + _power(rng.uniform(-1, 1) * OCTAVES, _spells(rng, count, 1, (10, 150), (1, 15), (0, 22)))
        + _power(-6 * (OCTAVES - rng.uniform(-1, 2)) ** 2, _spells(rng, count, 1, (60, 400), (2, 40), (10, 30)))
        + _power(-5 * np.abs(OCTAVES + 2), ships_db + 8)
    )
    return powers, ships_db > 5


def hiss(rng, level_db):
    """Of the electronics: white, with some flicker at the bottom."""
    return _power(10 * np.log10(1 + rng.uniform(0, 0.1) * 2**-OCTAVES), level_db)


def faulty_minutes(rng, powers, has_ship):
    """Whether the node takes each minute for deaf. A median of sixty seconds scatters most in the narrow bands."""
    hearing = Hearing(site := SiteHistory())
    levels_db = 10 * np.log10(powers) + rng.normal(0, 1, powers.shape) * 0.25 * 10 ** (-WIDTHS_DB / 25)
    faulty = []
    for minute_db, is_ship in zip(levels_db, has_ship, strict=True):
        hearing.push(minute_db, is_ship)
        site.learn(np.minimum(minute_db, site.quiet_db) if is_ship and site.is_known else minute_db)
        faulty.append(hearing.symptom is not None)
    return np.array(faulty)


def after_a_fault(rng, fault, healthy_days):
    """The same, for the two days after the fault begins."""
    powers, has_ship = healthy_sea(rng, healthy_days + 2)
    since = np.arange(len(powers)) - round(healthy_days * DAY)
    own_db = rng.uniform(-45, -25)
    loss_db = np.clip(since * 60 / DAY, 0, 60) if fault == "fade" else np.where(since >= 0, 200, 0)
    # A preamplifier that dies takes its own hiss with it, or oscillates and adds to it.
    after_db = own_db + (rng.uniform(-15, 12) if fault == "dead preamplifier" else 0)
    powers = powers * 10 ** (-loss_db[:, None] / 10) + hiss(rng, np.where(since >= 0, after_db, own_db))
    return faulty_minutes(rng, powers, has_ship & (loss_db < 30))[since >= 0]
