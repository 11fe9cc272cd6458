import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper
from support.processes import uatr
from support.signals import LABELS, RATE, audio, plain_graph

from edge_uatr import Classifier, UatrError
from edge_uatr.core.manifest import FrontEndSettings
from edge_uatr.model import modelfile
from edge_uatr.model.known_answer import signals

SETTINGS = FrontEndSettings()
LAYOUTS = {
    "ends in a softmax": ({"after": [helper.make_node("Softmax", ["y"], ["output"])]}, []),
    "has no channel axis": (
        {
            "shape": ["n", 128, 24],
            "before": [helper.make_node("Unsqueeze", ["input", "axis"], ["x"])],
            "constants": {"axis": [1]},
        },
        [],
    ),
    "has frames first and channels last": (
        {"shape": ["n", 24, 128, 1], "before": [helper.make_node("Transpose", ["input"], ["x"], perm=[0, 3, 2, 1])]},
        ["--frames-first"],
    ),
}


def wrapped(folder, *options, labels=LABELS, fails=False, **graph):
    onnx.save(plain_graph(SETTINGS, **graph), folder / "plain.onnx")
    done = uatr(
        "model",
        "wrap",
        folder / "plain.onnx",
        "--out",
        folder / "m.onnx",
        "--labels",
        ",".join(labels),
        *options,
        fails=fails,
    )
    return done.stderr if fails else Classifier.load(folder / "m.onnx")


def rewritten(path, change):
    model = onnx.load(path)
    manifest = json.loads(model.metadata_props[0].value)
    change(model, manifest)
    model.metadata_props[0].value = json.dumps(manifest)
    return model.SerializeToString()


@pytest.mark.parametrize("gamma", [8, 16, 32])
def test_the_wrapped_reference_models_give_their_published_answers(data, tmp_path, gamma):
    name, out = f"shufflefac-{gamma}.onnx", tmp_path / "reference.onnx"
    uatr(
        "model",
        "wrap",
        data / "reference-models" / name,
        "--out",
        out,
        "--labels",
        "cargo,passenger,tanker,tug",
        "--padding",
        "none",
    )
    classifier = Classifier.load(out)
    with (data / "reference-models/first-window.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["model"] == name]
    assert len(rows) == 20
    for row in rows:
        window = classifier.classify(*soundfile.read(data / "sea" / row["path"], 200_000))[0]
        assert window.probabilities == pytest.approx(
            {label: float(row[label]) for label in classifier.labels}, abs=0.01
        )


@pytest.mark.parametrize("name", LAYOUTS)
def test_wrap_takes_other_peoples_layouts(tmp_path, classifier, name):
    graph, options = LAYOUTS[name]
    samples = audio(("tanker", 3), ("background", 3))
    for got, expected in zip(
        *(c.classify(samples, RATE) for c in (wrapped(tmp_path, *options, **graph), classifier)), strict=True
    ):
        assert got.probabilities == pytest.approx(expected.probabilities, abs=1e-4)


def test_wrap_says_what_does_not_fit(tmp_path):
    assert "3 values, but 2 labels" in wrapped(tmp_path, labels=["a", "b"], fails=True)
    assert "128 bands by 22 frames" in wrapped(tmp_path, "--padding", "none", fails=True)
    assert not (tmp_path / "m.onnx").exists()


def test_wrap_refuses_a_label_that_a_model_file_cannot_hold(tmp_path):
    assert "length <= 64" in wrapped(tmp_path, labels=["a", "b", "c" * 65], fails=True)


def test_info_describes_a_model(tones):
    facts = json.loads(uatr("model", "info", tones, "--json").stdout)
    assert (facts["format_version"], facts["labels"], facts["background"]) == (1, list(LABELS), "background")
    assert facts["id"] in uatr("model", "info", tones).stdout


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda model, _: setattr(model.graph.initializer[1], "raw_data", bytes(12)), "known-answer"),
        (lambda _, manifest: manifest["front_end"].update(max_hz=7000), "known-answer"),
        (lambda _, manifest: manifest.pop("known_answer"), "known-answer"),
        (lambda _, manifest: manifest.update(format_version=3, labels=7), "Upgrade"),
        (lambda _, manifest: manifest.update(labels=["a", "background"]), "3 values for 2 labels"),
        (lambda _, manifest: manifest.update(background="sea"), "damaged"),
    ],
)
def test_a_model_that_is_not_what_it_says_is_refused(tones, change, words):
    with pytest.raises(UatrError, match=words):
        modelfile.parse(rewritten(tones, change), "m")


def test_plain_missing_and_oversized_files_are_refused(tmp_path):
    with pytest.raises(UatrError, match="model wrap"):
        modelfile.parse(plain_graph(SETTINGS).SerializeToString(), "m")
    with pytest.raises(UatrError, match="lhknet, shufflefac"):
        Classifier.load("shuflefac")
    with (tmp_path / "big.onnx").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(UatrError, match="limit"):
        Classifier.load(tmp_path / "big.onnx")


def test_a_model_cannot_read_other_files(tones, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(tones), "m.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    with pytest.raises(UatrError, match="self-contained"):
        Classifier.load("m.onnx")


@given(st.data())
def test_a_cut_file_is_refused(tones, data):
    content = tones.read_bytes()
    with pytest.raises(UatrError):
        modelfile.parse(content[: data.draw(st.integers(0, len(content) - 1))], "m")


def test_telemetry_is_off_before_onnx_runtime_loads_and_nothing_heavy_comes_along(tones):
    script = f"""
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "0"
seen = []
def watch(event, what):
    if event == "import" and what[0] == "onnxruntime":
        seen.append(os.environ["ORT_DISABLE_TELEMETRY"])
sys.addaudithook(watch)
import edge_uatr.cli, edge_uatr.node.daemon
edge_uatr.Classifier.load("{tones}")
print(seen[0], *sorted({{"torch", "scipy", "rich", "onnx"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1"]


def test_reading_audio_does_not_load_onnx_runtime():
    script = "import sys, edge_uatr.audio.start_time; print('onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_only_one_module_imports_onnx_runtime():
    package = Path(modelfile.__file__).parents[1]
    importers = [
        p.name
        for p in package.rglob("*.py")
        if any(f"{word} onnxruntime" in p.read_text() for word in ("import", "from"))
    ]
    assert importers == ["runtime.py"]


def test_the_known_answer_signals_never_change():
    assert [float(np.abs(signal).sum()) for signal in signals(SETTINGS)] == pytest.approx(
        [119.7146, 114.6777], rel=1e-5
    )
