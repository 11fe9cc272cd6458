"""The figures in the model cards: each fold's model on the recordings that it never saw, pooled.

python benchmarks/accuracy.py build/shufflefac.run      after `make models`
python benchmarks/accuracy.py build/teacher-16.onnx     a model as it is, on every recording
"""

import common  # isort: skip

import sys
from pathlib import Path

from edge_uatr import Classifier
from edge_uatr.data import dataset
from edge_uatr.evaluation.evaluate import evaluate, select
from edge_uatr.evaluation.metrics import metrics
from edge_uatr.evaluation.report import tables

SUBSETS = {"DeepShip": "deepship/", "other vessels": "/vessel/", "empty sea": "/background/", "weather": "weather/"}


def main(source):
    recordings = dataset.read(common.DATA / "sea")
    classifiers = list(map(Classifier.load, sorted(source.glob("fold-*.onnx")) if source.is_dir() else [source]))
    answers = {}
    evaluation = evaluate([(c, select([c], recordings, "left-out")) for c in classifiers], answers=answers)
    assert not evaluation.trained_on

    def called_a_ship(heard, part):
        each = metrics([h for h in heard if part in h.recording.name], per_window=True)
        return tables.text(each.false_alarms or each.misses)

    rows = [
        [name, *(called_a_ship(heard, part) for part in SUBSETS.values())] for name, heard in answers.items() if heard
    ]
    windows = tables.Table("Windows wrong about presence", ["", *SUBSETS], rows)
    print("\n\n".join(map(tables.markdown, [*tables.tables(evaluation), windows])))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
