from concurrent.futures import ThreadPoolExecutor
from copy import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.signals import RATE, audio

from edge_uatr import UatrError
from edge_uatr.core.manifest import Calibration
from edge_uatr.core.ring import Ring
from edge_uatr.core.verdict import decide, probabilities_of


def labels(windows):
    return [window.label for window in windows]


@given(st.integers(1, 50), st.lists(st.integers(0, 120), max_size=12), st.data())
def test_a_ring_holds_the_end_of_the_stream(capacity, sizes, data):
    ring, stream = Ring(capacity), np.arange(sum(sizes), dtype=np.float32)
    for block in np.split(stream, np.cumsum(sizes)):
        ring.write(block)
    start = data.draw(st.integers(max(0, len(stream) - capacity), len(stream)))
    assert ring.read(start, len(stream)).tolist() == stream[start:].tolist()
    with pytest.raises(IndexError):
        ring.read(len(stream) - capacity - 1, len(stream))


@given(
    st.sampled_from([16_000, 22_050, 44_100, 96_000]),
    st.sampled_from([0, 0.37, 0.75]),
    st.lists(st.floats(0, 1), max_size=20),
)
def test_any_block_sizes_give_the_same_windows(classifier, rate, overlap, cuts):
    samples = audio(("background", 3.3), ("tanker", 7), rate=rate)
    samples[round(9.9 * rate)] = np.nan

    def run(blocks):
        pipeline = classifier.pipeline(rate, overlap=overlap, metered=True)
        windows = [window for block in blocks for window in pipeline.push(block)] + pipeline.finish()
        return [
            (w.offset_s, w.probabilities, [second.powers.round(9).tolist() for second in w.seconds]) for w in windows
        ]

    assert run(np.split(samples, sorted(round(cut * len(samples)) for cut in cuts))) == run([samples])


@pytest.mark.parametrize("rate", [16_000, 44_100, 384_000])
def test_each_whole_window_gets_its_answer(classifier, rate):
    windows = classifier.classify(audio(("background", 3), ("tanker", 3), ("cargo", 5.9), rate=rate), rate)
    assert [(w.offset_s, w.label) for w in windows] == [(0, "background"), (3, "tanker"), (6, "cargo")]
    assert all(sum(w.probabilities.values()) == pytest.approx(1) for w in windows)


def test_overlap_sets_the_hop(classifier):
    assert [w.offset_s for w in classifier.classify(audio(("tanker", 6)), RATE, overlap=0.5)] == [0, 1.5, 3]


def test_half_a_window_is_repeated_and_less_gives_nothing(classifier):
    (window,) = classifier.classify(audio(("tanker", 1.5)), RATE)
    assert (window.label, window.repeated, window.duration_s) == ("tanker", True, 1.5)
    assert classifier.classify(audio(("tanker", 1.49)), RATE) == classifier.classify(np.zeros(0), RATE) == []


SPOILERS = {
    "dead": lambda x: 0 * x,
    "stuck": lambda x: 0 * x + 0.25,
    "stuck on one buffer": lambda x: np.resize(x[:1024], len(x)),
    "stuck between two values": lambda x: np.resize([0.1, -0.1], len(x)),
    "dead for a second": lambda x: x * (np.arange(len(x)) > len(x) / 3),
    "invalid for one sample": lambda x: np.where(np.arange(len(x)) == len(x) - 1, np.nan, x),
    "invalid and infinite": lambda x: np.where(np.arange(len(x)) == 0, -np.inf, x),
    "invalid and huge": lambda x: x * 1e30,
}


@pytest.mark.parametrize("rate", [16_000, 44_100])
@pytest.mark.parametrize("name", SPOILERS)
def test_a_broken_signal_is_a_fault_and_spares_its_neighbours(classifier, name, rate):
    samples = audio(("tanker", 9), rate=rate)
    samples[3 * rate : 6 * rate] = SPOILERS[name](samples[3 * rate : 6 * rate])
    windows = classifier.classify(samples, rate)
    assert labels(windows) == ["tanker", "fault", "tanker"]
    assert windows[1].fault == name.split()[0]


def test_clipping_is_flagged_but_loud_float_audio_is_not(classifier):
    loud = 60 * audio(("tanker", 3))
    results = [classifier.classify(samples, RATE)[0] for samples in (loud.clip(-1, 1), loud)]
    assert [(w.label, w.clipped) for w in results] == [("tanker", True), ("tanker", False)]


def test_audio_of_one_or_two_steps_is_still_heard(classifier):
    assert labels(classifier.classify(np.round(60 * audio(("tanker", 3))).astype(np.int16), RATE)) == ["tanker"]


def test_the_first_channel_is_used(classifier):
    stereo = np.stack([audio(("cargo", 3)), audio(("tanker", 3))], axis=1).astype(np.float64)
    assert labels(classifier.classify(stereo, RATE)) == ["cargo"]


@pytest.mark.parametrize(
    ("samples", "rate", "words"),
    [
        (np.zeros(9), 8000, "16000 Hz or more"),
        (np.zeros(9), float("nan"), "Hz or more"),
        (np.zeros(9), 10**7, "over the limit"),
        (np.zeros((2, 48_000)), RATE, r"\[n, channels\]"),
        ("text", RATE, "floats"),
    ],
)
def test_unusable_input_is_refused_with_the_remedy(classifier, samples, rate, words):
    with pytest.raises(UatrError, match=words):
        classifier.classify(samples, rate)


def test_threads_can_share_a_classifier(classifier):
    clips = [audio((kind, 30), seed=seed) for seed, kind in enumerate(["cargo", "tanker", "background"] * 2)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda clip: classifier.classify(clip, RATE), clips))
    assert together == [classifier.classify(clip, RATE) for clip in clips]


@given(st.lists(st.floats(-500, 500), min_size=3, max_size=3))
def test_without_calibration_the_probabilities_are_a_softmax(classifier, logits):
    weights = np.exp(np.subtract(logits, max(logits)))
    assert list(probabilities_of(logits, classifier.manifest).values()) == pytest.approx(
        weights / weights.sum(), abs=1e-9
    )


def test_a_ship_of_unsure_type_is_a_vessel(classifier):
    manifest = replace(classifier.manifest, calibration=Calibration(name_type_above=0.6))
    assert decide({"cargo": 0.3, "tanker": 0.3, "background": 0.4}, manifest, manifest.types) == ("vessel", 0.6)
    assert decide({"cargo": 0.7, "tanker": 0.2, "background": 0.1}, manifest, manifest.types) == ("cargo", 0.7)
    assert decide({"cargo": 0.7, "tanker": 0.2, "background": 0.1}, manifest, ["tanker"]) == ("vessel", 0.9)
