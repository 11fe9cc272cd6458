"""The one module that imports ONNX Runtime."""

import importlib
import os
from types import ModuleType

# ONNX Runtime sends telemetry unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from edge_uatr.common.errors import UatrError
from edge_uatr.core import LogMel


class Network:
    """Runs an ONNX graph on one thread. The graph's input is one spectrogram, and its first output is the logits."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        # No file can lie below /dev/null, so a graph can never read tensors from the disk.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise UatrError(f"it is not a whole, self-contained ONNX model ({_short_reason(error)})") from error
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or not self._session.get_outputs():
            raise UatrError(f"it has {len(inputs)} inputs, where one spectrogram is expected")
        self._input: str = inputs[0].name
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(self, log_mel: LogMel, output: str) -> NDArray[np.float32]:
        """Run the graph on a spectrogram `[bands, frames]`, and return the named output, flattened."""
        try:
            (values,) = self._session.run([output], {self._input: log_mel[None, None]})
        except Exception as error:
            raise UatrError(f"it fails on input of shape {[1, 1, *log_mel.shape]} ({_short_reason(error)})") from error
        return np.asarray(values).ravel()

    def logits(self, log_mel: LogMel) -> list[float]:
        values: list[float] = self.run(log_mel, self.outputs[0]).tolist()
        return values


def _short_reason(error: Exception) -> str:
    return " ".join(str(error).split(" : ")[-1].split())[:300]


def quantization_tools() -> ModuleType:
    """Import and return `onnxruntime.quantization`, which needs the `onnx` package."""
    return importlib.import_module("onnxruntime.quantization")
