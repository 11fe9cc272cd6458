"""What a day costs on the link: 50 passages, hourly health and summaries, and keepalives, over TLS.

The node's own uplink sends real messages through a relay to the deployed Mosquitto. A day passes in a
minute: each message goes alone, and the keepalives are measured apart and multiplied.
"""

import common  # noqa: F401  # isort: skip

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import msgspec
from support.broker import Mosquitto
from support.link import Link
from support.processes import Node, eventually
from support.signals import tone_model, wav

from edge_uatr.core.messages.builder import Sender
from edge_uatr.core.messages.table import AnyMessage
from edge_uatr.mqtt.session import Session
from edge_uatr.node import config_file
from edge_uatr.node.clock import Clock
from edge_uatr.node.link.budget import BUDGET_KEEPALIVE_S
from edge_uatr.node.link.uplink import Uplink

A_DAY = {"passage": 100, "health": 24, "summary": 24}


def real_messages(folder):
    replay = {
        "file": wav(folder / "sea.wav", ("background", 9), ("tanker", 60), ("background", 60), rate=48_000),
        "speed": 0,
    }
    (folder / "m.onnx").write_bytes(tone_model("shufflefac"))
    found = {}
    for send in (["window", "passage", "health"], ["summary"]):
        node = (
            Node(folder, audio=replay, model="m.onnx", link={"send": send}, hydrophone={"full_scale_db": 170})
            .start()
            .wait()
        )
        found |= {kind: node.of(kind) for kind in send}
    # As large as they are with the shipped model's five labels, and with an outbox.
    for message in (*found["window"], found["passage"][1]):
        message["probabilities"] = dict.fromkeys(("cargo", "passenger", "tanker", "tug", "background"), 0.1234)
    found["health"] = [
        found["health"][-1]
        | {"outbox": {"waiting": 1, "delivered": 99_999, "shed": {}, "refused": {}, "link_bytes": 99_999}}
    ]
    return {kind: msgspec.convert(each, list[AnyMessage]) for kind, each in found.items()}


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
        msgspec.structs.replace(
            config_file.load(Node(folder, audio={"device": "none"}, mqtt=broker.login("buoy")).write_config()).mqtt,
            keepalive_s=2,
        ),
        "ping",
    ) as session:
        session.poll(0.5)
        before, until = session.wire_bytes(), time.monotonic() + 10.9
        while time.monotonic() < until:
            session.poll(0.05)
        ping = (session.wire_bytes() - before) / 5
    day, relayed = cost("budget", {"bytes_per_day": 166_000}, A_DAY)
    pings = ping * 86_400 / BUDGET_KEEPALIVE_S
    print(f"a day: {relayed} bytes through the relay, {day} with TCP/IP, and at most {pings:.0f} of keepalives")
    print(f"a month: {30 * (day + pings) / 1e6:.2f} MB")
    window = (cost("many", {}, {"window": 41})[0] - cost("one", {}, {"window": 1})[0]) / 40
    print(f"every window: {window:.0f} bytes each, {window * 30 * 28_800 / 1e6:.0f} MB a month")


if __name__ == "__main__":
    with ExitStack() as resources:
        main(resources, Path(resources.enter_context(tempfile.TemporaryDirectory())))
