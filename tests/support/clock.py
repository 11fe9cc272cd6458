"""A clock that moves only when it is told to, and a node's config without a file."""

import msgspec

from edge_uatr.node.clock import Clock
from edge_uatr.node.config import Config


class SetClock(Clock):
    def __init__(self):
        self.now_s, self.offset_s, self.synced, self.boot = 1000.0, 1.8e9, True, "first"

    def monotonic_s(self):
        return self.now_s

    def skew_s(self):
        return self.offset_s

    def is_synced(self):
        return self.synced

    def kernel_boot(self):
        return self.boot


def node_config(**settings):
    return msgspec.convert(
        {"node": "a", "audio": {"device": "x"}, "mqtt": {"url": "mqtt://127.0.0.1:1"}, **settings}, Config
    )
