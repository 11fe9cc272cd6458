"""The LHK-Net network. docs/training.md lists what its paper left open, and what we chose."""

import io
import itertools
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from edge_uatr.core import LogMel
from edge_uatr.train.nets.depthwise import Depthwise
from edge_uatr.train.nets.graph import OPSET, Graph
from edge_uatr.train.nets.net import Criterion, Net
from edge_uatr.train.nets.quantize import quantize_statically

STEM = 24
"""Each branch's first convolution has this many channels."""
BLOCKS = ((64, (2, 2)), (144, (1, 2)), (192, (1, 1)), (192, (1, 1)))
"""Each block of a branch has these channels, and strides over frequency and time. A 128 x 128 input ends as 32 x 8."""
WIDTH = BLOCKS[-1][0]
"""Each branch's output has this many channels."""
HEAD_BANDS = 8
"""The heads see the features pooled into this many bands of frequency."""
EMBEDDING = 32
"""The hidden layer before the main head has this many features."""

WARM_UP_ENDS, SPECIALISATION_ENDS = 5 / 200, 35 / 200
"""The first two phases of training end at these shares of the run, which are epochs 5 and 35 of 200."""
AUXILIARY_WEIGHT, DIVERSITY_WEIGHT = 1.0, 0.1
"""These weights scale the loss of the branches' own heads, and the loss that keeps the branches' features unlike."""


def _conv(inputs: int, outputs: int, kernel: int = 1, stride: tuple[int, int] = (1, 1)) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


def _bottleneck(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(WIDTH, WIDTH // 8, 1), nn.ReLU(), nn.Conv2d(WIDTH // 8, outputs, 1))


def _by_band(x: Tensor) -> Tensor:
    """Pool the features over all of time but into `HEAD_BANDS` bands, because the frequency of a line matters."""
    return F.avg_pool2d(x, (int(x.shape[2]) // HEAD_BANDS, int(x.shape[3]))).flatten(1)


class ResDSConv(nn.Module):
    """A depthwise separable convolution, with a shortcut around it."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: tuple[int, int]) -> None:
        super().__init__()
        self.depthwise = nn.Sequential(Depthwise(inputs, kernel, stride), nn.BatchNorm2d(inputs))
        self.pointwise = _conv(inputs, outputs)
        self.shortcut = _conv(inputs, outputs, stride=stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.pointwise(F.relu(self.depthwise(x))) + self.shortcut(x))


class Attended(NamedTuple):
    """A branch's features, and the attention maps that weighted them."""

    features: Tensor
    """The features have the shape `[batch, channels, bands, frames]`."""
    over_time: Tensor | None = None
    """The attention over time has the shape `[batch, 1, 1, frames]`, and is None without TFA."""
    over_frequency: Tensor | None = None
    """The attention over frequency has the shape `[batch, 1, bands, 1]`, and is None without TFA."""


class TimeFrequencyAttention(nn.Module):
    """The paper's time-frequency attention (TFA). It weights the channels, and then time and frequency apart."""

    def __init__(self) -> None:
        super().__init__()
        self.channels = _bottleneck(WIDTH)
        self.time = nn.Conv2d(WIDTH, 1, (1, 3), padding=(0, 1))
        self.frequency = nn.Conv2d(WIDTH, 1, (3, 1), padding=(1, 0))
        self.fuse = _conv(2 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Attended:
        bands, frames = map(int, x.shape[2:])
        x = x * torch.sigmoid(
            self.channels(F.adaptive_avg_pool2d(x, 1)) + self.channels(F.max_pool2d(x, (bands, frames)))
        )
        over_time = torch.sigmoid(self.time(F.avg_pool2d(x, (bands, 1))))
        over_frequency = torch.sigmoid(self.frequency(F.avg_pool2d(x, (1, frames))))
        return Attended(F.relu(self.fuse(torch.cat((x * over_time, x * over_frequency), 1))), over_time, over_frequency)


class Branch(nn.Module):
    """One of the parallel stacks of convolutions, all of one kernel size."""

    def __init__(self, kernel: int, classes: int, tfa: bool) -> None:
        super().__init__()
        self.kernel = kernel
        widths = [STEM, *(width for width, _ in BLOCKS)]
        blocks = [ResDSConv(widths[i], width, kernel, stride) for i, (width, stride) in enumerate(BLOCKS)]
        self.body = nn.Sequential(_conv(1, STEM, kernel, (2, 2)), nn.ReLU(), *blocks)
        self.attention = TimeFrequencyAttention() if tfa else None
        self.head = nn.Linear(WIDTH * HEAD_BANDS, classes)

    def forward(self, x: Tensor) -> Attended:
        x = self.body(x)
        return self.attention(x) if self.attention else Attended(x)


class Trace(NamedTuple):
    """The intermediate results of one forward pass, which `explain` draws."""

    branches: list[Attended]
    selection: Tensor | None
    """ASKF's weights `[batch, branches, channels]`, which sum to 1 over the branches."""
    embedding: Tensor


class LHKNet(Net):
    """Parallel branches with large, medium and small kernels, whose features are fused by the paper's ASKF.

    ASKF weights the branches against each other, channel by channel.
    """

    def __init__(
        self,
        classes: int,
        kernels: Sequence[int] = (7, 5, 3),
        tfa: bool = True,
        askf: bool = True,
        main_loss_only: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.branches = [Branch(kernel, classes, tfa) for kernel in kernels]
        self.pyramid = nn.ModuleList(self.branches)
        several = len(kernels) > 1
        self.select = _bottleneck(len(kernels) * WIDTH) if askf and several else None
        self.merge = _conv(len(kernels) * WIDTH, WIDTH) if several and not askf else nn.Identity()
        self.hidden = nn.Sequential(nn.Dropout(dropout), nn.Linear(WIDTH * HEAD_BANDS, EMBEDDING), nn.ReLU())
        self.head = nn.Linear(EMBEDDING, classes)
        self._main_loss_only = main_loss_only or not several

    def trace(self, log_mels: Tensor) -> Trace:
        x = F.avg_pool2d(log_mels, (1, 2))
        branches = [branch(x) for branch in self.branches]
        maps = [branch.features for branch in branches]
        if self.select is None:
            return Trace(branches, None, self.hidden(_by_band(self.merge(torch.cat(maps, 1)))))
        # The weights are per channel, so pooling first gives the same sum for a fraction of the work.
        pooled = torch.stack([_by_band(features) for features in maps], 1).view(-1, len(maps), WIDTH, HEAD_BANDS)
        summary = pooled.sum(dim=1).mean(dim=2)[:, :, None, None]
        selection = self.select(summary).reshape(-1, len(maps), WIDTH).softmax(dim=1)
        return Trace(branches, selection, self.hidden((selection[..., None] * pooled).sum(dim=1).flatten(1)))

    def embed(self, log_mels: Tensor) -> Tensor:
        return self.trace(log_mels).embedding

    def losses(self, log_mels: Tensor, criterion: Criterion, progress: float) -> dict[str, Tensor]:
        """Return the losses of the present phase of training.

        The first phase has the main loss alone. The second has all three losses, with ASKF frozen. The third has all
        three, and trains everything.
        """
        if self.select is not None:
            self.select.requires_grad_(self._main_loss_only or not WARM_UP_ENDS <= progress < SPECIALISATION_ENDS)
        trace = self.trace(log_mels)
        losses = {"main": criterion(self.head(trace.embedding))}
        if self._main_loss_only or progress < WARM_UP_ENDS:
            return losses
        pooled = [_by_band(attended.features) for attended in trace.branches]
        auxiliary = [criterion(branch.head(x)) for branch, x in zip(self.branches, pooled, strict=True)]
        descriptors = [x.float().view(-1, WIDTH, HEAD_BANDS).mean(dim=2) for x in pooled]
        likeness = [F.cosine_similarity(a, b).mean() for a, b in itertools.combinations(descriptors, 2)]
        return losses | {
            "auxiliary": AUXILIARY_WEIGHT * torch.stack(auxiliary).mean(),
            "diversity": DIVERSITY_WEIGHT * torch.stack(likeness).sum(),
        }

    def macs(self, frames: int) -> int:
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            self.eval()(torch.zeros(1, 1, 128, frames))
        return int(counter.get_total_flops()) // 2

    def to_onnx(self, examples: Sequence[LogMel]) -> onnx.ModelProto:
        return quantize_statically(self.to_float_onnx(examples[0]), examples)

    def to_float_onnx(self, example: LogMel) -> onnx.ModelProto:
        file = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # The tracer warns of every size that it takes as fixed.
            torch.onnx.export(
                _WithEmbedding(self).eval(),
                (torch.tensor(example)[None, None],),
                file,  # type: ignore[arg-type]
                input_names=[Graph.INPUT],
                output_names=["logits", "embedding"],
                opset_version=OPSET,
                dynamo=False,
            )
        return onnx.load_from_string(file.getvalue())


class _WithEmbedding(nn.Module):
    def __init__(self, net: Net) -> None:
        super().__init__()
        self.n = net

    def forward(self, log_mels: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.n.embed(log_mels)
        return self.n.head(embedding), embedding
