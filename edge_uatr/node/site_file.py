"""The site's history of sound levels, kept in `state_dir` so that the node need not learn it again after a restart."""

import logging
import operator
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from edge_uatr.core.geography import Place, km_between
from edge_uatr.core.passages.site import HALF_HOUR, SiteHistory
from edge_uatr.node import statefile
from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config

FIRST_SAVE_S, SAVE_EVERY_S = 360.0, 1800.0
"""The history is first saved after this much audio, and from then on at this interval."""
SWING_KM = 0.5
"""A buoy swings about this far on its mooring. A position that differs by more is another site."""
STALE_S = 86_400.0
"""A saved history that is older than this is forgotten: the node may have been moved, and the weather has changed."""
QUICK_RESTART_S = 600.0
"""After a break no longer than this, a ship that is heard is taken for the one that was passing before the break."""
MARK_EVERY_S = 30.0
"""While a passage is open, the file `ship-is-passing` is touched this often."""
SHIP_ALLOWANCE_DB = 10.0
"""A minute with a ship in hearing.json is lowered by this much, to estimate the level of the sea without the ship."""

log = logging.getLogger(__name__)


class SavedSite(statefile.State):
    """The content of site.json. A file from release 0.2.0 has only the first three fields."""

    setup: str
    """This text describes the device, the channel and the hydrophone. The history is valid only for that setup."""
    minutes: list[list[float]]
    half_hours: list[list[float]]
    place: Place | None = None
    """Where the node was when the history began."""
    time: float | None = None
    """When this was saved, in seconds since 1970."""
    was_deaf: bool = False
    """Whether the node suspected that its hydrophone had failed when this was saved."""

    def __post_init__(self) -> None:
        if "response_db" not in self.setup:  # A file from a release before 0.3.0 lacks this field.
            self.setup = self.setup.removesuffix(")") + ", response_db=None)"


class SavedHearing(statefile.State):
    """The content of hearing.json, in which release 0.1.0 keeps the site's levels.

    `minutes` holds thirty consecutive minutes, and then one minute in every thirty. Each has a flag that says whether a
    ship was heard.
    """

    setup: str
    minutes: list[tuple[bool, list[float]]]

    def as_site(self) -> SavedSite:
        rows = [[db - SHIP_ALLOWANCE_DB for db in levels] if ship else levels for ship, levels in self.minutes]
        # The rows are too old and too far apart to stand for the latest minutes, so they become half-hours.
        return SavedSite(self.setup, [], rows[HALF_HOUR - 1 :] or rows[-1:])


class SiteFile:
    """Loads the node's `SiteHistory` if it belongs to this site, saves the history, and marks when a ship passes."""

    def __init__(
        self, config: Config, clock: Clock, run: Callable[[Callable[[], None]], object] = operator.call
    ) -> None:
        """Each write is handed to `run`, which may carry it out later on another thread."""
        self._run = run
        self._path, self._old_path = config.state / "site.json", config.state / "hearing.json"
        self._ship_mark = config.state / "ship-is-passing"
        """This empty file's modification time is the last time at which a passage was known to be open."""
        self._setup = f"{config.audio.device} {config.audio.channel} {config.hydrophone}"
        self._place = config.position.place if config.position else None
        self._clock, self._started_s = clock, clock.monotonic_s()
        self._saved_s, self._marked_s = FIRST_SAVE_S - SAVE_EVERY_S, -MARK_EVERY_S
        self._is_marked: bool | None = None
        self._loaded_time: float | None = None
        self._was_deaf = False

        old = statefile.read(self._old_path, SavedHearing)
        saved = statefile.read(self._path, SavedSite) or (old and old.as_site())
        self.history, has_moved = SiteHistory(), bool(saved and self._has_moved_from(saved.place))
        if saved and saved.setup == self._setup and not has_moved:
            self.history = SiteHistory(saved.minutes, saved.half_hours, is_unconfirmed=not saved.was_deaf)
            self._place, self._was_deaf = saved.place or self._place, saved.was_deaf
            self._loaded_time = saved.time or _modified_time(self._path)
            self._forget_if_stale()
        marked = _modified_time(self._ship_mark)
        self.had_a_ship = bool(marked and not has_moved and clock.wall_s() - marked <= QUICK_RESTART_S)
        """Whether the node stopped only a short while ago, with a passage open."""

    def keep_up(self, offset_s: float, has_a_ship: bool) -> None:
        """Save the history and refresh the ship's mark when they are due.

        Call this every few seconds, with the audio's offset and whether a passage is open.
        """
        self._forget_if_stale()
        if offset_s - self._saved_s >= SAVE_EVERY_S or (self.history.is_suspended and not self._was_deaf):
            self._saved_s = offset_s
            self.save()
        if has_a_ship != bool(self._is_marked) or offset_s - self._marked_s >= MARK_EVERY_S:
            self._marked_s = offset_s
            self.mark_ship(has_a_ship)

    def mark_ship(self, has_a_ship: bool) -> None:
        """Touch the file `ship-is-passing` if a passage is open, and otherwise remove the file."""
        if has_a_ship or self._is_marked is not False:
            self._run(partial(self._write_mark, has_a_ship))
        self._is_marked = has_a_ship

    def _write_mark(self, has_a_ship: bool) -> None:
        with suppress(OSError):
            if has_a_ship:
                self._ship_mark.parent.mkdir(parents=True, exist_ok=True)
                self._ship_mark.touch()
                os.utime(self._ship_mark, (self._clock.wall_s(),) * 2)
            else:
                self._ship_mark.unlink(missing_ok=True)

    def save(self) -> None:
        history = self.history
        # A node that was deaf when it started counts as deaf until it has learned a minute of healthy sound.
        self._was_deaf = history.is_suspended or (self._was_deaf and not history.has_learned)
        if history.is_known:
            minutes, half_hours = (
                [levels_db.round(1).tolist() for levels_db in rows] for rows in (history.minutes, history.half_hours)
            )
            saved = SavedSite(self._setup, minutes, half_hours, self._place, self._clock.wall_s(), self._was_deaf)
            self._run(partial(self._write, saved))

    def _write(self, saved: SavedSite) -> None:
        if statefile.write_if_possible(self._path, saved):
            self._old_path.unlink(missing_ok=True)

    def _has_moved_from(self, place: Place | None) -> bool:
        if has_moved := bool(place and self._place and km_between(place, self._place) > SWING_KM):
            log.info("The node has moved, so it learns its site afresh.")
        return has_moved

    def _forget_if_stale(self) -> None:
        """Forget the loaded history if it was saved more than `STALE_S` before this run began.

        A Pi boots with the time at which it stopped, so the age is checked again and again until the clock has been
        set.
        """
        if self._loaded_time is None:
            return
        is_stale = self._started_s + self._clock.skew_s() - self._loaded_time > STALE_S
        # A deaf node keeps its history, or it would learn the failed hydrophone's hiss as the site's sound.
        if is_stale and not self._was_deaf:
            log.info("The history of this site is over a day old, so the node learns it afresh.")
            self.history.forget()
        if is_stale or self._clock.is_synced():
            self._loaded_time = None


def _modified_time(path: Path) -> float | None:
    """Return when the file was last changed, or None if it does not exist."""
    try:
        return path.stat().st_mtime
    except OSError:
        return None
