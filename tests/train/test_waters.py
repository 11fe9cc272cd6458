"""A type is named only in waters like those that the model learned, and only once a site has earned it."""

import numpy as np
import pytest
import soundfile
from made_up_site import at_the_site
from support.processes import classify, first, train, uatr
from support.signals import LABELS, RATE

from edge_uatr import Classifier
from edge_uatr.core.manifest import Waters
from edge_uatr.core.verdict import Window
from edge_uatr.data import dataset
from edge_uatr.data.answers import Answers, listen
from edge_uatr.data.dataset import Recording
from edge_uatr.evaluation.scenes import simulate, water
from edge_uatr.evaluation.scenes.sounds import excerpt
from edge_uatr.train.finishing import with_proven_types

TYPES = {"cargo", "passenger", "tanker", "tug"}


@pytest.mark.parametrize("model", ["shufflefac", "lhknet"])
def test_no_vessel_of_other_waters_gets_a_type(data, model):
    classifier, foreign = Classifier.load(model), dataset.read(data / "sea", data / "wider")
    passages = [classifier.passages(excerpt(r), RATE) for r in foreign if r.label == "vessel"]
    assert len(passages) == 19
    assert {passage.label for own in passages for passage in own} == {"vessel"}


def test_withheld_types_keep_their_probabilities_and_everyone_is_told(data, tmp_path, make_node):
    samples = excerpt(Recording(data / "sea/deepship/Tanker/10.wav", "", "tanker", sample_rate=32_000))
    soundfile.write(path := tmp_path / "away.wav", np.tile(at_the_site(samples), 2), RATE, "FLOAT")
    windows = classify(path)
    assert {window["label"] for window in windows} - {"background"} == {"vessel"}
    assert windows[0]["probabilities"].keys() > TYPES
    assert "train --from" in uatr("classify", path).stderr
    assert "types are withheld" in uatr("model", "info", "shufflefac").stdout
    node = make_node(model="shufflefac", audio={"file": path, "speed": 0}).start().wait()
    assert "train --from" in first(node, "health", lambda health: "types_withheld" in health)["types_withheld"]


@pytest.mark.parametrize(
    ("tankers", "clips_each", "cargo_ships", "proven"),
    [(3, 1, 0, ()), (3, 20, 0, ()), (6, 1, 0, ("tanker",)), (8, 1, 2, ()), (18, 1, 2, ("tanker",))],
)
def test_a_type_is_earned_by_distinct_vessels(classifier, tankers, clips_each, cargo_ships, proven):
    """Every ship that is left out is called a tanker."""
    waters = Waters("here", ("tanker",), (0,), (1,), (1,), 0, 0, 1)
    labels = ["tanker"] * tankers + ["cargo"] * cargo_ships
    ships = [Recording(None, "", label, vessel=str(n), site="here") for n, label in enumerate(labels)]
    window = Window(0, 3, "tanker", 0.9, dict(zip(LABELS, (0.05, 0.9, 0.05), strict=True)), nameable=("tanker",))
    answers = [Answers(ship, classifier.manifest, [window]) for ship in ships * clips_each]
    assert with_proven_types(waters, answers).types == proven


def site_of(folder, vessels):
    """Simulated tankers and tugs through a hydrophone that the shipped model does not know."""
    rng = np.random.default_rng(0)
    for label in ("tanker", "tug"):
        (folder / label).mkdir(parents=True)
        for number in range(vessels):
            samples = simulate.filtered(simulate.sound(label, 9, rng), 2 * water.OCTAVES)
            soundfile.write(folder / label / f"{number}.wav", 0.01 * simulate.unit(samples), RATE, "FLOAT")
    return folder


def test_three_vessels_of_a_type_earn_nothing_and_train_says_how_many_more_it_needs(tmp_path):
    options = "--from", "shufflefac", "--folds", 3, "--epochs", 1, "--out", tmp_path / "m.onnx"
    done = train(site_of(tmp_path / "site", 3), *options)
    assert done.stderr.count("It needs about") == 2
    assert not [site for site in Classifier.load(tmp_path / "m.onnx").manifest.waters if site.site == ""]


def test_a_site_can_earn_its_types_for_the_parents_own_weights(tmp_path):
    options = "--from", "shufflefac", "--folds", 2, "--epochs", 1, "--out", tmp_path / "m.onnx"
    assert "are as good" in train(site_of(tmp_path / "site", 8), *options).stderr
    taught, parent = Classifier.load(tmp_path / "m.onnx"), Classifier.load("shufflefac")
    log_mel = np.random.default_rng(0).normal(0, 5, (128, 12)).astype(np.float32)
    assert taught.model.predict(log_mel) == parent.model.predict(log_mel)
    assert "tug" in next(site.types for site in taught.manifest.waters if site.site == "")
    tug = next(r for r in dataset.read(tmp_path / "site") if r.label == "tug")
    assert listen(taught, tug).label == "tug"
