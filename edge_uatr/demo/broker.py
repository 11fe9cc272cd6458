"""The MQTT broker that runs inside the demo. A real fleet runs Mosquitto, or whatever its operator has."""

import asyncio
import logging
import socket
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import amqtt.broker

from edge_uatr.mqtt.broker import Broker

DRAIN_EVERY_S = 0.01
"""The broker checks this often whether a departed client's messages have all been passed on."""
SHUTDOWN_S = 1.0
"""amqtt gets this long to shut down by itself, and then its tasks are cancelled."""


class _Broker(amqtt.broker.Broker):  # type: ignore[misc]
    """An amqtt broker that passes on all of a client's messages before it lets the client go.

    When a client leaves, amqtt itself drops the messages that it has acknowledged and not yet passed on. This class
    overrides a private method, so pyproject.toml bounds amqtt's version and tests/mqtt tests the behaviour.
    """

    async def _client_message_loop(self, client_session: Any, handler: Any) -> None:
        wait_disconnect = handler.wait_disconnect

        async def wait_until_passed_on() -> Any:
            farewell = await wait_disconnect()
            await asyncio.sleep(DRAIN_EVERY_S)
            while not client_session.delivered_message_queue.empty():
                await asyncio.sleep(DRAIN_EVERY_S)
            return farewell

        handler.wait_disconnect = wait_until_passed_on
        await super()._client_message_loop(client_session, handler)


@contextmanager
def embedded_broker() -> Iterator[Broker]:
    """Run amqtt in a thread on a free loopback port, and yield the settings for connecting to it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = "{}:{}".format(*probe.getsockname())
    for chatty in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)

    async def start() -> amqtt.broker.Broker:
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        with warnings.catch_warnings(action="ignore"):
            server = _Broker({"listeners": {"default": {"type": "tcp", "bind": address}}, "plugins": plugins})
            await server.start()
        return server

    async def end(server: amqtt.broker.Broker) -> None:
        # A task that is left waiting prints a traceback when Python exits.
        await asyncio.wait([asyncio.create_task(server.shutdown())], timeout=SHUTDOWN_S)
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=DRAIN_EVERY_S)

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    server = asyncio.run_coroutine_threadsafe(start(), loop).result()
    try:
        yield Broker(f"mqtt://{address}", protocol="3.1.1")
    finally:
        # amqtt's shutdown sometimes never ends, and this broker has nothing to save.
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(end(server), loop).result(3 * SHUTDOWN_S)
        loop.call_soon_threadsafe(loop.stop)
