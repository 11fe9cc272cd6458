"""The training recipes: ours, and each paper's own."""

from copy import replace
from dataclasses import dataclass, field
from typing import Any, Literal

from edge_uatr.core.manifest import PAPER_FRONT_ENDS, FrontEndSettings, Part
from edge_uatr.data.split import SplitBy


@dataclass(frozen=True)
class Recipe:
    """All the settings of a training run, apart from the network and the data."""

    front_end: FrontEndSettings
    epochs: int
    batch: int
    optimiser: Literal["adam", "muon"]
    learning_rate: float
    shares: dict[Part, float] = field(default_factory=lambda: {"train": 0.8, "validation": 0.2})
    split_by: SplitBy = "vessel"
    cosine: bool = True
    weight_decay: float = 0.0
    dropout: float = 0.0
    label_smoothing: float = 0.0
    mixup_alpha: float = 0.0
    spec_augment: bool = False
    keep_best_epoch: bool = False
    mixed_precision: bool = False
    scene_uses: int = 0
    """How many epochs each composed scene serves. With 0, an epoch is the recordings' own windows."""
    most_scenes: int = 8192
    """An epoch has at most this many composed scenes, which keeps memory bounded."""

    def scenes_per_epoch(self, windows: float) -> int:
        """Return how many scenes make an epoch, for a data set of this many windows. A larger set gets more scenes."""
        return round(min(self.most_scenes, max(self.most_scenes / 4, 8 * windows)))


# Our recipes use this front end, whose output does not depend on the recorder's gain. Quarter-second frames without
# overlap tell as much as the papers' overlapping ones for half of the work, and the level meter shares their transform.
# The bands stop below the frequencies at which resamplers differ. `min_db` hides whatever an empty band holds.
# `level_band_hz` lies above the reach of a hydrophone's high-pass filter, and within the band of audio sampled at 8
# kHz.
_GAIN_FREE = FrontEndSettings(
    n_fft=4000, hop=4000, taper="tukey", padding="none", max_hz=7400, level_band_hz=(500, 3000), min_db=-35, max_db=55
)
_OURS = Recipe(
    _GAIN_FREE,
    epochs=60,
    batch=64,
    optimiser="muon",
    learning_rate=0.004,
    weight_decay=0.03,
    mixed_precision=True,
    scene_uses=5,
)
_OURS_FOR_LHKNET = replace(
    _OURS,
    front_end=replace(_GAIN_FREE, window_s=6.0),
    epochs=30,
    batch=32,
    learning_rate=0.002,
    most_scenes=4096,
)
# With a GPU, learning costs less than composing. So batches are larger, and each scene serves more often.
_LONG: dict[str, Any] = {"epochs": 200, "batch": 256, "scene_uses": 10, "most_scenes": 102_400}
# This is ShuffleFAC's published recipe. Its dropout, and the Hamming window and HTK mel scale of its front end, come
# from the ShuffleFAC authors' public code, and not from their paper.
_PAPER = Recipe(
    PAPER_FRONT_ENDS["shufflefac"],
    epochs=200,
    batch=48,
    optimiser="adam",
    learning_rate=0.001,
    shares={"train": 0.7, "validation": 0.1, "test": 0.2},
    split_by="recording",
    cosine=False,
    dropout=0.5,
    keep_best_epoch=True,
)

RECIPES = {
    ("shufflefac", "default"): _OURS,
    ("shufflefac", "long"): replace(_OURS, **_LONG, learning_rate=0.006),
    ("shufflefac", "paper"): _PAPER,
    ("lhknet", "default"): _OURS_FOR_LHKNET,
    ("lhknet", "long"): replace(_OURS_FOR_LHKNET, **_LONG, learning_rate=0.003),
    ("lhknet", "paper"): replace(
        _PAPER,
        front_end=PAPER_FRONT_ENDS["lhknet"],
        batch=32,
        shares={"train": 0.68, "validation": 0.12, "test": 0.2},
        cosine=True,
        weight_decay=0.01,
        dropout=0.2,
        label_smoothing=0.1,
        mixup_alpha=0.2,
        spec_augment=True,
    ),
}


def for_fine_tuning(recipe: Recipe, front_end: FrontEndSettings) -> Recipe:
    """Return the recipe with the parent model's front end, and a quarter of the epochs and of the learning rate."""
    return replace(recipe, front_end=front_end, epochs=recipe.epochs // 4, learning_rate=recipe.learning_rate / 4)
