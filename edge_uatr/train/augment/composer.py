"""The default recipe's examples: scenes that never happened, composed from recordings that did."""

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
OUTLINES = 16
"""How many clips of a labelled recording lend their spectrum to made-up ships."""

SHARES = {
    "sea": 0.35,
    "labelled": 0.04,
    "taught": 0.44,
    "untyped": 0.09,
    "boat": 0.09,
    "remembered": 0.4,
    "trusted": 0.9,
}
"""Kinds of example. A kind that the data cannot supply gives way to the others."""
RISEN_SHARE = 0.18
"""Of the examples, those that show what rose above an earlier sound, as a passage's start is judged."""
SHIP_BANDS_BELOW_HZ = 1200

NUISANCES = (
    # What, how often, and its power beside the scene's in dB: lowest, highest over a ship, highest over the sea.
    (synthetic.hum, 0.14, -20, 6, 12),
    (synthetic.regulator, 0.10, -25, 3, 10),
    (synthetic.flow, 0.07, -10, 10, 25),
    (synthetic.clanks, 0.06, -15, 5, 15),
)


class Example(NamedTuple):
    """One composed window, and what the network should say of it."""

    decibels: LogMel
    """Before the gain is taken out."""
    target: NDArray[np.float64]
    """Probabilities by label."""
    type_weight: float
    """How far to trust the target's choice among the ship types."""


class Composer:
    """Composes one training example at a time, with its target.

    `memory` is the parent of a model being fine-tuned, if it is `trusted` or knows types that the data lacks.
    """

    def __init__(
        self,
        recordings: Sequence[Recording],
        labels: Sequence[str],
        cache: AudioCache,
        settings: FrontEndSettings,
        teachers: Teachers,
        memory: Teachers,
        trusted: bool = False,
    ) -> None:
        self._spectra, self._cache, self._labels = ClipSpectra(settings), cache, labels
        self._front_end = front_end(settings)
        self._teachers, self._memory, self._trusted = teachers, memory, trusted
        self._types = [label for label in labels if label != BACKGROUND]
        self._by_label: dict[str, list[Recording]] = defaultdict(list)
        for recording in recordings:
            self._by_label[recording.label if recording.label in labels else ""].append(recording)
        self._heard_types = [label for label in self._types if self._by_label[label]]
        self._outline = functools.lru_cache(20_000)(self._measure_outline)
        self._seas, self._untyped = self._by_label[BACKGROUND], self._by_label[""]
        # A long recording holds more than a short one, but far less than in proportion.
        self._sea_odds = np.sqrt([min(recording.duration_s, 60) for recording in self._seas]).cumsum()

        rng = np.random.default_rng(0)
        clips = (self._clip(self._typed(rng), rng, warp=0) for _ in range(200))
        self._usual_rms = np.median([self._spectra.to_window(clip).std() for clip in clips])

        shares = SHARES | ({} if teachers else {"labelled": SHARES["labelled"] + SHARES["taught"], "taught": 0})
        kinds = [
            (self._sea_example, shares["sea"], BACKGROUND in labels),
            (self._labelled_ship, shares["labelled"], bool(self._heard_types)),
            (self._taught_ship, shares["taught"], bool(self._heard_types)),
            (self._untyped_ship, shares["untyped"], bool(self._untyped)),
            (self._boat, shares["boat"], BACKGROUND in labels),
            (self._remembered_ship, shares["trusted" if trusted else "remembered"], bool(memory)),
        ]
        self._kinds = [kind for kind, _, _ in kinds]
        odds = np.array([share if is_possible else 0 for _, share, is_possible in kinds])
        self._odds = odds / odds.sum()

    def compose(self, rng: Random) -> Example:
        if BACKGROUND in self._labels and chance(rng, RISEN_SHARE):
            if chance(rng, 0.55):
                return Example(self._risen(self._sea(rng), False, rng), self._target(np.zeros(len(self._types))), 0.0)
            return Example(self._risen(self._ship_of_any_kind(rng), True, rng), self._target(self._any_type()), 0.0)
        sound, types, type_weight = self._kinds[rng.choice(len(self._kinds), p=self._odds)](rng)
        is_ship = bool(types.any())
        # From here on the scene changes and its target does not, so the network learns how unsure it should be.
        if is_ship and chance(rng, 0.12):
            sound = boats.passing(self._spectra, rng, sound)
        if is_ship and self._seas and chance(rng, 0.25):
            below_db = rng.uniform(0, 15)
            sound = sound + self._spectra.at_loudness(self._sea(rng), self._spectra.loudness_db(sound) - below_db)
        elif is_ship and self._seas and chance(rng, 0.15):
            # As in rain: the sea may drown the ship everywhere but in the bands of its engines.
            sea = self._sea(rng)
            sound = sea + self._spectra.clear_of(sound, sea, rng.uniform(5, 18), SHIP_BANDS_BELOW_HZ)
        samples = self._recorded(self._with_nuisances(sound, is_ship, rng), rng)
        return Example(self._front_end.decibels(samples), self._target(types), type_weight)

    def _target(self, types: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.append(types, 0.0 if types.any() else 1.0) if BACKGROUND in self._labels else types

    def _risen(self, sound: Sound, is_ship: bool, rng: Random) -> LogMel:
        """The sound as it rises over empty sea or distant traffic, with that taken out again."""
        spectra, before = self._spectra, self._sea(rng)
        if chance(rng, 0.6):
            traffic = self._embellished(self._any_ship(rng), rng)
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

    # Each kind of example gives its sound, its probabilities by type, and their weight.

    def _sea_example(self, rng: Random) -> tuple[Sound, NDArray[np.float64], float]:
        sound = self._sea(rng)
        if chance(rng, 0.3):
            sound = sound + self._spectra.at_loudness(
                self._sea(rng), self._spectra.loudness_db(sound) - rng.normal(0, 6)
            )
        return sound, np.zeros(len(self._types)), 0.0

    def _labelled_ship(self, rng: Random) -> tuple[Sound, NDArray[np.float64], float]:
        recording = self._typed(rng)
        sound = self._lightly_changed(recording, rng)
        if chance(rng, 0.25):
            sister = self._clip(_pick(self._by_label[recording.label], rng), rng, warp=0.04)
            sound = sound + self._spectra.at_loudness(sister, self._spectra.loudness_db(sound) - rng.uniform(0, 12))
        types = np.array([float(label == recording.label) for label in self._types])
        return sound, (types + self._opinion(self._teachers, sound)) / 2 if self._teachers else types, 1.0

    def _taught_ship(self, rng: Random) -> tuple[Sound, NDArray[np.float64], float]:
        """A ship that is in no recording, so that the pupil learns all that its teachers know."""
        sound = self._made_up_ship(rng)
        return sound, self._opinion(self._teachers, sound), 1.0

    def _remembered_ship(self, rng: Random) -> tuple[Sound, NDArray[np.float64], float]:
        """Unless the parent is trusted, it counts only as a type that would otherwise be forgotten."""
        if self._trusted:
            sound = self._made_up_ship(rng)
            return sound, self._opinion(self._memory, sound), 1.0
        sound = self._equalised(self._made_up_ship(rng), rng, 5) if chance(rng, 0.2) else self._familiar_ship(rng)
        types = self._opinion(self._memory, sound)
        return sound, types, float(types @ [label not in self._heard_types for label in self._types])

    def _untyped_ship(self, rng: Random) -> tuple[Sound, NDArray[np.float64], float]:
        sound = self._equalised(self._clip(_pick(self._untyped, rng), rng, warp=0.35), rng, 4)
        sound = self._spectra.filtered(sound, rng.normal(-0.7, 1.5) * self._spectra.octaves)
        return self._embellished(sound, rng), self._any_type(), 0.0

    def _boat(self, rng: Random) -> tuple[Sound, NDArray[np.float64], float]:
        return boats.boat(self._spectra, rng), self._any_type(), 0.0

    def _any_type(self) -> NDArray[np.float64]:
        return np.full(len(self._types), 1 / len(self._types))

    # The parts of a scene.

    def _ship_of_any_kind(self, rng: Random) -> Sound:
        if chance(rng, 0.3):
            return boats.boat(self._spectra, rng)
        if self._untyped and chance(rng, 0.35):
            return self._untyped_ship(rng)[0]
        return self._embellished(self._equalised(self._any_ship(rng), rng, 4), rng)

    def _familiar_ship(self, rng: Random) -> Sound:
        """One like the ships that the shipped models learned, of which the data may hold none."""
        spectra, (first, second) = self._spectra, rng.choice(sorted(simulate.spectra().keys() - {"sea"}), 2)
        outlines = [np.interp(spectra.hz, simulate.SPECTRUM_HZ, simulate.spectra()[name]) for name in (first, second)]
        outline = outlines[0] + rng.uniform(-0.2, 0.4) * (outlines[1] - outlines[0])
        return self._embellished(spectra.noise(rng, outline + synthetic.signature(spectra, rng)), rng)

    def _made_up_ship(self, rng: Random) -> Sound:
        spectra = self._spectra
        # Teachers know their own hydrophone best, so the ship takes on the outline of labelled ones.
        outline, second = (self._outline(self._typed(rng), int(rng.integers(OUTLINES))) for _ in range(2))
        if chance(rng, 0.6):
            outline = outline + rng.uniform(-0.3, 0.7) * (second - outline)
        sound = self._any_ship(rng)
        if chance(rng, 0.5):
            # Spliced band by band: a plain sum would blur the features of both.
            other = self._any_ship(rng)
            other = spectra.filtered(other, gaussian_filter1d(spectra.levels(sound) - spectra.levels(other), 30))
            side = 15 * wiggle(rng, int(rng.integers(3, 12)))
            sound = spectra.filtered(sound, np.minimum(0, side)) + spectra.filtered(other, np.minimum(0, -side))
        change = gaussian_filter1d(outline - spectra.levels(sound), log_uniform(rng, 6, 80), mode="nearest")
        sound = spectra.filtered(sound, change + synthetic.signature(spectra, rng))
        return self._embellished(sound, rng)

    def _sea(self, rng: Random) -> Sound:
        # Without teachers, ships are only lightly changed. So is most sea, or a site's own colour would mean "ship".
        if self._seas and not self._teachers and chance(rng, 0.6):
            return self._lightly_changed(self._recorded_sea(rng), rng)
        if not self._seas or chance(rng, 0.4):
            return (synthetic.chorus if chance(rng, 0.2) else synthetic.weather)(self._spectra, rng)
        sound = self._equalised(self._clip(self._recorded_sea(rng), rng, warp=0.35), rng, 3, finest_knots=12)
        return self._spectra.filtered(sound, rng.normal(0, 1.2) * self._spectra.octaves)

    def _recorded_sea(self, rng: Random) -> Recording:
        return self._seas[int(np.searchsorted(self._sea_odds, rng.random() * self._sea_odds[-1]))]

    def _typed(self, rng: Random) -> Recording:
        if not self._heard_types:
            return _pick(self._untyped, rng)
        return _pick(self._by_label[self._heard_types[rng.integers(len(self._heard_types))]], rng)

    def _any_ship(self, rng: Random) -> Sound:
        recording = _pick(self._untyped, rng) if self._untyped and chance(rng, 0.25) else self._typed(rng)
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

    def _embellished(self, ship: Sound, rng: Random) -> Sound:
        spectra = self._spectra
        if chance(rng, 0.15):
            ship = spectra.modulated(ship, synthetic.propeller(spectra, rng))
        if chance(rng, 0.3):
            ship = ship + synthetic.machinery(spectra, rng, gaussian_filter1d(spectra.levels(ship), 8))
        if chance(rng, 0.15):
            ship = spectra.filtered(ship, synthetic.surface_echo(spectra, rng))
        return ship

    def _opinion(self, teachers: Teachers, ship: Sound) -> NDArray[np.float64]:
        """Teachers may depend on gain, so they hear every ship at the usual power of a labelled one."""
        samples = self._spectra.to_window(ship)
        return teachers.opinion(samples * (self._usual_rms / (samples.std() + 1e-20)), self._spectra.rate)

    def _recorded(self, scene: Sound, rng: Random) -> Samples:
        """The scene through a recorder that may cut off either end of the band, hiss, drop out or clip."""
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
    """Any recording alike, however long: a second minute of one ship teaches less than a second ship."""
    return recordings[int(rng.integers(len(recordings)))]
