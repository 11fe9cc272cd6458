"""The parts of the baselines that are made once: mel matrices, and the networks as their papers would code them."""

import sys

import librosa
import numpy as np
import torch
from common import DATA, ROOT
from torch.nn import functional as F

REFERENCE = DATA / "reference-models" / "shufflefac-16.onnx"


def mel_matrix(n_fft=4096):
    return librosa.filters.mel(sr=16_000, n_fft=n_fft, n_mels=128, htk=True, norm=None)


def stock_command(folder, *arguments):
    np.save(folder / "mel.npy", mel_matrix())
    return [sys.executable, ROOT / "benchmarks" / "stock.py", REFERENCE, folder / "mel.npy", *arguments]


def plain_shufflefac(net, x):
    """With grouped convolutions, a real shuffle, and the paper's order of layers."""
    for index, stage in enumerate(net.stages):
        x = x + torch.sigmoid(stage.aware.gate(x.mean(dim=3)))[..., None] * stage.aware.position[:, None]
        conv = stage.conv
        x = conv.expand(F.channel_shuffle(conv.depthwise(conv.squeeze(x)), 2)) if index else conv(x)
        x = F.avg_pool2d(stage.norm(F.relu(x)), (2, 2) if index < 2 else (2, 1))
    return net.head(x.mean(dim=(2, 3)))
