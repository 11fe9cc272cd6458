"""The whole daemon on a live 48 kHz device, with default settings, beside release 0.2.0 and a stock loop.

python benchmarks/daemon.py [SECONDS]
"""

import common  # isort: skip

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
from baselines import stock_command
from support.broker import Mosquitto
from support.processes import Node
from support.signals import wav
from support.soundcard import SoundCard

SETTLING_S = 30


def usage(pid):
    """CPU seconds by the scheduler's own count, of all processes and of the main one; resident MB; bytes written."""
    family = [root := psutil.Process(pid), *root.children()]
    cpu_s = [
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{p.pid}/task").glob("*/schedstat")) / 1e9
        for p in family
    ]
    memory_mb, written = (
        sum(p.memory_info().rss for p in family) / 1e6,
        sum(p.io_counters().write_bytes for p in family),
    )
    return sum(cpu_s), cpu_s[0], memory_mb, written


def main(seconds):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback((broker := Mosquitto(folder / "broker").start()).stop)
        sea, old = wav(folder / "sea.wav", ("background", seconds + 90), rate=48_000), common.release(folder / "old")

        def node(name, env, **settings):
            common_settings = {"audio": {"device": SoundCard.NAME}, "mqtt": {"url": broker.url}, "health_every_s": 60}
            return Node(folder / name, node=name, **common_settings, **settings).start(env=env).process

        stock = list(map(str, stock_command(folder, SoundCard.NAME, broker.port)))
        starters = {
            "ours": lambda env: node("ours", env),
            "0.2.0": lambda env: node("old", env | old),
            "ours, recording": lambda env: node("recording", env, recording={"quota_mb": 999}),
            "stock": lambda env: subprocess.Popen(stock, env=os.environ | env),
        }
        # All run at once, so that they meet the same machine. Each has a sound server of its own, because one that
        # was shared would run at the pace of the most demanding.
        processes = {}
        for name, start in starters.items():
            stack.callback((card := SoundCard().plug_in()).close)
            card.play(sea)
            processes[name] = start(card.env)
            stack.callback(processes[name].kill)
        time.sleep(SETTLING_S)
        before = {name: usage(process.pid) for name, process in processes.items()}
        time.sleep(seconds)
        per_hour = {}
        for name, process in processes.items():
            cpu_s, main_s, memory_mb, written = usage(process.pid)
            per_hour[name] = (cpu_s - before[name][0]) * 3600 / seconds
            main_per_hour = (main_s - before[name][1]) * 3600 / seconds
            per_day_mb = (written - before[name][3]) * 86_400 / seconds / 1e6
            print(
                f"{name}: {per_hour[name]:.1f} CPU s/h ({main_per_hour:.1f} the main process), "
                f"{memory_mb:.0f} MB resident, writes {per_day_mb:.1f} MB a day"
            )
        for other in ("0.2.0", "stock"):
            print(f"ours takes {per_hour['ours'] / per_hour[other]:.2f} of the CPU of {other}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 180)
