"""`label` on a made-up AIS log of ten million rows, all of them near the hydrophone and during the audio."""

import common  # isort: skip

import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from support.processes import uatr
from support.shipping import NOON
from support.signals import wav

SHIPS, EVERY_S = 200, 10


def main(folder, rows):
    def stamp(step, pattern):
        return datetime.fromtimestamp(NOON + EVERY_S * step, UTC).strftime(pattern)

    with (folder / "ais.csv").open("w") as log:
        log.write("MMSI,BaseDateTime,LAT,LON,SOG,VesselType\n")
        for step in range(steps := rows // SHIPS):
            now = stamp(step, "%Y-%m-%dT%H:%M:%S")
            log.writelines(f"{316_000_000 + ship},{now},{49 + ship / 2000},-123.5,9,70\n" for ship in range(SHIPS))
    for step in (10, steps - 10):
        wav(folder / "audio" / stamp(step, "%Y%m%dT%H%M%SZ.wav"), ("tanker", 20))
    started, options = (
        time.perf_counter(),
        ("--ais", folder / "ais.csv", "--position", "49,-123.5", "--out", folder / "o.csv"),
    )
    peak_mb = common.peak_mb(uatr("label", folder / "audio", *options, prelude=common.PEAK).stderr)
    print(f"{rows} rows: {time.perf_counter() - started:.0f} s, {peak_mb:.0f} MB at most")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000)
