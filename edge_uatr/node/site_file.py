"""The site's history of levels in `state_dir`, so that a restart does not have to learn it again."""

from edge_uatr.core.passages.site import HALF_HOUR, SiteHistory
from edge_uatr.node import statefile
from edge_uatr.node.config import Config

FIRST_SAVE_S, SAVE_EVERY_S = 360.0, 1800.0
SHIP_ALLOWANCE_DB = 10.0
"""A minute with a ship in it says only that the empty sea is at least this much quieter."""


class SavedSite(statefile.State):
    """What site.json holds."""

    setup: str
    """The history holds only for the hardware that heard it."""
    minutes: list[list[float]]
    half_hours: list[list[float]]


class SavedHearing(statefile.State):
    """The hearing.json of release 0.1.0: thirty single minutes and then one in thirty, each marked if it had a ship."""

    setup: str
    minutes: list[tuple[bool, list[float]]]

    def as_site(self) -> SavedSite:
        rows = [[db - SHIP_ALLOWANCE_DB for db in levels] if ship else levels for ship, levels in self.minutes]
        # Its rows are too old, and too far apart, to stand for the latest minutes.
        return SavedSite(self.setup, [], rows[HALF_HOUR - 1 :] or rows[-1:])


class SiteFile:
    """Loads the node's `SiteHistory`, and saves it."""

    def __init__(self, config: Config) -> None:
        self._path, self._saved_s = config.state / "site.json", FIRST_SAVE_S - SAVE_EVERY_S
        self._setup = f"{config.audio.device} {config.audio.channel} {config.hydrophone}"
        self._old_path = config.state / "hearing.json"
        old = statefile.read(self._old_path, SavedHearing)
        saved = statefile.read(self._path, SavedSite) or (old and old.as_site())
        is_ours = saved and saved.setup == self._setup
        self.history = SiteHistory(saved.minutes, saved.half_hours) if saved and is_ours else SiteHistory()

    def save_if_due(self, offset_s: float) -> None:
        if offset_s - self._saved_s >= SAVE_EVERY_S:
            self._saved_s = offset_s
            self.save()

    def save(self) -> None:
        if self.history.is_known:
            minutes, half_hours = (
                [levels_db.round(1).tolist() for levels_db in rows]
                for rows in (self.history.minutes, self.history.half_hours)
            )
            if statefile.write_if_possible(self._path, SavedSite(self._setup, minutes, half_hours)):
                self._old_path.unlink(missing_ok=True)
