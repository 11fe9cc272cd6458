"""Composes the default recipe's training examples, which are made-up scenes built from real recordings."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from edge_uatr.core import LogMel, Samples
from edge_uatr.core.frontend import front_end
from edge_uatr.core.manifest import BACKGROUND, FrontEndSettings
from edge_uatr.core.passages.rise import what_rose
from edge_uatr.data.dataset import Recording
from edge_uatr.evaluation.scenes import simulate
from edge_uatr.evaluation.scenes.water import log_uniform
from edge_uatr.train.augment import boats, synthetic
from edge_uatr.train.augment.audio_cache import AudioCache
from edge_uatr.train.augment.sensors import butterworth_db
from edge_uatr.train.augment.spectral import ClipSpectra, Curve, Random, Sound, at_power, chance, wiggle
from edge_uatr.train.augment.teachers import Teachers

LOWEST_SAMPLE_RATE = 8000
"""Some scenes lose their upper bands, as if sampled as low as this, so that a model learns to take such audio."""
OUTLINES_PER_RECORDING = 16
"""Made-up ships borrow their mean spectrum from up to this many clips of each labelled recording."""

KIND_WEIGHTS = {
    "sea": 0.35,
    "labelled": 0.04,
    "taught": 0.44,
    "untyped": 0.09,
    "boat": 0.09,
    "remembered": 0.4,
    "trusted": 0.9,
}
"""Each kind of example is drawn with this relative weight. A kind that the data cannot supply is left out.

"sea" has no ship. "labelled" is a recorded ship of a known type, and "untyped" one of no known type. "taught" is a
made-up ship that the teachers label, and "boat" is a synthetic boat. "remembered" is a made-up ship that the parent
model labels; "trusted" replaces that weight if the parent is trusted.
"""
RISEN_SHARE = 0.18
"""This share of the examples has an earlier sound subtracted, as the audio has when a passage's start is judged."""
SHIP_BANDS_BELOW_HZ = 1200
"""When a ship is made to stand clear of another sound, only the frequencies below this count."""

NUISANCES = (
    # Each row has the sound's function, its probability, and three limits on its power in dB relative to the scene's:
    # the lowest, the highest over a ship, and the highest over empty sea.
    (synthetic.hum, 0.14, -20, 6, 12),
    (synthetic.regulator, 0.10, -25, 3, 10),
    (synthetic.flow, 0.07, -10, 10, 25),
    (synthetic.clanks, 0.06, -15, 5, 15),
)
"""These sounds are laid over ships and empty sea alike, so that a network learns that they tell nothing."""


class Example(NamedTuple):
    """One composed window, and what the network should say of it."""

    decibels: LogMel
    """The window's spectrogram, before the gain is removed."""
    target: NDArray[np.float64]
    """The probability that the network should give to each label."""
    type_weight: float
    """The weight of the choice among ship types in the loss.

    With 0, the example teaches only whether there is a ship.
    """


class Composer:
    """Composes one training example at a time, with its target.

    `teachers` label made-up ships. In fine-tuning, `parent` holds the model being fine-tuned, if that model is
    `trusted` or knows types that the data lacks; otherwise `parent` is empty. A trusted parent names most of the data's
    ships correctly.
    """

    def __init__(
        self,
        recordings: Sequence[Recording],
        labels: Sequence[str],
        cache: AudioCache,
        settings: FrontEndSettings,
        teachers: Teachers,
        parent: Teachers,
        trusted: bool = False,
    ) -> None:
        self._spectra, self._cache, self._labels = ClipSpectra(settings), cache, labels
        self._front_end = front_end(settings)
        self._teachers, self._parent, self._trusted = teachers, parent, trusted
        self._types = [label for label in labels if label != BACKGROUND]
        self._by_label: dict[str, list[Recording]] = defaultdict(list)
        for recording in recordings:
            self._by_label[recording.label if recording.label in labels else ""].append(recording)
        self._recorded_types = [label for label in self._types if self._by_label[label]]
        self._outline = functools.lru_cache(20_000)(self._measure_outline)
        self._seas, self._untyped = self._by_label[BACKGROUND], self._by_label[""]
        # A long recording of the sea is drawn more often than a short one, but far less than in proportion.
        self._cumulative_sea_weights = np.sqrt([min(recording.duration_s, 60) for recording in self._seas]).cumsum()

        rng = np.random.default_rng(0)
        clips = (self._clip(self._typed_recording(rng), rng, warp=0) for _ in range(200))
        self._usual_rms = np.median([self._spectra.to_window(clip).std() for clip in clips])

        shares = KIND_WEIGHTS | (
            {} if teachers else {"labelled": KIND_WEIGHTS["labelled"] + KIND_WEIGHTS["taught"], "taught": 0}
        )
        kinds = [
            (self._sea_example, shares["sea"], BACKGROUND in labels),
            (self._labelled_ship, shares["labelled"], bool(self._recorded_types)),
            (self._taught_ship, shares["taught"], bool(self._recorded_types)),
            (self._untyped_ship, shares["untyped"], bool(self._untyped)),
            (self._boat, shares["boat"], BACKGROUND in labels),
            (self._remembered_ship, shares["trusted" if trusted else "remembered"], bool(parent)),
        ]
        self._kind_makers = [kind for kind, _, _ in kinds]
        weights = np.array([share if is_possible else 0 for _, share, is_possible in kinds])
        self._kind_probabilities = weights / weights.sum()

    def compose(self, rng: Random) -> Example:
        if BACKGROUND in self._labels and chance(rng, RISEN_SHARE):
            if chance(rng, 0.55):
                return Example(
                    self._with_earlier_sound_subtracted(self._sea(rng), False, rng),
                    self._target(np.zeros(len(self._types))),
                    0.0,
                )
            return Example(
                self._with_earlier_sound_subtracted(self._ship_of_any_kind(rng), True, rng),
                self._target(self._any_type()),
                0.0,
            )
        make = self._kind_makers[rng.choice(len(self._kind_makers), p=self._kind_probabilities)]
        sound, types, type_weight = make(rng)
        is_ship = bool(types.any())
        if is_ship and chance(rng, 0.12):
            sound = boats.passing(self._spectra, rng, sound)
        if is_ship and self._seas and chance(rng, 0.25):
            below_db = rng.uniform(0, 15)
            sound = sound + self._spectra.at_loudness(self._sea(rng), self._spectra.loudness_db(sound) - below_db)
        elif is_ship and self._seas and chance(rng, 0.15):
            # As in rain: the sea may drown the ship everywhere but in the bands of its engines.
            sea, type_weight = self._sea(rng), type_weight / 4
            sound = sea + self._spectra.clear_of(sound, sea, rng.uniform(5, 18), SHIP_BANDS_BELOW_HZ)
        samples = self._through_a_recorder(self._with_nuisances(sound, is_ship, rng), rng)
        return Example(self._front_end.decibels(samples), self._target(types), type_weight)

    def _target(self, types: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.append(types, 0.0 if types.any() else 1.0) if BACKGROUND in self._labels else types

    def _with_earlier_sound_subtracted(self, sound: Sound, is_ship: bool, rng: Random) -> LogMel:
        """Lay the sound over empty sea or distant traffic. Return the spectrogram less that background."""
        spectra, before = self._spectra, self._sea(rng)
        if chance(rng, 0.6):
            traffic = self._with_ship_details(self._recorded_ship(rng), rng)
            traffic = spectra.filtered(traffic, -rng.uniform(0, 3) * np.maximum(0, spectra.octaves))
            before = before + spectra.clear_of(traffic, before, rng.uniform(3, 30), SHIP_BANDS_BELOW_HZ)
        if is_ship:
            sound = spectra.clear_of(sound, before, rng.uniform(4, 18), SHIP_BANDS_BELOW_HZ)
        else:
            sound = spectra.clear_of(self._with_nuisances(sound, False, rng), before, rng.uniform(2, 22), np.inf)
        before_db = self._front_end.decibels(spectra.to_window(before)).mean(axis=1)
        bands = len(before_db)
        drift_db = rng.uniform(0, 1.5) * wiggle(rng, 5, bands) + rng.normal(0, rng.uniform(0.4, 1.5), bands)
        return what_rose(self._front_end.decibels(spectra.to_window(before + sound)), before_db + drift_db)

    def _with_nuisances(self, sound: Sound, is_ship: bool, rng: Random) -> Sound:
        scene = sound
        for make, how_often, lowest_db, over_ship_db, over_sea_db in NUISANCES:
            if chance(rng, how_often):
                highest_db = over_ship_db if is_ship else over_sea_db + (55 if chance(rng, 0.3) else 0)
                scene = scene + at_power(make(self._spectra, rng), sound, rng.uniform(lowest_db, highest_db))
        return scene

    # Each of the following methods makes one kind of example. It returns the sound, the probabilities by type, and the
    # type weight.

    def _sea_example(self, rng: Random) -> tuple[Sound, NDArray[np.float64], float]:
        sound = self._sea(rng)
        if chance(rng, 0.3):
            sound = sound + self._spectra.at_loudness(
                self._sea(rng), self._spectra.loudness_db(sound) - rng.normal(0, 6)
            )
        return sound, np.zeros(len(self._types)), 0.0

    def _labelled_ship(self, rng: Random) -> tuple[Sound, NDArray[np.float64], float]:
        recording = self._typed_recording(rng)
        sound = self._lightly_changed(recording, rng)
        if chance(rng, 0.25):
            sister = self._clip(_pick(self._by_label[recording.label], rng), rng, warp=0.04)
            sound = sound + self._spectra.at_loudness(sister, self._spectra.loudness_db(sound) - rng.uniform(0, 12))
        types = np.array([float(label == recording.label) for label in self._types])
        return sound, (types + self._type_probabilities(self._teachers, sound)) / 2 if self._teachers else types, 1.0

    def _taught_ship(self, rng: Random) -> tuple[Sound, NDArray[np.float64], float]:
        """Make up a ship for the teachers to label, so that the network learns more than the recordings hold."""
        sound = self._made_up_ship(rng)
        return sound, self._type_probabilities(self._teachers, sound), 1.0

    def _remembered_ship(self, rng: Random) -> tuple[Sound, NDArray[np.float64], float]:
        """Make up a ship and have the parent model label it.

        Unless the parent is trusted, the label counts only as far as it names types that the data lacks, which would
        otherwise be forgotten.
        """
        if self._trusted:
            sound = self._made_up_ship(rng)
            return sound, self._type_probabilities(self._parent, sound), 1.0
        sound = (
            self._equalised(self._made_up_ship(rng), rng, 5)
            if chance(rng, 0.2)
            else self._ship_that_shipped_models_know(rng)
        )
        types = self._type_probabilities(self._parent, sound)
        return sound, types, float(types @ [label not in self._recorded_types for label in self._types])

    def _untyped_ship(self, rng: Random) -> tuple[Sound, NDArray[np.float64], float]:
        sound = self._equalised(self._clip(_pick(self._untyped, rng), rng, warp=0.35), rng, 4)
        sound = self._spectra.filtered(sound, rng.normal(-0.7, 1.5) * self._spectra.octaves)
        return self._with_ship_details(sound, rng), self._any_type(), 0.0

    def _boat(self, rng: Random) -> tuple[Sound, NDArray[np.float64], float]:
        return boats.boat(self._spectra, rng), self._any_type(), 0.0

    def _any_type(self) -> NDArray[np.float64]:
        return np.full(len(self._types), 1 / len(self._types))

    # The following methods make the parts of a scene.

    def _ship_of_any_kind(self, rng: Random) -> Sound:
        if chance(rng, 0.3):
            return boats.boat(self._spectra, rng)
        if self._untyped and chance(rng, 0.35):
            return self._untyped_ship(rng)[0]
        return self._with_ship_details(self._equalised(self._recorded_ship(rng), rng, 4), rng)

    def _ship_that_shipped_models_know(self, rng: Random) -> Sound:
        """Make up a ship like those that the shipped models were trained on, because the data may hold none of them."""
        spectra, (first, second) = self._spectra, rng.choice(sorted(simulate.spectra().keys() - {"sea"}), 2)
        outlines = [np.interp(spectra.hz, simulate.SPECTRUM_HZ, simulate.spectra()[name]) for name in (first, second)]
        outline = outlines[0] + rng.uniform(-0.2, 0.4) * (outlines[1] - outlines[0])
        return self._with_ship_details(spectra.noise(rng, outline + synthetic.signature(spectra, rng)), rng)

    def _made_up_ship(self, rng: Random) -> Sound:
        spectra = self._spectra
        # Teachers know their own hydrophone best, so the ship takes on the outline of labelled ones.
        outline, second = (
            self._outline(self._typed_recording(rng), int(rng.integers(OUTLINES_PER_RECORDING))) for _ in range(2)
        )
        if chance(rng, 0.6):
            outline = outline + rng.uniform(-0.3, 0.7) * (second - outline)
        sound = self._recorded_ship(rng)
        if chance(rng, 0.5):
            # The two ships are spliced band by band, because a plain sum would blur the features of both.
            other = self._recorded_ship(rng)
            other = spectra.filtered(other, gaussian_filter1d(spectra.levels(sound) - spectra.levels(other), 30))
            side = 15 * wiggle(rng, int(rng.integers(3, 12)))
            sound = spectra.filtered(sound, np.minimum(0, side)) + spectra.filtered(other, np.minimum(0, -side))
        change = gaussian_filter1d(outline - spectra.levels(sound), log_uniform(rng, 6, 80), mode="nearest")
        sound = spectra.filtered(sound, change + synthetic.signature(spectra, rng))
        return self._with_ship_details(sound, rng)

    def _sea(self, rng: Random) -> Sound:
        # Without teachers, ships are only lightly changed. Most of the sea must then be too, or the network would take
        # the site's own frequency response to mean "ship".
        if self._seas and not self._teachers and chance(rng, 0.6):
            return self._lightly_changed(self._recorded_sea(rng), rng)
        if not self._seas or chance(rng, 0.4):
            return (synthetic.chorus if chance(rng, 0.2) else synthetic.weather)(self._spectra, rng)
        sound = self._equalised(self._clip(self._recorded_sea(rng), rng, warp=0.35), rng, 3, finest_knots=12)
        return self._spectra.filtered(sound, rng.normal(0, 1.2) * self._spectra.octaves)

    def _recorded_sea(self, rng: Random) -> Recording:
        cumulative = self._cumulative_sea_weights
        return self._seas[int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))]

    def _typed_recording(self, rng: Random) -> Recording:
        if not self._recorded_types:
            return _pick(self._untyped, rng)
        return _pick(self._by_label[self._recorded_types[rng.integers(len(self._recorded_types))]], rng)

    def _recorded_ship(self, rng: Random) -> Sound:
        recording = _pick(self._untyped, rng) if self._untyped and chance(rng, 0.25) else self._typed_recording(rng)
        return self._clip(recording, rng, warp=0.3)

    def _clip(self, recording: Recording, rng: Random, warp: float) -> Sound:
        count = self._spectra.source_length(np.exp(rng.triangular(-1, 0, 1) * warp))
        start = int(rng.integers(max(1, self._cache.length(recording) - count)))
        return self._spectra.from_samples(self._cache.read(recording, start, count))

    def _lightly_changed(self, recording: Recording, rng: Random) -> Sound:
        return self._equalised(self._clip(recording, rng, warp=0.04), rng, 1.5)

    def _measure_outline(self, recording: Recording, number: int) -> Curve:
        return self._spectra.levels(self._clip(recording, np.random.default_rng(number), warp=0))

    def _equalised(self, sound: Sound, rng: Random, most_db: float, finest_knots: int = 80) -> Sound:
        broad = wiggle(rng, int(rng.integers(3, 10)))
        fine = wiggle(rng, round(log_uniform(rng, 10, finest_knots)))
        return self._spectra.filtered(sound, most_db * (rng.random() * broad + 0.7 * rng.random() * fine))

    def _with_ship_details(self, ship: Sound, rng: Random) -> Sound:
        """Add to a ship, each by chance, a propeller's beat, machinery's lines and an echo off the surface."""
        spectra = self._spectra
        if chance(rng, 0.15):
            ship = spectra.modulated(ship, synthetic.propeller(spectra, rng))
        if chance(rng, 0.3):
            ship = ship + synthetic.machinery(spectra, rng, gaussian_filter1d(spectra.levels(ship), 8))
        if chance(rng, 0.15):
            ship = spectra.filtered(ship, synthetic.surface_echo(spectra, rng))
        return ship

    def _type_probabilities(self, teachers: Teachers, ship: Sound) -> NDArray[np.float64]:
        """Return the teachers' probabilities by type.

        A teacher's answer may depend on gain, so every ship is first scaled to the usual power of a labelled one.
        """
        samples = self._spectra.to_window(ship)
        return teachers.opinion(samples * (self._usual_rms / (samples.std() + 1e-20)), self._spectra.rate)

    def _through_a_recorder(self, scene: Sound, rng: Random) -> Samples:
        """Pass the scene through a recorder that may cut off either end of the band, hiss, drop out or clip."""
        spectra = self._spectra
        response: Curve = np.zeros_like(spectra.hz)
        if chance(rng, 0.25):
            response += butterworth_db(rng.uniform(5, 160) / spectra.hz, order=int(rng.integers(1, 3)))
        elif chance(rng, 0.1):
            response += butterworth_db(rng.uniform(30, 420) / spectra.hz, order=int(rng.integers(3, 9)))
        if chance(rng, 0.15):
            rate = LOWEST_SAMPLE_RATE if chance(rng, 0.5) else rng.uniform(LOWEST_SAMPLE_RATE, spectra.rate)
            response += butterworth_db(
                spectra.hz / (rate * rng.uniform(0.43, 0.5)), order=round(log_uniform(rng, 12, 150))
            )
        if response.any():
            hiss = spectra.at_loudness(spectra.noise(rng), spectra.loudness_db(scene) - rng.uniform(20, 80))
            scene = spectra.filtered(scene, response) + hiss
        samples = spectra.to_window(scene)
        if chance(rng, 0.03):
            start = rng.integers(len(samples))
            samples[start : start + round(rng.uniform(0.02, 0.45) * spectra.rate)] = 0
        if chance(rng, 0.02):
            rail = samples.std() * rng.uniform(1, 2.5)
            return samples.clip(-rail, rail)
        return samples


def _pick(recordings: Sequence[Recording], rng: Random) -> Recording:
    """Pick a recording regardless of its length: a second minute of one ship teaches less than a second ship does."""
    return recordings[int(rng.integers(len(recordings)))]
