"""Fetching a stretch of recorded audio from a node at sea."""

import time
from collections.abc import Callable
from datetime import datetime

from edge_uatr.common.errors import UatrError
from edge_uatr.common.spreadsheet import printable
from edge_uatr.fleet.commands.channel import NO_ANSWER_ADVICE, opened
from edge_uatr.mqtt.broker import Broker


class NoAnswerError(UatrError):
    """The node has not answered in time, although it may still carry out the command."""


def fetch(
    broker: Broker, node: str, at: datetime, seconds: float, wait_s: float, report: Callable[[int, int], None]
) -> tuple[bytes, str]:
    """Return a FLAC file, and the node's description of it. `report` is called with the parts received and their total.

    The whole transfer may take any length of time, as long as some part arrives within every `wait_s`.
    """
    with opened(broker, [node], ["reply", "clip"], wait_s) as channel:
        command = channel.send(node, "fetch", at=at, seconds=seconds)
        if not channel.wait_for(lambda: command in channel.replies, wait_s):
            raise NoAnswerError(f"{node} has not answered in {wait_s:g} s. {NO_ANSWER_ADVICE}")
        if not (reply := channel.replies[command]).ok:
            raise UatrError(f"{node}: {printable(reply.detail)}")

        parts, count, progress_s = channel.parts[command], 0, time.monotonic()
        while not parts or len(parts) < next(iter(parts.values())).parts:
            channel.wait_for(lambda: False, 0.1)
            if len(parts) > count:
                count, progress_s = len(parts), time.monotonic()
                report(count, next(iter(parts.values())).parts)
            elif time.monotonic() - progress_s > wait_s:
                raise NoAnswerError(
                    f"{node} has sent {count} parts of the audio, and then nothing for {wait_s:g} s. "
                    "Ask for fewer --seconds, or give a longer --wait."
                )
    return b"".join(part.data for _, part in sorted(parts.items())), printable(reply.detail)
