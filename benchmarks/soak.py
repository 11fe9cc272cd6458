"""Days of simulated audio through the real daemon at full speed, with faults at random.

python benchmarks/soak.py [DAYS]

A ship passes every half hour. The audio goes dead or turns to NaN; the broker stops and starts; the link
goes half open; the model is swapped for good files and for broken ones. The daemon is never restarted.
"""

import common  # noqa: F401  # isort: skip

import json
import os
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
from support.broker import Listener, Mosquitto
from support.link import Link
from support.processes import Node, first
from support.signals import RATE, audio, tone_model, wav

FAULT_EVERY_S = 12


def feed(pipe, header, half_hours, node, memory_mb):
    rng, sea, ship = random.Random(0), audio(("background", 60)).tobytes(), audio(("tanker", 60)).tobytes()
    broken = [np.full(30 * RATE, value, np.float32).tobytes() + sea[len(sea) // 2 :] for value in (0, np.nan, 0.5)]
    with pipe.open("wb") as stream:
        stream.write(header)
        for half_hour in range(half_hours):
            for minute in range(30):
                stream.write(ship if 10 <= minute < 15 else rng.choice(broken) if rng.random() < 0.01 else sea)
            memory_mb.append(psutil.Process(node.process.pid).memory_info().rss / 1e6)
            if half_hour % 48 == 47:
                print(f"day {half_hour // 48 + 1}: {np.median(memory_mb[-48:]):.1f} MB", flush=True)


def main(stack, folder, days):
    stack.callback((broker := Mosquitto(folder / "broker").start()).stop)
    stack.callback((shore := Listener(broker)).close)
    stack.callback((link := Link(broker)).close)
    windows, keep = bytearray(round(days * 28_800)), shore.client.on_message

    def on_message(client, _, message):
        if message.topic.endswith("/window"):
            windows[round(json.loads(message.payload)["offset_s"] / 3)] = 1
        else:
            keep(client, _, message)

    shore.client.on_message = on_message
    os.mkfifo(pipe := folder / "sea.wav")
    content = wav(folder / "empty.wav", ("background", 0), subtype="FLOAT").read_bytes()
    (model := folder / "model.onnx").write_bytes(tone_model())
    node = Node(folder, model=model, audio={"file": pipe, "speed": 0}, mqtt={"url": link.url}, health_every_s=10)
    stack.callback(
        node.start(
            "from edge_uatr.node import daemon, link; link.worker.ACK_TIMEOUT_S = 10; daemon.PATIENCE_S = 90"
        ).kill
    )
    memory_mb, started = [], time.monotonic()
    feeder = threading.Thread(target=feed, args=(pipe, content, round(48 * days), node, memory_mb))
    feeder.start()

    rng, faults = random.Random(1), Counter()
    while feeder.join(FAULT_EVERY_S) or feeder.is_alive():
        faults[fault := rng.choice(["outage", "half open", "good model", "broken model"])] += 1
        if fault == "outage":
            broker.stop()
            time.sleep(rng.uniform(0, 8))
            broker.start()
        elif fault == "half open":
            link.swallowing = True
            time.sleep(1)
            link.swallowing = False
        else:
            model.write_bytes(tone_model(f"m{faults.total()}")[: 900 if fault == "broken model" else None])
    node.process.wait()
    first(shore, "status", state="stopped")

    ends = {p["id"]: p for p in shore.of("passage") if p["state"] == "end"}.values()
    found, health = Counter(round((p["offset_s"] - 600) / 1800) for p in ends), shore.of("health")[-1]
    tenth = len(memory_mb) // 10
    print(f"{days:g} days in {(time.monotonic() - started) / 60:.1f} minutes, with {dict(faults)}")
    once = sum(found[ship] == 1 for ship in range(round(48 * days)))
    print(f"ships with exactly one passage: {once} of {48 * days:g}, in {len(ends)} passages")
    print(
        f"windows: {sum(windows)} of {len(windows)} arrived; shed {health['outbox']['shed']}; audio {health['audio']}"
    )
    print(
        "resident MB, median of each tenth:",
        [round(float(np.median(memory_mb[i * tenth : (i + 1) * tenth])), 1) for i in range(10)],
    )


if __name__ == "__main__":
    with ExitStack() as resources:
        main(
            resources,
            Path(resources.enter_context(tempfile.TemporaryDirectory())),
            float(sys.argv[1]) if len(sys.argv) > 1 else 30,
        )
