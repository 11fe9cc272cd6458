"""One `fleet` process on one core: 1,000 simulated nodes, and its page with a month of their history.

python benchmarks/fleet.py [SCREENSHOT.png]      with a name, a picture of a small simulated fleet instead
"""

import common  # isort: skip

import json
import math
import os
import random
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
from support.broker import Listener, Mosquitto
from support.browser import chromium
from support.fleet import Fleet, health, message, passage, window
from support.processes import eventually

from edge_uatr.fleet.history.store import FleetHistory
from edge_uatr.mqtt.session import Received

TYPES = ["cargo"] * 4 + ["tanker"] * 3 + ["passenger"] * 2 + ["tug", "vessel"]
LOAD_S = 30


def store(history, messages):
    history.store(Received(0, 1, f"uatr/{m['node']}/{m['type']}", json.dumps(m).encode(), False) for m in messages)


def past(name, days, rng):
    """50 passages a day, and health every hour."""
    now = time.time()
    for hour in range(24 * days + 1):
        at = now - 3600 * (24 * days - hour)
        yield health(name, hour, at, 3600 * hour, level_db=round(-52 + 4 * math.sin(hour / 3.8) + rng.gauss(0, 1), 1))
    for seq in range(50 * days):
        own = {"duration_s": rng.randrange(120, 900), "confidence": round(rng.uniform(0.6, 0.97), 2)}
        yield passage(name, seq, now - rng.uniform(0, days * 86_400), rng.choice(TYPES), **own)
    yield message("status", name, 0, state="online")


def copy_node(history, source, names):
    """The same history under other names: far quicker than two million messages."""
    with history._db as db:
        for table in ("nodes", "passages", "passage_totals", "audio_hours"):
            rest = ", ".join(row[1] for row in db.execute(f"PRAGMA table_info({table})").fetchall()[1:])
            db.executemany(
                f"INSERT INTO {table} SELECT ?, {rest} FROM {table} WHERE node = '{source}'", [[n] for n in names]
            )


def screenshot(fleet, path):
    history, rng = FleetHistory(fleet.db), random.Random(3)
    troubles = {
        2: {"alarms": {"level_drop": "the level is far below this node's quietest. Is the cable cut?"}},
        5: {"waiting": 4120},
    }
    for index in range(1, 7):
        name = f"simulated-{index}"
        latest = [
            health(name, 999, uptime_s=2 * 86_400 + 1, **troubles.get(index, {})),
            window(name, 1, label=rng.choice([*TYPES, *["background"] * 9])),
        ]
        store(history, [*past(name, 2, rng), *latest])
    history.close()
    with chromium(viewport={"width": 1100, "height": 800}) as page:
        page.goto(fleet.start().url)
        page.locator("#levels svg").first.wait_for()
        page.screenshot(path=path, full_page=True)


def load(fleet, shore):
    names, history = [f"n{index:03}" for index in range(1000)], FleetHistory(fleet.db)
    for first in range(0, 1000, 100):
        store(history, past(names[first], 30, random.Random(first)))
        copy_node(history, names[first], names[first + 1 : first + 100])
    history.close()
    process = psutil.Process(fleet.start(preexec_fn=lambda: os.sched_setaffinity(0, [0])).process.pid)

    cpu_s, started, sent = sum(process.cpu_times()[:2]), time.monotonic(), 0
    for turn in range(LOAD_S // 3):
        for index, name in enumerate(names):
            time.sleep(max(0, started + 3 * (turn + index / 1000) - time.monotonic()))
            for each in [window(name, turn)] + [health(name, 1000 + turn, uptime_s=30 * 86_400 + 60)] * (
                index % 20 == turn
            ):
                shore.client.publish(f"uatr/{name}/{each['type']}", json.dumps(each), qos=1)
                sent += 1
    share = (sum(process.cpu_times()[:2]) - cpu_s) / LOAD_S
    stored = eventually(
        lambda: (count := fleet.metric('uatr_fleet_messages_total{outcome="stored"}')) == sent and count
    )
    print(f"{stored:.0f} of {sent} stored, on {share:.0%} of one core, in {process.memory_info().rss / 1e6:.0f} MB")

    with chromium() as page:

        def open_page():
            page.goto(fleet.url)
            page.locator("#timeline rect").first.wait_for()

        paths = "api/overview?hours=720", "api/overview?hours=720&node=n500", "metrics"
        times = common.race(
            {"the page, drawn": open_page} | {path: lambda path=path: fleet.get(path) for path in paths}, 5
        )
    times |= common.race({path: lambda path=path: fleet.get(path) for path in ("days.csv", "passages.csv?hours=24")}, 1)
    for name, seconds in times.items():
        print(f"{name}: {seconds:.2f} s")


if __name__ == "__main__":
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback((broker := Mosquitto(folder / "broker").start()).stop)
        stack.callback((publisher := Listener(broker, topic="nothing")).close)
        stack.callback((server := Fleet(folder, broker.url)).kill)
        screenshot(server, sys.argv[1]) if len(sys.argv) > 1 else load(server, publisher)
