"""Putting a model into service from the shore, without fear."""

import numpy as np
import pytest
from support.processes import eventually, first, uatr
from support.signals import LABELS, tone_model, treacherous_model, wav


@pytest.fixture
def start(make_node, broker, shore, tmp_path):
    def start(name, *parts, **settings):
        sea = {"file": wav(tmp_path / f"{name}.wav", *parts or [("background", 900)]), "speed": 8}
        node = make_node(name, node=name, audio=sea, mqtt={"url": broker.url}, commands=True, **settings).start()
        first(shore, "status", node=name)
        return node

    return start


@pytest.fixture
def install(broker, tmp_path):
    def install(content, *nodes, options=(), fails=False):
        (path := tmp_path / "new.onnx").write_bytes(content)
        named = [word for node in nodes for word in ("--node", node)]
        return uatr("model", "install", path, *named, "--broker", broker.url, *options, fails=fails)

    return install


def test_the_first_node_proves_the_model_before_the_next_gets_it(start, install, shore):
    start("a", link={"send": ["window", "model"]})
    start("b")
    lines = install(tone_model("new"), "a", "b").stdout.splitlines()
    assert [line.split(": ")[:2] for line in lines] == [["a", "ok"], ["b", "ok"]]
    assert "classifying, and healthy" in lines[0]
    before_b = shore.messages[: shore.messages.index(first(shore, "model", node="b"))]
    assert sum(m["type"] == "window" and m["model"].startswith("new@") for m in before_b if m.get("node") == "a") >= 3


def test_a_model_that_fails_in_service_goes_no_further(start, install, shore):
    start("a", ("cargo", 900))
    start("b")
    done = install(treacherous_model(), "a", "b", options=["--force"], fails=True)
    assert [line.split(": ")[:2] for line in done.stdout.splitlines()] == [["a", "FAILED"], ["b", "not tried"]]
    assert [m for m in shore.of("model") if m["node"] == "b"] == []


def test_no_answer_is_no_failure_but_stops_the_first_step(start, install):
    start("b")
    done = install(tone_model("new"), "away", "b", options=["--wait", 3], fails=True)
    assert (done.returncode, "FAILED" in done.stdout) == (3, False)
    assert {tuple(line.split(": ")[:2]) for line in done.stdout.splitlines()} == {
        ("away", "no answer yet"),
        ("b", "not tried"),
    }


def test_a_model_that_would_lose_passages_is_refused_unless_forced(start, install, shore):
    node = start("a", *(("background", 30), ("tanker", 30), ("background", 30)) * 2, ("background", 900))
    eventually(lambda: sum(passage["state"] == "end" for passage in shore.of("passage")) == 2)
    blind = tone_model("blind", labels=("cargo", "tanker", "tug"))
    deaf = tone_model("deaf", constants={"bias": np.float32([-6, -99, 0])})
    assert "cannot make passages" in install(blind, "a", fails=True).stdout
    assert "It hears 0 of 2 clear passages" in install(deaf, "a", fails=True).stdout
    local = uatr("model", "install", node.folder.parent / "new.onnx", "--config", node.config, fails=True)
    assert "would miss most" in local.stderr
    renamed = tone_model("renamed", labels=("cargo", "barge", LABELS[-1]))
    assert "(tanker to barge: 2). It hears 2 of 2" in install(renamed, "a").stdout
    assert "a: ok: deaf@" in install(deaf, "a", options=["--force"]).stdout


def test_a_ship_that_never_rose_may_be_dropped_and_a_swap_counts_none_twice(start, install, shore):
    node = start("a", ("tanker", 900))
    first(shore, "passage")
    install(tone_model("renamed", labels=("small", "barge", LABELS[-1])), "a")
    first(shore, "window", label="barge")
    install(tone_model("deaf", constants={"bias": np.float32([-6, -99, 0])}), "a")
    node.stop()
    first(shore, "status", state="stopped")
    assert [passage["state"] for passage in shore.of("passage")] == ["start", "end"]


def test_a_rollback_undoes_only_the_model_that_it_names(start, install, broker, shore, tmp_path):
    def roll_back(*arguments, **options):
        return uatr("model", "rollback", *arguments, "--node", "a", "--node", "b", "--broker", broker.url, **options)

    start("a")
    start("b")
    install(tone_model("good"), "b")
    install(tone_model("bad"), "a")
    assert "name the model to undo" in roll_back(fails=True).stderr
    lines = sorted(roll_back(tmp_path / "new.onnx").stdout.splitlines())
    assert [line.partition("@")[0] for line in lines] == ["a: ok: tones", "b: left alone: it runs good"]
    assert "no node runs that model" in roll_back(tmp_path / "new.onnx", fails=True).stderr

    command = {"type": "command", "id": "7", "action": "rollback", "undo": "bad@0", "expires": "2999-01-01T00:00:00Z"}
    shore.publish("uatr/b/command", command)
    assert (first(shore, "reply", id="7")["ok"], first(shore, "reply", id="7")["model"][:5]) == (False, "good@")
