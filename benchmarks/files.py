"""`classify` on a long 48 kHz file beside the stock pipeline, and on a 5 s clip from process start.

python benchmarks/files.py [HOURS]
"""

import common  # isort: skip

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr
from baselines import stock_command
from support.processes import command, uatr
from support.signals import wav

from edge_uatr.evaluation.scenes.simulate import sound
from edge_uatr.evaluation.scenes.water import RATE


def main(hours, folder):
    clip = wav(folder / "clip.wav", ("background", 5), rate=48_000)
    imports = [sys.executable, "-c", "import numpy, scipy.fft, onnxruntime"]
    times = common.race(
        {"ours": lambda: common.quietly(command("classify", clip)), "imports": lambda: common.quietly(imports)}, 11
    )
    print(f"a 5 s clip: {times['ours']:.3f} s, {times['ours'] / times['imports']:.2f} of the bare imports")

    for kind in ("sea", "tanker"):
        minute = soxr.resample(600 * sound(kind, 60, np.random.default_rng(0)), RATE, 48_000).astype("int16")
        soundfile.write(short := folder / "minute.wav", minute, 48_000)
        with soundfile.SoundFile(long := folder / "long.wav", "w", 48_000, 1, format="RF64") as file:
            for _ in range(round(60 * hours)):
                file.write(minute)
        os.sync()
        started = common.cpu_s()
        common.quietly(stock_command(folder, long))
        stock_s = common.cpu_s() - started
        print(f"{hours:g} hours of simulated {kind}, stock: {stock_s:.1f} CPU s")
        for options in (["--format", "jsonl", "--jobs", "1"], ["--format", "csv"], []):
            cpu_s, wall_s, peak_mb = cost(long, *options)
            print(f"  {options}: {cpu_s:.1f} CPU s ({stock_s / cpu_s:.2f}x) in {wall_s:.1f} s, {peak_mb:.0f} MB")
        print(f"  a minute: {cost(short)[2]:.0f} MB")


def cost(*arguments):
    cpu_s, wall_s = common.cpu_s(), time.perf_counter()
    peak_mb = common.peak_mb(uatr("classify", *arguments, prelude=common.PEAK).stderr)
    return common.cpu_s() - cpu_s, time.perf_counter() - wall_s, peak_mb


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(float(sys.argv[1]) if len(sys.argv) > 1 else 10, Path(temporary))
