"""A connection to a broker.

It sets two private fields of paho, so pyproject.toml bounds paho's version and tests/mqtt tests both.
"""

import select
import socket
import ssl
import struct
import time
from collections import deque
from typing import Any, NamedTuple, Self

from paho.mqtt import MQTTException
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from edge_uatr.common.errors import UatrError
from edge_uatr.mqtt.broker import Broker
from edge_uatr.mqtt.traffic import Traffic, traffic_of

CONNECT_TIMEOUT_S = 15.0
PROBE_S = 3.0
KEEPALIVE_S = 60
SESSION_EXPIRY_S = 30 * 86_400
MOST_IN_FLIGHT = 20
LARGEST_PACKET = 1 << 28
PING_BYTES = 210
"""A keepalive and its answer, with TLS and TCP/IP."""
HANDSHAKE_BYTES = 5000

UNSUPPORTED_PROTOCOL, NO_RETAIN = 0x84, 0x9A
BAD_LOGIN = (0x86, 0x87)
TOO_FAST = (0x89, 0x96, 0x97)
"""Server busy, message rate too high, and quota exceeded."""


class LinkError(UatrError):
    """The broker cannot be reached, turned us away, or is gone."""

    def __init__(self, message: str, wire_bytes: int = 0, code: int | None = None) -> None:
        super().__init__(message)
        self.wire_bytes = wire_bytes
        """What the failed attempt to connect cost."""
        self.code = code
        """The broker's reason, if it gave one."""


class _NoAnswerError(LinkError):
    """What a broker may do with a protocol version that it does not know. A bad link does the same."""


def daily_ping_bytes(keepalive_s: int) -> float:
    return PING_BYTES * 86_400 / keepalive_s


class Acknowledged(NamedTuple):
    """The broker's answer to a message or a subscription."""

    mid: int
    refusal: str | None
    """Why the broker turned down the message or the subscription. MQTT 3.1.1 never says so of a message."""
    code: int = 0


class Received(NamedTuple):
    """A message from the broker."""

    mid: int
    qos: int
    topic: str
    payload: bytes
    retained: bool


class Session:
    """One connection, driven by whichever thread calls `poll`. It never reconnects, and queues nothing.

    So no callback runs on another thread, and paho holds no second copy of a message to send twice.
    """

    def __init__(self, client: paho.Client, may_retain: bool) -> None:
        self.heard_s = time.monotonic()
        """When bytes last arrived."""
        self._client = client
        self._events: deque[Acknowledged | Received] = deque()
        self._connack: tuple[ReasonCode, Properties | None] | None = None
        self._lost_because: str | None = None
        self._lost_code: int | None = None
        self._earlier_bytes = 0
        self._traffic, self._may_retain = Traffic(), may_retain
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_socket_close = lambda _client, _, sock: self._count(sock)
        client.on_publish = lambda _client, _, mid, reason, __: self._on_acknowledged(mid, reason)
        client.on_subscribe = lambda _client, _, mid, reasons, __: self._on_acknowledged(mid, reasons[0])
        client.on_message = self._on_message

    @classmethod
    def open(
        cls,
        broker: Broker,
        client_id: str,
        *,
        keepalive_s: int = KEEPALIVE_S,
        will: tuple[str, bytes] | None = None,
        persistent: bool = False,
        has_spoken_5: bool = False,
    ) -> Session:
        """Connect. The broker keeps a `persistent` session's messages until each is `acknowledge`d.

        Under MQTT 3.1.1 a denied message is lost unnoticed. So one that `has_spoken_5` must say that it no longer does.
        """
        may_guess, tried = broker.protocol == "auto" and not has_spoken_5, list[Session]()

        def attempt(is_v5: bool, may_retain: bool = broker.retain) -> Session:
            session = cls(_client(broker, client_id, is_v5, persistent), may_retain)
            session._earlier_bytes = tried[-1].traffic().total if tried else 0
            tried.append(session)
            if will:
                session._client.will_set(*will, qos=1, retain=may_retain)
            try:
                session._connect(broker, broker.keepalive_s or keepalive_s, persistent, is_probe=is_v5 and may_guess)
            except LinkError as error:
                if error.code == NO_RETAIN and may_retain:
                    return attempt(is_v5, may_retain=False)
                if error.code == UNSUPPORTED_PROTOCOL and is_v5 and broker.protocol == "auto":
                    return attempt(is_v5=False)
                raise
            return session

        try:
            return attempt(is_v5=broker.protocol != "3.1.1")
        except _NoAnswerError:
            if not may_guess:
                raise
        # The link may have been at fault. So once 3.1.1 has shown that it works, 5 gets another chance.
        attempt(is_v5=False).close()
        try:
            return attempt(is_v5=True)
        except _NoAnswerError:
            return attempt(is_v5=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_v5(self) -> bool:
        return self._client.protocol == paho.MQTTv5

    @property
    def version(self) -> str:
        return "5" if self.is_v5 else "3.1.1"

    @property
    def keepalive_s(self) -> int:
        return self._client.keepalive

    @property
    def largest_packet(self) -> int:
        return self._announced("MaximumPacketSize", LARGEST_PACKET)

    @property
    def may_retain(self) -> bool:
        return self._may_retain and bool(self._announced("RetainAvailable", 1))

    @property
    def most_in_flight(self) -> int:
        return min(MOST_IN_FLIGHT, self._announced("ReceiveMaximum", MOST_IN_FLIGHT))

    def publish(self, topic: str, payload: bytes, *, retain: bool = False, expiry_s: int | None = None) -> int:
        """Send with QoS 1; return the mid that will be `Acknowledged`."""
        properties = None
        if expiry_s and self.is_v5:
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.MessageExpiryInterval = expiry_s
        return self._client.publish(topic, payload, 1, retain and self.may_retain, properties).mid

    def subscribe(self, topic: str, *, retained: bool = True) -> int | None:
        """Without `retained`, an MQTT 5 broker spares the link what was retained; an older one flags it."""
        if not self.is_v5:
            return self._client.subscribe(topic, qos=1)[1]
        options = SubscribeOptions(qos=1, noLocal=True, retainHandling=0 if retained else 2)
        return self._client.subscribe(topic, options=options)[1]

    def acknowledge(self, message: Received) -> None:
        self._client.ack(message.mid, message.qos)

    def poll(self, timeout_s: float, wake: socket.socket | None = None) -> list[Acknowledged | Received]:
        """Wait for the broker, or for `wake` to be readable. Raises `LinkError` once the connection is gone."""
        if not self._events:
            self._pump(timeout_s, wake)
        events = list(self._events)
        self._events.clear()
        if self._lost_because and not events:
            raise LinkError(self._lost_because, code=self._lost_code)
        return events

    def traffic(self) -> Traffic:
        """Its total includes the attempts that led to it."""
        self._count(self._client.socket())
        return self._traffic._replace(total=self._traffic.total + self._earlier_bytes)

    def close(self) -> None:
        """Say goodbye, so that the broker drops the will."""
        self._client.disconnect()
        self.abandon()

    def abandon(self) -> None:
        if sock := self._client.socket():
            self._count(sock)
            sock.close()

    def _pump(self, timeout_s: float, wake: socket.socket | None) -> None:
        client, timeout_s = self._client, min(timeout_s, self.keepalive_s / 4)
        for _ in range(1000):
            if (sock := client.socket()) is None:
                self._lost_because = self._lost_because or "the connection was lost"
                return
            buffered = isinstance(sock, ssl.SSLSocket) and sock.pending()
            readers, writers = [sock, wake] if wake else [sock], [sock] if client.want_write() else []
            readable, writable, _ = select.select(readers, writers, [], 0 if buffered else timeout_s)
            try:
                if writable:
                    client.loop_write()
                if not (buffered or sock in readable):
                    break
                # The answer to a ping may be stuck behind a long message, whose bytes show life just as well.
                self.heard_s, client._ping_t = time.monotonic(), 0
                client.loop_read()
            except (MQTTException, ValueError, KeyError, IndexError, struct.error) as error:
                # Mosquitto refuses an oversized message with a code that the standard, and paho, forbid there.
                self._lost_because = f"the broker sent a malformed packet ({error})"
                return
            timeout_s = 0
        client.loop_misc()

    def _connect(self, broker: Broker, keepalive_s: int, persistent: bool, is_probe: bool) -> None:
        options: dict[str, Any] = {"clean_start": not persistent} if self.is_v5 else {}
        if self.is_v5 and persistent:
            options["properties"] = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            options["properties"].SessionExpiryInterval = SESSION_EXPIRY_S
            options["properties"].ReceiveMaximum = 1000
        started_s = time.monotonic()
        try:
            self._client.connect(broker.host, broker.port, keepalive_s, **options)
        except ssl.SSLCertVerificationError as error:
            why = error.verify_message.rstrip(".")
            problem = f"cannot trust {broker}: {why}. Check the broker's name, the CA file and the clock."
            raise LinkError(problem, HANDSHAKE_BYTES) from error
        except OSError as error:
            cost = HANDSHAKE_BYTES // 2 if isinstance(error, ssl.SSLError) else 0
            raise LinkError(f"cannot reach {broker}: {error.strerror or error}.", cost) from error
        # Some old brokers meet MQTT 5 with silence. Wait for a few round trips, as the handshake timed them.
        self._await_connack(broker, PROBE_S + 5 * (time.monotonic() - started_s) if is_probe else CONNECT_TIMEOUT_S)

    def _await_connack(self, broker: Broker, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not (self._connack or self._lost_because) and time.monotonic() < deadline:
            self._pump(0.25, None)
        reason = self._connack[0] if self._connack else None
        if reason is not None and not reason.is_failure:
            # paho ignores a keepalive that the broker imposes, and would be cut off for its silence.
            self._client._keepalive = self._announced("ServerKeepAlive", 0) or self.keepalive_s
            return
        self.abandon()
        if reason is None:
            remedy = "Check the link, the port, TLS and the client certificate"
            remedy += "." if self.is_v5 else ", and whether it needs `retain: false`."
            raise _NoAnswerError(f"{broker} did not answer in MQTT. {remedy}", self.traffic().total)
        remedy = " Check the username, password and certificate." if reason.value in BAD_LOGIN else ""
        raise LinkError(f"{broker} turned us away: {reason}.{remedy}", self.traffic().total, reason.value)

    def _announced(self, name: str, default: int) -> int:
        """Only an MQTT 5 broker announces anything."""
        return int(getattr(self._connack and self._connack[1], name, default))

    def _count(self, sock: object) -> None:
        if isinstance(sock, socket.socket):
            self._traffic = traffic_of(sock) or self._traffic

    def _on_connect(self, _: Any, __: Any, ___: Any, reason: ReasonCode, properties: Properties | None) -> None:
        self._connack = reason, properties

    def _on_disconnect(self, _: Any, __: Any, flags: paho.DisconnectFlags, reason: ReasonCode, ___: Any) -> None:
        self._lost_because = "the connection was lost"
        if flags.is_disconnect_packet_from_server:
            self._lost_because, self._lost_code = f"the broker closed the connection: {reason}", reason.value

    def _on_acknowledged(self, mid: int, reason: ReasonCode) -> None:
        self._events.append(Acknowledged(mid, str(reason) if reason.is_failure else None, reason.value))

    def _on_message(self, _: Any, __: Any, message: paho.MQTTMessage) -> None:
        self._events.append(Received(message.mid, message.qos, message.topic, bytes(message.payload), message.retain))


def _client(broker: Broker, client_id: str, is_v5: bool, persistent: bool) -> paho.Client:
    client = paho.Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        clean_session=None if is_v5 else not persistent,
        protocol=paho.MQTTv5 if is_v5 else paho.MQTTv311,
        reconnect_on_failure=False,
        manual_ack=persistent,
    )
    client.connect_timeout = CONNECT_TIMEOUT_S
    client.username_pw_set(*broker.login())
    if context := broker.tls():
        client.tls_set_context(context)
    return client
