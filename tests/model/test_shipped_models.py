"""What the shipped models promise. They were trained on these recordings: their cards have the honest scores."""

import numpy as np
import pytest
import soundfile
import soxr
from support.processes import classify, first
from support.signals import RATE, audio

from edge_uatr import Classifier, UatrError
from edge_uatr.data.dataset import Recording
from edge_uatr.evaluation.scenes import simulate
from edge_uatr.model.known_answer import signals
from edge_uatr.train.equalise import equalise

LABELS = "cargo", "passenger", "tanker", "tug", "background"


@pytest.fixture(scope="module", params=["shufflefac", "lhknet"])
def shipped(request):
    return Classifier.load(request.param)


@pytest.fixture(scope="module")
def tanker(data):
    return soundfile.read(data / "sea/deepship/Tanker/10.wav")


def test_it_is_small_and_says_how_it_was_scored(shipped):
    assert shipped.labels == LABELS
    assert shipped.model.size_bytes < {"shufflefac": 100_000, "lhknet": 1_300_000}[shipped.manifest.name]
    assert shipped.manifest.scores["type_right"].recordings == 20


@pytest.mark.parametrize(("path", "label"), [("deepship/Cargo/1.wav", "cargo"), ("weather/rain-2.flac", "background")])
def test_the_node_publishes_a_cargo_ship_as_one_and_rain_as_none(shipped, data, make_node, broker, shore, path, label):
    replay = {"file": data / "sea" / path, "speed": 0}
    make_node(model=shipped.manifest.name, audio=replay, mqtt={"url": broker.url}).start().wait()
    first(shore, "status", state="stopped")
    labels = [window["label"] for window in shore.of("window")]
    assert labels.count(label) >= 0.8 * len(labels) > 0
    assert [passage["label"] for passage in shore.of("passage")] == ["cargo"] * 2 * (label == "cargo")


@pytest.mark.parametrize(("gain", "offset"), [(0.01, 0), (10, -0.3)])
def test_gain_and_dc_change_nothing(shipped, gain, offset):
    samples = signals(shipped.manifest.front_end)[1]
    (plain,), (changed,) = shipped.classify(samples, RATE), shipped.classify(gain * samples + offset, RATE)
    assert changed.probabilities == pytest.approx(plain.probabilities, abs=0.03)


@pytest.mark.parametrize("rate", [8000, 11_025, 12_000])
def test_a_ship_in_narrow_audio_does_not_pass_for_the_sea(shipped, tanker, rate):
    assert "background" not in [window.label for window in shipped.classify(soxr.resample(*tanker, rate), rate)]
    with pytest.raises(UatrError, match="8000 Hz or more"):
        shipped.classify(tanker[0], 4000)


@pytest.mark.parametrize("mains_hz", [50, 60])
@pytest.mark.parametrize("harmonics", [1, 7, 30])
@pytest.mark.parametrize("hiss", [0.001, 1])
def test_hum_is_no_ship(shipped, mains_hz, harmonics, hiss):
    phase = 2 * np.pi * mains_hz * np.arange(12 * RATE) / RATE
    hum = sum(0.01 * np.sin(k * phase + k) / k for k in range(1, harmonics + 1))
    assert {window.label for window in shipped.classify(hum + hiss * audio(("background", 12)), RATE)} == {"background"}


def test_a_few_ships_are_enough_to_undo_a_sites_colour():
    model, rng = Classifier.load("shufflefac").model, np.random.default_rng(0)
    ships = [Recording(None, f"{i}", label) for i, label in enumerate(LABELS[:4] * 2)]
    home = {ship: simulate.sound(ship.label, 3, rng) for ship in ships}
    at_home, away = (
        equalise(model, ships, lambda ship, n=n: [np.diff(home[ship], n, prepend=np.zeros(n, np.float32))])
        for n in (0, 1)
    )
    assert (at_home.trusted, away.trusted) == (True, True)
    gains = away.parent.manifest.front_end.equaliser_db
    # The filter tilts these two bands by 33 dB, and the weakest correction is half.
    assert gains[5] - gains[100] > 15


def test_real_water_with_no_near_ship_gives_no_passages_to_speak_of(data):
    def ships(*paths):
        ends = classify(*paths, "--passages", kind="passage")
        return [end for end in ends if end["state"] == "end" and end["ending"] != "ambient"]

    assert len(ships(*data.glob("recorders/674*.flac"))) <= 1
    assert ships(data / "wider/aisonobuoy") == []
