"""The figures in the model cards: each fold's model on the recordings that it never saw, pooled.

python benchmarks/accuracy.py shufflefac|lhknet [HOURS [SEED]]      HOURS of simulated scenes
"""

import common  # isort: skip

import sys

from made_up_site import RATE, at_the_site

from edge_uatr import Classifier
from edge_uatr.data import dataset
from edge_uatr.data.answers import listen
from edge_uatr.evaluation.evaluate import evaluate, left_out
from edge_uatr.evaluation.metrics import metrics
from edge_uatr.evaluation.report import tables
from edge_uatr.evaluation.scenes.sounds import excerpt

SMALL_BOATS = "_smallboat_", "Fishing-Boats", "boats/boat", "motorboat", "small-ship"
"""The recordings of small boats have one of these in their names."""


def main(model, hours, seed):
    sources = {name: dataset.read(common.DATA / name) for name in ("sea", "wider")}
    recordings, answers = [r for each in sources.values() for r in each], {}
    trials = [(c, left_out([c], recordings)) for c in map(Classifier.load, common.folds_of(model))]
    boats = [r for r in recordings if any(word in r.name for word in SMALL_BOATS)]
    evaluation = evaluate(trials, answers=answers, scene_hours=hours, seed=seed, small_boats=boats)
    assert not evaluation.trained_on
    answers["at the made-up site"] = [
        listen(classifier, r, ([at_the_site(excerpt(r))], RATE)) for classifier, own in trials for r in own
    ]

    def wrong(heard, source, key):
        figure = getattr(metrics([h for h in heard if h.recording in source], per_window=True), key)
        return f"{figure}, {figure.recordings}" if figure else "-"

    columns = {
        f"{name}: {key}": (source, key)
        for name, source in (sources | {"both": recordings, "small boats": boats}).items()
        for key in ("false_alarms", "misses")
    }
    rows = [[name, *(wrong(heard, *column) for column in columns.values())] for name, heard in answers.items() if heard]
    windows = tables.Table("Windows wrong about presence, and their recordings", ["", *columns], rows)
    print("\n\n".join(map(tables.markdown, [*tables.tables(evaluation), windows])))
    print("\nThe small boats are", ", ".join(boat.name for boat in boats))


if __name__ == "__main__":
    main(sys.argv[1], float(next(iter(sys.argv[2:]), 108)), int(next(iter(sys.argv[3:]), 2028)))
