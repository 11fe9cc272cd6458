"""A type is named only in waters like those that the model learned, and only once a site has earned it."""

import numpy as np
import pytest
import soundfile
from made_up_site import at_the_site
from support.processes import classify, first, uatr
from support.signals import LABELS, RATE

from edge_uatr import Classifier
from edge_uatr.core.manifest import Waters
from edge_uatr.core.verdict import Window
from edge_uatr.data import dataset
from edge_uatr.data.answers import Answers
from edge_uatr.data.dataset import Recording
from edge_uatr.evaluation.scenes.sounds import excerpt
from edge_uatr.train.waters import with_earned_types

TYPES = {"cargo", "passenger", "tanker", "tug"}


@pytest.mark.parametrize("model", ["shufflefac", "lhknet"])
def test_no_vessel_of_other_waters_gets_a_type(data, model):
    classifier, foreign = Classifier.load(model), dataset.read(data / "sea", data / "wider")
    passages = [classifier.passages(excerpt(r), RATE) for r in foreign if r.label == "vessel"]
    assert len(passages) == 16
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
    ("tankers", "right", "earned"), [(3, 3, ("tanker",)), (2, 2, ()), (5, 4, ("tanker",)), (5, 3, ())]
)
def test_a_type_takes_three_vessels_and_four_right_in_five(classifier, tankers, right, earned):
    """Every ship that is left out is called a tanker."""
    waters = Waters("here", ("tanker",), (0,), (1,), (1,), 0, 0, 1)
    ships = [Recording(None, "", "tanker", vessel=str(n), site="here") for n in range(tankers)]
    left_out = ships[:right] + [Recording(None, "", "cargo", site="here")] * (tankers - right)
    window = Window(0, 3, "tanker", 0.9, dict(zip(LABELS, (0.05, 0.9, 0.05), strict=True)))
    answers = [Answers(recording, classifier.manifest, [window]) for recording in left_out]
    assert with_earned_types(waters, ships, answers).types == earned
