"""The ShuffleFAC network, as in Table I of its paper.

The dropout in each stage comes from the ShuffleFAC authors' public code, and not from their paper. So do the Hamming
window and the HTK mel scale of its front end, which `core/manifest.py` defines.
"""

from collections.abc import Sequence

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edge_uatr.core import LogMel
from edge_uatr.train.nets.graph import Graph
from edge_uatr.train.nets.net import Net

WIDTHS = (1, 2, 4, 8, 8, 8, 8)
"""Each stage has this many times `gamma` channels."""
POOLS = ((2, 2), (2, 2), (2, 1), (2, 1), (2, 1), (2, 1), (2, 1))
"""Each stage pools by these factors over frequency and time."""


class FrequencyAware(nn.Module):
    """The frequency-aware (FA) block, which adds a learned vector over frequency, through one gate per channel."""

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.position = nn.Parameter(torch.zeros(bands))
        self.gate = nn.Linear(bands, 1)

    def forward(self, x: Tensor) -> Tensor:
        # On the channels-last view every tensor here, and its gradient, keeps that layout.
        x = x.permute(0, 2, 3, 1)
        gate = torch.sigmoid(self.gate.weight @ x.mean(dim=2) + self.gate.bias)
        return (x + (gate * self.position[:, None])[:, :, None]).permute(0, 3, 1, 2)


class Separable(nn.Module):
    """A separable convolution: 1x1 in two groups, 3x3 depthwise, a channel shuffle, and 1x1 in two groups again."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        middle = outputs // 2
        self.squeeze = nn.Conv2d(inputs, middle, 1, groups=2)
        self.depthwise = nn.Conv2d(middle, middle, 3, padding=1, groups=middle)
        self.expand = nn.Conv2d(middle, outputs, 1, groups=2)
        self.shuffle: Tensor
        self.register_buffer("shuffle", torch.arange(middle).view(2, -1).T.flatten(), persistent=False)

    def shuffled(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the first two layers' weights and biases in shuffled order, so that no activations have to move."""
        squeeze, depthwise, order = self.squeeze, self.depthwise, self.shuffle
        assert squeeze.bias is not None and depthwise.bias is not None
        return _dense(squeeze)[order], squeeze.bias[order], depthwise.weight[order], depthwise.bias[order]

    def forward(self, x: Tensor) -> Tensor:
        squeeze, squeeze_bias, depthwise, depthwise_bias = self.shuffled()
        x = _pointwise(x, squeeze, squeeze_bias)
        x = F.conv2d(x, depthwise, depthwise_bias, padding=1, groups=len(depthwise))
        return _pointwise(x, _dense(self.expand), self.expand.bias)


def _dense(grouped: nn.Conv2d) -> Tensor:
    """Return a grouped 1x1 convolution as one matrix `[outputs, inputs]`, which is faster at these sizes."""
    matrix: Tensor = torch.block_diag(*grouped.weight.flatten(1).chunk(2))  # type: ignore[no-untyped-call]
    return matrix


def _pointwise(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(x.permute(0, 2, 3, 1), weight, bias).permute(0, 3, 1, 2)


class Stage(nn.Module):
    """One stage of the network: an FA block, a convolution, ReLU, batch norm and pooling.

    The paper normalises and then pools, and its authors' public code puts dropout in between. Without dropout, this
    stage pools first, which leaves a half or a quarter of the values to normalise. For given weights and statistics the
    two orders give the same output; in training, the statistics are those of the pooled map.
    """

    def __init__(self, inputs: int, outputs: int, bands: int, pool: tuple[int, int], dropout: float) -> None:
        super().__init__()
        self.aware = FrequencyAware(bands)
        self.conv = nn.Conv2d(1, outputs, 3, padding=1) if inputs == 1 else Separable(inputs, outputs)
        self.norm = nn.BatchNorm2d(outputs, eps=1e-3)
        self.pool = pool
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(self.conv(self.aware(x)))
        if self.dropout and self.training:
            return F.avg_pool2d(F.dropout(self.norm(x), self.dropout), self.pool)
        normalised: Tensor = self.norm(F.avg_pool2d(x, self.pool))
        return normalised


class ShuffleFAC(Net):
    """Seven stages, each of which halves the bands, and a linear head. The first stage has `gamma` channels."""

    def __init__(self, classes: int, gamma: int = 16, dropout: float = 0.0) -> None:
        super().__init__()
        widths = [1, *(gamma * width for width in WIDTHS)]
        self.stages = [Stage(widths[i], widths[i + 1], 128 >> i, pool, dropout) for i, pool in enumerate(POOLS)]
        self.body = nn.Sequential(*self.stages)
        self.head = nn.Linear(widths[-1], classes)

    def embed(self, log_mels: Tensor) -> Tensor:
        features: Tensor = self.body(log_mels)
        return features.mean(dim=(2, 3))

    def macs(self, frames: int) -> int:
        total, bands, channels = self.head.weight.numel(), 128, 1
        for stage in self.stages:
            weights = sum(conv.weight.numel() for conv in stage.conv.modules() if isinstance(conv, nn.Conv2d))
            total += bands * (frames * weights + channels)
            bands, frames, channels = bands // stage.pool[0], frames // stage.pool[1], stage.norm.num_features
        return total

    @torch.no_grad()
    def to_onnx(self, examples: Sequence[LogMel]) -> onnx.ModelProto:
        """Build a graph whose int8 weights are expanded at load, because at this size float32 arithmetic is faster.

        The graph has no batch norm. The magnitude of each norm's scale moves back through the ReLU into the convolution
        before the norm, and each norm's shift moves on into the layers after it.

        Feature maps are laid out as `[channels, frames, bands]`. On ARM, convolution and pooling work a row at a time,
        and a row of five frames would not fill the processor's vectors.
        """
        graph = Graph(examples[0].shape)
        (bands, frames), shift = examples[0].shape, torch.zeros(1)
        x = graph.node("Transpose", graph.INPUT, perm=[0, 1, 3, 2])
        for stage in self.stages:
            scale, next_shift = _affine(stage.norm)
            x = _aware_nodes(graph, x, stage.aware, shift, frames)
            x = graph.node("Relu", _convolution_nodes(graph, x, stage.conv, shift, scale.abs(), (frames, bands)))
            x = graph.node("AveragePool", x, kernel_shape=stage.pool[::-1], strides=stage.pool[::-1])
            if (scale < 0).any():
                x = graph.node("Mul", x, scale.sign()[:, None, None])
            bands, frames, shift = bands // stage.pool[0], frames // stage.pool[1], next_shift
        x = graph.node("Flatten", graph.node("GlobalAveragePool", x), output="embedding")
        bias = self.head.bias + self.head.weight @ shift
        graph.node("Gemm", x, graph.int8(self.head.weight), bias, transB=1, output="logits")
        return graph.model({"logits": len(bias), "embedding": len(shift)})


def _affine(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """Return the scale and the shift that a batch norm applies in evaluation."""
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight / torch.sqrt(norm.running_var + norm.eps)
    return scale, norm.bias - scale * norm.running_mean


def _aware_nodes(graph: Graph, x: str, aware: FrequencyAware, shift: Tensor, frames: int) -> str:
    """Add the FA block as two Gemms on `[channels, frames * bands]`.

    The input `x` lacks the previous batch norm's `shift`, which the gate's bias makes up for.
    """
    x = graph.reshape(x, len(shift), -1)
    weight = graph.tiled(aware.gate.weight[0] / frames, frames)
    bias = aware.gate.bias + shift * aware.gate.weight.sum()
    gate = graph.node("Sigmoid", graph.node("Gemm", weight, x, bias, transB=1))
    return graph.node("Gemm", gate, graph.tiled(aware.position, frames), x, transA=1)


def _convolution_nodes(
    graph: Graph, x: str, conv: nn.Conv2d | Separable, shift: Tensor, scale: Tensor, size: tuple[int, int]
) -> str:
    """Add a stage's convolutions, which turn `x` of shape `[channels, frames * bands]` into feature maps.

    The previous batch norm's `shift` is folded into the first bias, and this stage's `scale` into the last convolution.
    """
    if isinstance(conv, Separable):
        squeeze, squeeze_bias, depthwise, depthwise_bias = conv.shuffled()
        x = graph.node("Gemm", graph.int8(squeeze), x, (squeeze_bias + squeeze @ shift)[:, None])
        x = graph.reshape(x, 1, -1, *size)
        x = graph.node("Conv", x, graph.int8(depthwise.mT), depthwise_bias, group=len(depthwise), pads=[1] * 4)
        last, groups, pad = conv.expand, 2, 0
    else:
        x = graph.reshape(x, 1, 1, *size)
        last, groups, pad = conv, 1, 1
    assert last.bias is not None
    weight = graph.int8(last.weight.mT * scale[:, None, None, None])
    return graph.node("Conv", x, weight, last.bias * scale, group=groups, pads=[pad] * 4)
