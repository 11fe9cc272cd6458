"""The main jobs on the lowest versions that pyproject.toml allows. `make setup` installs those."""

import sys

import pytest
from support.processes import ROOT, classify, first, uatr
from support.signals import wav

LOWEST = ROOT / ".venv/lowest/bin/python"


@pytest.fixture(autouse=True)
def lowest(monkeypatch):
    if not LOWEST.exists():
        pytest.skip("`make setup` has not installed the lowest versions")
    monkeypatch.setattr(sys, "executable", str(LOWEST))


@pytest.mark.parametrize("model", ["shufflefac", "lhknet"])
def test_classify(tmp_path, model):
    path = wav(tmp_path / "20240203T120000Z.flac", ("background", 6), rate=44_100)
    assert {(w["label"], w["time"][:10]) for w in classify(path, "--model", model)} == {("background", "2024-02-03")}


def test_a_node_hears_a_card_and_delivers_a_passage(make_node, mosquitto, listen, card, tmp_path):
    shore = listen(mosquitto.as_deployed().start(), "fleet")
    card.plug_in().play(wav(tmp_path / "a.wav", ("tanker", 100), rate=48_000))
    settings = {"mqtt": mosquitto.login("buoy"), "passages": {"average_s": 3}, "clips": {"quota_mb": 9}}
    node = make_node(audio={"device": card.NAME}, **settings).start(env=card.env)
    first(shore, "passage", state="start")
    node.stop()
    assert (node.state / "clips" / first(shore, "passage", state="end")["clip"]).exists()


def test_the_demo():
    assert "uatr/demo/passage" in uatr("demo", "--speed", 0).stdout
