"""What the node knows of its site, kept in `state_dir` so that a restart does not have to learn it again."""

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
SWING_KM = 0.5
"""A buoy swings about this far on its mooring. A position that differs by more is another site."""
STALE_S = 86_400.0
"""A node that was off for longer may have been anywhere meanwhile, and has missed a day's weather."""
QUICK_RESTART_S, MARK_EVERY_S = 600.0, 30.0
"""After a break no longer than the first, a ship that is there is taken for the one that was there before."""
SHIP_ALLOWANCE_DB = 10.0
"""A minute with a ship in it says only that the empty sea is at least this much quieter."""

log = logging.getLogger(__name__)


class SavedSite(statefile.State):
    """What site.json holds. Release 0.2.0 wrote only the first three fields."""

    setup: str
    """The history holds only for the hardware that heard it."""
    minutes: list[list[float]]
    half_hours: list[list[float]]
    place: Place | None = None
    """Where the node was when the history began."""
    time: float | None = None
    """When this was saved, in seconds since 1970."""
    was_deaf: bool = False

    def __post_init__(self) -> None:
        if "response_db" not in self.setup:  # A hydrophone had no such field before release 0.3.0.
            self.setup = self.setup.removesuffix(")") + ", response_db=None)"


class SavedHearing(statefile.State):
    """The hearing.json of release 0.1.0: thirty single minutes and then one in thirty, each marked if it had a ship."""

    setup: str
    minutes: list[tuple[bool, list[float]]]

    def as_site(self) -> SavedSite:
        rows = [[db - SHIP_ALLOWANCE_DB for db in levels] if ship else levels for ship, levels in self.minutes]
        # Its rows are too old, and too far apart, to stand for the latest minutes.
        return SavedSite(self.setup, [], rows[HALF_HOUR - 1 :] or rows[-1:])


class SiteFile:
    """Loads the node's `SiteHistory` if it belongs to this site, and saves it. It also notes when a ship is passing."""

    def __init__(
        self, config: Config, clock: Clock, run: Callable[[Callable[[], None]], object] = operator.call
    ) -> None:
        """Each write is handed to `run`, which may carry it out later on another thread."""
        self._run = run
        self._path, self._old_path = config.state / "site.json", config.state / "hearing.json"
        self._ship_mark = config.state / "ship-is-passing"
        """An empty file, whose time of change says when a passage was last known to be open."""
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
            self._loaded_time = saved.time or _changed(self._path)
            self._forget_if_stale()
        marked = _changed(self._ship_mark)
        self.had_a_ship = bool(marked and not has_moved and clock.wall_s() - marked <= QUICK_RESTART_S)
        """Whether a passage was open when the node stopped, a moment ago."""

    def keep_up(self, offset_s: float, has_a_ship: bool) -> None:
        """Call this every few seconds, with the audio's offset and whether a passage is open."""
        self._forget_if_stale()
        if offset_s - self._saved_s >= SAVE_EVERY_S or (self.history.is_suspended and not self._was_deaf):
            self._saved_s = offset_s
            self.save()
        if has_a_ship != bool(self._is_marked) or offset_s - self._marked_s >= MARK_EVERY_S:
            self._marked_s = offset_s
            self.mark_ship(has_a_ship)

    def mark_ship(self, has_a_ship: bool) -> None:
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
        # A node that was deaf when it started stays so until a minute has been judged sound.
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
        """A Pi starts with the time at which it stopped, so this is asked again until the clock has been set."""
        if self._loaded_time is None:
            return
        is_stale = self._started_s + self._clock.skew_s() - self._loaded_time > STALE_S
        # A hydrophone that had failed has not been mended by waiting.
        if is_stale and not self._was_deaf:
            log.info("The history of this site is over a day old, so the node learns it afresh.")
            self.history.forget()
        if is_stale or self._clock.is_synced():
            self._loaded_time = None


def _changed(path: Path) -> float | None:
    """When the file was last changed, if it exists."""
    try:
        return path.stat().st_mtime
    except OSError:
        return None
