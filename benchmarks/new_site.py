"""Teaching a model a made-up site: real recordings through another sensor and sea floor, with AIS written to match.

python benchmarks/new_site.py [MODEL]

The ships are DeepShip's and the sea is SanctSound's. In each of three rounds, a third of the vessels and
sea sites are kept apart; the rest go through `label` and `train --from`.
"""

import common  # isort: skip

import sys
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
from support.processes import uatr
from support.shipping import NOON, POSITION, far_away, track, write_log

from edge_uatr import Classifier
from edge_uatr.data import dataset, split
from edge_uatr.data.answers import listen
from edge_uatr.evaluation.metrics import metrics
from edge_uatr.evaluation.scenes.sounds import excerpt

AIS_TYPES = {"cargo": 70, "passenger": 60, "tanker": 80, "tug": 52}
RATE, APART_S = 16_000, 3 * 3600


def at_the_site(samples):
    """A hydrophone with a 250 Hz high-pass and a resonance at 2.2 kHz, over a floor that echoes after 2.3 and 7 ms."""
    floor = np.zeros(120)
    floor[[0, 37, 112]] = 1, -0.6, 0.3
    samples = scipy.signal.lfilter(
        *scipy.signal.butter(2, 250, "highpass", fs=RATE), np.convolve(samples - samples.mean(), floor, "same")
    )
    return np.float32(samples + 2 * scipy.signal.lfilter(*scipy.signal.iirpeak(2200, 2, fs=RATE), samples))


def record(folder, recordings):
    fixes, vessels = far_away(-3600, APART_S * len(recordings)), {}
    (folder / "audio").mkdir()
    for index, recording in enumerate(recordings):
        name = f"site_{datetime.fromtimestamp(NOON + index * APART_S, UTC):%Y%m%dT%H%M%SZ}.wav"
        soundfile.write(folder / "audio" / name, at_the_site(excerpt(recording)), RATE, "FLOAT")
        if recording.label in AIS_TYPES:
            mmsi = vessels.setdefault(recording.vessel or recording.name, 316_000_000 + index)
            fixes += track(mmsi, AIS_TYPES[recording.label], index * APART_S + 60, 1)
    return write_log(folder / "ais.nmea", fixes, "tag blocks")


def main(model):
    recordings = [r for r in dataset.read(common.DATA / "sea") if r.label != "vessel" and "weather" not in r.site]
    heard = {"at home": [], "at the site": [], "taught": []}
    for fold in split.folds(recordings, 3, "site", 0):
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            log, started = record(folder, [r for r in fold if r.part == "train"]), time.perf_counter()
            position = ",".join(map(str, POSITION))
            uatr(
                "label",
                folder / "audio",
                "--ais",
                log,
                "--position",
                position,
                "--model",
                model,
                "--out",
                folder / "site.csv",
            )
            verdict = uatr(
                "train", folder / "site.csv", "--from", model, "--out", folder / "site.onnx"
            ).stdout.splitlines()[-1]
            print(f"label and train took {time.perf_counter() - started:.0f} s. {verdict}", flush=True)
            old, new = Classifier.load(model), Classifier.load(folder / "site.onnx")
        for recording in (replace(r, part=None) for r in fold if r.part == "validation"):
            plain = excerpt(recording)
            for name, classifier, samples in zip(
                heard, (old, old, new), (plain, *[at_the_site(plain)] * 2), strict=True
            ):
                heard[name].append(listen(classifier, recording, ([samples], RATE)))
    for name, answers in heard.items():
        whole, windows = metrics(answers, per_window=False), metrics(answers, per_window=True)
        print(
            f"{name}: type right for {whole.type_accuracy} of {whole.type_accuracy.recordings} recordings and", end=" "
        )
        print(f"{windows.type_accuracy} of windows; missed {windows.misses}; false alarms {windows.false_alarms}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "shufflefac")
