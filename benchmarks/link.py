"""What a day costs on the link: 50 passages, health, the record of the sound, and keepalives, over TLS.

The node's own uplink sends real messages through a relay to the deployed Mosquitto. A day passes in a
minute: each message goes alone, and the keepalives are measured apart and multiplied.
"""

from copy import replace

import common  # isort: skip

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import soundfile
from support.broker import Mosquitto
from support.clock import node_config
from support.link import Link
from support.processes import Node, eventually
from support.signals import RATE, tone_model, wav

from edge_uatr.audio.clip_tag import ClipTag
from edge_uatr.core.messages.builder import Sender
from edge_uatr.core.messages.table import AnyMessage
from edge_uatr.data import dataset
from edge_uatr.demo import scene
from edge_uatr.evaluation.scenes.sounds import excerpt
from edge_uatr.mqtt.session import Session
from edge_uatr.node import config_file
from edge_uatr.node.clock import Clock
from edge_uatr.node.link.budget import BUDGET_KEEPALIVE_S
from edge_uatr.node.link.uplink import Uplink
from edge_uatr.node.sound.clip_sender import ClipSender

BUDGET = {"bytes_per_day": 166_000}
POSITION = {"latitude": 49.0412, "longitude": -123.4321}
A_DAY = {"passage": 100, "health": 6, "summary": 24}
"""As that budget paces them."""


def busy_sea(path):
    """Three and a half simulated hours at 48 kHz, with a ship every half hour, so that the minutes differ."""
    blocks = scene.blocks_of(scene.Buoy(0, 0, 1800, 0, (scene.Voyage(None, "tanker", 900, 200, 7, 20),)))
    with soundfile.SoundFile(path, "w", 3 * RATE, 1, "PCM_16") as file:
        while file.frames < 3.5 * 3600 * 3 * RATE:
            samples = next(blocks)
            file.write(np.repeat(samples, 3))
    return path


def real_messages(folder):
    replay = {
        "file": wav(folder / "sea.wav", ("background", 30), ("tanker", 180), ("background", 60), rate=48_000),
        "speed": 0,
    }
    (folder / "m.onnx").write_bytes(tone_model("shufflefac"))
    node = (
        Node(folder, audio=replay, model="m.onnx", position=POSITION, hydrophone={"full_scale_db": 170}).start().wait()
    )
    found = {kind: node.of(kind) for kind in ("window", "passage", "health", "picture")}
    lane = {"file": busy_sea(folder / "lane.wav"), "speed": 0}
    for name, link in (("summary", BUDGET), ("minutes", {}), ("hourly minutes", {"summary_every_s": 3600})):
        node = Node(folder / name, audio=lane, link=link, hydrophone={"full_scale_db": 170}).start().wait()
        found[name] = node.of("summary")[1:-1]
    # As large as they are with the shipped model's five labels, and with an outbox.
    for message in (*found["window"], found["passage"][1]):
        message["probabilities"] = dict.fromkeys(("cargo", "passenger", "tanker", "tug", "background"), 0.1234)
    found["health"] = [
        found["health"][-1]
        | {
            "outbox": {
                "waiting": 1,
                "delivered": 99_999,
                "shed": {},
                "refused": {},
                "link_bytes": 99_999,
                "passages_sent": {"0123456789ab": 1234},
            }
        }
    ]
    return {kind: msgspec.convert(each, list[AnyMessage]) for kind, each in found.items()}


def real_clips():
    """The parts of a clip of 20 s from every eighth recording, and how many clips that is."""
    parts, recordings = [], [r for r in dataset.read(common.DATA / "sea") if r.duration_s >= 20][::8]
    link, clock = SimpleNamespace(send=parts.append), Clock()
    with tempfile.TemporaryDirectory() as folder:
        config = node_config(state_dir=folder, clips={"quota_mb": 1, "send_mb_per_day": 99})
        for recording in recordings:
            tag = ClipTag(1, "buoy", clock.stamp().time, True, "tanker", "b-1", None, None)
            ClipSender(config, Sender("buoy"), link, clock).send("a.flac", excerpt(recording)[: 20 * RATE], RATE, tag)
    return parts, len(recordings)


def main(stack, folder):
    messages = real_messages(folder)
    stack.callback((broker := Mosquitto(folder / "broker").as_deployed().start()).stop)
    stack.callback((relay := Link(broker)).close)

    def cost(name, link, counts):
        node = Node(folder / name, audio={"device": "none"}, mqtt=broker.login("buoy") | {"url": relay.url}, link=link)
        uplink, relayed = Uplink(config_file.load(node.write_config()), Sender("buoy"), Clock()), relay.bytes
        for kind, count in counts.items():
            for index in range(count):
                delivered = uplink.status.outbox.delivered
                uplink.send(messages[kind][index % len(messages[kind])])
                eventually(lambda delivered=delivered: uplink.status.outbox.delivered > delivered)
                time.sleep(0.25)  # Past the delayed ACK, so that no packet serves two messages.
        uplink.close(1, lambda: False)
        return uplink.status.outbox.link_bytes, relay.bytes - relayed

    with Session.open(
        replace(
            config_file.load(Node(folder, audio={"device": "none"}, mqtt=broker.login("buoy")).write_config()).mqtt,
            keepalive_s=2,
        ),
        "ping",
    ) as session:
        session.poll(0.5)
        before, until = session.traffic().total, time.monotonic() + 10.9
        while time.monotonic() < until:
            session.poll(0.05)
        ping = (session.traffic().total - before) / 5
    day, relayed = cost("budget", BUDGET, A_DAY)
    pings = ping * 86_400 / BUDGET_KEEPALIVE_S
    print(f"a day: {relayed} bytes through the relay, {day} with TCP/IP, and at most {pings:.0f} of keepalives")
    print(f"a month: {30 * (day + pings) / 1e6:.2f} MB")
    for name, a_day in (("minutes", 144), ("hourly minutes", 24)):
        each = (cost(f"many {name}", {}, {name: 11})[0] - cost(f"one {name}", {}, {name: 1})[0]) / 10
        print(
            f"every minute, in {a_day} summaries a day: {each:.0f} bytes each, {each * 30 * a_day / 1e6:.1f} MB a month"
        )
    window = (cost("many", {}, {"window": 41})[0] - cost("one", {}, {"window": 1})[0]) / 40
    picture = (cost("pictures", {}, {"picture": 21})[0] - cost("picture", {}, {"picture": 1})[0]) / 20
    print(f"pictures: {picture:.0f} bytes each, {picture * 30 * 50 / 1e6:.1f} MB a month")
    if common.DATA.is_dir():
        messages["clip"], count = real_clips()
        clip = cost("clips", {}, {"clip": len(messages["clip"])})[0] / count
        print(
            f"clips of {count} real recordings: {clip / 1000:.0f} kB each, {clip * 30 * 50 / 1e6:.0f} MB for 50 a day"
        )
    print(f"every window: {window:.0f} bytes each, {window * 30 * 28_800 / 1e6:.0f} MB a month")


if __name__ == "__main__":
    with ExitStack() as resources:
        main(resources, Path(resources.enter_context(tempfile.TemporaryDirectory())))
