"""One `fleet` process on one core: 1,000 simulated nodes with a month of history, and 500 AIS messages a second."""

import common  # isort: skip

import itertools
import json
import os
import random
import socket
import sqlite3
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import psutil
from pyais.encode import encode_dict
from support.broker import Listener, Mosquitto
from support.browser import chromium
from support.fleet import Fleet, health, passage, record, status, store, window
from support.processes import eventually
from support.receivers import Inbox

from edge_uatr.fleet.history.store import FleetHistory

TYPES = ["cargo"] * 4 + ["tanker"] * 3 + ["passenger"] * 2 + ["tug", "vessel"]
NODES, LOAD_S = 1000, 60
NAMES = [f"n{index:03}" for index in range(NODES)]


def past(name, days, rng):
    """50 passages a day, and every minute of the record, with each band wandering by itself."""
    now, minutes = time.time() // 60 * 60, np.arange(1440 * days)
    noise = np.random.default_rng(rng.randrange(1000))
    tide_db = -52 + 4 * np.sin(minutes / 228) + noise.normal(0, 1.5, len(minutes))
    yield health(name, 0, now, days * 86_400)
    levels_db = tide_db[:, None] + noise.normal(0, 1, (len(minutes), 31))
    yield from record(name, now - days * 86_400, 24 * days, levels_db, ship_share=minutes % 29 < 8)
    for seq in range(1, 50 * days + 1):
        own = {"duration_s": rng.randrange(120, 900), "confidence": round(rng.uniform(0.6, 0.97), 2)}
        yield passage(name, seq, now - rng.uniform(0, days * 86_400), rng.choice(TYPES), **own)


def place(index):
    """Along a coast, 20 km apart."""
    return 40 + index // 50 * 0.2, -60 + index % 50 * 0.25


def fill(path):
    """The same history under other names is far quicker to make than two million messages."""
    with closing(FleetHistory(path)) as history:
        for first in range(0, NODES, 100):
            store(history, status(NAMES[first], passages_sent={}), *past(NAMES[first], 30, random.Random(first)))
            history.write(lambda db, first=first: copy_node(db, NAMES[first], NAMES[first + 1 : first + 100]))
        store(history, *(status(name, 2, position=place(i), health_every_s=60) for i, name in enumerate(NAMES)))
        history.write(lambda db: db.execute("DELETE FROM positions WHERE (latitude, longitude) = (49, -123.5)"))
        history.write(lambda db: db.execute("DELETE FROM unchecked"))  # The month's passages count as matched already.


def copy_node(db, source, names):
    own = f"node = '{source}'"
    db.execute(f"UPDATE passages SET ais = iif(rowid % 9, 'matched', 'none') WHERE {own}")
    db.execute(f"INSERT INTO matches SELECT node, id, label, 1, NULL FROM passages WHERE {own}")
    db.execute(f"INSERT INTO approaches SELECT node, time + 60, rowid, label, 1 FROM passages WHERE {own}")
    for table in ("nodes", "passages", "passage_totals", "record_days", "boots", "matches", "approaches"):
        rest = ", ".join(row[1] for row in db.execute(f"PRAGMA table_info({table})").fetchall()[1:])
        rest = rest.replace("message", f"CAST(replace(CAST(message AS TEXT), '{source}', ?1) AS BLOB)")
        db.executemany(f"INSERT INTO {table} SELECT ?1, {rest} FROM {table} WHERE {own}", [[name] for name in names])


def send_ais(server, sent):
    """Five ships near each node report every 10 s. The feed begins with a report a minute of their last twenty."""

    def sentence(ship, at):
        latitude, longitude = place(ship // 5)
        north, east = 0.008 * (ship % 5 + 1), 0.0001 * ((at + 700 * ship) % 3600 - 1800)
        fields = {"type": 1, "mmsi": 316_000_000 + ship, "lat": latitude + north, "lon": longitude + east, "speed": 15}
        return f"{at:.0f} {encode_dict(fields, sentence_type='VDM')[0]}\n"

    began, ships = time.time(), range(5 * NODES)
    earlier = "".join(sentence(ship, began - 60 * ago) for ago in range(20, 0, -1) for ship in ships)
    with suppress(OSError), server.accept()[0] as client:
        client.sendall(earlier.encode())
        sent.append(began := time.time())
        for tick in itertools.count():
            time.sleep(max(0, began + tick / 10 - time.time()))
            client.sendall("".join(sentence(ship, time.time()) for ship in ships[tick % 100 :: 100]).encode())
            sent.append(time.time())


def send_messages(shore, sent):
    """A window every 3 s, health every minute, and 50 passages a day."""
    started = time.monotonic()
    for turn in itertools.count():
        for index, name in enumerate(NAMES):
            time.sleep(max(0, started + 3 * (turn + index / NODES) - time.monotonic()))
            messages = [window(name, 10_000 + 3 * turn)]
            if index % 20 == turn % 20:
                messages.append(health(name, 10_001 + 3 * turn, uptime_s=30 * 86_400 + 3 * turn + 1))
            if index % 576 == turn % 576:
                messages.append(passage(name, 1501 + turn // 576, time.time() - 400, ending="quiet"))
            for each in messages:
                shore.client.publish(f"uatr/{name}/{each['type']}", json.dumps(each), qos=1)
                sent.append(each["type"])


def main(stack, folder):
    stack.callback((broker := Mosquitto(folder / "broker").start()).stop)
    stack.callback((shore := Listener(broker, topic="nothing")).close)
    stack.callback((inbox := Inbox()).close)
    stack.callback((fleet := Fleet(folder, broker.url)).kill)
    fill(fleet.db)
    (folder / "notify").write_text(inbox.url)
    server, reports, messages = stack.enter_context(socket.create_server(("127.0.0.1", 0))), [], []
    threading.Thread(target=send_ais, args=(server, reports), daemon=True).start()
    options = "--ais", "tcp://{}:{}".format(*server.getsockname()), "--notify-file", folder / "notify"
    process = psutil.Process(fleet.start(*options, preexec_fn=lambda: os.sched_setaffinity(0, [0])).process.pid)
    os.sched_setaffinity(0, os.sched_getaffinity(0) - {0})
    eventually(lambda: reports)
    threading.Thread(target=send_messages, args=(shore, messages), daemon=True).start()

    time.sleep(LOAD_S / 2)
    cpu_s = sum(process.cpu_times()[:2])
    time.sleep(LOAD_S)
    share, sent, sent_ais = (sum(process.cpu_times()[:2]) - cpu_s) / LOAD_S, len(messages), 100_000 + 50 * len(reports)
    stored, taken = fleet.metric('uatr_fleet_messages_total{outcome="stored"}'), fleet.metric("uatr_fleet_ais_reports")
    print(f"{stored:.0f} of {sent} messages stored, and {taken:.0f} of {sent_ais} AIS reports taken")
    print(
        f"on {share:.0%} of one core, in {process.memory_info().rss / 1e6:.0f} MB, "
        f"with {fleet.db.stat().st_size / 1e9:.1f} GB of history"
    )
    with closing(sqlite3.connect(fleet.db)) as db:
        (record_bytes,) = db.execute("SELECT sum(pgsize) FROM dbstat WHERE name = 'record_days'").fetchone()
    print(f"a node's year of minutes: {record_bytes / NODES * 365 / 30 / 1e6:.1f} MB")
    print(
        "passages of the last 10 minutes:",
        Counter(
            row["ais"]
            for row in fleet.table(f"passages.csv?from={datetime.now(UTC) - timedelta(minutes=10):%Y-%m-%dT%H:%M}")
        ),
    )

    month = f"{datetime.now(UTC) - timedelta(15):%Y-%m}"
    pages = [
        *(
            "api/overview?hours=720",
            "api/overview?hours=720&node=n500",
            "history",
            "history?type=tug&ais=none&page=200",
        ),
        *("history?type=absent", "history?verdict=tug", "passage?node=n500&id=b1-700&ais=none", "scorecard"),
        *(f"report?month={month}&tz=Europe/Oslo", "metrics", "passages.csv?node=n500"),
        *("history?node=n500&hours=720", "levels.csv?node=n500&hours=720"),
        f"levels.png?node=n500&from={datetime.now(UTC) - timedelta(30):%F}&to={datetime.now(UTC):%F}",
    ]
    with chromium() as page:

        def open_page():
            page.goto(fleet.url)
            page.locator("#timeline rect").first.wait_for()

        times = common.race({"the live page, drawn": open_page}, 5)
    times |= common.race({path: lambda path=path: fleet.fetch(path) for path in pages}, 5)
    times |= common.race(
        {path: lambda path=path: fleet.fetch(path) for path in ("days.csv", "passages.csv?hours=24")}, 1
    )
    for name, seconds in times.items():
        print(f"{name}: {seconds:.2f} s")


if __name__ == "__main__":
    with ExitStack() as resources:
        main(resources, Path(resources.enter_context(tempfile.TemporaryDirectory())))
