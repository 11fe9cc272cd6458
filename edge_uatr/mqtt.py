"""The one way to connect to a broker."""

import ipaddress
import select
import socket
import ssl
import struct
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import SplitResult, unquote, urlsplit

from msgspec import Meta, Struct
from paho.mqtt import MQTTException
from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from edge_uatr.core.messages import doc
from edge_uatr.errors import UatrError

CONNECT_TIMEOUT_S = 15.0
PROBE_S = 3.0
KEEPALIVE_S = 60
SESSION_EXPIRY_S = 30 * 86_400
MOST_IN_FLIGHT = 20
PORTS = {"mqtt": 1883, "mqtts": 8883}
TCP_IP_HEADER_BYTES = 52
PING_BYTES = 210
"""A keepalive and its answer, with TLS and TCP/IP."""
HANDSHAKE_BYTES = 5000
UNSUPPORTED_PROTOCOL = 132


class LinkError(UatrError):
    """The broker cannot be reached, turned us away, or is gone."""

    def __init__(self, message: str, wire_bytes: int = 0) -> None:
        super().__init__(message)
        self.wire_bytes = wire_bytes
        """What the failed attempt to connect cost."""


class _NoAnswerError(LinkError):
    """What a broker may do with a protocol version that it does not know."""


class Broker(Struct, frozen=True, forbid_unknown_fields=True):
    url: Annotated[str, doc("`mqtts://HOST[:PORT]` with TLS, or `mqtt://HOST[:PORT]` without.")]
    username: Annotated[str | None, doc("It may also stand in the URL.")] = None
    password: Annotated[str | None, doc("Prefer `password_file`.")] = None
    password_file: Annotated[str | None, doc("A file that holds the password.")] = None
    ca_file: Annotated[str | None, doc("Who may sign the broker's certificate. By default, the system's list.")] = None
    cert_file: Annotated[str | None, doc("A client certificate.")] = None
    key_file: Annotated[str | None, doc("Its key, without a passphrase, unless `cert_file` holds both.")] = None
    protocol: Annotated[Literal["auto", "5", "3.1.1"], doc("`auto` tries 5, then 3.1.1.")] = "auto"
    keepalive_s: Annotated[
        Annotated[int, Meta(ge=2, le=65_535)] | None, doc("By default 60, or 1200 under a budget.")
    ] = None
    password_in_clear: Annotated[bool, doc("Allow a password without TLS beyond loopback, as in a VPN.")] = False

    def __post_init__(self) -> None:
        try:
            parts = self._parts
            sound = parts.scheme in PORTS and parts.hostname and parts.port != 0 and parts.path in ("", "/")
            sound = sound and not (parts.query or parts.fragment) and bool(self.host.encode("idna"))
        except ValueError:
            sound = False
        # No message here repeats the URL, which may hold a password.
        if not sound:
            raise ValueError("the broker's URL has the form mqtts://HOST:PORT, or mqtt://HOST:PORT without TLS")
        if not self.uses_tls and (self.ca_file or self.cert_file):
            raise ValueError("certificates need a URL that starts with mqtts://")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        if self._has_password and not (self.username or parts.username):
            raise ValueError("a password needs a username")
        if self._has_password and not (self.uses_tls or self.is_loopback or self.password_in_clear):
            raise ValueError("the password would cross the network in clear. Use mqtts://, or password_in_clear")

    def __repr__(self) -> str:
        return f"{self._parts.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    @property
    def host(self) -> str:
        return self._parts.hostname or ""

    @property
    def port(self) -> int:
        return self._parts.port or PORTS[self._parts.scheme]

    @property
    def uses_tls(self) -> bool:
        return self._parts.scheme == "mqtts"

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    @property
    def is_trusted(self) -> bool:
        """Whether both ends know who the other is."""
        return self.is_loopback or (self.uses_tls and bool(self._has_password or self.cert_file))

    def login(self) -> tuple[str | None, str | None]:
        password = self.password or unquote(self._parts.password or "") or None
        if self.password_file:
            try:
                password = Path(self.password_file).read_text("utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeDecodeError):
                raise UatrError(f"cannot read the password file {self.password_file} as text.") from None
        return self.username or unquote(self._parts.username or "") or None, password

    def tls(self) -> ssl.SSLContext | None:
        if not self.uses_tls:
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            files = ", ".join(filter(None, (self.ca_file, self.cert_file, self.key_file)))
            raise UatrError(f"cannot load {files}: {error.strerror}. Each must be a readable PEM file.") from error
        return context

    @property
    def _parts(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def _has_password(self) -> bool:
        return bool(self.password or self.password_file or self._parts.password)


def daily_ping_bytes(keepalive_s: int) -> float:
    return PING_BYTES * 86_400 / keepalive_s


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Acknowledged(NamedTuple):
    mid: int
    refusal: str | None
    """Why the broker turned down the message or the subscription. MQTT 3.1.1 never says so of a message."""


class Received(NamedTuple):
    mid: int
    qos: int
    topic: str
    payload: bytes
    retained: bool


class Session:
    """One connection, driven by whichever thread calls `poll`. It never reconnects, and queues nothing.

    So no callback runs on another thread, and paho holds no second copy of a message to send twice.
    """

    def __init__(self, client: paho.Client) -> None:
        self.heard_s = time.monotonic()
        """When bytes last arrived."""
        self._client = client
        self._events: deque[Acknowledged | Received] = deque()
        self._greeting: tuple[ReasonCode, Properties | None] | None = None
        self._farewell: str | None = None
        self._wire_bytes = 0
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
    ) -> "Session":
        """Connect. The broker keeps a `persistent` session's messages until each is `acknowledge`d."""

        def attempt(protocol: MQTTProtocolVersion) -> "Session":
            is_v5 = protocol == paho.MQTTv5
            client = paho.Client(
                CallbackAPIVersion.VERSION2,
                client_id,
                clean_session=None if is_v5 else not persistent,
                protocol=protocol,
                reconnect_on_failure=False,
                manual_ack=persistent,
            )
            client.connect_timeout = CONNECT_TIMEOUT_S
            client.username_pw_set(*broker.login())
            if context := broker.tls():
                client.tls_set_context(context)
            if will:
                client.will_set(*will, qos=1, retain=True)
            options: dict[str, Any] = {"clean_start": not persistent} if is_v5 else {}
            if is_v5 and persistent:
                options["properties"] = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
                options["properties"].SessionExpiryInterval = SESSION_EXPIRY_S
                options["properties"].ReceiveMaximum = 1000
            session, started_s = cls(client), time.monotonic()
            try:
                client.connect(broker.host, broker.port, broker.keepalive_s or keepalive_s, **options)
            except ssl.SSLCertVerificationError as error:
                raise LinkError(
                    f"cannot trust {broker}: {error.verify_message}. Check ca_file and the clock.", HANDSHAKE_BYTES
                ) from error
            except OSError as error:
                raise LinkError(f"cannot reach {broker}: {error.strerror or error}.") from error
            # Some old brokers meet MQTT 5 with silence. Wait for a few round trips, as the handshake timed them.
            probing = is_v5 and broker.protocol == "auto"
            session._await_greeting(
                broker, PROBE_S + 5 * (time.monotonic() - started_s) if probing else CONNECT_TIMEOUT_S
            )
            return session

        try:
            return attempt(paho.MQTTv311 if broker.protocol == "3.1.1" else paho.MQTTv5)
        except _NoAnswerError:
            if broker.protocol != "auto":
                raise
            return attempt(paho.MQTTv311)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_v5(self) -> bool:
        return self._client.protocol == paho.MQTTv5

    @property
    def keepalive_s(self) -> int:
        return self._client.keepalive

    def limit(self, name: Literal["MaximumPacketSize", "ReceiveMaximum", "ServerKeepAlive"], default: int) -> int:
        """What an MQTT 5 broker announced."""
        return int(getattr(self._greeting and self._greeting[1], name, default))

    def publish(self, topic: str, payload: bytes, *, retain: bool = False, expiry_s: int | None = None) -> int:
        """Send with QoS 1; return the mid that will be `Acknowledged`."""
        properties = None
        if expiry_s and self.is_v5:
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.MessageExpiryInterval = expiry_s
        return self._client.publish(topic, payload, qos=1, retain=retain, properties=properties).mid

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
        if self._farewell and not events:
            raise LinkError(self._farewell)
        return events

    def wire_bytes(self) -> int:
        """The bytes both ways so far by the kernel's count, with headers, TLS and retransmissions."""
        self._count(self._client.socket())
        return self._wire_bytes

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
                self._farewell = self._farewell or "the connection was lost"
                return
            buffered = isinstance(sock, ssl.SSLSocket) and sock.pending()
            readers, writers = [sock, wake] if wake else [sock], [sock] * client.want_write()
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
                self._farewell = f"the broker sent a malformed packet ({error})"
                return
            timeout_s = 0
        client.loop_misc()

    def _await_greeting(self, broker: Broker, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not (self._greeting or self._farewell) and time.monotonic() < deadline:
            self._pump(0.25, None)
        reason = self._greeting[0] if self._greeting else None
        if reason is not None and not reason.is_failure:
            # paho ignores a keepalive that the broker imposes, and would be cut off for its silence.
            self._client._keepalive = self.limit("ServerKeepAlive", self.keepalive_s)
            return
        self.abandon()
        if reason is None or reason.value == UNSUPPORTED_PROTOCOL:
            raise _NoAnswerError(
                f"{broker} did not answer in MQTT. Check the port, TLS and the client certificate.", self._wire_bytes
            )
        raise LinkError(
            f"{broker} turned us away: {reason}. Check the username, password and certificate.", self._wire_bytes
        )

    def _count(self, sock: object) -> None:
        if isinstance(sock, socket.socket):
            with suppress(OSError, struct.error):
                # From Linux's struct tcp_info: bytes received, segments out and in, bytes sent.
                info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 208)
                received, segments_out, segments_in, sent = struct.unpack("=128xQII56xQ", info)
                self._wire_bytes = received + sent + TCP_IP_HEADER_BYTES * (segments_out + segments_in)

    def _on_connect(self, _: Any, __: Any, ___: Any, reason: ReasonCode, properties: Properties | None) -> None:
        self._greeting = reason, properties

    def _on_disconnect(self, _: Any, __: Any, flags: paho.DisconnectFlags, reason: ReasonCode, ___: Any) -> None:
        told = flags.is_disconnect_packet_from_server
        self._farewell = f"the broker closed the connection: {reason}" if told else "the connection was lost"

    def _on_acknowledged(self, mid: int, reason: ReasonCode) -> None:
        self._events.append(Acknowledged(mid, str(reason) if reason.is_failure else None))

    def _on_message(self, _: Any, __: Any, message: paho.MQTTMessage) -> None:
        self._events.append(Received(message.mid, message.qos, message.topic, bytes(message.payload), message.retain))
