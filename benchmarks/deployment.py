"""`classify --passages` and `import` on a month of 5-minute files and a week of 10 s files, beside one file.

The audio is simulated, at 16 kHz, and the files are hard links to one round of a demo buoy's.
"""

import common  # isort: skip

import itertools
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import soundfile
from support.processes import uatr

from edge_uatr.demo import scene
from edge_uatr.evaluation.scenes.water import RATE

BUOY = scene.BUOYS["channel"]


def one_round():
    blocks = itertools.accumulate(scene.blocks_of(BUOY), lambda a, b: np.concatenate((a, b)))
    return 20 * next(samples for samples in blocks if len(samples) >= BUOY.round_s * RATE)[: BUOY.round_s * RATE]


def files(folder, samples, file_s, days):
    (folder / "files").mkdir(parents=True)
    parts = samples.reshape(-1, file_s * RATE)
    for index, part in enumerate(parts):
        soundfile.write(folder / f"{index}.wav", part, RATE)
    for index in range(round(days * 86_400 / file_s)):
        name = f"7000.{datetime(2026, 3, 1) + timedelta(seconds=index * file_s):%y%m%d%H%M%S}.wav"
        (folder / "files" / name).hardlink_to(folder / f"{index % len(parts)}.wav")
    return folder / "files"


def speed(path, days):
    started = time.perf_counter()
    done = uatr("classify", path, "--passages", "--format", "csv", prelude=common.PEAK, timeout=None)
    hours_per_s = 24 * days / (time.perf_counter() - started)
    ships = round(days * 86_400 / BUOY.round_s * len(BUOY.voyages))
    return (
        hours_per_s,
        f"{common.peak_mb(done.stderr):.0f} MB, {len(done.stdout.splitlines()) - 1} passages of {ships} ships",
    )


def main(folder):
    samples = one_round()
    with soundfile.SoundFile(long := folder / "long.wav", "w", RATE, 1, format="RF64") as file:
        for _ in range(58):
            file.write(samples)
    one_file, words = speed(long, 58 * BUOY.round_s / 86_400)
    print(f"a day in one file: {one_file:.2f} hours a second, {words}", flush=True)
    for file_s, days in ((300, 3), (300, 30), (10, 1), (10, 7)):
        hours_per_s, words = speed(files(folder / f"{file_s}-{days}", samples, file_s, days), days)
        print(f"{days} days of {file_s} s files: {hours_per_s / one_file:.0%} of that speed, {words}", flush=True)
        if file_s == 300:
            started, place = time.perf_counter(), ("--node", "a", "--position", "49,-123")
            recordings, db = folder / f"{file_s}-{days}/files", folder / f"{days}.db"
            done = uatr("import", recordings, "--db", db, *place, prelude=common.PEAK, timeout=None)
            share = 24 * days / (time.perf_counter() - started) / hours_per_s
            print(f"  `import` has {share:.0%} of the speed of `classify`, in {common.peak_mb(done.stderr):.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
