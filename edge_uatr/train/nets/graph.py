"""Builds a small ONNX graph node by node."""

from collections.abc import Sequence
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

OPSET = 17
IR_VERSION = 8


class Graph:
    """An ONNX graph under construction.

    Nodes that depend only on constants cost nothing: ONNX Runtime folds them when it loads the file.
    """

    INPUT = "log_mel"

    def __init__(self, shape: Sequence[int]) -> None:
        self._input = helper.make_tensor_value_info(self.INPUT, TensorProto.FLOAT, [1, 1, *shape])
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def node(self, operator: str, *inputs: str | Tensor, output: str = "", **attributes: Any) -> str:
        """Add a node, whose inputs are earlier outputs or constants; return its output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def reshape(self, value: str, *shape: int) -> str:
        return self.node("Reshape", value, torch.tensor(shape))

    def tiled(self, vector: Tensor, times: int) -> str:
        """Add a row `[1, times * len(vector)]` that repeats the vector `times` times, and return the row's name."""
        return self.node("Tile", vector[None], torch.tensor([1, times]))

    def int8(self, weight: Tensor) -> str:
        """Store a weight in int8, with a scale for each output channel. Return the name of its float32 value."""
        scale = weight.abs().amax(dim=tuple(range(1, weight.ndim)), keepdim=True).clamp(min=1e-12) / 127
        # Cast and Mul are folded at load. ONNX Runtime would leave a DequantizeLinear in the graph, and run it for
        # every window.
        steps = self.node("Cast", torch.round(weight / scale).to(torch.int8), to=TensorProto.FLOAT)
        return self.node("Mul", steps, scale)

    def model(self, outputs: dict[str, int]) -> onnx.ModelProto:
        """Return the finished model, given the name and the width of each output."""
        rows = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size]) for name, size in outputs.items()]
        graph = helper.make_graph(self._nodes, "edge-uatr", [self._input], rows, self._constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)

    def _constant(self, value: Tensor) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(value.detach().contiguous().numpy(), name))
        return name
