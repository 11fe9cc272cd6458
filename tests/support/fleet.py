"""The fleet process, and simulated nodes' messages."""

import base64
import csv
import io
import json
import re
import subprocess
import time
import urllib.request
from datetime import UTC, datetime

import numpy as np

from edge_uatr.core.levels import BANDS_HZ
from edge_uatr.core.record.packing import pack
from edge_uatr.core.record.rows import HEARD, IN_PASSAGE, Rows
from edge_uatr.fleet.history.intake import Intake
from edge_uatr.mqtt.session import Received
from support.processes import command, eventually, free_port, is_listening

MODEL = "shufflefac@0123456789ab"

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
"""This opener fetches pages without a proxy. All tests share it, because making an opener is slow."""


class Fleet:
    def __init__(self, folder, broker_url):
        self.db, self.port, self.process, self._broker_url = folder / "fleet.db", free_port(), None, broker_url
        self.url = f"http://127.0.0.1:{self.port}/"

    def start(self, *arguments, prelude="", **options):
        own = *(("--broker", self._broker_url) if self._broker_url else ()), "--port", self.port, "--db", self.db
        with self.db.with_suffix(".log").open("a") as log:
            self.process = subprocess.Popen(command("fleet", *own, *arguments, prelude=prelude), stderr=log, **options)
        eventually(lambda: is_listening(self.port) and not self.overview()["problem"], "the fleet")
        return self

    @property
    def log(self):
        return self.db.with_suffix(".log").read_text()

    @property
    def token(self):
        return ["", *re.findall(r"token=(\w+)", self.log)][-1]

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            assert "Traceback" not in self.log, self.log

    def fetch(self, path, data=None, **headers):
        with OPENER.open(urllib.request.Request(self.url + path, data, headers), timeout=300) as response:
            return response.read()

    def get(self, path, **headers):
        return self.fetch(path, **headers).decode()

    def post(self, path, headers=(), **fields):
        self.fetch(
            path,
            json.dumps({"token": self.token} | fields).encode(),
            **{"Content-Type": "application/json", **dict(headers)},
        )

    def problems(self):
        return {node["name"]: list(node["problems"]) for node in self.overview()["nodes"]}

    def settle(self, count):
        """Wait until it has had so many messages."""
        names = [
            f'uatr_fleet_messages_total{{outcome="{outcome}"}}' for outcome in ("stored", "duplicate", "malformed")
        ]
        eventually(lambda: sum(map(self.metric, names)) == count, f"{count} messages")

    def overview(self, query=""):
        return json.loads(self.get(f"api/overview?{query}"))

    def table(self, name):
        return list(csv.DictReader(io.StringIO(self.get(name))))

    def metric(self, name):
        return next(
            (float(line.split()[-1]) for line in self.get("metrics").splitlines() if line.startswith(name)), None
        )


def message(kind, node, seq, at=None, **fields):
    stamp = datetime.fromtimestamp(at or time.time(), UTC).isoformat()
    return {"type": kind, "node": node, "boot": "b1", "seq": seq, "time": stamp, "clock_synced": True, **fields}


def window(node, seq, at=None, label="background", **fields):
    probabilities = dict.fromkeys(("cargo", "passenger", "tanker", "tug", "background"), 0.0125) | {label: 0.95}
    costs = {"latency_ms": 2.0, "energy_uwh": 5.0, "model": MODEL}
    return (
        message(
            "window",
            node,
            seq,
            at,
            offset_s=3 * seq,
            label=label,
            confidence=0.95,
            probabilities=probabilities,
            **costs,
        )
        | fields
    )


def passage(node, seq, at=None, label="tanker", **fields):
    levels = {"unit": "dBFS", "broadband": -40.0, "bands": dict.fromkeys(map(str, BANDS_HZ), -55.5)}
    own = {"id": f"b1-{seq}", "state": "end", "offset_s": 0, "duration_s": 300, "confidence": 0.9, "model": MODEL}
    return message("passage", node, seq, at, label=label, levels=levels, **own) | fields


def health(node, seq, at=None, uptime_s=60, heard_s=None, level_db=-50, waiting=0, **fields):
    heard_s = uptime_s if heard_s is None else heard_s
    bands = {
        str(hz): [round(level_db - 8 - 0.7 * abs(i - 5) + step, 1) for step in (-3, 0, 6)]
        for i, hz in enumerate(BANDS_HZ)
    }
    own = {
        "alarms": {},
        "model": MODEL,
        "uptime_s": uptime_s,
        "every_s": 60,
        "audio": {"heard_s": heard_s, "fault_s": 0, "lost_s": uptime_s - heard_s, "clipped_s": 0, "gaps": 0},
        "outbox": {"waiting": waiting, "delivered": seq, "shed": {}, "refused": {}, "link_bytes": 9},
        "levels": {"unit": "dBFS", "broadband": [level_db - 3, level_db, level_db + 6], "bands": bands},
    }
    vitals = {"latency_ms": 2.0, "latency_max_ms": 3, "energy_uwh": 5.0, "cpu_percent": 0.3, "memory_mb": 90}
    return message("health", node, seq, at, disk_free_mb=9000, temperature_c=45, **own, **vitals) | fields


def record(node, start, hours, level_db=-50, fate=HEARD, number=1, boot="b1", ship_share=0, **fields):
    """The summaries of so many hours, in which every minute had one fate. Levels may differ by minute and band."""
    minutes = round(60 * hours)
    seconds = np.zeros((minutes, 4))
    seconds[:, fate], seconds[:, IN_PASSAGE] = 60, 60 * np.asarray(ship_share) * (fate == HEARD)
    shape_db = np.r_[0, -8, -9, -8, -9, 0, -8 - 0.7 * np.abs(np.arange(25) - 4)]
    levels_db = np.broadcast_to(
        np.reshape(level_db, (len(np.atleast_1d(level_db)), -1)) + shape_db, (minutes, len(shape_db))
    )
    rows = Rows(start + 60.0 * np.arange(minutes), np.full(minutes, 60.0), seconds, levels_db.astype(np.float32))
    for count, first in enumerate(range(0, minutes, 600), number):
        own = rows[first : first + 600]
        costs = {"windows": {"background": 20 * len(own)}, "latency_ms": 2.0, "energy_uwh": 5.0, "model": MODEL}
        packed = {"duration_s": 60 * len(own), "rows": base64.b64encode(pack(own, own.start[0])).decode()}
        yield (
            message("summary", node, 10**6 + count, own.start[0], boot=boot, id=f"{boot}-{count}", **costs, **packed)
            | fields
        )


def status(node, seq=1, at=None, state="online", position=(49.0, -123.5), **fields):
    place = position and {"latitude": position[0], "longitude": position[1]}
    return message("status", node, seq, at, state=state, version="0.3.0", position=place, summary_every_s=600) | fields


def store(history, *messages, **options):
    """Straight into a history, without a broker."""
    batch = [Received(1, 1, f"uatr/{m['node']}/{m['type']}", json.dumps(m).encode(), False) for m in messages]
    (intake := Intake(history)).store(batch, **options)
    return intake.counts


def publish(shore, *messages):
    for each in messages:
        shore.publish(f"uatr/{each['node']}/{each['type']}", each)
