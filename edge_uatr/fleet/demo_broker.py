"""The demo's own broker. A real fleet runs Mosquitto, or whatever its operator has."""

import asyncio
import logging
import socket
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import amqtt.broker

from edge_uatr.broker import Broker

SHUTDOWN_S = 1.0


@contextmanager
def embedded_broker() -> Iterator[Broker]:
    """amqtt, on a free port of loopback."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = "{}:{}".format(*probe.getsockname())
    for chatty in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)

    async def start() -> amqtt.broker.Broker:
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        with warnings.catch_warnings(action="ignore"):
            server = amqtt.broker.Broker(
                {"listeners": {"default": {"type": "tcp", "bind": address}}, "plugins": plugins}
            )
            await server.start()
        return server

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    server = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield Broker(f"mqtt://{address}", protocol="3.1.1")
    finally:
        # On Python 3.12 amqtt's shutdown sometimes never ends, and this broker has nothing to save.
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(server.shutdown(), loop).exception(SHUTDOWN_S)
        loop.call_soon_threadsafe(loop.stop)
