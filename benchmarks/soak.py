"""Days of simulated audio through the real daemon, broker and fleet at full speed, with faults at random.

python benchmarks/soak.py [DAYS]

A ship passes every half hour. The audio goes dead, once for hours while the link is out; the node is killed; its disk
fills up; the link flaps, goes half open or is throttled; the broker restarts and forgets everything, with the fleet
running or not. The node has a link budget, and its clock and its budget keep to the audio's time. At the end the
fleet's days are compared with those that `classify` makes of the same audio.
"""

import common  # noqa: F401  # isort: skip

import csv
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
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psutil
import soundfile
from support.broker import Mosquitto
from support.fleet import Fleet
from support.link import Link
from support.processes import SYNCED, Node, uatr
from support.signals import RATE, wav

from edge_uatr.demo import scene

FAULT_EVERY_S = 10
BUOY = scene.Buoy(0, 0, 1800, 0, (scene.Voyage(None, "tanker", 900, 200, 7, 20),))
DEAD, STUTTERING = 30, 31
"""The minutes of audio that are played are the thirty of the buoy's round, and these two."""
DEAD_MINUTES = 300
PRELUDE = """
import socket, time
from edge_uatr.node.capture.replay import Replay
from edge_uatr.node.link import budget, reconnect, uplink, worker
worker.ACK_TIMEOUT_S = reconnect.LONGEST_RETRY_S = 5
reconnect.paced_s, reconnect.Reconnector._rest_s = lambda _, __, wanted_s, cost=0: wanted_s, lambda *_: 0
began_s, played_s = time.monotonic(), [0]
c.Clock.skew_s = lambda _: {start} - began_s
def read(self, read=Replay.read):
    self._started_s, played_s[0] = began_s, self._played / 16_000
    return read(self)
Replay.read = read
budget.Budget._hour = lambda _: int(({start} + played_s[0]) // 3600 + max(0, time.monotonic() - began_s) // 10)
# The node tells of each passage that it starts, by a way that no fault touches.
def send(self, kind, message, if_crashed, send=uplink.Uplink.send_numbered, sock=socket.socket(type=socket.SOCK_DGRAM)):
    send(self, kind, message, if_crashed)
    if message and kind == "passage":
        sock.sendto(message.id.encode(), ("127.0.0.1", {port}))
uplink.Uplink.send_numbered = send
"""


def minutes_of_audio():
    blocks, samples = scene.blocks_of(BUOY), np.empty(0, np.float32)
    while len(samples) < BUOY.round_s * RATE:
        samples = np.concatenate((samples, next(blocks)))
    minutes = list(samples[: BUOY.round_s * RATE].reshape(30, -1))
    return [*minutes, np.zeros_like(minutes[0]), np.where(np.arange(60 * RATE) < 21 * RATE, np.float32(0), minutes[1])]


def days_by_classify(soak, folder):
    """The audio that was played is laid out as a recorder's files of a minute each."""
    (folder / "card").mkdir()
    for number, samples in enumerate(soak.minutes):
        soundfile.write(folder / f"minute-{number}.wav", samples, RATE, "FLOAT")
    for count, number in enumerate(soak.plan):
        name = f"{datetime.fromtimestamp(soak.start + 60 * count, UTC):%Y%m%d_%H%M%S}.wav"
        (folder / "card" / name).hardlink_to(folder / f"minute-{number}.wav")
    return list(csv.DictReader(uatr("classify", folder / "card", "--format", "days", timeout=None).stdout.splitlines()))


def compare_record(soak, folder, died, came_back):
    expected = days_by_classify(soak, folder)
    dates = f"from={expected[0]['day']}&to={expected[-1]['day']}"
    for ours, theirs in zip(soak.fleet.table(f"days.csv?{dates}"), expected, strict=True):
        share = float(ours["hours_heard"]) / float(theirs["hours_heard"]) - 1
        worst_db = max(
            abs(float(ours[name]) - float(theirs[name])) for name in ("broadband", "band_63_hz", "band_125_hz")
        )
        unreported = f"{ours['hours_not_reported']} hours not reported"
        print(f"{ours['day']}: hours heard {share:+.2%}, levels within {worst_db:.1f} dB, {unreported}")
    dead = [row for row in soak.fleet.table(f"levels.csv?{dates}") if float(row["heard_s"]) == 0]
    shown = datetime.fromisoformat(dead[0]["time"]).timestamp()
    shown_end = datetime.fromisoformat(dead[-1]["time"]).timestamp() + float(dead[-1]["duration_s"])
    print(f"the death in an outage is shown {shown - died:+.0f} s and {shown_end - came_back:+.0f} s from the truth")


class Soak:
    def __init__(self, stack, folder, days):
        self.made, self.memory_mb, self.played, self.is_over = set(), [], 0, False
        self.start = (time.time() // 86_400 - days - 1) * 86_400
        rng, self.minutes = random.Random(0), minutes_of_audio()
        self.plan = [STUTTERING if n % 30 == 1 and rng.random() < 0.15 else n % 30 for n in range(round(1440 * days))]
        stack.callback((broker := Mosquitto(folder / "broker").start("false")).stop)
        stack.callback((link := Link(broker)).close)
        stack.callback((fleet := Fleet(folder, broker.url).start()).kill)
        (witness := stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))).bind(("127.0.0.1", 0))
        os.mkfifo(pipe := folder / "sea.wav")
        budget = {"bytes_per_day": 400_000}
        node = Node(folder, audio={"file": pipe, "speed": 0}, mqtt={"url": link.url, "keepalive_s": 1200}, link=budget)
        self.broker, self.link, self.fleet, self.node, self._port = broker, link, fleet, node, witness.getsockname()[1]
        stack.callback(self._start_node().kill)
        header = wav(folder / "empty.wav", ("background", 0), subtype="FLOAT").read_bytes()
        threading.Thread(target=self._feed, args=(pipe, header), daemon=True).start()
        threading.Thread(target=self._witness, args=[witness], daemon=True).start()

    def _start_node(self):
        return self.node.start(SYNCED + PRELUDE.format(start=self.start + 60 * self.played, port=self._port))

    def _witness(self, sock):
        with suppress(OSError):
            while True:
                self.made.add(sock.recv(100).decode())

    def _feed(self, pipe, header):
        while True:
            with suppress(OSError, psutil.Error), pipe.open("wb") as stream:
                stream.write(header)
                while self.played < len(self.plan):
                    stream.write(self.minutes[self.plan[self.played]].tobytes())
                    self.played += 1
                    if self.played % 30 == 0:
                        self.memory_mb.append(psutil.Process(self.node.process.pid).memory_info().rss / 1e6)
                self.is_over = True
                # Audio goes on after the last day, so that the last summaries come due.
                while stream.write(self.minutes[0].tobytes()):
                    time.sleep(0.1)

    def kill(self, _):
        self.node.kill()
        time.sleep(0.5)
        self._start_node()

    def death_in_an_outage(self):
        """Return when the hydrophone died, and when it came back."""
        self.link.swallowing, first = True, (self.played + 90) // 30 * 30
        self.plan[first : first + DEAD_MINUTES] = [DEAD] * DEAD_MINUTES
        while self.played < first + DEAD_MINUTES + 60:
            time.sleep(0.1)
        self.link.swallowing = False
        return self.start + 60 * first, self.start + 60 * (first + DEAD_MINUTES)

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
    most_missing, death = 0, soak.death_in_an_outage()
    while time.sleep(FAULT_EVERY_S) or not soak.is_over:
        most_missing = max(most_missing, len(soak.counted()[1]))
        fault = rng.choice([soak.kill, soak.full_disk, soak.half_open, soak.flapping, soak.quota, soak.broker_restart])
        faults[fault.__name__] += 1
        fault(rng)
    print(f"{days:g} days in {(time.monotonic() - started) / 60:.0f} minutes, with {dict(faults)}", flush=True)
    for _ in range(60):
        if soak.made - soak.counted()[0]:
            time.sleep(5)
    time.sleep(60)
    ended, missing, ships = soak.counted()
    print(f"{soak.plan.count(15)} ships passed. The node made {len(soak.made)} passages; the fleet counts {ships:.0f}.")
    print(f"{len(soak.made & ended)} are in its history, {len(soak.made & missing)} are shown as missing", end=", ")
    print(f"and {len(soak.made - ended - missing)} are neither. At most {most_missing} were missing at once.")
    print(f"resident MB: {np.median(soak.memory_mb):.0f} as a rule, and {max(soak.memory_mb):.0f} at most")
    compare_record(soak, folder, *death)


if __name__ == "__main__":
    with ExitStack() as resources:
        temporary = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        main(resources, temporary, float(sys.argv[1]) if len(sys.argv) > 1 else 30)
