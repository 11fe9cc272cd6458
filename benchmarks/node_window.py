"""A node's whole work for a window of 48 kHz audio, with levels, passages and messages, beside release 0.2.0's."""

import common  # isort: skip

import json
import os
import statistics
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr
from deployment import one_round
from support.processes import uatr

from edge_uatr.evaluation.scenes.water import RATE

ROUNDS = 3


def main(folder):
    samples, environments = (
        soxr.resample(one_round(), RATE, 48_000),
        {"ours": {}, "0.2.0": common.release(folder / "old")},
    )
    for name, part in (("long", np.tile(samples, ROUNDS)), ("short", samples[:144_000])):
        soundfile.write(folder / f"{name}.wav", part, 48_000)

    def cpu_s(name, env):
        with tempfile.TemporaryDirectory() as state:
            config = {"node": "a", "state_dir": state, "audio": {"file": f"{name}.wav", "speed": 0}}
            (folder / "node.yaml").write_text(json.dumps(config))
            started = sum(os.times()[2:4])
            uatr("run", "--config", "node.yaml", cwd=folder, env=os.environ | env)
            return sum(os.times()[2:4]) - started

    windows = ROUNDS * len(samples) / 144_000
    runs = [
        {name: (cpu_s("long", env) - cpu_s("short", env)) / windows for name, env in environments.items()}
        for _ in range(7)
    ]
    ours, old = (statistics.median(run[name] for run in runs) for name in environments)
    print(f"ours {1e6 * ours:.0f} us a window, and 0.2.0 {1e6 * old:.0f} us: {old / ours:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
