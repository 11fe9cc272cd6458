"""AdamW, with Muon for the weight matrices where the recipe asks for it."""

import math
from typing import Any

import torch
from torch import Tensor

from edge_uatr.train.nets.net import Net
from edge_uatr.train.recipes import Recipe


class Optimiser:
    """Steps all of a network's parameters, each with the optimiser that the recipe gives it."""

    def __init__(self, net: Net, recipe: Recipe) -> None:
        self._net = net
        weights = [p for p in net.parameters() if p.ndim > 1]
        matrices = [
            p
            for p in weights
            if recipe.optimiser == "muon"
            and p is not net.head.weight
            and min(p.shape[:2]) >= 8
            and p[0, 0].numel() == 1
        ]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in weights if not any(p is matrix for matrix in matrices)]},
            {"params": [p for p in net.parameters() if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
        ]
        if matrices:
            self._parts.append(Muon(matrices, {"weight_decay": recipe.weight_decay}))

    def step(self, learning_rate: float) -> None:
        """Apply the gradients, and clear them."""
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = learning_rate
            part.step()
        self._net.zero_grad()

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def load(self, state: list[dict[str, Any]]) -> None:
        for part, saved in zip(self._parts, state, strict=True):
            part.load_state_dict(saved)


class Muon(torch.optim.Optimizer):
    """The Muon optimiser, for matrices and 1x1 convolutions, with steps as large as AdamW's.

    This class is `torch.optim.Muon` in float32. Torch's own always multiplies in bfloat16, which many processors only
    emulate. On those processors, its steps take longer than all the rest of LHK-Net's training.
    """

    MOMENTUM = 0.95

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            gradient = weight.grad.flatten(1)
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(gradient))
            momentum.lerp_(gradient, 1 - self.MOMENTUM)
            direction = _orthogonalised(gradient.lerp(momentum, self.MOMENTUM))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(direction.reshape(weight.shape), alpha=group["lr"] * 0.2 * math.sqrt(max(gradient.shape)))


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Bring every singular value near to 1, by five Newton-Schulz steps with the coefficients of Muon's authors."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
