"""Import this first: it holds every library to one thread, and finds the tests' brokers, sound cards and signals."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("DATA") or ROOT.parent / "shared" / "data")
sys.path.append(str(ROOT / "tests"))

# Appended to a prelude, this makes a command say how much memory it took at most.
PEAK = "import atexit, sys; atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr))"


def peak_mb(stderr):
    return int(stderr.split("VmHWM:")[1].split()[0]) / 1000


def race(runners, rounds, calls=1, clock=time.perf_counter):
    """Each runner's median seconds for a call. They take turns, so that all meet the same machine."""
    times = {name: [] for name in runners}
    for _ in range(rounds):
        for name, runner in runners.items():
            if calls > 1:
                runner()  # Or whoever follows the largest would pay for cold caches.
            started = clock()
            for _ in range(calls):
                runner()
            times[name].append((clock() - started) / calls)
    return {name: statistics.median(each) for name, each in times.items()}


def cpu_s():
    """With the children that have ended."""
    return sum(os.times()[:4])


def quietly(arguments):
    subprocess.run(list(map(str, arguments)), check=True, stdout=subprocess.DEVNULL)


def folds_of(name):
    """The files of a shipped model's folds, each of which was trained without a third of the recordings."""
    return sorted(ROOT.glob(f"models/folds/{name}-*.onnx"))


def release(folder, commit="a1f243f"):
    """Unpack release 0.2.0 there; return the environment in which Python imports it."""
    archive = subprocess.run(
        ["git", "archive", commit, "edge_uatr", "models"], cwd=ROOT, check=True, capture_output=True
    )
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "x", "-C", folder], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
