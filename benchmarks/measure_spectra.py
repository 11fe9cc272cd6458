"""Measure the long-term spectra from which the demo's simulated audio is made.

python benchmarks/measure_spectra.py ../shared/data/sea
"""

import json
import sys
from pathlib import Path

import numpy as np
import scipy.signal

from edge_uatr.data import dataset
from edge_uatr.evaluation.scenes.simulate import SPECTRA, SPECTRUM_HZ
from edge_uatr.evaluation.scenes.sounds import excerpt
from edge_uatr.evaluation.scenes.water import RATE

SOURCES = {
    "sea": "SB03_13_windwaves",
    "cargo": "Cargo/1.wav",
    "passenger": "Passengership/4.wav",
    "tanker": "Tanker/2.wav",
    "tug": "Tug/200959.wav",
}


def spectrum(recording):
    hz, density = scipy.signal.welch(excerpt(recording), RATE, nperseg=8192)
    edges = np.r_[0, (SPECTRUM_HZ[1:] + SPECTRUM_HZ[:-1]) / 2, RATE / 2]
    levels = 10 * np.log10(np.diff(np.interp(edges, hz, np.cumsum(density))) / np.diff(edges) + 1e-20)
    return np.round(levels - np.median(levels), 1).tolist()


if __name__ == "__main__":
    recordings = dataset.read(Path(sys.argv[1]))
    spectra = {name: spectrum(next(r for r in recordings if part in r.name)) for name, part in SOURCES.items()}
    SPECTRA.write_text(json.dumps(spectra, separators=(",", ":")).replace("],", "],\n") + "\n")
