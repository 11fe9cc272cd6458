"""Draw passages.png: what the tracker and the shipped model make of an hour of simulated sea."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from edge_uatr import Classifier
from edge_uatr.core.passages.steps import WHOLE_RANGE, range_levels
from edge_uatr.evaluation.scenes import simulate, water

SECONDS = 3600
SHIPS = {"tanker": (1080, 700, 7, 20), "cargo": (1500, 400, 8, 17), "outboard": (3150, 120, 8, 18)}
"""For each ship: when it is closest, its range then in metres, its speed in m/s, and its peak above the sea in dB."""
SHOWER_S = 2200, 2320, 2600, 2720


def simulated_sea():
    rng, seconds = np.random.default_rng(0), np.arange(SECONDS + 2)
    rain = simulate.noise(4 * np.minimum(0, water.OCTAVES - 1), 20, rng)
    sources = [
        water.Spread(water.Loop(simulate.sound("sea", 20, rng)), np.zeros(len(seconds))),
        water.Spread(water.Loop(rain), np.interp(seconds, SHOWER_S, [-30, 14, 14, -30])),
    ]
    for name, track in SHIPS.items():
        sound = simulate.outboard(rng) if name == "outboard" else simulate.sound(name, 20, rng)
        sources.append(water.Track(water.Loop(sound, steady=True), *track, 3, water.Floor(60, 2, 0.2)))
    faded = [(source, water.Fading(rng, SECONDS, 1)) for source in sources]
    return water.render(faded, np.full_like(water.HZ, 0.001), SECONDS)


def main():
    model = Classifier.load("shufflefac")
    pipeline, tracker = model.pipeline(water.RATE, metered=True), model.tracker()
    curve, reports = [], []
    for window in (window for block in simulated_sea() for window in pipeline.push(block)):
        reports += [(window.end_s / 60, report) for report in tracker.push(window)]
        level_db = np.median([range_levels(second.powers[1:])[WHOLE_RANGE] for second in window.seconds])
        quiet = tracker.site.quiet_by_range
        curve.append((window.end_s / 60, level_db, np.nan if quiet is None else quiet[WHOLE_RANGE]))
    minutes, level_db, quiet_db = np.transpose(curve)
    zero_db = np.nanmedian(quiet_db)

    axes = (figure := Figure((10, 4), layout="constrained")).subplots()
    axes.plot(minutes, level_db - zero_db, color="0.2", linewidth=0.7, label="the level from 50 to 3150 Hz")
    axes.plot(minutes, quiet_db - zero_db, color="tab:green", label="the site's quiet")
    axes.plot(minutes, quiet_db - zero_db + 6, color="tab:green", linestyle=":", label="6 dB above the quiet")
    starts = [at for at, report in reports if report.state == "start"]
    axes.plot(
        starts, np.interp(starts, minutes, level_db) - zero_db, "o", color="tab:red", label="the start is reported"
    )
    for number, end in enumerate((report for _, report in reports if report.state == "end"), 1):
        first, last = end.offset_s / 60, (end.offset_s + end.duration_s) / 60
        axes.axvspan(first, last, color="tab:blue", alpha=0.1 + 0.12 * (number % 2), linewidth=0)
        axes.text((first + last) / 2, 27, f'passage {number}\nends as "{end.ending}"', ha="center", va="top")
    axes.text(np.mean(SHOWER_S) / 60, 27, "a shower: what rose\nis no ship", ha="center", va="top")
    axes.set(xlabel="minutes of simulated sea", ylabel="dB above the quiet", xlim=(0, 60), ylim=(-4, 28))
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(Path(__file__).with_name("passages.png"), dpi=100)


if __name__ == "__main__":
    main()
