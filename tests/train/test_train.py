"""`train`, `evaluate` and `explain`, on made-up ships that are easy to tell apart."""

import itertools
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import scipy.signal
import soundfile
from matplotlib.image import imread
from sklearn.metrics import f1_score
from support.processes import SHORT_TRAINING, command, eventually, json_lines, train, uatr
from support.signals import LABELS, RATE, audio, tone_model, wav

from edge_uatr import Classifier, UatrError
from edge_uatr.core.verdict import Window
from edge_uatr.data import dataset
from edge_uatr.data.answers import Answers
from edge_uatr.data.dataset import Recording
from edge_uatr.evaluation.calibrate import calibrate
from edge_uatr.evaluation.metrics import metrics
from edge_uatr.evaluation.scores import score
from edge_uatr.train.augment.audio_cache import AudioCache
from edge_uatr.train.trainer import Job, Trainer

QUICK = "--epochs", 8
NUMBERS = itertools.count()


def rumble(label, seconds, seed):
    """A ship's tone, with a hump of noise around it."""
    samples = audio((label, seconds), seed=seed)
    if band := {"cargo": (600, 900), "tanker": (150, 300)}.get(label):
        samples += 10 * scipy.signal.sosfilt(
            scipy.signal.butter(3, band, "bandpass", fs=RATE, output="sos"),
            audio(("background", seconds), seed=99 + seed),
        )
    return samples


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("ships")
    for seed, label in enumerate(LABELS * 4):
        (root / label).mkdir(exist_ok=True)
        soundfile.write(root / label / f"{seed}.wav", rumble(label, 12, seed), RATE, "FLOAT")
    return root


def test_training_learns_resumes_and_ends_in_one_model_file(folders, tones, tmp_path):
    (other := tmp_path / "six.onnx").write_bytes(tone_model("six", window_s=6))
    arguments = folders, *QUICK, "--teacher", tones, "--teacher", other, "--out"
    whole = tmp_path / "a/m.onnx"
    assert "type right           2 of 2" in train(*arguments, whole).stdout
    classifier = Classifier.load(whole)
    assert [
        classifier.classify(gain * rumble(label, 3, 77) + 0.02, RATE)[0].label for label in LABELS for gain in (0.01, 5)
    ] == [label for label in LABELS for _ in "ab"]
    made = classifier.manifest.provenance
    assert (len(made.teachers), sorted(entry.part for entry in made.split)) == (2, ["train"] * 9 + ["validation"] * 3)

    resumed = tmp_path / "b/m.onnx"
    process = subprocess.Popen(command("train", *arguments, resumed, prelude=SHORT_TRAINING), stderr=subprocess.DEVNULL)
    log = tmp_path / "b/m.run/final.jsonl"
    before = eventually(lambda: log.exists() and log.read_text())
    process.kill()
    train(*arguments, resumed)
    assert log.read_text().startswith(before)
    assert [row["epoch"] for row in json_lines(log.read_text())] == list(range(1, 9))
    assert resumed.read_bytes() == whole.read_bytes()


@pytest.mark.parametrize(
    ("architecture", "options", "frames"), [("shufflefac", ["--gamma", 8], 2048), ("lhknet", ["--branch", 3], 752)]
)
def test_the_papers_recipes_run_with_their_own_front_end_and_test_split(
    folders, tmp_path, architecture, options, frames
):
    out = tmp_path / "m.onnx"
    train(folders, "--arch", architecture, *options, "--recipe", "paper", "--epochs", 2, "--out", out)
    manifest = Classifier.load(out).manifest
    assert (manifest.front_end.hop, manifest.front_end.level_band_hz, manifest.min_sample_rate) == (
        frames,
        None,
        16_000,
    )
    done = uatr("evaluate", out, folders, "--split", "test", "--quick", "--json")
    assert (json.loads(done.stdout)["recordings"], done.stderr) == (3, "")
    assert "was trained on 6 of these 12" in uatr("evaluate", out, folders, "--quick").stderr


def test_folds_score_every_recording_and_then_train_on_all(folders, tmp_path):
    train(folders, "--gamma", 8, "--recipe", "paper", "--epochs", 2, "--folds", 2, "--out", out := tmp_path / "m.onnx")
    manifest = Classifier.load(out).manifest
    assert {entry.part for entry in manifest.provenance.split} == {"train"}
    assert (manifest.scores["vessels_heard"].recordings, manifest.scores["false_alarms"].recordings) == (8, 4)


def test_only_the_last_stage_continues_an_earlier_model(folders, tmp_path, monkeypatch):
    monkeypatch.setattr("edge_uatr.train.finishing.MOST_REPLAYS_OF_ONE_SHIP", 1)

    def trained(name, **choices):
        job = Job([folders], tmp_path / name, options={"gamma": 8}, recipe="paper", epochs=1, **choices)
        return Trainer(job, lambda *_: None).run()[0]

    first = trained("first.onnx")
    second = trained("second.onnx", folds=2, continued=str(tmp_path / "first.onnx"))
    fold = Classifier.load(tmp_path / "second.run/fold-1.onnx")
    assert (second.manifest.provenance.started_from, fold.manifest.provenance.started_from) == (first.id, None)
    with pytest.raises(UatrError, match="another network"):
        trained("third.onnx", folds=2, continued="shufflefac")


def test_a_shipped_model_can_be_taught_new_labels_and_keeps_its_own(folders, tmp_path):
    for label, new in (("cargo", "Trawler"), ("tanker", "Dredger")):
        shutil.copytree(folders / label, tmp_path / "data" / new)
    done = train(tmp_path / "data", "--from", "shufflefac", "--epochs", 8, "--out", out := tmp_path / "m.onnx")
    classifier = Classifier.load(out)
    assert classifier.labels == ("cargo", "passenger", "tanker", "tug", "dredger", "trawler", "background")
    heard = (classifier.classify(rumble(label, 3, 77), RATE)[0].probabilities for label in LABELS)
    assert [max(each, key=each.get) for each in heard] == ["trawler", "dredger", "background"]
    assert "looks better, but on too few vessels" in done.stdout


def refusal(data, out, **choices):
    """Return the error message with which the trainer refuses this job, before any training starts."""
    with pytest.raises(UatrError) as raised:
        Trainer(Job([data], out, **choices), lambda *_: None)
    return str(raised.value)


def test_mistakes_are_named_before_training_starts(folders, tones, tmp_path):
    out = tmp_path / "m.onnx"
    wav(tmp_path / "data/tug/a.wav", ("cargo", 4))
    wav(tmp_path / "data/cargo/b.wav", ("cargo", 4), seed=1)
    assert "does not know tug" in refusal(tmp_path / "data", out, teachers=[str(tones)])
    assert "was wrapped" in refusal(folders, out, parent=str(tones))
    wav(tmp_path / "data/tug/narrow.wav", ("cargo", 4), rate=8000)
    assert "narrow.wav is sampled at 8000 Hz" in refusal(tmp_path / "data", out, recipe="paper")
    (tmp_path / "data/tug/broken.wav").write_text("junk")
    assert "broken.wav" in train(tmp_path / "data", "--out", out, fails=True).stderr
    assert not out.exists()


def test_evaluate_scores_conditions_and_passages_and_writes_one_page(folders, tones, tmp_path):
    (named := tmp_path / "named.onnx").write_bytes(tone_model("<b>$x_{"))
    for path in sorted(folders.glob("*/*.wav"))[::2]:
        wav(tmp_path / "data" / path.relative_to(folders), (path.parent.name, 9), seed=int(path.stem))
    options = "--json", "--scene-hours", 1, "--report", (page := tmp_path / "r.html")
    results = json_lines(uatr("evaluate", tones, named, tmp_path / "data", *options).stdout)
    result = results[0]
    assert (len(results), result["per_window"]["count"], result["per_recording"]["accuracy"]["value"]) == (2, 18, 1)
    assert result["conditions"]["gain -20 dB"]["recordings"]["vessels_heard"]["count"] == 4
    assert result["conditions"]["sampled at 8 kHz"] is None
    assert (result["passages"]["hours"], result["passages"]["ours"]["false_passages"]) == (1, 0)
    assert result["passages"]["ours"]["exactly_one"]["count"] > 0
    html = page.read_text()
    assert ("<b>$x" in html, "&lt;b&gt;$x" in html) == (False, True)
    assert re.findall(r'(?:src|href)="(.{5})', html) == ["data:"] * 9


@pytest.mark.parametrize("model", ["shufflefac", "lhknet"])
def test_explain_draws_the_shipped_models(tmp_path, model):
    path = wav(tmp_path / "sea.wav", ("zeros", 6), ("tanker", 13))
    assert "at 12 s" in uatr("explain", path, "--model", model, "--at", 13, "--out", tmp_path / "why.png").stdout
    assert imread(tmp_path / "why.png").std() > 0.1


def heard(classifier, truth, *rows):
    probabilities = [dict(zip(LABELS, row, strict=True)) for row in rows]
    windows = [Window(0, 3, max(p, key=p.get), max(p.values()), p) for p in probabilities]
    return Answers(Recording(None, str(next(NUMBERS)), truth), classifier.manifest, windows)


def test_the_metrics_agree_with_scikit_learn(classifier):
    rng = np.random.default_rng(0)
    everything = [heard(classifier, truth, *rng.dirichlet([1, 1, 1], rng.integers(1, 9))) for truth in LABELS * 8]
    truths, answers = zip(*((h.recording.label, w.label) for h in everything for w in h.windows), strict=True)
    result = metrics(everything, per_window=True)
    assert result.macro_f1.value == pytest.approx(f1_score(truths, answers, average="macro"), abs=1e-4)
    assert [each.value for each in result.f1.values()] == pytest.approx(
        f1_score(truths, answers, average=None), abs=1e-4
    )
    assert result.accuracy.interval[0] < np.mean(np.equal(truths, answers)) < result.accuracy.interval[1]
    assert score([True] * 17 + [False] * 3).interval == (0.64, 0.948)


def test_calibration_tames_a_model_that_is_sure_and_often_wrong(classifier):
    sure = [0.998, 0.001, 0.001]
    rows = [("cargo", sure), ("tanker", [0.001, 0.998, 0.001])] * 2 + [
        ("tanker", sure),
        ("cargo", [0.001, 0.998, 0.001]),
    ]
    calibration = calibrate([heard(classifier, *row) for row in rows * 15])
    assert 1 / (1 + 1000**-calibration.type_scale) == pytest.approx(2 / 3, abs=0.12)
    assert calibration.name_type_above > 2 / 3


def test_calibration_undoes_a_liking_for_one_type(classifier):
    rows = [("cargo", [0.9, 0.09, 0.01]), ("tanker", [0.6, 0.39, 0.01])]
    calibration = calibrate([heard(classifier, *row) for row in rows * 30])
    assert calibration.type_logit("tanker", np.log(0.39)) > calibration.type_logit("cargo", np.log(0.6))


def test_the_dead_part_of_a_recording_is_not_learned(tmp_path, caplog):
    wav(tmp_path / "tug/a.wav", ("tanker", 6), ("zeros", 30), ("tanker", 3))
    cache = AudioCache(tmp_path, RATE)
    (recording,) = cache.add_usable(dataset.read(tmp_path), 3 * RATE)
    assert cache.length(recording) == 9 * RATE
    assert "dead or stuck for 30 s" in caplog.text


def test_scores_do_not_depend_on_the_number_of_cores(folders):
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    arguments = "evaluate", "shufflefac", folders, "--json", "--scene-hours", 0.5
    shared, alone = (uatr(*arguments, **options).stdout for options in ({}, one_core))
    assert json.loads(shared) == json.loads(alone)


@pytest.mark.parametrize(("slip", "meant"), [("backgroud", "background"), ("taker", "tanker")])
def test_a_misspelled_label_is_not_taught_as_a_new_type(folders, tmp_path, slip, meant):
    shutil.copytree(folders, tmp_path / "data")
    (tmp_path / "data" / meant).rename(tmp_path / "data" / slip)
    assert f'"{slip}". Write "{meant}"' in refusal(tmp_path / "data", tmp_path / "m.onnx", parent="shufflefac")
