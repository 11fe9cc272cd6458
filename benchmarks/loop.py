"""The whole loop at a made-up site, through a real broker: a node that says `vessel` is taught from the shore.

python benchmarks/loop.py      after `make models`. It first trains a parent, as build/parent.onnx

The site's ships are DeepShip's passenger ships and all of its tankers but one, and the parent has heard none of them.
Its one passenger ship is SanctSound's cruise ship. In each of four rounds, a quarter of the vessels pass only before
and after the teaching.
"""

import common  # isort: skip

import csv
import itertools
import os
import queue
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

import numpy as np
from made_up_site import at_the_site
from support.broker import Listener, Mosquitto
from support.fleet import Fleet
from support.processes import SYNCED, Node, command, eventually, first, uatr
from support.shipping import POSITION, far_away, track, write_log
from support.signals import wav

from edge_uatr.data import dataset
from edge_uatr.evaluation.scenes import water
from edge_uatr.evaluation.scenes.sounds import excerpt

AIS_TYPES = {"passenger": 60, "tanker": 80}
PARENT = common.ROOT / "build/parent.onnx"
VISIT_S, RANGE_M, KNOTS = 2100, 500, 20
SEA = "SB03_13_windwaves"


def train_parent(recordings):
    with (table := PARENT.with_suffix(".csv")).open("w") as file:
        rows = (
            (r.path, "passenger" if "CruiseShip" in r.name else r.label, r.start_s, r.end_s, r.vessel, r.site)
            for r in recordings
        )
        csv.writer(file).writerows([("path", "label", "start_s", "end_s", "vessel", "site"), *rows])
    teachers = [word for gamma in (8, 16, 32) for word in ("--teacher", PARENT.with_name(f"teacher-{gamma}.onnx"))]
    common.quietly(command("train", table, *teachers, "--epochs", 50, "--threads", 1, "--out", PARENT))


class Sea:
    """Feeds the node's pipe: a visit for each ship that is put in `ships`, and between them empty sea in real time."""

    def __init__(self, pipe, header, sea):
        self.ships, self.visits, self._played_s = queue.Queue(), [], 0
        self._sea, self._rng = water.Loop(excerpt(sea)), np.random.default_rng(0)
        threading.Thread(target=self._feed, args=(pipe, header), daemon=True).start()

    def pass_by(self, ships):
        """Return each one's recording, and the offset at which it was closest. An empty visit lets the last one go."""
        for ship in (*ships, None):
            self.ships.put(ship)
        self.ships.join()
        return self.visits[-len(ships) :]

    def _feed(self, pipe, header):
        with suppress(BrokenPipeError), pipe.open("wb", 0) as stream:
            stream.write(header)
            while True:
                try:
                    ship = self.ships.get(timeout=3)
                except queue.Empty:
                    stream.write(self._heard([], 3).tobytes())
                    continue
                stream.write(self._heard([self._visit(ship)] if ship else [], VISIT_S).tobytes())
                self.ships.task_done()

    def _visit(self, ship):
        self.visits.append((ship, self._played_s + VISIT_S / 2))
        loop, floor = water.Loop(excerpt(ship), steady=True), water.Floor(60, 2, 0.2)
        return water.Track(loop, VISIT_S / 2, RANGE_M, KNOTS / 1.944, self._rng.uniform(18, 26), 6, floor)

    def _heard(self, ships, seconds):
        self._played_s += seconds
        sources = [water.Spread(self._sea, np.zeros(seconds + 1)), *ships]
        faded = [(source, water.Fading(self._rng, seconds, 1)) for source in sources]
        return at_the_site(np.concatenate(list(water.render(faded, np.full_like(water.HZ, 0.001), seconds))))


def outcomes(shore, visits):
    first(shore, "window", lambda window: window["offset_s"] > visits[-1][1] + 1.5 * VISIT_S - 10)
    ends = [p for p in shore.of("passage") if p["state"] == "end" and p["ending"] != "ambient"]
    for ship, closest_s in visits:
        label = next((p["label"] for p in ends if 0 <= closest_s - p["offset_s"] <= p["duration_s"]), "missed")
        yield "right" if label == ship.label else label if label in ("vessel", "missed") else "wrong"


def one_round(stack, folder, taught, kept_apart, sea):
    stack.callback((broker := Mosquitto(folder / "broker").start()).stop)
    stack.callback((shore := Listener(broker)).close)
    log = write_log(folder / "ais.csv", far_away(0, 60))
    stack.callback((fleet := Fleet(folder, broker.url).start("--ais", log)).kill)
    os.mkfifo(pipe := folder / "sea.wav")
    feed = Sea(pipe, wav(folder / "empty.wav", ("background", 0), subtype="FLOAT").read_bytes(), sea)
    settings = {"commands": True, "clips": {"quota_mb": 500, "random_per_day": 100, "send_mb_per_day": 100}}
    place = dict(zip(("latitude", "longitude"), POSITION, strict=True))
    node = Node(
        folder, model=PARENT, audio={"file": pipe, "speed": 0}, mqtt={"url": broker.url}, position=place, **settings
    )
    stack.callback(node.start(SYNCED).kill)

    before = Counter(outcomes(shore, feed.pass_by(kept_apart)))
    visits = feed.pass_by(2 * taught)
    list(outcomes(shore, visits))
    # The AIS log covers only the ships that are taught.
    origin = datetime.fromisoformat(shore.of("window")[0]["time"]).timestamp()
    fixes = far_away(round(visits[0][1] - VISIT_S / 2), round(visits[-1][1] + 1.5 * VISIT_S), origin)
    vessels = sorted({ship.vessel or ship.name for ship in taught})
    for number, vessel in enumerate(vessels):
        own = [visit for visit in visits if vessel in (visit[0].vessel, visit[0].name)]
        # It comes back from where it went.
        for (ship, closest_s), east in zip(own, itertools.cycle((KNOTS, -KNOTS))):
            course = closest_s, RANGE_M / 1000, east, VISIT_S // 2 - 30
            passing = track(316_000_001 + number, AIS_TYPES[ship.label], *course, origin=origin)
            fixes += [fix._replace(knots=KNOTS) for fix in passing]
    write_log(log, fixes)
    eventually(lambda: fleet.table("passages.csv?ais=matched"))
    time.sleep(20)
    print(fleet.overview("node=buoy")["teaching"][0])

    started = time.perf_counter()
    for arguments in (
        ("label", "--fleet", fleet.db, "--out", "site.csv"),
        ("train", "site.csv", "--from", PARENT, "--folds", 3, "--out", "site.onnx"),
        ("model", "install", "site.onnx", "--node", "buoy", "--broker", broker.url),
    ):
        done = uatr(*arguments, cwd=folder)
        print(done.stdout + "".join(line for line in done.stderr.splitlines(True) if "will be called" in line), end="")
    print(f"The three commands took {time.perf_counter() - started:.0f} s.")
    after = Counter(outcomes(shore, feed.pass_by(kept_apart)))
    print(f"before: {dict(before)}; after: {dict(after)}\n", flush=True)
    return before, after


def main():
    recordings = dataset.read(common.DATA / "sea", common.DATA / "wider")
    sea = next(r for r in recordings if SEA in r.name)
    vessels = {label: sorted({r.vessel or r.name for r in recordings if r.label == label}) for label in AIS_TYPES}
    rounds = {vessel: index % 4 for index, vessel in enumerate(vessels["passenger"] + vessels["tanker"][1:])}
    ships = [r for r in recordings if (r.vessel or r.name) in rounds]
    if not PARENT.exists():
        train_parent([r for r in recordings if r not in ships and r.site != sea.site])
    totals = Counter(), Counter()
    for number in range(4):
        kept_apart = [r for r in ships if rounds[r.vessel or r.name] == number]
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            counts = one_round(stack, folder, [r for r in ships if r not in kept_apart], kept_apart, sea)
        totals = [total + count for total, count in zip(totals, counts, strict=True)]
    print(f"{len(ships)} recordings of {len(rounds)} vessels. Before: {dict(totals[0])}; after: {dict(totals[1])}")


if __name__ == "__main__":
    main()
