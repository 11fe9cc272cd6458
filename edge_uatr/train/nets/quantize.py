"""Static int8 quantization, for a network that is large enough to gain by it."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edge_uatr.core import LogMel
from edge_uatr.model.runtime import quantization_tools
from edge_uatr.train.nets.graph import Graph


class _CalibrationReader:
    def __init__(self, examples: Sequence[LogMel]) -> None:
        self._feeds = ({Graph.INPUT: example[None, None]} for example in examples)

    def get_next(self) -> dict[str, LogMel] | None:
        return next(self._feeds, None)


def quantize_statically(model: onnx.ModelProto, examples: Sequence[LogMel]) -> onnx.ModelProto:
    """Return the graph with int8 weights, and with uint8 activations whose ranges come from the examples."""
    tools = quantization_tools()
    logging.disable(logging.WARNING)  # The tools give advice through the root logger.
    try:
        with tempfile.TemporaryDirectory() as folder:
            plain, prepared, path = (Path(folder, f"{name}.onnx") for name in ("plain", "prepared", "int8"))
            onnx.save(model, plain)
            tools.quant_pre_process(plain, prepared, skip_symbolic_shape=True)
            tools.quantize_static(
                _pooling_by_convolution(onnx.load(prepared)),
                path,
                _CalibrationReader(examples),
                quant_format=tools.QuantFormat.QOperator,
                activation_type=tools.QuantType.QUInt8,
                weight_type=tools.QuantType.QInt8,
                per_channel=True,
                # With all eight bits, x86 processors without VNNI saturate and give other answers.
                reduce_range=True,
                nodes_to_exclude=_left_in_float(model.graph),
            )
            return onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)


def _left_in_float(graph: onnx.GraphProto) -> list[str]:
    """Name the nodes that stay in float32, which are all but those of LHK-Net's branches and its large hidden layer.

    The nodes that stay are cheap, and they decide the answer.
    """
    return [node.name for node in graph.node if "pyramid" not in node.name and "hidden" not in node.name]


def _pooling_by_convolution(model: onnx.ModelProto) -> onnx.ModelProto:
    """Replace average pooling by depthwise convolution, which ONNX Runtime does many times faster in int8."""
    graph = model.graph
    shapes = {value.name: value.type.tensor_type.shape.dim for value in (*graph.input, *graph.value_info)}
    for node in graph.node:
        if node.op_type == "AveragePool" and (channels := shapes[node.input[0]][1].dim_value) > 1:
            sizes = {attribute.name: list(attribute.ints) for attribute in node.attribute}
            weight = np.full([channels, 1, *sizes["kernel_shape"]], 1 / np.prod(sizes["kernel_shape"]), np.float32)
            graph.initializer.append(numpy_helper.from_array(weight, name := f"mean{len(graph.initializer)}"))
            inputs = [node.input[0], name]
            node.CopyFrom(
                helper.make_node(
                    "Conv", inputs, node.output, f"pyramid/{name}", strides=sizes["strides"], group=channels
                )
            )
    return model
