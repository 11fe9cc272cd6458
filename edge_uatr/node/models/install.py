"""Choosing a model for the node on this machine. Its daemon notices the choice, and swaps."""

from pathlib import Path

from edge_uatr.model import modelfile
from edge_uatr.node.config import Config
from edge_uatr.node.models.store import Event, ModelStore
from edge_uatr.node.models.trial import try_model


def install(config: Config, path: Path) -> modelfile.Model:
    return _choose(config, path, "swapped", "by `model install`")


def roll_back(config: Config) -> modelfile.Model:
    return _choose(config, ModelStore(config).before_the_last_choice(), "rolled_back", "by `model rollback`")


def _choose(config: Config, path: Path, event: Event, reason: str) -> modelfile.Model:
    content = modelfile.read_bytes(path)
    model = try_model(content, str(path), config.overlap)
    ModelStore(config).choose(content, event, reason)
    return model
