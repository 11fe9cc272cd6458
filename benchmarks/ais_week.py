"""A simulated week in a busy strait and one in a quiet reserve, through the real tracker, intake, matcher and alerts.

python benchmarks/ais_week.py [SEED [DAYS]]

Each ship's sound follows its range, and fades quickly and slowly. The tracker hears it through the tests' tone model,
so this measures matching and not the network. AIS comes at class A and B rates from two stations, one a feed and one a
rotated log. They lose reports, stall, lag and pass on wild fixes. Beacons and helicopters are among the senders.
"""

import common  # noqa: F401  # isort: skip

import math
import sys
import tempfile
import threading
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.signal import lfilter
from scipy.stats import binomtest
from support import fleet, sea
from support.shipping import NOON, POSITION
from support.signals import tone_model

from edge_uatr import Classifier
from edge_uatr.ais.plausible import KM_PER_KNOT_S
from edge_uatr.ais.report import Particulars, Report, label_of
from edge_uatr.ais.sources import Source
from edge_uatr.core.levels import Scale
from edge_uatr.core.messages.builder import MessageBuilder, Sender, Stamp
from edge_uatr.fleet.ais import logs, matcher
from edge_uatr.fleet.alerts.finder import alerts_taken_back, passage_alerts
from edge_uatr.fleet.history import alerts
from edge_uatr.fleet.history.store import FleetHistory

TURN_S = 300
"""The fleet takes a turn after so much simulated time."""
RESTART_SHARE = 0.05
SITES = {
    "strait": {"ship": 60, "class B": 14, "no AIS": 14, "beacon": 4, "helicopter": 2},
    "reserve": {"ship": 4, "class B": 4, "no AIS": 14, "beacon": 4, "helicopter": 1},
}
"""How many of each kind pass in a day."""
matcher.REST = logs.REST = 0
matcher.WORK_S = math.inf


class Voyage(NamedTuple):
    kind: str
    mmsi: int
    ais_type: int
    closest_s: float
    closest_km: float
    knots: float
    heading: float
    db_at_1_km: float
    """Above the sea."""

    def place_km(self, times_s):
        along_km = (times_s - self.closest_s) * self.knots * KM_PER_KNOT_S
        east, north = math.sin(self.heading), math.cos(self.heading)
        return along_km * east + self.closest_km * north, along_km * north - self.closest_km * east

    @property
    def span_s(self):
        half_s = min(3 * 3600, (30 if self.kind == "ship" else 10) / (self.knots * KM_PER_KNOT_S))
        return self.closest_s - half_s, self.closest_s + half_s


def voyages(rng, site, days):
    found = []
    for kind, a_day in SITES[site].items():
        for _ in range(round(a_day * days)):
            number = len(found) + 1
            mmsi, ais_type, km, knots, db = {
                "ship": (316e6, rng.choice([70, 70, 80, 60, 52]), rng.uniform(0.5, 14), rng.uniform(8, 21), 24),
                "class B": (338e6, 37, 0.1 * 30 ** rng.random(), rng.uniform(5, 25), 8),
                "no AIS": (0, 0, 0.08 * 12 ** rng.random(), rng.uniform(5, 25), 8),
                "beacon": (rng.choice([190e6, 970e6, 412e6]), 0, rng.uniform(0.1, 2), rng.uniform(0.5, 2.2), -200),
                "helicopter": (111316e3, 0, rng.uniform(0.1, 3), rng.uniform(40, 100), -200),
            }[kind]
            course = rng.uniform(3600, days * 86_400 - 3600), km, knots, rng.uniform(0, 2 * math.pi)
            found.append(Voyage(kind, int(mmsi) + number, int(ais_type), *course, db + rng.normal(0, 4)))
    return found


def wandering(rng, count, steps):
    """Noise of unit spread that forgets in so many steps."""
    keep = math.exp(-1 / steps)
    return lfilter([math.sqrt(1 - keep**2)], [1, -keep], rng.standard_normal(count))


def hear(rng, classifier, all_voyages, days):
    """Each passage message with the time at which it is sent, and for each passage the voyage that it truly was."""
    times_s = np.arange(0, days * 86_400, sea.STEP_S)
    total, loudest, who = np.zeros(len(times_s)), np.zeros(len(times_s)), np.full(len(times_s), -1)
    weather_db = 3 * wandering(rng, len(times_s), 7200)
    for index, voyage in enumerate(all_voyages):
        own = slice(*np.searchsorted(times_s, voyage.span_s))
        km, count = np.hypot(*voyage.place_km(times_s[own])), own.stop - own.start
        fading_db = 1.5 * wandering(rng, count, 2) + 2 * wandering(rng, count, 60)
        power = 10 ** ((voyage.db_at_1_km - 17 * np.log10(km) - 0.3 * km + fading_db + weather_db[own]) / 10)
        total[own] += power
        who[own], loudest[own] = np.where(power > loudest[own], index, who[own]), np.maximum(power, loudest[own])

    def stamp_at(offset_s):
        return Stamp(datetime.fromtimestamp(NOON + offset_s, UTC), True)

    tracker, builder = classifier.tracker(), MessageBuilder(Sender("a"), "m", stamp_at, Scale())
    sent, truth = [], {}
    for window in sea.windows_of(classifier, tanker=10 * np.log10(total + 1e-9)):
        for report in tracker.push(window):
            message = msgspec.to_builtins(builder.passage(report))
            sent.append((NOON + window.end_s, message))
            if report.state == "end":
                truth[message["id"]] = all_voyages[who[int(report.loudest_offset_s // sea.STEP_S)]]
    return sent, truth


def broadcasts(rng, all_voyages, days):
    """What is sent, as rows of time, MMSI, latitude, longitude, knots and AIS type. A shore station sends too."""
    shore_s = np.arange(0, days * 86_400, 60.0)
    rows = [np.column_stack(np.broadcast_arrays(shore_s, 3160001, 49.2, -123.3, 0, 0))]
    for voyage in (each for each in all_voyages if each.kind != "no AIS"):
        slow_s = 180 if voyage.kind == "beacon" or (voyage.kind == "class B" and rng.random() < 0.2) else 30
        every_s = (6 if voyage.knots > 14 else 10) if voyage.kind in ("ship", "helicopter") else slow_s
        times_s = np.arange(*voyage.span_s, every_s)
        times_s += rng.uniform(-2, 2, len(times_s))
        places_km = np.array(voyage.place_km(times_s))
        places_km *= np.where(rng.random(len(times_s)) < 0.002, rng.choice([0.02, 3, -1], len(times_s)), 1)
        latitudes = POSITION[0] + places_km[1] / 111.195
        longitudes = POSITION[1] + places_km[0] / 111.195 / math.cos(math.radians(POSITION[0]))
        ais_type = np.where(times_s % 360 < every_s, voyage.ais_type, 0)
        columns = times_s, voyage.mmsi, latitudes, longitudes, round(voyage.knots, 1), ais_type
        rows.append(np.column_stack(np.broadcast_arrays(*columns)))
    return np.concatenate(rows)


def station(rng, sent, side, days):
    """What one station passes on, with the times of arrival, and when it was unwell. It hears its own side best."""
    is_own_side = np.sign(sent[:, 3] - POSITION[1]) == side
    lost_share = np.where(is_own_side | (sent[:, 1] < 1e7), 0.1, 0.85)
    rows = sent[rng.random(len(sent)) > lost_share]
    arrivals_s, unwell = rows[:, 0] + 1, []
    for number in range(round(1.5 * days)):
        start_s, length_s = rng.uniform(0, days * 86_400), rng.uniform(300, 3600)
        unwell.append((start_s, start_s + length_s))
        during = (rows[:, 0] >= start_s) & (rows[:, 0] < start_s + length_s)
        arrivals_s[during] = [math.inf, start_s + length_s][number % 2]
    order = np.argsort(arrivals_s, kind="stable")
    return NOON + arrivals_s[order], rows[order] + [NOON, 0, 0, 0, 0, 0], unwell


def run_fleet(folder, passages, stations, days, restart_share):
    """Return each passage's match, and the keys of all alerts."""
    folder.mkdir()
    log, rng, passages = folder / "ais.csv", np.random.default_rng(0), list(reversed(passages))
    header, running = "time,mmsi,lat,lon,sog,ship_type\n", None
    log.touch()
    with closing(FleetHistory(folder / "fleet.db")) as history:
        fleet.store(history, fleet.status("a", at=NOON, boot=passages[0][1]["boot"]), is_caught_up=False)
        for now in NOON + np.arange(TURN_S, days * 86_400 + 3600, TURN_S):
            if not running or rng.random() < restart_share:
                running = matcher.Matcher([log], history, threading.Event())
                running.feeds = [Source("feed", is_log=False)]
            fed, logged = (rows[slice(*np.searchsorted(at, [now - TURN_S, now]))].tolist() for at, rows, _ in stations)
            for time, mmsi, *place, kind in fed:
                said = Particulars(label_of(int(kind))) if kind else None
                running.queue.append(("feed", Report(time, int(mmsi), *place, said)))
            with log.open("w" if now % 21_600 == 0 else "a") as file:
                file.write("" if file.tell() else header)
                file.writelines("{:.0f},{:.0f},{:.5f},{:.5f},{},{:.0f}\n".format(*row) for row in logged)
            while passages and passages[-1][0] < now:
                fleet.store(history, passages.pop()[1], is_caught_up=False)
            while running.turn() < matcher.TURN_S:
                pass
            if found := history.read(lambda db, now=now: [*passage_alerts(db, [], now), *alerts_taken_back(db, now)]):
                history.write(lambda db, found=found, now=now: alerts.add(db, found, now))
        with history.reading() as db:
            matches = {row[0]: row[1:] for row in db.execute("SELECT id, ais, mmsi FROM passages WHERE label != ''")}
            (evidence_bytes,) = db.execute("SELECT avg(length(content)) FROM ais_evidence").fetchone()
            return matches, {key for (key,) in db.execute("SELECT key FROM alerts")}, evidence_bytes


def share(count, total):
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count} of {total} ({count / total:.1%}, {low:.1%} to {high:.1%})"


def main(folder, seed, days):
    (folder / "tones.onnx").write_bytes(tone_model())
    classifier = Classifier.load(folder / "tones.onnx")
    for site in SITES:
        rng = np.random.default_rng([seed, len(site)])
        all_voyages = voyages(rng, site, days)
        passages, truth = hear(rng, classifier, all_voyages, days)
        sent = broadcasts(rng, all_voyages, days)
        stations = [station(rng, sent, side, days) for side in (1, -1)]
        matches, keys, evidence_bytes = run_fleet(folder / site, passages, stations, days, 0)
        restarted, restarted_keys, _ = run_fleet(folder / f"{site} restarted", passages, stations, days, RESTART_SHARE)

        ended = {id_: voyage for id_, voyage in truth.items() if id_ in matches}
        alerted = {voyage for id_, voyage in ended.items() if f"no AIS a {id_}" in keys}
        with_ais = [voyage for voyage in all_voyages if voyage.kind in ("ship", "class B")]
        heard_with_ais = set(with_ais) & set(ended.values())
        unwell = [span for _, _, spans in stations for span in spans]
        boats = {
            voyage
            for voyage in all_voyages
            if voyage.kind == "no AIS" and not any(a - 600 < voyage.closest_s < b + 600 for a, b in unwell)
        }
        named = [ended[id_].mmsi == mmsi for id_, (ais, mmsi) in matches.items() if ais == "matched" and id_ in ended]
        print(f"{site}: {len(matches)} passages, {dict(Counter(ais for ais, _ in matches.values()))}")
        print(f"  ships with AIS that raised an alert: {share(len(alerted & set(with_ais)), len(with_ais))}")
        print(f"  of those, the tracker heard {len(heard_with_ais)}")
        print(f"  boats without AIS that raised one, with the feeds well: {share(len(alerted & boats), len(boats))}")
        print(f"  of those, the tracker heard {len(boats & set(ended.values()))}")
        print(f"  matches that name the right ship: {share(sum(named), len(named))}")
        print(f"  alerts taken back: {sum(key.startswith('not ') for key in keys)}")
        changed = len(matches.items() ^ restarted.items()) + len(keys ^ restarted_keys)
        print(f"  results changed by about {days * 86_400 / TURN_S * RESTART_SHARE:.0f} restarts: {changed}")
        print(f"  evidence stored with a passage: {evidence_bytes:.0f} bytes", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 1, float(sys.argv[2]) if sys.argv[2:] else 7)
