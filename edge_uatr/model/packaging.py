"""Making a model file from an ONNX graph."""

from copy import replace

import msgspec
import numpy as np
import onnx

from edge_uatr.common.errors import UatrError
from edge_uatr.core.manifest import KnownAnswer, Manifest
from edge_uatr.model import modelfile
from edge_uatr.model.runtime import Network

FLOAT_TOLERANCE = 0.05
"""A float model passes its known-answer test if each logit is within this much of the stored one."""
INT8_TOLERANCE = 0.5
"""An int8 model's logits may differ by this much.

Processors round int8 activations differently, and a difference of one step grows on its way through the layers.
"""


def seal(graph: onnx.ModelProto, manifest: Manifest) -> bytes:
    """Return the bytes of a model file: the graph, with the manifest and its known answers in the metadata."""
    logits = modelfile.answers(Network(graph.SerializeToString()), manifest.front_end)
    if len(logits[0]) != len(manifest.labels):
        raise UatrError(f"it gives {len(logits[0])} values, but {len(manifest.labels)} labels were named")
    if not np.isfinite(logits).all():
        raise UatrError("its output is not finite")
    quantized = any("QuantizeLinear" in node.op_type for node in graph.graph.node)
    known = KnownAnswer(np.round(logits, 4).tolist(), INT8_TOLERANCE if quantized else FLOAT_TOLERANCE)
    fields = msgspec.to_builtins(replace(manifest, known_answer=known))
    if manifest.format_version == 1:
        del fields["waters"], fields["calibration"]["name_pooled_type_above"]
    text = msgspec.json.encode(fields).decode()
    others = {entry.key: entry.value for entry in graph.metadata_props}
    onnx.helper.set_model_props(graph, others | {modelfile.METADATA_KEY: text})
    content: bytes = graph.SerializeToString()
    return content
