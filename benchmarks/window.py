"""One window through `Classifier`, beside the stock pipeline and beside librosa with eager torch."""

import common  # isort: skip

import time

import librosa
import numpy as np
import torch
from baselines import REFERENCE, mel_matrix, plain_shufflefac
from stock import Stock

from edge_uatr import Classifier
from edge_uatr.model import modelfile
from edge_uatr.model.runtime import Network
from edge_uatr.train.nets import weights


def compare(title, runners, ours):
    times = common.race(runners, rounds=30, calls=20, clock=time.process_time)
    others = (f"{name} {1e6 * s:.0f} us ({s / times[ours]:.2f}x)" for name, s in times.items() if name != ours)
    print(f"{title}: {ours} {1e6 * times[ours]:.0f} us; {'; '.join(others)}")


def with_librosa(net, samples, rate):
    samples = librosa.resample(samples, orig_sr=rate, target_sr=16_000)
    options = {"n_fft": 4096, "hop_length": 2048, "window": "hamming", "power": 1, "htk": True, "norm": None}
    log_mel = librosa.amplitude_to_db(librosa.feature.melspectrogram(y=samples, sr=16_000, **options), top_db=None)
    with torch.inference_mode():
        return plain_shufflefac(net, torch.from_numpy(log_mel)[None, None]).softmax(dim=1)


def main():
    small, large = Classifier.load("shufflefac"), Classifier.load("lhknet")
    small_net, large_net = (weights.load(c.model, modelfile.locate(c.manifest.name)) for c in (small, large))
    log_mel = np.random.default_rng(0).standard_normal((128, large.manifest.front_end.frames), np.float32)
    float_graph = large_net.to_float_onnx(log_mel).SerializeToString()
    papers_graph = large_net.to_float_onnx(np.zeros((128, 128), np.float32)).SerializeToString()
    small_stock = Stock(REFERENCE, mel_matrix())
    large_stock = Stock(papers_graph, mel_matrix(1024), 752, centred=True)

    def at(rate):
        six = 0.01 * np.random.default_rng(0).standard_normal(6 * rate, np.float32)
        three = six[: 3 * rate]
        runners = {
            "ours": lambda: small.classify(three, rate),
            "stock": lambda: small_stock(three, rate),
            "librosa and torch": lambda: with_librosa(small_net, three, rate),
        }
        compare(f"ShuffleFAC from {rate} Hz", runners, "ours")
        runners = {"ours": lambda: large.classify(six, rate), "stock": lambda: large_stock(six, rate)}
        compare(f"LHK-Net from {rate} Hz", runners, "ours")

    at(16_000)
    at(48_000)
    in_float = Network(float_graph)
    runners = {"int8": lambda: large.model.network.logits(log_mel), "float32": lambda: in_float.logits(log_mel)}
    compare("LHK-Net's network alone", runners, "int8")


if __name__ == "__main__":
    main()
