"""The site's history of levels in `state_dir`, so that a restart does not have to learn the quiet again."""

from edge_uatr.core.passages.site import SiteHistory
from edge_uatr.node import statefile
from edge_uatr.node.config import Config


class SavedSite(statefile.State):
    """What site.json holds."""

    setup: str
    """The history holds only for the hardware that heard it."""
    minutes: list[list[float]]


class SiteFile:
    """Loads the node's `SiteHistory`, and saves it."""

    def __init__(self, config: Config) -> None:
        self._path = config.state / "site.json"
        self._setup = f"{config.audio.device} {config.audio.channel} {config.hydrophone}"
        saved = statefile.read(self._path, SavedSite)
        self.history = SiteHistory(saved.minutes if saved and saved.setup == self._setup else ())

    def save(self) -> None:
        if self.history.is_known:
            minutes = [levels_db.round(1).tolist() for levels_db in self.history.minutes]
            statefile.write_if_possible(self._path, SavedSite(self._setup, minutes))
