"""The command line and the daemon, as users run them."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
PATIENCE_S = 90
SYNCED = "import edge_uatr.node.clock as c; c.Clock.is_synced = lambda _: True\n"
IMPATIENT = "import edge_uatr.node.daemon as d; d.PATIENCE_S = 0.5\n"
SHORT_SPANS = (
    "from edge_uatr.archive import batch, spans; spans.SPAN_WINDOWS = 12; batch.LEAST_S_FOR_WORKERS = batch.TASK_S = 0"
)
"""A prelude with which even short files are cut up and shared among workers."""
SHORT_TRAINING = """
from edge_uatr.train import finishing, recipes
finishing.MOST_REPLAYS_OF_ONE_SHIP = 3
recipes.Recipe.scenes_per_epoch = lambda *_: 640
"""
"""Run before `edge-uatr train`, this code shortens each epoch, and fits the thresholds on fewer simulated replays."""


def eventually(condition, what="the condition"):
    """The first true value of `condition()`. The limit is there to end a hang, not to time anything."""
    started = time.monotonic()
    while not (value := condition()):
        waited_s = time.monotonic() - started
        assert waited_s < PATIENCE_S, f"gave up waiting for {what}"
        # A long wait checks less often, which leaves the processor to the programs that it is waiting for.
        time.sleep(min(0.25, 0.05 + waited_s / 20))
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def command(*arguments, prelude=""):
    """`prelude` is Python to run first, to shorten a long wait or to stand in for the kernel's clock."""
    script = f"{prelude}\nfrom edge_uatr.cli import main\nmain()"
    return [sys.executable, *(["-c", script] if prelude else ["-m", "edge_uatr"]), *map(str, arguments)]


def uatr(*arguments, fails=False, prelude="", timeout=500, **options):
    done = subprocess.run(command(*arguments, prelude=prelude), capture_output=True, timeout=timeout, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done


def train(*arguments, **options):
    """Run `edge-uatr train`, made quicker by `SHORT_TRAINING`."""
    return uatr("train", *arguments, prelude=SHORT_TRAINING, **options)


def json_lines(text, kind=None):
    messages = [json.loads(line) for line in text.splitlines()]
    return [message for message in messages if kind in (None, message.get("type"))]


def classify(*arguments, kind="window", **options):
    return json_lines(uatr("classify", *arguments, "--format", "jsonl", **options).stdout, kind)


class Node:
    """The daemon in a folder of its own. `settings` may be changed between starts."""

    def __init__(self, folder, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.config, self.state = folder, folder / "node.yaml", folder / "state"
        self.settings = {"node": "buoy", "state_dir": "state", "health_every_s": 1, **settings}
        self.process = None

    def write_config(self):
        self.config.write_text(json.dumps(self.settings, default=str))
        return self.config

    def start(self, prelude="", env=None, **options):
        with (self.folder / "out").open("w") as out, (self.folder / "log").open("w") as log:
            arguments = command("run", "--config", self.write_config(), prelude=prelude)
            self.process = subprocess.Popen(arguments, stdout=out, stderr=log, env=os.environ | (env or {}), **options)
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def of(self, kind):
        """The messages that it has printed."""
        return json_lines((self.folder / "out").read_text().rpartition("\n")[0], kind)

    def wait(self):
        assert self.process.wait(2 * PATIENCE_S) == 0, self.log
        assert "Traceback" not in self.log
        return self

    def stop(self):
        self.process.terminate()
        return self.wait()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


def first(source, kind, test=lambda _: True, **fields):
    """Wait for a message from a `Node` or a `Listener`."""

    def found():
        return next((m for m in source.of(kind) if fields.items() <= m.items() and test(m)), None)

    return eventually(found, f"a {kind} with {fields}")
