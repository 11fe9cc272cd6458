"""A real, tiny model file whose answers are known: a tone at 230 Hz is a tanker, and one at 730 Hz a cargo ship."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import onnx
import soundfile
from onnx import helper, numpy_helper

from edge_uatr.core.frontend import front_end
from edge_uatr.core.manifest import FrontEndSettings
from edge_uatr.model.wrap import wrap

RATE = 16_000
TONES_HZ = {"cargo": 730, "tanker": 230}
LABELS = (*TONES_HZ, "background")


def audio(*parts, rate=RATE, seed=0):
    """From pairs of a kind and its seconds. The kinds are the labels, and "zeros"."""
    rng, pieces = np.random.default_rng(seed), []
    for kind, seconds in parts:
        piece = rng.standard_normal(round(seconds * rate), np.float32)
        piece *= 0 if kind == "zeros" else 0.01
        if kind in TONES_HZ:
            piece += np.resize(_second_of_tone(TONES_HZ[kind], rate), len(piece))
        pieces.append(piece)
    return np.concatenate(pieces)


@functools.cache
def _second_of_tone(hz, rate):
    return np.float32(0.02 * np.sin(2 * np.pi * hz * np.arange(rate) / rate))


def wav(path, *parts, rate=RATE, seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio(*parts, rate=rate, seed=seed), rate, **options)
    return path


def plain_graph(settings, *, shape=None, before=(), after=(), constants=None):
    """`before` turns "input" into "x", `[1, 1, bands, frames]`; `after` turns "y" into "output"."""
    weights = np.zeros((settings.n_mels, len(LABELS)), np.float32)
    for column, hz in enumerate(TONES_HZ.values()):
        band = np.abs(front_end(settings).centres_hz - hz).argmin()
        weights[[band - 4, band, band + 4], column] = -0.5, 1, -0.5
    values = {"weights": weights, "bias": np.float32([-6, -6, 0]), **(constants or {})}
    nodes = [
        *(before or [helper.make_node("Identity", ["input"], ["x"])]),
        helper.make_node("ReduceMean", ["x"], ["mean"], axes=[1, 3], keepdims=0),
        helper.make_node("Gemm", ["mean", "weights", "bias"], ["y"]),
        *(after or [helper.make_node("Identity", ["y"], ["output"])]),
    ]
    graph = helper.make_graph(
        nodes,
        "tones",
        [helper.make_tensor_value_info("input", 1, shape or ["batch", 1, settings.n_mels, settings.frames])],
        [helper.make_tensor_value_info("output", 1, ["batch", len(LABELS)])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in values.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def tone_model(name="tones", *, labels=LABELS, window_s=3.0, **graph):
    """The bytes of the model file."""
    settings = FrontEndSettings(window_s=window_s, level_band_hz=(1000, 3000))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(plain_graph(settings, **graph), source := Path(folder, "plain.onnx"))
        return wrap(source, name, labels, labels[-1] if labels[-1] == "background" else None, settings)


def treacherous_model():
    """Passes every check, and then gives NaN for any cargo ship."""
    after = [
        helper.make_node("Sub", ["ceiling", "y"], ["room"]),
        helper.make_node("Sqrt", ["room"], ["root"]),
        helper.make_node("Sub", ["root", "root"], ["zero"]),
        helper.make_node("Add", ["y", "zero"], ["output"]),
    ]
    return tone_model("treacherous", after=after, constants={"ceiling": np.float32([3, 1000, 1000])})
