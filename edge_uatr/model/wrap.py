"""Turning anyone's plain ONNX classifier into a model file."""

import math
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import helper, numpy_helper
from onnx.external_data_helper import ExternalDataInfo, load_external_data_for_model, uses_external_data

from edge_uatr import __version__
from edge_uatr.common.errors import UatrError
from edge_uatr.core.manifest import PAPER_FRONT_ENDS, FrontEndSettings, Manifest, Provenance
from edge_uatr.model import modelfile
from edge_uatr.model.packaging import seal
from edge_uatr.model.runtime import Network

PASS_THROUGH_OPERATORS = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast"}
"""These operators pass their first input's values on as they are."""


def front_end_of(paper: str, changes: dict[str, Any]) -> FrontEndSettings:
    """Return a paper's front end with some settings changed.

    Unless the changes give `max_hz`, the bands reach half the sample rate.
    """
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
    repeat_channels: bool = False,
) -> bytes:
    """Make a model file from a graph that takes one log-Mel spectrogram and gives logits, a softmax or sigmoids."""
    content = modelfile.read_bytes(source)
    try:
        unchecked = Manifest(
            format_version=1,  # A wrapped model needs nothing newer, and so runs on older nodes too.
            name=name,
            labels=labels,
            background=background,
            front_end=front_end,
            # The network may never have met audio that leaves its upper bands empty, so such audio is refused.
            min_sample_rate=round(2 * front_end.max_hz),
            provenance=Provenance(f"edge-uatr {__version__}, wrapping {source.name}"),
        )
        # msgspec checks a struct's limits only when it converts to it.
        manifest = msgspec.convert(msgspec.to_builtins(unchecked), Manifest)
        model = _loaded(content, source.parent)
        _adapt_input(model.graph, front_end, frames_first, repeat_channels)
        _adapt_output(model, front_end, len(labels))
        outputs = np.array(modelfile.answers(Network(model.SerializeToString()), front_end))
        if (outputs >= 0).all() and np.allclose(outputs.sum(axis=1), 1, atol=1e-3):
            _append_logarithm(model.graph)
        return seal(model, manifest)
    except (UatrError, ValueError) as error:
        raise UatrError(f"cannot wrap {source}: {error}.") from error


def _loaded(content: bytes, folder: Path) -> onnx.ModelProto:
    """Load the graph, with any weights that PyTorch's exporter has put into a second file in `folder`."""
    try:
        model = onnx.load_from_string(content)
    except DecodeError:
        raise UatrError("it is not a whole, self-contained ONNX model") from None
    outside = [ExternalDataInfo(tensor) for tensor in model.graph.initializer if uses_external_data(tensor)]
    for name in {each.location for each in outside}:
        if not (folder / name).is_file():
            raise UatrError(f"its weights are in {name}, which must lie beside it")
        modelfile.read_bytes(folder / name)  # This refuses a file that is over the limit.
    try:
        load_external_data_for_model(model, str(folder))
    except onnx.checker.ValidationError as error:
        raise UatrError(f"its weights cannot be read ({error})") from error
    Network(model.SerializeToString())
    return model


def _adapt_input(graph: onnx.GraphProto, front_end: FrontEndSettings, frames_first: bool, repeats: bool) -> None:
    """Make the graph take `[1, 1, bands, frames]`, whatever the order and number of its own input's axes."""
    constants = {tensor.name for tensor in graph.initializer}
    (entry,) = (value for value in graph.input if value.name not in constants)
    declared = [dim.dim_value or None for dim in entry.type.tensor_type.shape.dim]
    bands, frames = front_end.n_mels, front_end.frames
    image = [frames, bands] if frames_first else [bands, frames]
    fits = [
        shape
        for shape in ([1, 1, *image], [1, *image, 1], [1, *image], image, [1, 3, *image], [1, *image, 3])
        if len(shape) == len(declared) and all(want in (None, got) for want, got in zip(declared, shape, strict=True))
    ]
    if not fits:
        raise UatrError(
            f"its input is [{', '.join(str(size or 'any') for size in declared)}], but this front end gives "
            f"{bands} bands by {frames} frames. Check --padding, --window-s, --hop, --n-mels and --frames-first"
        )
    shape, kind = fits[0], entry.type.tensor_type.elem_type
    has_three = math.prod(shape) > bands * frames
    if has_three and not repeats:
        raise UatrError(
            "it takes a picture of three channels. If it was trained on one spectrogram in all three, give "
            "--repeat-channels. A network that was trained on a colour map cannot be wrapped"
        )
    if shape == [1, 1, bands, frames] and not frames_first and kind == onnx.TensorProto.FLOAT:
        return
    one_channel = ([1, 1, *image] if shape[2:] == image else [1, *image, 1]) if has_three else shape
    for name, sizes in (("uatr_one_channel", one_channel), ("uatr_shape", shape)):
        graph.initializer.append(numpy_helper.from_array(np.array(sizes, np.int64), name))
    order = [0, 1, 3, 2] if frames_first else [0, 1, 2, 3]
    steps = [
        helper.make_node("Transpose", ["uatr_log_mel"], ["uatr_ordered"], perm=order),
        helper.make_node("Reshape", ["uatr_ordered", "uatr_one_channel"], ["uatr_reshaped"]),
        helper.make_node("Expand", ["uatr_reshaped", "uatr_shape"], ["uatr_expanded"]),
        helper.make_node("Cast", ["uatr_expanded"], [entry.name], to=kind),
    ]
    for index, step in enumerate(steps):
        graph.node.insert(index, step)
    entry.CopyFrom(helper.make_tensor_value_info("uatr_log_mel", onnx.TensorProto.FLOAT, [1, 1, bands, frames]))


def _adapt_output(model: onnx.ModelProto, front_end: FrontEndSettings, count: int) -> None:
    """Move the output that has a value for each label to the front, make it float32, and remove any final sigmoid."""
    graph, network = model.graph, Network(model.SerializeToString())
    silence = np.zeros((front_end.n_mels, front_end.frames), np.float32)
    outputs = sorted(graph.output, key=lambda output: network.run(silence, output.name).size != count)
    outputs = [onnx.ValueInfoProto.FromString(output.SerializeToString()) for output in outputs]
    del graph.output[:]
    graph.output.extend(outputs)

    makers = {name: node for node in graph.node for name in node.output}
    maker = makers.get(graph.output[0].name)
    while maker and maker.op_type in PASS_THROUGH_OPERATORS:
        maker = makers.get(maker.input[0])
    if maker and maker.op_type == "Sigmoid":
        maker.op_type = "Identity"
    if graph.output[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        graph.node.append(helper.make_node("Cast", [graph.output[0].name], ["uatr_float"], to=onnx.TensorProto.FLOAT))
        graph.output[0].name, graph.output[0].type.tensor_type.elem_type = "uatr_float", onnx.TensorProto.FLOAT


def _append_logarithm(graph: onnx.GraphProto) -> None:
    """Turn a graph that ends in a softmax into one that gives logits."""
    graph.initializer.append(numpy_helper.from_array(np.array(1e-12, np.float32), "uatr_floor"))
    graph.node.append(helper.make_node("Add", [graph.output[0].name, "uatr_floor"], ["uatr_floored"]))
    graph.node.append(helper.make_node("Log", ["uatr_floored"], ["uatr_logits"]))
    graph.output[0].name = "uatr_logits"
