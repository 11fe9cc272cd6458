"""What the training loop and the exporter ask of a network."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import onnx
import torch
from torch import Tensor, nn

from edge_uatr.core import LogMel

Criterion = Callable[[Tensor], Tensor]
"""The batch's classification loss for logits `[batch, labels]`."""


class Net(nn.Module, ABC):
    """Log-Mel `[batch, 1, 128, frames]` to logits `[batch, labels]`."""

    head: nn.Linear

    @abstractmethod
    def embed(self, log_mels: Tensor) -> Tensor:
        """What the last layer sees: `[batch, features]`."""

    @abstractmethod
    def to_onnx(self, examples: Sequence[LogMel]) -> onnx.ModelProto:
        """The folded, quantized graph for one window, with the outputs `logits` and `embedding`."""

    @abstractmethod
    def macs(self, frames: int) -> int:
        """Multiply-accumulates for one window, in convolutions and linear layers."""

    def forward(self, log_mels: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(log_mels))
        return logits

    def losses(self, log_mels: Tensor, criterion: Criterion, progress: float) -> dict[str, Tensor]:
        """The weighted terms of the loss by name, at `progress` from 0 to 1 through the training."""
        return {"main": criterion(self(log_mels))}

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @torch.no_grad()
    def logits(self, log_mels: LogMel) -> Tensor:
        """Evaluate spectrograms `[batch, bands, frames]`."""
        logits: Tensor = self.eval()(torch.tensor(log_mels, device=self.head.weight.device)[:, None])
        return logits.cpu()
