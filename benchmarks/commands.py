"""Every other command from process start, at a usual size and at ten times that, on simulated audio.

python benchmarks/commands.py [NAME...]      only the cases whose names hold one of these
"""

import common  # isort: skip

import atexit
import base64
import itertools
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import soundfile
from deployment import one_round
from support.broker import Mosquitto
from support.fleet import message, passage, store
from support.processes import Node, eventually, uatr
from support.shipping import NOON, far_away, track, write_log

from edge_uatr.audio.clip_tag import ClipTag
from edge_uatr.audio.compact_clip import compact
from edge_uatr.evaluation.scenes.simulate import sound
from edge_uatr.evaluation.scenes.water import RATE
from edge_uatr.fleet.history.store import FleetHistory

TYPES = ("cargo", "passenger", "tanker", "tug")


def recording(folder, hours, suffix="wav"):
    """A ship every few minutes."""
    samples = one_round()
    with soundfile.SoundFile(path := folder / f"long.{suffix}", "w", RATE, 1) as file:
        for block in itertools.islice(itertools.cycle(samples.reshape(-1, 60 * RATE)), 60 * hours):
            file.write(block)
    return path


def data_set(folder, count):
    """Recordings of 30 s, of which half are empty sea."""
    rng = np.random.default_rng(0)
    for index in range(count):
        name = "sea" if index % 2 else TYPES[index // 2 % 4]
        (path := folder / "data" / name.replace("sea", "background")).mkdir(parents=True, exist_ok=True)
        soundfile.write(path / f"{index}.wav", 0.02 * sound(name, 30, rng), RATE)
    return folder / "data"


def clips(folder, days):
    """What a node keeps, 200 clips of 20 s a day, and a log of 50 ships a day and 30 at anchor 12 km off."""
    (folder / "clips").mkdir()
    soundfile.write(first := folder / "clip.flac", 0.02 * sound("sea", 20, np.random.default_rng(0)), RATE)
    for at in range(0, days * 86_400, 432):
        (folder / "clips" / f"{datetime.fromtimestamp(NOON + at, UTC):%Y%m%dT%H%M%SZ}.flac").hardlink_to(first)
    fixes = far_away(0, days * 86_400)
    for ship in range(50 * days):
        fixes += track(316_100_000 + ship, 70, 1728 * ship, ship % 7, every_s=10)
    for ship in range(30):
        fixes += track(316_200_000 + ship, 80, days * 43_200, 12, 0, days * 43_200, 180)
    write_log(folder / "ais.csv", fixes)
    return folder / "clips"


def fleet_with_clips(folder, count):
    """Each has a verdict."""
    samples = 0.02 * sound("tanker", 20, np.random.default_rng(0))
    flac = compact(samples, RATE, ClipTag(1, "a", datetime.now(UTC), True, "tanker", None, None, None))
    data = [base64.b64encode(flac[at : at + 45_000]).decode() for at in range(0, len(flac), 45_000)]
    with closing(FleetHistory(folder / "fleet.db")) as history:
        for n in range(1, count + 1):
            clip = {"name": f"{n}.flac", "passage": f"b1-{n}", "parts": len(data)}
            parts = (
                message("clip", "a", 99 * n + i, NOON + 999 * n, **clip, part=i, data=d) for i, d in enumerate(data, 1)
            )
            store(history, passage("a", n, NOON + 999 * n), *parts)
        history.write(lambda db: db.execute("UPDATE passages SET verdict = label"))
    return history.path


def node(folder, hours, **settings):
    return Node(folder, audio={"file": recording(folder, hours), "speed": 0}, **settings).write_config()


def fetch_from_a_node(folder, broker, seconds):
    """Start a node that has recorded an hour, and return the command that fetches some of it."""
    running = (
        Node(
            folder,
            node=f"buoy-{seconds}",
            audio={"file": recording(folder, 1), "speed": 0},
            recording={"quota_mb": 999},
        )
        .start()
        .wait()
    )
    at = running.of("window")[100]["time"]
    running.settings |= {"audio": {"device": "none"}, "mqtt": {"url": broker.url}, "commands": True}
    atexit.register(running.start().kill)
    eventually(lambda: "Connected" in running.log)
    return (
        "fetch",
        "--node",
        f"buoy-{seconds}",
        "--at",
        at,
        "--seconds",
        seconds,
        "--out",
        "a.flac",
        "--broker",
        broker.url,
    )


def cases(broker):
    """By name, the command for a folder and a size of 1 or 10."""
    site = "--ais", "ais.csv", "--position", "49,-123.5", "--out", "site.csv"
    return {
        "classify, 600 clips": lambda f, n: ("classify", clips(f, 3 * n)),
        "classify, an hour of FLAC": lambda f, n: ("classify", recording(f, n, "flac")),
        "classify --format days, 600 clips": lambda f, n: ("classify", clips(f, 3 * n), "--format", "days"),
        "classify --format levels, 600 clips": lambda f, n: ("classify", clips(f, 3 * n), "--format", "levels"),
        "import, 600 clips": lambda f, n: ("import", clips(f, 3 * n), "--node", "a", "--position", "49,-123.5"),
        "backup, 600 clips": lambda f, n: ("backup", "--db", fleet_with_clips(f, 600 * n), "--out", "copy.db"),
        "run with a recording, an hour": lambda f, n: ("run", "--config", node(f, n, recording={"quota_mb": 999})),
        "fetch, 30 s": lambda f, n: fetch_from_a_node(f, broker, 30 * n),
        "classify --plot, an hour": lambda f, n: ("classify", recording(f, n), "--plot", "plot.png"),
        "run, an hour to a broker": lambda f, n: ("run", "--config", node(f, n, mqtt={"url": broker.url})),
        "check, with a file of an hour": lambda f, n: ("check", "--config", node(f, n, mqtt={"url": broker.url})),
        "demo, an hour": lambda f, n: ("demo", recording(f, n), "--speed", 0),
        "explain, an hour": lambda f, n: ("explain", recording(f, n)),
        "label, 600 clips": lambda f, n: ("label", clips(f, 3 * n), *site),
        "label --fleet, 600 clips": lambda f, n: (
            "label",
            "--fleet",
            fleet_with_clips(f, 600 * n),
            "--out",
            "site.csv",
        ),
        "evaluate --quick, 100 recordings": lambda f, n: ("evaluate", "shufflefac", data_set(f, 100 * n), "--quick"),
        "evaluate --report": lambda f, n: ("evaluate", "shufflefac", data_set(f, 100 * n), "--report", "r.html"),
        "train --epochs 1": lambda f, n: ("train", data_set(f, 100 * n), "--epochs", 1, "--out", "m.onnx"),
        "model info, of each model": lambda _, n: ("model", "info", "shufflefac" if n == 1 else "lhknet"),
        "model install": lambda f, n: (
            "model",
            "install",
            "shufflefac" if n == 1 else "lhknet",
            "--config",
            node(f, 0),
        ),
    }


def measure(make, size):
    with tempfile.TemporaryDirectory() as folder:
        arguments, started = make(Path(folder), size), time.perf_counter()
        peak_mb = common.peak_mb(uatr(*arguments, prelude=common.PEAK, cwd=folder).stderr)
        return f"{time.perf_counter() - started:.1f} s, {peak_mb:.0f} MB"


if __name__ == "__main__":
    with ExitStack() as stack:
        stack.callback((mosquitto := Mosquitto(Path(stack.enter_context(tempfile.TemporaryDirectory())))).stop)
        mosquitto.start()
        for name, make in cases(mosquitto).items():
            if any(word in name for word in sys.argv[1:] or [""]):
                print(f"| {name} | {measure(make, 1)} | {measure(make, 10)} |", flush=True)
