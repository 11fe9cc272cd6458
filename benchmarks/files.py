"""`classify` on a long 48 kHz file beside the stock pipeline, and on a 5 s clip from process start.

python benchmarks/files.py [HOURS]
"""

import common  # isort: skip

import sys
import tempfile
import time
from pathlib import Path

import soundfile
from baselines import stock_command
from support.processes import command, uatr
from support.signals import audio, wav


def main(hours, folder):
    clip = wav(folder / "clip.wav", ("background", 5), rate=48_000)
    imports = [sys.executable, "-c", "import numpy, scipy.fft, onnxruntime"]
    times = common.race(
        {"ours": lambda: common.quietly(command("classify", clip)), "imports": lambda: common.quietly(imports)}, 11
    )
    print(f"a 5 s clip: {times['ours']:.3f} s, {times['ours'] / times['imports']:.2f} of the bare imports")

    minute = (32_768 * audio(("background", 60), rate=48_000)).astype("int16")
    for name, minutes in (("minute", 1), ("long", round(60 * hours))):
        with soundfile.SoundFile(folder / f"{name}.wav", "w", 48_000, 1, format="RF64") as file:
            for _ in range(minutes):
                file.write(minute)
    long = folder / "long.wav"
    started = common.cpu_s()
    common.quietly(stock_command(folder, long))
    stock_s = common.cpu_s() - started
    print(f"{hours:g} hours, stock: {stock_s:.1f} CPU s")
    for path, options in (
        (long, ["--format", "csv"]),
        (long, ["--format", "jsonl", "--jobs", 1]),
        (folder / "minute.wav", []),
    ):
        cpu_s, wall_s = common.cpu_s(), time.perf_counter()
        peak_mb = common.peak_mb(uatr("classify", path, *options, prelude=common.PEAK).stderr)
        cpu_s, wall_s = common.cpu_s() - cpu_s, time.perf_counter() - wall_s
        ratio = f" ({stock_s / cpu_s:.2f}x)" if path == long else ""
        print(
            f"{path.name} {' '.join(map(str, options))}: {cpu_s:.1f} CPU s{ratio} in {wall_s:.1f} s, {peak_mb:.0f} MB"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(float(sys.argv[1]) if len(sys.argv) > 1 else 10, Path(temporary))
