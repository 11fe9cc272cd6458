"""Runs inside the emulator, for run.sh: the instructions that one window takes, beside the stock pipeline."""

import os
import sys

import numpy as np
from stock import Stock

from edge_uatr import Classifier


def count(name, function, *arguments):
    for _ in range(3):
        function(*arguments)
    print(name, end=": ", flush=True)
    os.getppid()
    function(*arguments)
    os.getgid()


def main(reference, mel):
    ours, stock = Classifier.load("shufflefac"), Stock(reference, np.load(mel))
    for rate in (16_000, 48_000):
        samples = 0.01 * np.random.default_rng(0).standard_normal(3 * rate, np.float32)
        count(f"a window from {rate} Hz", ours.classify, samples, rate)
        count("  stock", stock, samples, rate)
    count("the network alone", ours.model.predict, np.ones((128, ours.manifest.front_end.frames), np.float32))
    count("  stock", stock.session.run, None, {stock.input: np.ones((1, 1, 128, 22), np.float32)})


if __name__ == "__main__":
    main(*sys.argv[1:])
