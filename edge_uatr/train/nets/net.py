"""The interface that the training loop and the exporter need from a network."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import onnx
import torch
from torch import Tensor, nn

from edge_uatr.core import LogMel

Criterion = Callable[[Tensor], Tensor]
"""A function that gives the batch's classification loss for logits `[batch, labels]`."""


class Net(nn.Module, ABC):
    """A network that turns log-Mel spectrograms `[batch, 1, 128, frames]` into logits `[batch, labels]`."""

    head: nn.Linear

    @abstractmethod
    def embed(self, log_mels: Tensor) -> Tensor:
        """Return the features `[batch, features]` that the last layer takes."""

    @abstractmethod
    def to_onnx(self, examples: Sequence[LogMel]) -> onnx.ModelProto:
        """Return the folded, quantized graph for one window, with the outputs `logits` and `embedding`."""

    @abstractmethod
    def macs(self, frames: int) -> int:
        """Count the multiply-accumulates for one window, in convolutions and linear layers."""

    def forward(self, log_mels: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(log_mels))
        return logits

    def losses(self, log_mels: Tensor, criterion: Criterion, progress: float) -> dict[str, Tensor]:
        """Return the weighted terms of the loss by name. `progress` runs from 0 to 1 over the training."""
        return {"main": criterion(self(log_mels))}

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @torch.no_grad()
    def logits(self, log_mels: LogMel) -> Tensor:
        """Return the logits for spectrograms `[batch, bands, frames]`, in evaluation mode and without gradients."""
        logits: Tensor = self.eval()(torch.tensor(log_mels, device=self.head.weight.device)[:, None])
        return logits.cpu()
