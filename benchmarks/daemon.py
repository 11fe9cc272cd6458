"""The whole daemon on a live 48 kHz device, with default settings, beside release 0.1.0 and a stock loop.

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
from support.broker import Listener, Mosquitto
from support.processes import Node, eventually
from support.signals import wav
from support.soundcard import SoundCard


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
        stack.callback((shore := Listener(broker, topic="#")).close)
        stack.callback((card := SoundCard().plug_in()).close)
        card.play(wav(folder / "sea.wav", ("background", 3 * seconds + 180), rate=48_000))
        node = Node(folder, audio={"device": card.NAME}, mqtt={"url": broker.url}, health_every_s=60)
        stock = list(map(str, stock_command(folder, card.NAME, broker.port)))
        starters = {
            "ours": lambda: node.start(env=card.env).process,
            "0.1.0": lambda: node.start(env=card.env | common.release(folder / "old")).process,
            "stock": lambda: subprocess.Popen(stock, env=os.environ | card.env),
        }
        per_hour = {}
        # One after the other: together, the sound server would run at the pace of the more demanding.
        for name, start in starters.items():
            shore.messages.clear()
            process = start()
            stack.callback(process.kill)
            eventually(lambda: sum("probabilities" in message for message in shore.messages) >= 4)
            before = usage(process.pid)
            time.sleep(seconds)
            cpu_s, main_s, memory_mb, written = usage(process.pid)
            per_hour[name] = (cpu_s - before[0]) * 3600 / seconds
            per_day_mb = (written - before[3]) * 86_400 / seconds / 1e6
            print(
                f"{name}: {per_hour[name]:.1f} CPU s/h ({(main_s - before[1]) * 3600 / seconds:.1f} the main process), "
                f"{memory_mb:.0f} MB resident, writes {per_day_mb:.1f} MB a day"
            )
            process.terminate()
            process.wait()
        print(f"ours takes {per_hour['ours'] / per_hour['stock']:.2f} of the stock loop's CPU")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 120)
