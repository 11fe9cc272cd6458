"""The main jobs as users install them: with the latest NumPy, and without the libraries of the trainer or the tests."""

import sys

import pytest
from support.processes import ROOT, classify, first, uatr
from support.signals import wav

PLAIN_PYTHON = ROOT / ".venv/plain/bin/python"


@pytest.fixture(autouse=True)
def plain_install(monkeypatch):
    if not PLAIN_PYTHON.exists():
        pytest.skip("`make setup` has not made the plain install")
    monkeypatch.setattr(sys, "executable", str(PLAIN_PYTHON))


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


def test_the_demo_shows_simulated_ships_arriving_over_mqtt():
    done = uatr("demo", "--speed", 0)
    assert "simulated" in done.stderr
    assert "http://127.0.0.1" in done.stderr
    assert done.stdout.count("uatr/demo/window") == 120
    ends = [line.split()[3] for line in done.stdout.splitlines() if "uatr/demo/passage" in line and " end" in line]
    assert len(ends) == 2
