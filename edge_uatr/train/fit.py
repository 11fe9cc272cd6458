"""The one training loop, for every network and recipe."""

import copy
import functools
import io
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor

from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import write_atomically
from edge_uatr.train.examples import Batch, Examples, Windows
from edge_uatr.train.nets.net import Net
from edge_uatr.train.optimiser import Optimiser
from edge_uatr.train.recipes import Recipe
from edge_uatr.train.regularise import regularised

WARM_UP = 0.02
"""On a cosine schedule, the learning rate climbs from zero during this share of the training."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit:
    """The training of one network.

    The run writes a `.checkpoint` and a `.jsonl` log of epochs, both named by `stem`.
    """

    recipe: Recipe
    examples: Examples
    validation: Windows
    has_background: bool
    seed: int
    stem: Path
    identity: str
    """A checkpoint is resumed only by a run with the same identity."""

    def run(self, net: Net, report: Callable[[float, dict[str, float]], None]) -> None:
        """Train `net` in place. `report` gets the share done and the last epoch's figures."""
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        net.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimiser = Optimiser(net, self.recipe)
        history: list[dict[str, float]] = []
        best = None
        checkpoint = self.stem.with_suffix(".checkpoint")
        if checkpoint.exists() and (saved := torch.load(checkpoint, device))["identity"] == self.identity:
            net.load_state_dict(saved["net"])
            optimiser.load(saved["optimiser"])
            history, best = saved["history"], saved["best"]
            log.info("Resuming %s after epoch %d.", self.stem.name, len(history))
        elif checkpoint.exists():
            log.warning("%s is from other data or options, so this run starts afresh.", checkpoint)

        started, remaining = time.monotonic(), range(len(history), self.recipe.epochs)
        for epoch, batches in zip(
            remaining, self.examples.epochs(self.recipe.batch, self.seed, remaining), strict=True
        ):
            last = history[-1] if history else {}
            figures = {"epoch": epoch + 1} | self._epoch(net, optimiser, epoch, batches, last, report)
            figures |= self._validate(net) | {"seconds": round(time.monotonic() - started, 2)}
            started = time.monotonic()
            if self.recipe.keep_best_epoch and len(self.validation):
                record = max((row["validation_accuracy"] for row in history), default=-1)
                best = copy.deepcopy(net.state_dict()) if figures["validation_accuracy"] > record else best
            history.append(figures)
            state = {"net": net.state_dict(), "optimiser": optimiser.state(), "history": history, "best": best}
            torch.save(state | {"identity": self.identity}, buffer := io.BytesIO())
            write_atomically(checkpoint, buffer.getvalue())
            write_atomically(self.stem.with_suffix(".jsonl"), msgspec.json.Encoder().encode_lines(history))
        report(1.0, history[-1])
        if best:
            net.load_state_dict(best)
        net.cpu().eval()

    def _epoch(
        self,
        net: Net,
        optimiser: Optimiser,
        epoch: int,
        batches: Iterable[Batch],
        last: dict[str, float],
        report: Callable[[float, dict[str, float]], None],
    ) -> dict[str, float]:
        torch.manual_seed(self.seed * 100_003 + epoch)
        rng = np.random.default_rng([self.seed, epoch, 3])
        device = net.head.weight.device
        half = self.recipe.mixed_precision and _has_bfloat16(device)
        totals: Counter[str] = Counter()
        seen = 0
        net.train()
        for batch in batches:
            batch = regularised(batch, self.recipe, rng)
            seen += len(batch.targets)
            progress = (epoch + (seen - len(batch.targets) / 2) / len(self.examples)) / self.recipe.epochs
            log_mels = torch.from_numpy(batch.log_mels).to(device)[..., None].permute(0, 3, 1, 2)
            with torch.autocast(device.type, torch.bfloat16, enabled=half):
                losses = net.losses(log_mels, functools.partial(self._loss, batch), progress)
            torch.stack(list(losses.values())).sum().backward()  # type: ignore[no-untyped-call]
            optimiser.step(self._learning_rate(progress))
            totals.update({f"{name}_loss": loss.item() * len(batch.targets) for name, loss in losses.items()})
            report(progress, last)
        if not math.isfinite(totals.total()):
            raise UatrError(f"the training diverged in epoch {epoch + 1}. Try another --seed.")
        return {name: round(total / seen, 4) for name, total in totals.items()}

    def _learning_rate(self, progress: float) -> float:
        if not self.recipe.cosine:
            return self.recipe.learning_rate
        return self.recipe.learning_rate * min(progress / WARM_UP, (1 + math.cos(math.pi * progress)) / 2)

    def _loss(self, batch: Batch, logits: Tensor) -> Tensor:
        """Return the cross-entropy, as "is there a ship?" plus a weighted "which type?" for each example."""
        targets, weights = (torch.from_numpy(array).to(logits.device) for array in batch[1:])
        log_p = logits.float().log_softmax(dim=1)
        types = log_p.shape[1] - 1 if self.has_background else log_p.shape[1]
        log_ship = log_p[:, :types].logsumexp(dim=1, keepdim=True)
        whether = (targets[:, :types] * log_ship).sum(dim=1) + (targets[:, types:] * log_p[:, types:]).sum(dim=1)
        which = (targets[:, :types] * (log_p[:, :types] - log_ship)).sum(dim=1)
        return -(whether + weights * which).mean()

    def _validate(self, net: Net) -> dict[str, float]:
        if not (count := len(self.validation)):
            return {}
        loss = right = 0.0
        for batch in self.validation.batches(self.recipe.batch):
            logits = net.logits(batch.log_mels)
            loss += self._loss(batch, logits).item() * len(logits)
            right += np.count_nonzero(batch.targets[np.arange(len(logits)), logits.argmax(dim=1).numpy()])
        return {"validation_loss": round(loss / count, 4), "validation_accuracy": round(float(right) / count, 4)}


def _has_bfloat16(device: torch.device) -> bool:
    """Whether the device does bfloat16 in hardware. Emulated bfloat16 is far slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
