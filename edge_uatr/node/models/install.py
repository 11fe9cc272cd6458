"""Choosing a model for the node on this machine. Its daemon notices the choice, and swaps."""

from pathlib import Path

from edge_uatr.common.errors import UatrError
from edge_uatr.model import modelfile
from edge_uatr.model.modelfile import Model
from edge_uatr.node.config import Config
from edge_uatr.node.models.comparison import compare
from edge_uatr.node.models.store import ModelStore
from edge_uatr.node.models.trial import try_model
from edge_uatr.node.sound.trial_audio import recent_passages


def install(config: Config, path: Path, force: bool) -> tuple[Model, str]:
    """Return the model, and how its answers differ from the present one's."""
    store, content = ModelStore(config), modelfile.read_bytes(path)
    model, differences = try_model(content, str(path), config.overlap), ""
    if present := _present(store):
        comparison = compare(present, model, recent_passages(config.state), [])
        if not force:
            comparison.insist(model)
        differences = comparison.in_words()
    store.choose(content, "swapped", "by `model install`")
    return model, differences


def roll_back(config: Config, undo: str | None) -> Model:
    """Return the earlier model. If `undo` gives a model's id, any other model is left in service."""
    store = ModelStore(config)
    if undo and (present := modelfile.load(store.wanted().path).id) != undo:
        raise UatrError(f"{config.node} runs {present}, and not {undo}. Nothing was changed.")
    content = modelfile.read_bytes(path := store.before_the_last_choice())
    model = try_model(content, str(path), config.overlap)
    store.choose(content, "rolled_back", "by `model rollback`")
    return model


def _present(store: ModelStore) -> Model | None:
    try:
        return modelfile.load(next(map(store.path_of, store.history().good), store.wanted().path))
    except UatrError:
        return None
