"""The node's MQTT client id, under which the broker keeps the node's session and the commands that wait there."""

import hashlib
from contextlib import suppress
from pathlib import Path

from edge_uatr.node.config import Config

SERIALS = Path("/sys/firmware/devicetree/base/serial-number"), Path("/etc/machine-id")
"""The first of these files that can be read identifies the board."""


def client_id(config: Config) -> str:
    """Return the configured id, or else one that is the same at every start.

    The id depends on the board's serial number, so that two Pis with cloned SD cards do not disconnect each other.
    """
    if config.mqtt and config.mqtt.client_id:
        return config.mqtt.client_id
    identity = repr((config.node, str(config.state.absolute()), _serial()))
    return "uatr" + hashlib.sha256(identity.encode()).hexdigest()[:19]


def _serial() -> bytes:
    for path in SERIALS:
        with suppress(OSError):
            return path.read_bytes()
    return b""
