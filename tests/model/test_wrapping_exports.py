"""A network gives the same answer however it was exported."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.signals import RATE, audio

from edge_uatr import Classifier, UatrError
from edge_uatr.model import wrap


def exported(folder, form):
    kind, dtype = (TensorProto.FLOAT16, np.float16) if form == "half" else (TensorProto.FLOAT, np.float32)
    weights = numpy_helper.from_array(np.random.default_rng(0).normal(0, 0.01, (128, 3)).astype(dtype), "weights")
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["embedding"], axes=[1, 3], keepdims=0),
        helper.make_node("MatMul", ["embedding", "weights"], ["logits"]),
        helper.make_node("Sigmoid" if form == "sigmoid" else "Identity", ["logits"], ["y"]),
    ]
    entry = helper.make_tensor_value_info("x", kind, ["N", 3 if form == "rgb" else 1, 128, 22])
    outputs = [helper.make_tensor_value_info(name, kind, ["N", size]) for name, size in (("embedding", 128), ("y", 3))]
    graph = helper.make_graph(nodes, "g", [entry], outputs[form != "embedding first" :], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path := folder / f"{form}.onnx", save_as_external_data=form == "two files", location="w.data")
    return path


def answer(path, **options):
    front_end = wrap.front_end_of("shufflefac", {"padding": "none"})
    (out := path.with_suffix(".wrapped")).write_bytes(wrap.wrap(path, "m", tuple("abc"), None, front_end, **options))
    return Classifier.load(out).classify(audio(("tanker", 3)), RATE)[0].probabilities


@pytest.mark.parametrize("form", ["sigmoid", "two files", "embedding first", "half", "rgb"])
def test_every_form_gives_the_plain_ones_answer(tmp_path, form):
    expected = answer(exported(tmp_path, "plain"))
    assert answer(exported(tmp_path, form), repeat_channels=form == "rgb") == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("form", "remedy"), [("two files", "w.data"), ("rgb", "--repeat-channels")])
def test_a_refusal_names_the_remedy(tmp_path, form, remedy):
    path = exported(tmp_path, form)
    (tmp_path / "w.data").unlink(missing_ok=True)
    with pytest.raises(UatrError, match=remedy):
        answer(path)
