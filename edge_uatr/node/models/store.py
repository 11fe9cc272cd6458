"""The models that a node keeps, and which one it should run.

The node runs the configured model, unless `model install` or a rollback has chosen another since the configured file
last changed. Every step is one atomic write, and a model's copy is written before any file names that copy.
"""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from edge_uatr.common.errors import UatrError
from edge_uatr.common.files import write_atomically
from edge_uatr.model import modelfile
from edge_uatr.node import statefile
from edge_uatr.node.config import Config

KEPT_MODELS = 3
"""Copies of this many models are kept: the one in service, and those before it for rollbacks."""

Event = Literal["swapped", "rolled_back"]


class ModelHistory(statefile.State):
    """The models that have been in service, as models.json holds them. Only the daemon writes that file."""

    good: list[str] = []  # noqa: RUF012
    """The SHA-256 hashes of the model in service and of the models before it, newest first."""
    trial_starts: int = 0
    """How many runs of the daemon have used a new model, or 0 once a run has lasted or has stopped cleanly."""


class Choice(statefile.State):
    """A model that was installed or rolled back to, as choice.json holds it."""

    sha256: str
    instead_of: str
    """The signature of the configured model when the choice was made. The choice lapses when that changes."""
    event: Event
    reason: str


class WantedModel(NamedTuple):
    """The model that should be in service, and why. `signature` changes whenever the file or the choice does."""

    path: Path
    signature: str
    event: Event
    reason: str


class ModelStore:
    """The model files in a node's state folder. Both the daemon and `model install` use this class."""

    def __init__(self, config: Config) -> None:
        self._folder, self._configured = config.state, config.model
        self._path = modelfile.locate(config.model)
        self._is_shipped = self._path != Path(config.model)
        self._choice_path, self._history_path = self._folder / "choice.json", self._folder / "models.json"
        self._choice: tuple[str, Choice | None] = "", None

    def wanted(self) -> WantedModel:
        configured = self._configured_signature()
        if (chosen := _signature(self._choice_path)) != self._choice[0]:
            self._choice = chosen, statefile.read(self._choice_path, Choice)
        if (choice := self._choice[1]) and choice.instead_of == configured:
            return WantedModel(self.path_of(choice.sha256), chosen, choice.event, choice.reason)
        return WantedModel(self._path, configured, "swapped", "the configured model changed")

    def choose(self, content: bytes, event: Event, reason: str) -> None:
        """Keep a copy of a model, and write down that the node should run it in place of the configured one."""
        try:
            statefile.write(self._choice_path, Choice(self.keep(content), self._configured_signature(), event, reason))
        except OSError as error:
            raise UatrError(f"cannot write to {self._folder}: {error.strerror}.") from error

    def forget_choice(self) -> None:
        with suppress(OSError):
            self._choice_path.unlink()

    def history(self) -> ModelHistory:
        return statefile.read(self._history_path, ModelHistory) or ModelHistory()

    def record(self, history: ModelHistory) -> None:
        statefile.write_if_possible(self._history_path, history)

    def previous(self) -> Path:
        """Return the file of the model that was in service before the present one, or raise `UatrError`."""
        if len(good := self.history().good) < 2:
            raise UatrError(f"{self._folder} holds no earlier model to return to.")
        return self.path_of(good[1])

    def rollback_target(self) -> Path:
        """Return the file of the model that a rollback goes back to.

        That is the previous model or, if the daemon has not yet taken an installed model, the one still in service.
        """
        wanted, serving = self.wanted(), [self.path_of(sha256) for sha256 in self.history().good[:1]]
        if wanted.event == "swapped" and wanted.path not in (self._path, *serving):
            return serving[0] if serving else self._path
        return self.previous()

    def promote(self, content: bytes, event: Event) -> None:
        """Record that this model is in service, and delete the copies that are no longer needed.

        A rollback drops from the history the models that came after this one.
        """
        with suppress(OSError):
            sha256, good = self.keep(content), self.history().good
            if good[:1] == [sha256]:
                return
            earlier = good[good.index(sha256) + 1 :] if event == "rolled_back" and sha256 in good else good
            good = [sha256, *(other for other in earlier if other != sha256)][:KEPT_MODELS]
            self.record(ModelHistory(good, trial_starts=1 if event == "swapped" and len(good) > 1 else 0))
            for path in set(self._folder.glob("model-*.onnx")) - {*map(self.path_of, good), self.wanted().path}:
                path.unlink()

    def keep(self, content: bytes) -> str:
        """Write a copy of a model to the state folder, unless an intact copy is there, and return the model's hash."""
        sha256 = hashlib.sha256(content).hexdigest()
        path = self.path_of(sha256)
        if not path.exists() or path.read_bytes() != content:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)
        return sha256

    def path_of(self, sha256: str) -> Path:
        return self._folder / f"model-{sha256[:12]}.onnx"

    def _configured_signature(self) -> str:
        # An upgrade rewrites a shipped model's file, and must not undo a choice.
        return self._configured if self._is_shipped else _signature(self._path)


def _signature(path: Path) -> str:
    """Return a text that changes whenever the file is changed, replaced or removed."""
    try:
        status = path.stat()
    except OSError:
        return f"{path} missing"
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ino}"
