"""An epoch of each network beside a plain eager loop, and the memory that 47 hours of audio take.

python benchmarks/training.py epoch|memory
"""

import common  # isort: skip

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import soundfile
import torch
from baselines import plain_shufflefac
from support.processes import uatr
from support.signals import audio
from torch.nn import functional as F

from edge_uatr.core.frontend import front_end
from edge_uatr.data import dataset
from edge_uatr.train.augment.audio_cache import AudioCache
from edge_uatr.train.augment.composer import Composer
from edge_uatr.train.augment.teachers import Teachers
from edge_uatr.train.examples import Scenes, Windows
from edge_uatr.train.fit import Fit
from edge_uatr.train.nets import weights
from edge_uatr.train.nets.depthwise import Depthwise
from edge_uatr.train.recipes import RECIPES

SCENES = {"shufflefac": 2048, "lhknet": 256}


def plain_epoch(net, composer, recipe, count):
    """Each example is composed when it is needed; float32, torch's own kernels, AdamW."""
    optimiser, rng = torch.optim.AdamW(net.parameters()), np.random.default_rng(0)
    for _ in range(count // recipe.batch):
        examples = [composer.compose(rng) for _ in range(recipe.batch)]
        x = torch.tensor(np.stack([front_end(recipe.front_end).level(e.decibels) for e in examples]))[:, None]
        targets = torch.tensor(np.stack([e.target for e in examples]), dtype=torch.float32)
        if hasattr(net, "stages"):
            loss = F.cross_entropy(plain_shufflefac(net, x), targets)
        else:
            with mock.patch.object(Depthwise, "forward", torch.nn.Conv2d.forward):
                loss = sum(net.losses(x, lambda logits, targets=targets: F.cross_entropy(logits, targets), 1).values())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


def epoch(folder):
    recordings = dataset.read(common.DATA / "sea")
    labels, cache, nobody = dataset.labels_of(recordings), AudioCache(folder, 16_000), Teachers([], [])
    recordings = list(cache.add_usable(recordings, 96_000))
    for name, count in SCENES.items():
        recipe = replace(RECIPES[name, "default"], epochs=4)
        composer = Composer(recordings, labels, cache, recipe.front_end, nobody, nobody)
        scenes, nothing = (
            Scenes(composer, recipe.front_end, count, recipe.scene_uses),
            Windows([], labels, cache, recipe.front_end, folder),
        )
        started = time.process_time()
        Fit(recipe, scenes, nothing, True, 0, folder / name, "").run(
            weights.build(name, len(labels), {}), lambda *_: None
        )
        ours_s, started = (time.process_time() - started) / recipe.epochs, time.process_time()
        plain_epoch(weights.build(name, len(labels), {}), composer, recipe, count)
        plain_s = time.process_time() - started
        print(f"{name}: {count / ours_s:.0f} examples a second, {plain_s / ours_s:.2f}x the plain loop")


def memory(folder):
    """612 generated recordings that last as long as DeepShip's 47 hours."""
    samples = (32_768 * audio(("tanker", 277))).astype("int16")
    for index in range(612):
        (path := folder / "data" / "abcd"[index % 4] / f"{index}.wav").parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.roll(samples, index), 16_000)
    for recipe in ("default", "paper"):
        started = time.perf_counter()
        arguments = (
            "train",
            folder / "data",
            "--recipe",
            recipe,
            "--epochs",
            1,
            "--threads",
            1,
            "--out",
            folder / "m.onnx",
        )
        peak_mb = common.peak_mb(uatr(*arguments, prelude=common.PEAK).stderr)
        print(
            f"{recipe} recipe, one epoch: {peak_mb:.0f} MB at most, {time.perf_counter() - started:.0f} s", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        {"epoch": epoch, "memory": memory}[sys.argv[1]](Path(temporary))
