"""Days of simulated audio through the real daemon, broker and fleet at full speed, with faults at random.

python benchmarks/soak.py [DAYS]

A ship passes every half hour. The audio goes dead; the node is killed; its disk fills up; the link flaps, goes half
open or is throttled; the broker restarts and forgets everything, with the fleet running or not.
"""

import common  # noqa: F401  # isort: skip

import os
import random
import resource
import socket
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import psutil
from support.broker import Mosquitto
from support.fleet import Fleet
from support.link import Link
from support.processes import SYNCED, Node
from support.signals import RATE, wav

from edge_uatr.demo import scene

FAULT_EVERY_S = 10
BUOY = scene.Buoy(0, 0, 1800, 0, (scene.Voyage(None, "tanker", 900, 200, 7, 20),))
# The node tells of each passage that it starts, by a way that no fault touches.
WITNESS = """
import socket
from edge_uatr.node import daemon
from edge_uatr.node.link import reconnect, uplink, worker
worker.ACK_TIMEOUT_S = reconnect.LONGEST_RETRY_S = 5
def send_passage(self, passage, crash_end, send=uplink.Uplink.send_passage, sock=socket.socket(type=socket.SOCK_DGRAM)):
    send(self, passage, crash_end)
    if passage:
        sock.sendto(passage.id.encode(), ("127.0.0.1", {port}))
uplink.Uplink.send_passage = send_passage
"""


class Soak:
    def __init__(self, stack, folder, days):
        self.days, self.made, self.memory_mb, self.is_over = days, set(), [], False
        stack.callback((broker := Mosquitto(folder / "broker").start("false")).stop)
        stack.callback((link := Link(broker)).close)
        stack.callback((fleet := Fleet(folder, broker.url).start()).kill)
        (witness := stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))).bind(("127.0.0.1", 0))
        os.mkfifo(pipe := folder / "sea.wav")
        node = Node(folder, audio={"file": pipe, "speed": 0}, mqtt={"url": link.url}, health_every_s=5)
        self.broker, self.link, self.fleet, self.node = broker, link, fleet, node
        self.prelude = SYNCED + WITNESS.format(port=witness.getsockname()[1])
        stack.callback(node.start(self.prelude).kill)
        header = wav(folder / "empty.wav", ("background", 0), subtype="FLOAT").read_bytes()
        threading.Thread(target=self._feed, args=(pipe, header), daemon=True).start()
        threading.Thread(target=self._witness, args=[witness], daemon=True).start()

    def _witness(self, sock):
        with suppress(OSError):
            while True:
                self.made.add(sock.recv(100).decode())

    def _feed(self, pipe, header):
        blocks, samples, rng = scene.blocks_of(BUOY), np.empty(0, np.float32), random.Random(0)
        while len(samples) < BUOY.round_s * RATE:
            samples = np.concatenate((samples, next(blocks)))
        minutes = [minute.tobytes() for minute in samples[: BUOY.round_s * RATE].reshape(30, -1)]
        played = 0
        while True:
            with suppress(OSError, psutil.Error), pipe.open("wb") as stream:
                stream.write(header)
                while played < 1440 * self.days:
                    stream.write(bytes(20 * 4 * RATE) if rng.random() < 0.005 else b"")
                    stream.write(minutes[played % 30])
                    if (played := played + 1) % 30 == 0:
                        self.memory_mb.append(psutil.Process(self.node.process.pid).memory_info().rss / 1e6)
                self.is_over = True
                while stream.write(minutes[0][: 4 * RATE]):
                    time.sleep(1)

    def kill(self, _):
        self.node.kill()
        time.sleep(0.5)
        self.node.start(self.prelude)

    def full_disk(self, rng):
        """With an outage, so that there is something to write."""
        pid, size = self.node.process.pid, (self.node.state / "outbox.db").stat().st_size
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        self.half_open(rng)
        if rng.random() < 0.5:
            self.kill(rng)
        else:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    def half_open(self, rng):
        self._for_a_while(rng, "swallowing", True)

    def flapping(self, rng):
        self._for_a_while(rng, "lifetime_bytes", rng.randrange(300, 3000))

    def quota(self, rng):
        self.link.cut()
        self._for_a_while(rng, "quota", 100)
        self.link.cut()

    def broker_restart(self, rng):
        if with_fleet := rng.random() < 0.5:
            self.fleet.kill()
            time.sleep(3)
        self.broker.stop()
        time.sleep(rng.uniform(0, 4))
        self.broker.start("false")
        if with_fleet:
            self.fleet.start()

    def _for_a_while(self, rng, name, value):
        usual = getattr(self.link, name)
        setattr(self.link, name, value)
        time.sleep(rng.uniform(2, 8))
        setattr(self.link, name, usual)

    def counted(self):
        with closing(sqlite3.connect(self.fleet.db)) as db:
            ended, missing = (
                {id_ for (id_,) in db.execute(f"SELECT id FROM {table}")}
                for table in ("passages WHERE ended", "missing")
            )
            return ended, missing, db.execute("SELECT total(count) FROM passage_totals").fetchone()[0]


def main(stack, folder, days):
    soak, rng, faults, started = Soak(stack, folder, days), random.Random(1), Counter(), time.monotonic()
    most_missing = 0
    while time.sleep(FAULT_EVERY_S) or not soak.is_over:
        most_missing = max(most_missing, len(soak.counted()[1]))
        fault = rng.choice([soak.kill, soak.full_disk, soak.half_open, soak.flapping, soak.quota, soak.broker_restart])
        faults[fault.__name__] += 1
        fault(rng)
    print(f"{days:g} days in {(time.monotonic() - started) / 60:.0f} minutes, with {dict(faults)}", flush=True)
    for _ in range(60):
        if soak.made - soak.counted()[0]:
            time.sleep(5)
    ended, missing, ships = soak.counted()
    print(
        f"{48 * days:g} ships passed, and the node made {len(soak.made)} passages. The fleet counts {ships:.0f} ships."
    )
    print(f"{len(soak.made & ended)} are in its history, {len(soak.made & missing)} are shown as missing", end=", ")
    print(f"and {len(soak.made - ended - missing)} are neither. At most {most_missing} were missing at once.")
    print(f"resident MB: {np.median(soak.memory_mb):.0f} as a rule, and {max(soak.memory_mb):.0f} at most")


if __name__ == "__main__":
    with ExitStack() as resources:
        temporary = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        main(resources, temporary, float(sys.argv[1]) if len(sys.argv) > 1 else 30)
