"""The demo: real nodes classify audio and report to a real broker and fleet service, all on loopback."""

import math
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import click
import msgspec

from edge_uatr.audio.reader import AudioFile
from edge_uatr.common.files import needs_text_name
from edge_uatr.core.messages import Position, Status, topic
from edge_uatr.demo import ais
from edge_uatr.demo.broker import embedded_broker
from edge_uatr.demo.display import show_arrivals
from edge_uatr.demo.node import Job
from edge_uatr.demo.scene import BUOYS, FEATURED
from edge_uatr.fleet.alerts.destinations import Destination
from edge_uatr.fleet.service import FleetSettings, serving
from edge_uatr.fleet.web.server import Access
from edge_uatr.model import modelfile
from edge_uatr.mqtt.broker import Broker
from edge_uatr.mqtt.session import Session
from edge_uatr.node.config import Audio, Clips, Config

LONGEST_LAG_S = 5.0
"""After a node has exited, the demo waits at most this long for the node's last messages."""
ALERT_WAIT_S = 45.0
"""After the simulated sea has played, the demo waits at most this long for the fleet's first alert."""
CLIPS = Clips(quota_mb=200, send_mb_per_day=200)


def run_demo(paths: Sequence[Path], model: str, speed: float, port: int, stay: bool) -> int:
    """Play the files, or a simulated sea if there are none, and return the exit status.

    With `stay`, the demo keeps running until Ctrl-C.
    """
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        folder, began = Path(stack.enter_context(tempfile.TemporaryDirectory())), time.time()
        broker, alerted = stack.enter_context(embedded_broker()), threading.Event()

        def alert(title: str, body: str) -> bool:
            click.secho(f"ALERT  {title}. {' '.join(body.splitlines())}", bold=True)
            alerted.set()
            return True

        feeds = [] if paths else [stack.enter_context(ais.receiver(began))]
        settings = FleetSettings(
            broker, folder / "fleet.db", Access(port=port), feeds, [Destination("here", "", alert, 2000)]
        )
        fleet = stack.enter_context(serving(settings))
        session = stack.enter_context(Session.open(broker, "demo-subscriber"))
        session.subscribe(topic(FEATURED, "#"))
        while not fleet.is_receiving:
            show_arrivals(session)
        click.echo(f"Broker: {broker}   Fleet page: {fleet.url_with_token}", err=True)
        click.echo("Each window shows its latency, and its estimated energy without the idle board.", err=True)

        nodes = _Nodes(stack, folder, broker, str(modelfile.locate(model).absolute()), session)
        status = nodes.play_files(paths, speed, stay) if paths else nodes.play_scene(began, speed, stay)
        if not (status or paths):
            alerted.wait(ALERT_WAIT_S)
        return status
    return 0


class _Nodes:
    """Starts the demo's node processes, and prints the messages of the featured node."""

    def __init__(self, stack: ExitStack, folder: Path, broker: Broker, model: str, session: Session) -> None:
        self._stack, self._folder, self._broker, self._model, self._session = stack, folder, broker, model, session

    def play_scene(self, began: float, speed: float, stay: bool) -> int:
        click.echo(
            "Playing simulated audio: at this buoy a tug passes while a tanker is still heard. The page has two more "
            f"buoys, simulated AIS, and a boat without AIS.{' It stays live until you press Ctrl-C.' if stay else ''}",
            err=True,
        )
        nodes = {}
        for name, buoy in BUOYS.items():
            audio = Audio(device="simulated", speed=speed if name == FEATURED else 0)
            config = self._config(name, name, audio, Position(buoy.latitude, buoy.longitude))
            nodes[name] = self._start(Job(config, began - buoy.lead_s, buoy.lead_s, stay))
        return self._show_until_stopped(nodes[FEATURED]) or max(node.wait() for node in nodes.values())

    def play_files(self, paths: Sequence[Path], speed: float, stay: bool) -> int:
        """Play the files in turn, dated so that the last one ends now. With `stay`, the last file then repeats."""
        lengths_s = [_length_s(path) for path in paths]
        start = time.time() - sum(lengths_s)
        for number, (path, length_s) in enumerate(zip(paths, lengths_s, strict=True), 1):
            audio = Audio(file=str(needs_text_name(path.absolute())), speed=speed)
            # The job lasts a second longer than the file, so that the whole file is played.
            job = Job(self._config(FEATURED, str(number), audio), start, length_s + 1, stay and number == len(paths))
            if status := self._show_until_stopped(self._start(job)):
                return status
            start += length_s
        return 0

    def _config(self, name: str, state: str, audio: Audio, position: Position | None = None) -> Config:
        state_dir = str(self._folder / state)
        return Config(name, audio, self._model, state_dir, mqtt=self._broker, position=position, clips=CLIPS)

    def _start(self, job: Job) -> subprocess.Popen[bytes]:
        node = subprocess.Popen([sys.executable, "-m", "edge_uatr.demo.node", msgspec.json.encode(job)])
        self._stack.enter_context(node)
        self._stack.callback(node.terminate)
        return node

    def _show_until_stopped(self, node: subprocess.Popen[bytes]) -> int:
        """Print messages until the node's `stopped` status arrives, and return the node's exit status.

        That message may come through the broker after the node has exited.
        """
        deadline_s = math.inf
        while time.monotonic() < deadline_s:
            if any(isinstance(each, Status) and each.state == "stopped" for each in show_arrivals(self._session)):
                break
            if node.poll() is not None:
                deadline_s = 0 if node.returncode else min(deadline_s, time.monotonic() + LONGEST_LAG_S)
        return node.wait()


def _length_s(path: Path) -> float:
    with AudioFile(path) as audio:
        return sum(map(len, audio.blocks())) / audio.sample_rate
