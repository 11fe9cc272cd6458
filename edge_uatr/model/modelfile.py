"""Finding, reading and checking a model file: an ONNX graph with our manifest in its metadata."""

import hashlib
import math
import os
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from edge_uatr.common.errors import UatrError
from edge_uatr.core import LogMel
from edge_uatr.core.frontend import front_end
from edge_uatr.core.manifest import FORMAT_VERSION, FrontEndSettings, Manifest
from edge_uatr.model import known_answer
from edge_uatr.model.runtime import Network

METADATA_KEY = "edge_uatr"
MAX_MODEL_BYTES = 64_000_000

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the models inside the package; a checkout keeps them beside it.
SHIPPED = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"
"""This folder holds the models that come with edge-uatr."""


@dataclass(frozen=True)
class Model:
    """A loaded model that has passed its known-answer test."""

    manifest: Manifest
    network: Network
    sha256: str
    size_bytes: int

    @property
    def id(self) -> str:
        """The name and content hash by which messages refer to the model."""
        return f"{self.manifest.name}@{self.sha256[:12]}"

    @property
    def caveat(self) -> str | None:
        """A warning for the user if the model cannot make passages, or else None."""
        if self.manifest.background:
            return None
        return f"{self.id} has no background label, so it calls everything a ship and makes no passages."

    def predict(self, log_mel: LogMel) -> list[float]:
        """Return the logits, or a NaN if the network fails. The pipeline makes such a window a fault, and goes on."""
        try:
            logits = self.network.logits(log_mel)
        except UatrError:
            return [math.nan]
        return logits if len(logits) == len(self.manifest.labels) else [math.nan]


class _Version(msgspec.Struct):
    format_version: int


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.onnx"))


def locate(model: str | os.PathLike[str]) -> Path:
    """Return the path of a model that is given by a shipped model's name or by a path."""
    return SHIPPED / f"{model}.onnx" if model in shipped_names() else Path(model)


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise UatrError(f"there is no model file {path}. Give a path, or one of: {', '.join(shipped_names())}.")
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise UatrError(f"{path} is over the limit of {MAX_MODEL_BYTES // 10**6} MB for a model.")
        return path.read_bytes()
    except OSError as error:
        raise UatrError(f"cannot read the model {path}: {error.strerror}.") from error


def load(model: str | os.PathLike[str]) -> Model:
    path = locate(model)
    return parse(read_bytes(path), str(path))


def parse(content: bytes, origin: str) -> Model:
    """Open a model file's bytes and run its known-answer test. Errors call the model by the name `origin`."""
    try:
        network = Network(content)
        manifest = _manifest(network)
        _self_test(network, manifest)
    except UatrError as error:
        raise UatrError(f"cannot use the model {origin}: {error}.") from error
    return Model(manifest, network, hashlib.sha256(content).hexdigest(), len(content))


def answers(network: Network, settings: FrontEndSettings) -> list[list[float]]:
    """Return the network's logits for the known-answer signals."""
    return [network.logits(front_end(settings)(signal)) for signal in known_answer.signals(settings)]


def _manifest(network: Network) -> Manifest:
    text = network.metadata.get(METADATA_KEY)
    if text is None:
        raise UatrError("it is plain ONNX, without labels or front end. `edge-uatr model wrap` adds them")
    try:
        version = msgspec.json.decode(text, type=_Version).format_version
        if not 1 <= version <= FORMAT_VERSION:
            raise UatrError(
                f"it has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade edge-uatr"
            )
        return msgspec.json.decode(text, type=Manifest)
    except msgspec.DecodeError as error:
        raise UatrError(f"its manifest is damaged ({error}). Copy the file again") from error


def _self_test(network: Network, manifest: Manifest) -> None:
    known = manifest.known_answer
    given = answers(network, manifest.front_end)
    if len(given[0]) != len(manifest.labels):
        raise UatrError(f"it gives {len(given[0])} values for {len(manifest.labels)} labels")
    if (
        known is None
        or list(map(len, known.logits)) != list(map(len, given))
        or not np.allclose(given, known.logits, rtol=0, atol=known.tolerance)
    ):
        raise UatrError("it fails its known-answer test, so it is damaged. Copy the file again")
