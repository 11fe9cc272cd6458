"""Swapping the model under the real daemon, from the node's own disk and from the shore."""

import base64
import os
import signal
from itertools import pairwise

import numpy as np
import pytest
from onnx import helper
from support.link import Link
from support.processes import eventually, first, uatr
from support.signals import tone_model, treacherous_model, wav

from edge_uatr import UatrError
from edge_uatr.model import modelfile
from edge_uatr.node import config_file
from edge_uatr.node.clock import Clock
from edge_uatr.node.models import install, trial
from edge_uatr.node.models.swap import ModelSwapper

NEVER = "2999-01-01T00:00:00Z"


@pytest.fixture
def node(make_node, tmp_path):
    """Not yet started. It runs model.onnx, called "first", on a cargo ship that stays."""
    node = make_node(
        model="model.onnx", audio={"file": wav(tmp_path / "sea.wav", ("cargo", 600), rate=22_050), "speed": 6}
    )
    node.model = node.folder / "model.onnx"
    node.model.write_bytes(tone_model("first"))
    return node


def runs(source, name, after=None):
    def test(window):
        return window["model"].startswith(f"{name}@") and (
            not after or (window["boot"], window["seq"]) > (after["boot"], after["seq"])
        )

    return first(source, "window", test)


def test_copying_a_file_over_swaps_between_the_two_networks_and_loses_no_audio(node):
    runs(node.start(), "first")
    for name in ("lhknet", "shufflefac"):
        node.model.write_bytes(modelfile.locate(name).read_bytes())
        runs(node, name)
    windows = node.stop().of("window")
    assert all(b["offset_s"] == a["offset_s"] + a["duration_s"] for a, b in pairwise(windows))
    assert [m["event"] for m in node.of("model")] == ["swapped"] * 2
    assert node.of("health")[-1]["audio"]["lost_s"] == 0
    assert [p["state"] for p in node.of("passage")].count("start") == [p["state"] for p in node.of("passage")].count(
        "end"
    )


def test_a_passage_carries_on_under_a_model_with_the_same_labels(node):
    first(node.start(), "passage")
    node.model.write_bytes(tone_model("second", window_s=6))
    runs(node, "second")
    assert [p["state"] for p in node.stop().of("passage")] == ["start", "end"]


def test_bad_files_are_refused_and_the_old_model_carries_on_even_after_a_restart(node):
    runs(node.start(), "first")
    for count, content in enumerate([tone_model("half")[:900], b"<html>"], 1):
        node.model.write_bytes(content)
        refusal = eventually(lambda count=count: node.of("model")[count - 1 :])[0]
        assert (refusal["event"], refusal["model"][:6]) == ("refused", "first@")
        runs(node, "first", refusal)
    assert "model" in node.stop().of("health")[-1]["alarms"]
    assert "last good model" in first(node.start(), "model", event="refused")["reason"]
    runs(node, "first")


def test_a_model_that_fails_in_service_is_rolled_back_for_good(node):
    runs(node.start(), "first")
    node.model.write_bytes(treacherous_model())
    runs(node, "first", first(node, "model", event="rolled_back"))
    assert {w["label"] for w in node.stop().of("window") if w["model"].startswith("treacherous")} == {"fault"}
    assert first(node.start(), "window")["model"].startswith("first@")


def test_install_rollback_and_sighup(node, tmp_path):
    runs(node.start(), "first")
    assert "no earlier model" in uatr("model", "rollback", "--config", node.config, fails=True).stderr
    (new := tmp_path / "new.onnx").write_bytes(b"junk")
    uatr("model", "install", new, "--config", node.config, fails=True)
    new.write_bytes(tone_model("second"))
    uatr("model", "install", new, "--config", node.config)
    window = runs(node, "second")
    uatr("model", "rollback", "--config", node.config)
    window = runs(node, "first", window)
    uatr("model", "install", new, "--config", node.config)
    window = runs(node, "second", window)
    node.process.send_signal(signal.SIGHUP)
    runs(node, "first", window)
    assert [m["event"] for m in node.stop().of("model")] == ["swapped", "rolled_back", "swapped", "swapped"]


def test_a_new_model_under_which_the_node_keeps_dying_is_rolled_back(node):
    settings = config_file.load(node.write_config())
    ModelSwapper(settings, Clock()).end_trial()
    node.model.write_bytes(tone_model("second"))
    assert [ModelSwapper(settings, Clock()).model.manifest.name for _ in range(5)] == ["second"] * 3 + ["first"] * 2


CUT_AT_A_SYNC = """
import itertools, os, stat
count, fsync = itertools.count(), os.fsync
def cut(fd):
    if next(count) == {}:
        if stat.S_ISREG((status := os.fstat(fd)).st_mode):
            os.ftruncate(fd, status.st_size // 2)  # What has not been synced may be torn.
        os._exit(9)
    fsync(fd)
os.fsync = cut
"""


@pytest.mark.parametrize(("syncs", "survivor"), [(0, "second"), (1, "second"), (2, "second"), (3, "third")])
def test_a_power_cut_at_any_write_of_an_install_leaves_one_whole_model(node, tmp_path, syncs, survivor):
    settings, new = config_file.load(node.write_config()), tmp_path / "new.onnx"
    new.write_bytes(tone_model("second"))
    install.install(settings, new, force=False)
    ModelSwapper(settings, Clock()).end_trial()
    new.write_bytes(tone_model("third"))
    uatr("model", "install", new, "--config", node.config, prelude=CUT_AT_A_SYNC.format(syncs), fails=True)
    swapper = ModelSwapper(settings, Clock())
    assert (swapper.model.manifest.name, swapper.alarm) == (survivor, None)
    assert all(modelfile.load(path) for path in node.state.glob("model-*.onnx"))


def test_a_model_that_is_too_slow_or_crashes_its_trial_is_refused(monkeypatch):
    after = [
        helper.make_node("ReduceMean", ["y"], ["one"]),
        helper.make_node("Expand", ["one", "size"], ["m0"]),
        *(helper.make_node("MatMul", [f"m{i}", "m0"], [f"m{i + 1}"]) for i in range(3)),
        helper.make_node("ReduceMax", ["m3"], ["most"]),
        helper.make_node("Sign", ["most"], ["sign"]),
        helper.make_node("Add", ["y", "sign"], ["output"]),
    ]
    slow = tone_model("slow", window_s=0.3, after=after, constants={"size": np.array([1024, 1024])})
    with pytest.raises(UatrError, match="too slow"):
        trial.try_model(slow, "m", overlap=0.95)
    monkeypatch.setattr(trial.sys, "executable", "/bin/false")
    with pytest.raises(UatrError, match="crashed"):
        trial.try_model(tone_model(), "m", overlap=0)


def command(id_, action, expires=NEVER, **more):
    return {"type": "command", "id": id_, "action": action, "expires": expires, **more}


def test_the_shore_installs_and_rolls_back_through_the_deployed_broker(node, mosquitto, listen, tmp_path):
    broker = mosquitto.as_deployed().start()
    shore = listen(broker, "fleet")
    node.settings |= {"mqtt": broker.login("buoy"), "commands": True}
    node.start()
    runs(shore, "first")
    (new := tmp_path / "new.onnx").write_bytes(tone_model("second"))

    def push(*arguments, user="operator", **options):
        login = (
            "--broker",
            broker.url,
            "--ca-file",
            broker.ca_file,
            "--username",
            user,
            "--password-file",
            broker.folder / "password",
        )
        return uatr("model", *arguments, "--node", "buoy", *login, **options).stdout

    assert "buoy: ok: second@" in push("install", new)
    window = runs(shore, "second")
    assert "buoy: FAILED: the broker denies" in push("rollback", user="other", fails=True)
    assert "buoy: ok: first@" in push("rollback")
    runs(shore, "first", window)
    assert "ghost: no answer yet" in push("rollback", new, "--node", "ghost", "--wait", 3, fails=True)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_command_runs_once_and_never_when_retained_expired_or_malformed(node, broker, shore, protocol):
    shore.publish("uatr/buoy/command", command("retained", "restart"), retain=True)
    node.settings |= {"mqtt": {"url": broker.url, "protocol": protocol}, "commands": True}
    node.start()
    boot = runs(shore, "first")["boot"]
    junk = command("junk", "install", model=base64.b64encode(os.urandom(99)).decode())
    for payload in (b"\xff", command("old", "restart", "2001-01-01T00:00:00Z"), command("odd", "explode"), junk):
        shore.publish("uatr/buoy/command", payload)
    first(shore, "reply", id="junk")
    for payload in (command("health", "health"), command("once", "restart")):
        shore.publish("uatr/buoy/command", payload)
    first(shore, "window", lambda w: w["boot"] != boot)
    shore.publish("uatr/buoy/command", command("once", "restart"))
    assert "already run" in first(shore, "reply", id="once", ok=False)["detail"]
    replies = [(reply["id"], reply["ok"]) for reply in shore.of("reply")]
    assert replies == [
        ("old", False),
        ("odd", False),
        ("junk", False),
        ("health", True),
        ("once", True),
        ("once", False),
    ]
    node.stop()


def test_a_model_that_arrives_slowly_is_installed_before_the_restart_behind_it(node, broker, shore, later):
    later((link := Link(broker)).close)
    node.settings |= {"mqtt": {"url": link.url, "keepalive_s": 2}, "commands": True}
    node.start("import edge_uatr.node.link.worker as u; u.ACK_TIMEOUT_S = 3")
    boot, link.pause_s = runs(shore, "first")["boot"], 0.25
    model = base64.b64encode(modelfile.locate("shufflefac").read_bytes()).decode()
    for payload in (command("1", "install", model=model), command("2", "restart")):
        shore.publish("uatr/buoy/command", payload)
    assert first(shore, "reply", id="1")["ok"]
    assert first(shore, "window", lambda w: w["boot"] != boot)["model"].startswith("shufflefac@")


def test_commands_are_off_by_default(node, broker, shore):
    node.settings["mqtt"] = {"url": broker.url}
    node.start()
    runs(shore, "first")
    shore.publish("uatr/buoy/command", command("1", "restart"))
    first(shore, "window", offset_s=shore.of("window")[-1]["offset_s"] + 18)
    assert (shore.of("reply"), len(shore.of("status"))) == ([], 1)


def test_a_rollback_undoes_an_install_that_the_node_has_not_yet_taken(make_node, tmp_path):
    node = make_node(audio={"file": wav(tmp_path / "sea.wav", ("cargo", 3)), "speed": 0})
    (new := tmp_path / "new.onnx").write_bytes(tone_model("new"))
    for _ in ("before its first start", "and after it"):
        uatr("model", "install", new, "--config", node.write_config())
        uatr("model", "rollback", "--config", node.config)
        assert first(node.start().wait(), "window")["model"].startswith("tones@")


def test_a_model_that_makes_no_passages_raises_an_alarm(make_node, tmp_path):
    node = make_node(audio={"file": wav(tmp_path / "sea.wav", ("cargo", 3)), "speed": 0})
    (new := tmp_path / "new.onnx").write_bytes(tone_model(labels=("cargo", "tanker", "tug")))
    assert "makes no passages" in uatr("model", "install", new, "--config", node.write_config(), "--force").stderr
    assert "makes no passages" in first(node.start().wait(), "health")["alarms"]["model"]
