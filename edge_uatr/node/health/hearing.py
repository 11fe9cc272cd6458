"""Whether the node can still hear. To a model a cut cable is a calm sea, so this compares levels with their history.

Rain, shrimp and choruses only add sound, and a wind falls slowly and leaves the sea's own slope. A fault takes sound
away: at once, or by more than any weather does, or down to the flat, steady hiss of the electronics.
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
DROP_DB, LARGE_DROP_DB = 12.0, 24.0
FADE_DB, STEADY_FADE_DB = 30.0, 24.0
HISS_BELOW_DB, RESHAPED_DB, FLAT_DB, STEADY_DB = 6.0, 3.0, 5.0, 1.0
STEADY_MINUTES, ENDLESS_MINUTES, SHIP_MINUTES = 3, 180, 15
SETTLED_HALF_HOURS = 4
OTHER_GAIN_DB = 6.0
"""A node that starts and hears this much more or less than its saved quiet may have been given another gain."""

log = logging.getLogger(__name__)


class Symptom(NamedTuple):
    """A sign of deafness."""

    alarm: Alarm
    why: str
    minutes: int
    """How long it must last to raise the alarm."""
    learned_after_minutes: int
    """If the sound varies as the sea does for this long, it is the sea."""


DROP = Symptom("level_drop", "the level fell at once, far below this site's quietest. Is the cable cut?", 3, 180)
FADE = Symptom("level_drop", "the level has faded far below this site's quietest. Is the hydrophone failing?", 3, 1440)
HISS = Symptom("spectrum_change", "only a flat, steady hiss is left. Is the preamplifier dead?", 4, 180)


class Hearing:
    """Judges each minute against the site's history, and keeps that from learning a fault."""

    def __init__(self, site: SiteHistory, response_db: Response = ()) -> None:
        self.symptom: Symptom | None = None
        """Once it has lasted."""
        self._site, self._response_db = site, response_at(BANDS_HZ[JUDGED_BANDS], response_db)
        self._latest: deque[Floats] = deque(maxlen=ENDLESS_MINUTES)
        self.suspect_minutes = self._lively_minutes = 0
        self._since_ship_minutes = SHIP_MINUTES
        self._unconfirmed_quiet_db = site.quiet_db if site.is_unconfirmed else None

    def push(self, levels_db: Floats, has_ship: bool) -> None:
        """Take a minute's median levels by band."""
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
        self._lively_minutes = max(0, self._lively_minutes + step) if found else 0
        if found and self._lively_minutes >= found.learned_after_minutes:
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
        site, is_settled = self._site, len(self._site.half_hours) >= SETTLED_HALF_HOURS
        floor_db = self._floor_db()
        quiet_db = floor_db if site.quiet_db is None else site.quiet_db
        now_db, floor_db, quiet_db = stacked([self._latest[-1], floor_db, quiet_db])[:, JUDGED_BANDS]
        is_steady = self._is_steady(STEADY_MINUTES)
        is_hiss, below_db = self._is_flat(now_db) and is_steady, floor_db - now_db

        # The boat that set the buoy may have been all that it has heard so far.
        if is_hiss or is_settled or self._since_ship_minutes >= SHIP_MINUTES + self.suspect_minutes:
            dropped_db = percentile(np.minimum(floor_db, quiet_db) - now_db, 50)
            if dropped_db >= (DROP_DB if is_steady else LARGE_DROP_DB):
                return DROP
        if is_settled and percentile(below_db, 50) >= (STEADY_FADE_DB if is_steady else FADE_DB):
            return FADE
        if is_hiss and np.std(below_db) >= RESHAPED_DB:
            is_endless = len(self._latest) == ENDLESS_MINUTES and self._is_steady(ENDLESS_MINUTES)
            if percentile(below_db, 85) >= HISS_BELOW_DB or is_endless:
                return HISS
        # A loud ship may lift a faded signal out of the hiss for a while, and that is no recovery.
        return self.symptom if percentile(below_db, 50) >= HISS_BELOW_DB else None

    def _floor_db(self) -> Floats:
        """The quietest that the site has been and come back from. So a fade does not take the floor down with it."""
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
        """Whether the judged bands held white noise at the card's input. Each band is 1 dB wider than the last."""
        density_db = levels_db + self._response_db[: len(levels_db)] - np.arange(len(levels_db))
        return bool(percentile(density_db, 90) - percentile(density_db, 10) <= FLAT_DB)
