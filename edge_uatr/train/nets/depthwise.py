"""A depthwise convolution that trains quickly on a CPU.

torch has fast kernels for the forward pass at any size, but its backward pass for large or strided kernels is up to a
hundred times slower. So this module computes both gradients as forward passes.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Depthwise(nn.Conv2d):
    """A depthwise convolution with its own backward pass on a CPU."""

    def __init__(self, channels: int, kernel: int, stride: tuple[int, int]) -> None:
        super().__init__(channels, channels, kernel, stride, kernel // 2, groups=channels, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu):
            return super().forward(input)
        weight = self.weight.to(input.dtype)
        output: Tensor = _Convolution.apply(input, weight, self.stride)
        return output


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: tuple[int, int]) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return F.conv2d(x, weight, None, stride, weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (x, weight), (gradient,) = ctx.saved_tensors, gradients
        (batch, channels, height, width), kernel = x.shape, weight.shape[-1]

        spread = gradient
        if ctx.stride != (1, 1):
            spread = torch.zeros_like(x)
            spread[:, :, :: ctx.stride[0], :: ctx.stride[1]] = gradient
        x_gradient = F.conv2d(spread, weight.flip(2, 3), None, 1, kernel // 2, groups=channels)

        # The weight's gradient comes from convolving each channel of each example with its own output gradient.
        planes = x.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
        kernels = gradient.reshape(batch * channels, 1, *gradient.shape[2:])
        each = F.conv2d(planes, kernels, None, 1, kernel // 2, ctx.stride, batch * channels)
        return x_gradient, each[0, :, :kernel, :kernel].reshape(batch, *weight.shape).sum(dim=0), None
