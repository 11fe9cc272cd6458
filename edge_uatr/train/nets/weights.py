"""Saves and loads the torch weights that lie beside a model file, which fine-tuning and `explain` need."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch

from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import write_atomically
from edge_uatr.model.modelfile import Model
from edge_uatr.train.nets.lhknet import LHKNet
from edge_uatr.train.nets.net import Net
from edge_uatr.train.nets.shufflefac import ShuffleFAC

FORMAT_VERSION = "1"


def build(architecture: str, classes: int, options: dict[str, Any], dropout: float = 0.0) -> Net:
    network = ShuffleFAC if architecture == "shufflefac" else LHKNet
    return network(classes, **options, dropout=dropout)


def save(net: Net, model: Model, model_path: Path) -> None:
    tensors = {name: tensor.contiguous() for name, tensor in net.state_dict().items()}
    metadata = {"format_version": FORMAT_VERSION, "model_sha256": model.sha256}
    write_atomically(model_path.with_suffix(".safetensors"), safetensors.torch.save(tensors, metadata))


def load(model: Model, model_path: Path) -> Net:
    path, provenance = model_path.with_suffix(".safetensors"), model.manifest.provenance
    if not provenance.architecture:
        raise UatrError(f"{model_path} was wrapped, not trained by edge-uatr, so its layers are unknown.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except (OSError, safetensors.SafetensorError) as error:
        raise UatrError(f"cannot read {path}. Copy it from where the model was trained, beside the model.") from error
    if metadata.get("format_version") != FORMAT_VERSION or metadata.get("model_sha256") != model.sha256:
        raise UatrError(f"{path} does not belong to {model_path}. Copy both from the same training.")
    net = build(provenance.architecture, len(model.manifest.labels), provenance.options)
    net.load_state_dict(safetensors.torch.load_file(path))
    return net.eval()


def inherit(net: Net, labels: Sequence[str], parent: Net, parent_labels: Sequence[str]) -> None:
    """Give `net` the parent's weights. In layers that have a row per label, the rows of new labels stay as they are."""
    state = net.state_dict()
    rows = [(row, parent_labels.index(label)) for row, label in enumerate(labels) if label in parent_labels]
    for name, tensor in parent.state_dict().items():
        if "head" not in name.split("."):
            state[name].copy_(tensor)
            continue
        for row, parent_row in rows:
            state[name][row] = tensor[parent_row]
