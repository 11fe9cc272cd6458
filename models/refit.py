"""Fit a shipped model's calibration and thresholds again from its folds' models, without any training.

python models/refit.py NAME DATA...      `make thresholds` runs it for both shipped models
"""

import sys
from copy import replace
from pathlib import Path

import onnx

from edge_uatr.core.manifest import Calibration
from edge_uatr.data import dataset
from edge_uatr.model import modelfile
from edge_uatr.train.finishing import Exported, finish
from edge_uatr.train.nets import weights

MODELS = Path(__file__).parent
EFFORT = 5
"""The shipped models name few types, so it takes many more hearings than usual to see how many of those are right."""


def uncalibrated(path, recordings):
    manifest = replace(modelfile.load(path).manifest, calibration=Calibration())
    parts = {entry.fingerprint: entry.part for entry in manifest.provenance.split}
    return Exported(onnx.load(path), manifest, [replace(r, part=parts[r.fingerprint]) for r in recordings])


def main(name, data):
    path, fold_paths = MODELS / f"{name}.onnx", sorted(MODELS.glob(f"folds/{name}-*.onnx"))
    recordings, net = dataset.read(*data), weights.load(modelfile.load(path), path)
    final, *folds = (uncalibrated(each, recordings) for each in (path, *fold_paths))
    finished = finish(final, folds, effort=EFFORT)
    for each, content in zip([path, *fold_paths], [finished.content, *finished.folds], strict=True):
        each.write_bytes(content)
    # The weights' file names the hash of the model that it belongs to.
    weights.save(net, model := modelfile.load(path), path)
    print(model.id, model.manifest.calibration)


if __name__ == "__main__":
    main(sys.argv[1], list(map(Path, sys.argv[2:])))
