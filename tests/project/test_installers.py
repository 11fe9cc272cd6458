"""The parts of the installers that need no root. benchmarks/systemd/run.sh runs them whole, under a real systemd."""

import subprocess
import sys

import pytest
from support.processes import ROOT

from edge_uatr.node import config_file


def make_config(folder, name, position):
    arguments = [sys.executable, ROOT / "deploy/shore/node_config.py", name, position, "mqtts://[::1]:8883", folder]
    return subprocess.run(arguments, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["buoy-07", "007", "no", "Bøye 3"])
def test_a_buoys_config_is_ready_for_the_sea(tmp_path, name):
    assert make_config(tmp_path, name, "-09.5, +123").returncode == 0
    config = config_file.load(tmp_path / "node.yaml")
    assert (config.node, config.mqtt.username, config.mqtt.host) == (name, name, "::1")
    assert (config.position.place, config.commands, config.mqtt.ca_file) == ((-9.5, 123), True, "/etc/edge-uatr/ca.crt")


@pytest.mark.parametrize(
    ("name", "position", "words"),
    [("../x", "1,2", "node name"), ("a", "-123.4,49", "latitude"), ("a", "49,04,-123,43", "like 49.04,-123.43")],
)
def test_a_bad_name_or_position_is_refused(tmp_path, name, position, words):
    done = make_config(tmp_path, name, position)
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr


def test_the_installers_take_the_python_that_the_project_is_tested_on():
    assert (
        f"PYTHON:-python{(ROOT / '.python-version').read_text().strip()}}}"
        in (ROOT / "deploy/install-release.sh").read_text()
    )
