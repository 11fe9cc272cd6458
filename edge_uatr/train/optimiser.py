"""AdamW, with Muon for the weight matrices where the recipe asks for it."""

from typing import Any

import torch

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
        # Muon takes only two-dimensional tensors, so it works on views of the 1x1 convolutions.
        self._views = [(p, p.detach().view(p.shape[:2])) for p in matrices]
        if matrices:
            views = [view for _, view in self._views]
            self._parts.append(
                torch.optim.Muon(views, weight_decay=recipe.weight_decay, adjust_lr_fn="match_rms_adamw")
            )

    def step(self, learning_rate: float) -> None:
        """Apply the gradients, and clear them."""
        for parameter, view in self._views:
            view.grad = None if parameter.grad is None else parameter.grad.view_as(view)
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
