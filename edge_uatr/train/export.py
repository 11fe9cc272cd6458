"""Exports a trained network as a quantized ONNX graph, and checks that the graph still gives the network's answers."""

import logging

import numpy as np
import onnx
import torch

from edge_uatr.common.errors import UatrError
from edge_uatr.model.runtime import Network
from edge_uatr.train.examples import Batch, Windows
from edge_uatr.train.nets.net import Net

CHECKED_WINDOWS = 1500
"""The check stops after about this many windows."""
CLEAR_MARGIN = 0.25
"""An answer is clear when its probability leads the next by this much."""
MOST_CHANGED = 0.01
"""The graph is refused if quantizing changed more than this share of the clear answers."""

log = logging.getLogger(__name__)


def export(net: Net, examples: Batch, windows: Windows) -> onnx.ModelProto:
    """Quantize the network on training `examples`.

    Refuse the result if it changes too many answers for real `windows`.
    """
    graph = net.to_onnx(list(examples.log_mels))
    network = Network(graph.SerializeToString())
    checked = clear = changed = 0
    for batch in windows.batches(32):
        top = torch.topk(net.logits(batch.log_mels).softmax(dim=1), 2)
        is_clear = (top.values[:, 0] - top.values[:, 1] >= CLEAR_MARGIN).numpy()
        answers = np.argmax([network.logits(log_mel) for log_mel in batch.log_mels], axis=1)
        clear += int(is_clear.sum())
        changed += int((is_clear & (answers != top.indices[:, 0].numpy())).sum())
        if (checked := checked + len(answers)) >= CHECKED_WINDOWS:
            break
    if changed > MOST_CHANGED * clear:
        raise UatrError(
            f"quantizing changed {changed} of the network's {clear} clear answers, which is over "
            f"{MOST_CHANGED:.0%}, so no model was written. Train for more --epochs, or with another --seed."
        )
    log.info("Quantizing changed %d of %d clear answers.", changed, clear)
    return graph
