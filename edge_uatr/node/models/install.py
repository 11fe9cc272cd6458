"""`model install` and `model rollback` for the node on this machine.

Both only write down the choice of a model. The node's daemon notices the choice, and swaps its model.
"""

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
    """Try the model at `path`, and make it the node's choice.

    Return the model, and a text on how its answers differ from those of the model in service. Without `force`, a model
    that would lose ships is refused.
    """
    store, content = ModelStore(config), modelfile.read_bytes(path)
    model, differences = try_model(content, str(path), config.overlap), ""
    if present := _model_in_service(store):
        comparison = compare(present, model, recent_passages(config.state), [])
        if not force:
            comparison.raise_objection(model)
        differences = comparison.in_words()
    store.choose(content, "swapped", "by `model install`")
    return model, differences


def roll_back(config: Config, undo: str | None) -> Model:
    """Make the earlier model the node's choice, and return that model.

    If `undo` gives a model's id and the node runs another model, raise `UatrError` and change nothing.
    """
    store = ModelStore(config)
    if undo and (present := modelfile.load(store.wanted().path).id) != undo:
        raise UatrError(f"{config.node} runs {present}, and not {undo}. Nothing was changed.")
    content = modelfile.read_bytes(path := store.rollback_target())
    model = try_model(content, str(path), config.overlap)
    store.choose(content, "rolled_back", "by `model rollback`")
    return model


def _model_in_service(store: ModelStore) -> Model | None:
    try:
        return modelfile.load(next(map(store.path_of, store.history().good), store.wanted().path))
    except UatrError:
        return None
