"""A connection to an MQTT broker.

This module sets two private fields of paho's client. So pyproject.toml bounds paho's version, and tests/mqtt tests both
fields.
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
"""While the protocol version is unknown, a broker gets this long, plus a few round trips, to answer in MQTT 5."""
KEEPALIVE_S = 60
SESSION_EXPIRY_S = 30 * 86_400
"""An MQTT 5 broker is asked to keep a persistent session for this long after the client disconnects."""
MOST_IN_FLIGHT = 20
"""At most this many published messages should await the broker's acknowledgement at once."""
LARGEST_PACKET = 1 << 28
"""MQTT itself limits a packet to about this many bytes. A broker may announce a lower limit."""
PING_BYTES = 210
"""One keepalive ping and its answer cost this many bytes, including TLS and TCP/IP."""
HANDSHAKE_BYTES = 5000
"""A TLS handshake is estimated to cost this many bytes. The estimate is used when the handshake fails."""

UNSUPPORTED_PROTOCOL, NO_RETAIN = 0x84, 0x9A
"""These MQTT reason codes mean "unsupported protocol version" and "retain not supported"."""
BAD_LOGIN = (0x86, 0x87)
"""These MQTT reason codes mean "bad user name or password" and "not authorized"."""
TOO_FAST = (0x89, 0x96, 0x97)
"""These MQTT reason codes mean "server busy", "message rate too high" and "quota exceeded"."""


class LinkError(UatrError):
    """The broker cannot be reached, or refused the connection, or the connection was lost."""

    def __init__(self, message: str, wire_bytes: int = 0, code: int | None = None) -> None:
        super().__init__(message)
        self.wire_bytes = wire_bytes
        """The failed attempt to connect cost this many bytes on the link."""
        self.code = code
        """This is the MQTT reason code, if the broker gave one."""


class _NoAnswerError(LinkError):
    """The broker did not answer CONNECT. Either it does not know the protocol version, or the link is bad."""


def daily_ping_bytes(keepalive_s: int) -> float:
    return PING_BYTES * 86_400 / keepalive_s


class Acknowledged(NamedTuple):
    """The broker's answer to the message or subscription whose message id is `mid`."""

    mid: int
    refusal: str | None
    """This says why the broker refused, or is None. Under MQTT 3.1.1, a broker never reports a refused message."""
    code: int = 0


class Received(NamedTuple):
    """A message from the broker."""

    mid: int
    qos: int
    topic: str
    payload: bytes
    retained: bool


class Session:
    """One connection, driven by whichever thread calls `poll`. A session never reconnects, and queues nothing.

    As a result, no callback runs on another thread, and paho holds no second copy of a message that it could send
    twice.
    """

    def __init__(self, client: paho.Client, may_retain: bool) -> None:
        self.heard_s = time.monotonic()
        """Bytes last arrived from the broker at this time on the monotonic clock."""
        self._client = client
        self._events: deque[Acknowledged | Received] = deque()
        self._connack: tuple[ReasonCode, Properties | None] | None = None
        self._lost_because: str | None = None
        self._lost_code: int | None = None
        self._earlier_bytes = 0
        self._traffic, self._may_retain = Traffic(), may_retain
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_socket_close = lambda _client, _, sock: self._update_traffic(sock)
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
        """Connect to the broker, or raise `LinkError`.

        The broker keeps each message for a `persistent` session until `acknowledge` is called for the message.

        Set `has_spoken_5` if this broker has used MQTT 5 before. The session then falls back to 3.1.1 only if the
        broker explicitly rejects 5, and not if it is merely silent. This matters because, under 3.1.1, a message that
        the broker denies is lost unnoticed.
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
        # The silence may have been the link's fault. So once a connection in 3.1.1 has shown that the link works, MQTT
        # 5 is tried again.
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
        """Publish with QoS 1, and return the message id. `poll` later gives an `Acknowledged` with the same `mid`."""
        properties = None
        if expiry_s and self.is_v5:
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.MessageExpiryInterval = expiry_s
        return self._client.publish(topic, payload, 1, retain and self.may_retain, properties).mid

    def subscribe(self, topic: str, *, retained: bool = True) -> int | None:
        """Subscribe with QoS 1, and return the message id of the request.

        If `retained` is false, an MQTT 5 broker does not send the topic's retained messages. An older broker still
        sends them, marked as retained.
        """
        if not self.is_v5:
            return self._client.subscribe(topic, qos=1)[1]
        options = SubscribeOptions(qos=1, noLocal=True, retainHandling=0 if retained else 2)
        return self._client.subscribe(topic, options=options)[1]

    def acknowledge(self, message: Received) -> None:
        self._client.ack(message.mid, message.qos)

    def poll(self, timeout_s: float, wake: socket.socket | None = None) -> list[Acknowledged | Received]:
        """Wait for the broker, or for `wake` to be readable, and return the events that have arrived.

        Raise `LinkError` once the connection is gone and every event has been returned.
        """
        if not self._events:
            self._pump(timeout_s, wake)
        events = list(self._events)
        self._events.clear()
        if self._lost_because and not events:
            raise LinkError(self._lost_because, code=self._lost_code)
        return events

    def traffic(self) -> Traffic:
        """Return the bytes that this connection has cost. The total includes the attempts that came before it."""
        self._update_traffic(self._client.socket())
        return self._traffic._replace(total=self._traffic.total + self._earlier_bytes)

    def close(self) -> None:
        """Disconnect cleanly, so that the broker discards the will."""
        self._client.disconnect()
        self.abandon()

    def abandon(self) -> None:
        """Close the socket without a DISCONNECT, so that the broker publishes the will."""
        if sock := self._client.socket():
            self._update_traffic(sock)
            sock.close()

    def _pump(self, timeout_s: float, wake: socket.socket | None) -> None:
        """Wait up to `timeout_s` for the socket, and then let paho write, read and send its keepalive."""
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
                # The answer to a ping may be stuck behind a long message. Any bytes show that the broker is alive, so
                # paho's ping timer is cleared.
                self.heard_s, client._ping_t = time.monotonic(), 0
                client.loop_read()
            except (MQTTException, ValueError, KeyError, IndexError, struct.error) as error:
                # Mosquitto refuses an oversized message with a reason code that the standard does not allow in that
                # packet, and paho then raises.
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
        # Some old brokers never answer MQTT 5. A probe therefore waits only a little longer than a few round trips,
        # which are estimated from how long the handshake took.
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
        """Return a property of the broker's CONNACK, or `default`. Only an MQTT 5 broker sends properties."""
        return int(getattr(self._connack and self._connack[1], name, default))

    def _update_traffic(self, sock: object) -> None:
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
