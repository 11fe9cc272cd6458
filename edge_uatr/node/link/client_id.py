"""The name under which the broker keeps a node's session, and the commands that wait in it."""

import hashlib
from contextlib import suppress
from pathlib import Path

from edge_uatr.node.config import Config

SERIALS = Path("/sys/firmware/devicetree/base/serial-number"), Path("/etc/machine-id")


def client_id(config: Config) -> str:
    """The same at every start. A cloned SD card in another Pi has another, or the two would disconnect each other."""
    if config.mqtt and config.mqtt.client_id:
        return config.mqtt.client_id
    identity = repr((config.node, str(config.state.absolute()), _serial()))
    return "uatr" + hashlib.sha256(identity.encode()).hexdigest()[:19]


def _serial() -> bytes:
    for path in SERIALS:
        with suppress(OSError):
            return path.read_bytes()
    return b""
