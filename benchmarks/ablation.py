"""What each of the tracker's rules is worth: the same simulated hours, with one rule switched off at a time.

python benchmarks/ablation.py [HOURS [SEED...]]      HOURS for each seed, made of each fold's left-out recordings
"""

import common  # isort: skip

import sys

from support.tracker_rules import SWITCHED_OFF

from edge_uatr import Classifier
from edge_uatr.common import parallel
from edge_uatr.core.passages.tuning import TUNING
from edge_uatr.data import dataset
from edge_uatr.evaluation.evaluate import left_out
from edge_uatr.evaluation.scenes import water
from edge_uatr.evaluation.scenes.plan import scene_planners
from edge_uatr.evaluation.scenes.scoring import Truth, our_passages, pooled

TUNINGS = {"nothing": TUNING, **SWITCHED_OFF}


def main(hours, seeds):
    recordings = dataset.read(common.DATA / "sea", common.DATA / "wider")
    folds = list(map(Classifier.load, common.folds_of("shufflefac")))
    scenes = [
        (classifier, planner)
        for seed in seeds
        for number, classifier in enumerate(folds)
        for planner in scene_planners(left_out([classifier], recordings), hours / len(folds), (seed, number))
    ]

    def play(number):
        classifier, scene = scenes[number][0], scenes[number][1]()
        pipeline, truth = classifier.pipeline(water.RATE, metered=True), Truth(scene)
        windows = [window for block in scene.blocks() for window in pipeline.push(block) if not window.fault]
        return [truth.judge(our_passages(classifier.tracker(tuning=tuning), windows)) for tuning in TUNINGS.values()]

    print("| switched off | missed | split | merged | false |\n| --- | --- | --- | --- | --- |")
    for name, results in zip(TUNINGS, zip(*parallel.mapped(play, range(len(scenes))), strict=True), strict=True):
        scores = pooled(results, ())
        print(f"| {name} | {scores.missed} | {scores.split} | {scores.merged} | {scores.false_passages} |")
    print(f"There were {sum(len(result.fates) for result in results)} ships and boats.")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 27, list(map(int, sys.argv[2:])) or [11, 12, 13])
