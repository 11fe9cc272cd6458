"""Finding out whether the node can still hear.

To a model, a cut cable sounds like a calm sea, so this module compares the sound levels with the site's history.

Rain, shrimp and choruses only add sound, and a wind falls slowly and leaves the slope of the sea's spectrum. A fault
takes sound away: at once, or by more than any weather does, or down to the flat, steady hiss of the electronics.
"""

import logging
from collections import deque
from typing import NamedTuple

import numpy as np

from edge_uatr.core import Floats
from edge_uatr.core.levels import BANDS_HZ, Response, percentile, response_at, stacked
from edge_uatr.core.messages import Alarm
from edge_uatr.core.passages.site import SiteHistory

JUDGED_BANDS = slice(BANDS_HZ.index(80), BANDS_HZ.index(6300) + 1)
"""Only the bands from 80 Hz to 6.3 kHz are judged."""
DROP_DB, LARGE_DROP_DB = 12.0, 24.0
"""A level this far below both the site's floor and its recent quiet is a `DROP`.

The first number applies to a steady sound, and the second to a sound that still varies.
"""
FADE_DB, STEADY_FADE_DB = 30.0, 24.0
"""A level this far below the site's floor is a `FADE`.

The first number applies to a sound that still varies, and the second to a steady sound.
"""
HISS_BELOW_DB = 6.0
"""A hiss is a symptom if some of its bands lie this far below the site's floor.

Any symptom also lasts for as long as most bands stay this far below the floor.
"""
RESHAPED_DB = 3.0
"""Two spectra differ in shape if their difference has at least this standard deviation over the bands."""
FLAT_DB = 5.0
"""A spectrum is flat if its density varies by no more than this between the bands, apart from the extremes."""
STEADY_DB = 1.0
"""A sound is steady if the level of the median band varies by less than this over the minutes in question."""
STEADY_MINUTES = 3
"""Steadiness is judged over this many of the latest minutes."""
LONG_STEADY_MINUTES = 180
"""A hiss that has been steady for this many minutes is a symptom even if it is not below the site's floor."""
AFTER_SHIP_MINUTES = 15
"""While the history is short, a drop that begins within this many minutes of a ship is put down to its leaving."""
SETTLED_HALF_HOURS = 4
"""With this many half-hours, the history is long enough for its floor to be trusted."""
OTHER_GAIN_DB = 6.0
"""If the level after a restart differs by this much from the saved quiet, the gain may have been changed."""

log = logging.getLogger(__name__)


class Symptom(NamedTuple):
    """A sign of deafness."""

    alarm: Alarm
    why: str
    minutes: int
    """The symptom raises its alarm once it has lasted this many minutes."""
    learned_after_minutes: int
    """If the sound varies as the sea does for this many minutes, it is taken for the sea and is learned afresh."""


DROP = Symptom("level_drop", "the level fell at once, far below this site's quietest. Is the cable cut?", 3, 180)
FADE = Symptom("level_drop", "the level has faded far below this site's quietest. Is the hydrophone failing?", 3, 1440)
HISS = Symptom("spectrum_change", "only a flat, steady hiss is left. Is the preamplifier dead?", 4, 180)


class Hearing:
    """Judges each minute against the site's history, and stops the history from learning the sound of a fault."""

    def __init__(self, site: SiteHistory, response_db: Response = ()) -> None:
        self.symptom: Symptom | None = None
        """The present sign of deafness, once it has lasted long enough to raise its alarm."""
        self._site, self._response_db = site, response_at(BANDS_HZ[JUDGED_BANDS], response_db)
        self._latest: deque[Floats] = deque(maxlen=LONG_STEADY_MINUTES)
        self.suspect_minutes = self._varying_minutes = 0
        self._since_ship_minutes = AFTER_SHIP_MINUTES
        self._unconfirmed_quiet_db = site.quiet_db if site.is_unconfirmed else None

    def push(self, levels_db: Floats, has_ship: bool) -> None:
        """Take a minute's median levels by band, and whether a ship was heard for most of that minute."""
        self._latest.append(levels_db)
        self._since_ship_minutes = 0 if has_ship else self._since_ship_minutes + 1
        if len(self._latest) == STEADY_MINUTES and self._has_another_gain_or_site():
            log.info("The sea is far louder or quieter than before the restart, so the node learns it afresh.")
            self._site.forget()
            for earlier_db in list(self._latest)[:-1]:
                self._site.learn(earlier_db)
        found = self._examine() if self._site.is_known or self._site.half_hours else None
        self.suspect_minutes = self.suspect_minutes + 1 if found else 0
        step = -1 if self._is_steady(STEADY_MINUTES) else 1
        self._varying_minutes = max(0, self._varying_minutes + step) if found else 0
        if found and self._varying_minutes >= found.learned_after_minutes:
            self._site.forget()
            found = None
        self._site.is_suspended = found is not None
        self.symptom = found if found and (self.symptom or self.suspect_minutes >= found.minutes) else None

    def _has_another_gain_or_site(self) -> bool:
        """Whether the first minutes after a start are healthy sea, at a level that the saved history does not fit."""
        if self._unconfirmed_quiet_db is None or not self._site.is_unconfirmed:
            return False
        *minutes_db, quiet_db = stacked([*self._latest, self._unconfirmed_quiet_db])[:, JUDGED_BANDS]
        change_db = (now_db := np.min(minutes_db, axis=0)) - quiet_db
        has_same_shape, is_steady = bool(np.std(change_db) < RESHAPED_DB), self._is_steady(STEADY_MINUTES)
        if percentile(change_db, 50) >= OTHER_GAIN_DB:
            return has_same_shape  # A ship or a shower is louder too, but has a shape of its own.
        # A cut cable leaves a steady sound, which is flat or at any rate not of the sea's shape.
        is_sea = not is_steady or (has_same_shape and not self._is_flat(now_db))
        return bool(percentile(change_db, 50) <= -OTHER_GAIN_DB and is_sea)

    def _examine(self) -> Symptom | None:
        """Return the symptom that the latest minute shows, if there is one."""
        site, is_settled = self._site, len(self._site.half_hours) >= SETTLED_HALF_HOURS
        floor_db = self._floor_db()
        quiet_db = floor_db if site.quiet_db is None else site.quiet_db
        now_db, floor_db, quiet_db = stacked([self._latest[-1], floor_db, quiet_db])[:, JUDGED_BANDS]
        is_steady = self._is_steady(STEADY_MINUTES)
        is_hiss, below_db = self._is_flat(now_db) and is_steady, floor_db - now_db

        # A short history may hold nothing but the boat that set the buoy, whose leaving would look like a drop.
        if is_hiss or is_settled or self._since_ship_minutes >= AFTER_SHIP_MINUTES + self.suspect_minutes:
            dropped_db = percentile(np.minimum(floor_db, quiet_db) - now_db, 50)
            if dropped_db >= (DROP_DB if is_steady else LARGE_DROP_DB):
                return DROP
        if is_settled and percentile(below_db, 50) >= (STEADY_FADE_DB if is_steady else FADE_DB):
            return FADE
        if is_hiss and np.std(below_db) >= RESHAPED_DB:
            is_long_steady = len(self._latest) == LONG_STEADY_MINUTES and self._is_steady(LONG_STEADY_MINUTES)
            if percentile(below_db, 85) >= HISS_BELOW_DB or is_long_steady:
                return HISS
        # A loud ship may lift a faded signal out of the hiss for a while, and that is no recovery.
        return self.symptom if percentile(below_db, 50) >= HISS_BELOW_DB else None

    def _floor_db(self) -> Floats:
        """Return the site's floor by band: the quietest that the site has been and has come back from.

        The half-hours since the level was last usual are left out, so that a slow fade does not pull the floor down.
        """
        if not self._site.half_hours:
            return percentile(stacked(self._site.minutes), 50)
        rows = stacked(self._site.half_hours)
        levels_db = percentile(rows[:, JUDGED_BANDS].T, 50)
        last_usual = np.flatnonzero(levels_db >= percentile(levels_db, 75) - 3)[-1]
        return percentile(rows[: max(last_usual + 1, SETTLED_HALF_HOURS)], 5)

    def _is_steady(self, minutes: int) -> bool:
        rows = stacked(list(self._latest)[-minutes:])[:, JUDGED_BANDS]
        return bool(percentile(np.ptp(rows, axis=0), 50) < STEADY_DB)

    def _is_flat(self, levels_db: Floats) -> bool:
        """Whether the judged bands held white noise at the card's input.

        Each band is wider than the one below, so white noise rises by 1 dB from band to band.
        """
        density_db = levels_db + self._response_db[: len(levels_db)] - np.arange(len(levels_db))
        return bool(percentile(density_db, 90) - percentile(density_db, 10) <= FLAT_DB)
