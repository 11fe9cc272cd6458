"""Turning anyone's plain ONNX classifier into a model file."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
from onnx import helper, numpy_helper

from edge_uatr import __version__
from edge_uatr.common.errors import UatrError
from edge_uatr.core.manifest import PAPER_FRONT_ENDS, FrontEndSettings, Manifest, Provenance
from edge_uatr.model import modelfile
from edge_uatr.model.packaging import seal
from edge_uatr.model.runtime import Network


def front_end_of(paper: str, changes: dict[str, Any]) -> FrontEndSettings:
    """A paper's front end with some settings changed. Unless they say otherwise, its bands fill the sample rate."""
    settings = msgspec.to_builtins(PAPER_FRONT_ENDS[paper]) | changes
    settings["max_hz"] = changes.get("max_hz", settings["sample_rate"] / 2)
    try:
        return msgspec.convert(settings, FrontEndSettings)
    except msgspec.ValidationError as error:
        raise UatrError(f"this front end cannot work: {error}.") from error


def wrap(
    source: Path,
    name: str,
    labels: tuple[str, ...],
    background: str | None,
    front_end: FrontEndSettings,
    *,
    frames_first: bool = False,
) -> bytes:
    """The model file for a graph that takes one log-Mel spectrogram and gives logits or probabilities."""
    content = modelfile.read_bytes(source)
    try:
        unchecked = Manifest(
            format_version=1,  # It needs nothing newer, and so runs on older nodes too.
            name=name,
            labels=labels,
            background=background,
            front_end=front_end,
            # Nobody promised that this network can hear with part of its band empty.
            min_sample_rate=round(2 * front_end.max_hz),
            provenance=Provenance(f"edge-uatr {__version__}, wrapping {source.name}"),
        )
        # msgspec checks a struct's limits only when it converts to it.
        manifest = msgspec.convert(msgspec.to_builtins(unchecked), Manifest)
        Network(content)
        model = onnx.load_from_string(content)
        _adapt_input(model.graph, front_end, frames_first)
        outputs = np.array(modelfile.answers(Network(model.SerializeToString()), front_end))
        if (outputs >= 0).all() and np.allclose(outputs.sum(axis=1), 1, atol=1e-3):
            _append_logarithm(model.graph)
        return seal(model, manifest)
    except (UatrError, ValueError) as error:
        raise UatrError(f"cannot wrap {source}: {error}.") from error


def _adapt_input(graph: onnx.GraphProto, front_end: FrontEndSettings, frames_first: bool) -> None:
    """Make the graph take `[1, 1, bands, frames]`, wherever its own input keeps the axes of length 1."""
    constants = {tensor.name for tensor in graph.initializer}
    (entry,) = (value for value in graph.input if value.name not in constants)
    declared = [dim.dim_value or None for dim in entry.type.tensor_type.shape.dim]
    bands, frames = front_end.n_mels, front_end.frames
    image = [frames, bands] if frames_first else [bands, frames]
    fits = [
        shape
        for shape in ([1, 1, *image], [1, *image, 1], [1, *image], image)
        if len(shape) == len(declared) and all(want in (None, got) for want, got in zip(declared, shape, strict=True))
    ]
    if not fits:
        raise UatrError(
            f"its input is [{', '.join(str(size or 'any') for size in declared)}], but this front end gives "
            f"{bands} bands by {frames} frames. Check --padding, --window-s, --hop, --n-mels and --frames-first"
        )
    if fits[0] == [1, 1, bands, frames] and not frames_first:
        return
    order = [0, 1, 3, 2] if frames_first else [0, 1, 2, 3]
    graph.initializer.append(numpy_helper.from_array(np.array(fits[0], np.int64), "uatr_shape"))
    graph.node.insert(0, helper.make_node("Transpose", ["uatr_log_mel"], ["uatr_ordered"], perm=order))
    graph.node.insert(1, helper.make_node("Reshape", ["uatr_ordered", "uatr_shape"], [entry.name]))
    entry.CopyFrom(helper.make_tensor_value_info("uatr_log_mel", onnx.TensorProto.FLOAT, [1, 1, bands, frames]))


def _append_logarithm(graph: onnx.GraphProto) -> None:
    """Turn a graph that ends in a softmax into one that gives logits."""
    graph.initializer.append(numpy_helper.from_array(np.array(1e-12, np.float32), "uatr_floor"))
    graph.node.append(helper.make_node("Add", [graph.output[0].name, "uatr_floor"], ["uatr_floored"]))
    graph.node.append(helper.make_node("Log", ["uatr_floored"], ["uatr_logits"]))
    graph.output[0].name = "uatr_logits"
