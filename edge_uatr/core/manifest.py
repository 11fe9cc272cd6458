"""The manifest, in which a model file describes itself. The manifest is stored as JSON in the ONNX metadata."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from edge_uatr.core.spectra import FRAMES_PER_S

FORMAT_VERSION = 2
"""This is the newest format of a manifest. Format 1 lacks `waters`, the Tukey taper and the pooled threshold."""
BACKGROUND = "background"
VESSEL = "vessel"
"""This label means that a ship is heard but no type is named."""
FAULT = "fault"
"""This label means that a window could not be classified, because its audio was broken or the network failed."""
SYNONYMS = {
    **dict.fromkeys(("passengers", "passengership"), "passenger"),
    **dict.fromkeys(("naturalambientnoise", "ambientnoise", "backgroundnoise"), BACKGROUND),
    "tugboat": "tug",
}
"""The keys are the names that the DeepShip and ShipsEar data sets give to our labels, written without spaces."""
MAX_SAMPLE_RATE = 768_000
MAX_CHANNELS = 64
MAX_WATERS = 64
"""A model may hold the known waters of at most this many sites."""
MAX_SPECTRUM_VALUES = 1 << 23
"""A front end's `frames * n_fft` may not exceed this, so that no model file can ask for unbounded memory."""

Probability = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
SampleRate = Annotated[int, Meta(ge=1000, le=MAX_SAMPLE_RATE)]
Label = Annotated[str, Meta(min_length=1, max_length=64)]
Part = Literal["train", "validation", "test"]


class FrontEndSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings by which a window of audio becomes a log-Mel spectrogram.

    The defaults are ShuffleFAC's. The Hamming window and the HTK mel scale come from the ShuffleFAC authors' public
    code, and not from their paper.
    """

    sample_rate: SampleRate = 16_000
    window_s: Annotated[float, Meta(ge=0.1, le=60)] = 3.0
    n_fft: Annotated[int, Meta(ge=16, le=65_536)] = 4096
    hop: Annotated[int, Meta(ge=1)] = 2048
    taper: Literal["hamming", "hann", "tukey"] = "hamming"
    """With `tukey`, the frames are those of `core.spectra`: quarter seconds, each with its DC removed."""
    padding: Literal["reflect", "zeros", "none"] = "reflect"
    spectrum: Literal["magnitude", "power"] = "magnitude"
    n_mels: Annotated[int, Meta(ge=1, le=512)] = 128
    min_hz: Annotated[float, Meta(ge=0)] = 0.0
    max_hz: Positive = 8000.0
    mel_scale: Literal["htk", "slaney"] = "htk"
    area_norm: bool = False
    min_db: Annotated[float, Meta(ge=-300)] = -50.0
    max_db: Annotated[float, Meta(le=300)] = 80.0
    level_band_hz: tuple[float, float] | None = None
    """If a band is given, DC is removed and the band's mean level is made 0 dB, so that gain cannot matter."""
    equaliser_db: tuple[Annotated[float, Meta(ge=-200, le=200)], ...] | None = None
    """These gains are added to the mel bands before the level is set, to undo one site's frequency response."""

    def __post_init__(self) -> None:
        if not self.min_hz < self.max_hz <= self.sample_rate / 2:
            raise ValueError("the bands need min_hz < max_hz <= sample_rate / 2")
        if self.n_fft > self.window_samples:
            raise ValueError("n_fft is longer than the window")
        if self.equaliser_db is not None and len(self.equaliser_db) != self.n_mels:
            raise ValueError("equaliser_db needs one value for each band")
        if not self.min_db < self.max_db:
            raise ValueError("min_db must be below max_db")
        if self.frames * self.n_fft > MAX_SPECTRUM_VALUES:
            raise ValueError(f"frames times n_fft is over the limit of {MAX_SPECTRUM_VALUES}")
        if (band := self.level_band_hz) and not self.min_hz <= band[0] < band[1] <= self.max_hz:
            raise ValueError("level_band_hz must lie between min_hz and max_hz")
        if self.takes_quarter_seconds and not (
            FRAMES_PER_S * self.n_fft == FRAMES_PER_S * self.hop == self.sample_rate
            and self.padding == "none"
            and self.window_s % 1 == 0
        ):
            raise ValueError("the tukey taper needs whole seconds, no padding, and n_fft and hop of a quarter second")

    @property
    def takes_quarter_seconds(self) -> bool:
        return self.taper == "tukey"

    @property
    def window_samples(self) -> int:
        return round(self.window_s * self.sample_rate)

    @property
    def pad_samples(self) -> int:
        return 0 if self.padding == "none" else self.n_fft // 2

    @property
    def frames(self) -> int:
        return 1 + (self.window_samples + 2 * self.pad_samples - self.n_fft) // self.hop


PAPER_FRONT_ENDS = {
    "shufflefac": FrontEndSettings(),
    "lhknet": FrontEndSettings(
        window_s=6.0,
        n_fft=1024,
        hop=752,
        taper="hann",
        spectrum="power",
        mel_scale="slaney",
        area_norm=True,
        min_db=-100.0,
    ),
}
"""These are the front ends of the two published networks.

ShuffleFAC's Hamming window and HTK mel scale come from its authors' public code, and not from their paper. Its dropout,
in `train/recipes.py`, does too.
"""


class Calibration(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings by which logits become probabilities. The defaults are a plain softmax that always names a type.

    The `presence_` fields apply to the log odds that there is any ship at all.
    """

    type_scale: Positive = 1.0
    type_bias: dict[str, Annotated[float, Meta(ge=-20, le=20)]] = {}
    presence_scale: Positive = 1.0
    presence_bias: float = 0.0
    name_type_above: Probability = 0.0
    """A window is given a type only if that type is at least this probable. Otherwise the window is a `vessel`."""
    name_pooled_type_above: Probability | None = None
    """A whole passage has this threshold, if one is set.

    A passage may have its own because a mean over many windows is right more often than any one window.
    """

    def threshold(self, is_pooled: bool) -> float:
        """Return the lowest probability at which a type is named."""
        return self.name_pooled_type_above if is_pooled and self.name_pooled_type_above else self.name_type_above

    def type_logit(self, label: str, logit: float) -> float:
        return self.type_scale * logit + self.type_bias.get(label, 0)


class Score(Struct, frozen=True):
    """A count out of a number of recordings, with the 95 % Wilson interval of that share."""

    count: int
    recordings: int
    interval: tuple[float, float]

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.count} of {self.recordings} ({100 * low:.0f}-{100 * high:.0f} %)"


class SplitEntry(Struct, frozen=True, array_like=True):
    """A recording that the trainer was given, and what it was used for."""

    name: str
    fingerprint: str
    vessel: str
    part: Part


class Provenance(Struct, frozen=True, omit_defaults=True):
    """How a model was made, and from which recordings."""

    made_by: str
    architecture: str | None = None
    options: dict[str, int | bool | list[int]] = {}
    recipe: str | None = None
    epochs: int | None = None
    seed: int | None = None
    parameters: int | None = None
    macs: int | None = None
    teachers: list[str] = []
    started_from: str | None = None
    split: list[SplitEntry] = []
    ship_spectrum_db: list[float] = []
    """The mean of the network's input over the labelled training ships, by mel band."""


class Waters(Struct, frozen=True, cache_hash=True, forbid_unknown_fields=True):
    """What the typed training ships of one site sounded like, and the types that may be named there.

    Each vector has a value for each mel band. `core.waters` compares them with a window's outline, which is the
    window's mean spectrum without its gain.
    """

    site: str
    types: tuple[Label, ...]
    mean_db: tuple[float, ...]
    spread_db: tuple[Positive, ...]
    weights: tuple[float, ...]
    """An outline's likeness to the site is the dot product of these weights with the outline less `mean_db`.

    The likeness is 0 for the site's mean ship, and -1 for the mean of sounds from elsewhere.
    """
    least_likeness: float
    """An outline counts as the site's only if its likeness, less the cost of its distance, is at least this."""
    spread_cost: float
    """This much is taken off an outline's likeness for each unit of its distance from `mean_db`."""
    most_spreads: Positive
    """An outline counts as the site's only if its distance from `mean_db` is at most this.

    The distance is a root mean square over the bands, in units of `spread_db`.
    """


class KnownAnswer(Struct, frozen=True, forbid_unknown_fields=True):
    """The network's logits for each of the synthetic signals in `model.known_answer`."""

    logits: list[list[float]]
    tolerance: Annotated[float, Meta(gt=0, le=1)]


class Manifest(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Everything about a model but its graph: labels, front end, calibration, origin and self-test."""

    format_version: int
    name: Label
    labels: Annotated[tuple[Label, ...], Meta(min_length=2, max_length=256)]
    background: Label | None
    front_end: FrontEndSettings
    min_sample_rate: SampleRate
    calibration: Calibration = Calibration()
    waters: Annotated[tuple[Waters, ...], Meta(max_length=MAX_WATERS)] | None = None
    """The model names types only in waters that sound like these. None means that it names them everywhere."""
    provenance: Provenance
    scores: dict[str, Score] = {}
    known_answer: KnownAnswer | None = None

    def __post_init__(self) -> None:
        if len(set(self.labels)) < len(self.labels):
            raise ValueError("a label is repeated")
        if FAULT in self.labels:
            raise ValueError(f'the label "{FAULT}" is kept for broken input')
        if self.background is not None and self.background not in self.labels:
            raise ValueError(f'the background label "{self.background}" is not among the labels')
        for site in self.waters or ():
            if {len(site.mean_db), len(site.spread_db), len(site.weights)} != {self.front_end.n_mels}:
                raise ValueError("the waters need one value for each band")

    @property
    def types(self) -> tuple[str, ...]:
        """The labels that stand for ships, which are all but the background label."""
        return tuple(label for label in self.labels if label != self.background)


def label_name(text: str) -> str:
    """Return the standard spelling of a label that someone has typed."""
    label = " ".join(text.casefold().split())
    return SYNONYMS.get(label.replace("_", "").replace("-", "").replace(" ", ""), label)
