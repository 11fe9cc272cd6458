"""What a connection has cost, by the kernel's count: with headers, TLS and retransmissions."""

import socket
import struct
from typing import NamedTuple

TCP_IP_HEADER_BYTES = 52
TCP_INFO = struct.Struct("=128xQII8xII40xQ")
"""Of Linux's struct tcp_info: bytes received; segments out and in; data segments in and out; bytes sent."""


class Traffic(NamedTuple):
    """Bytes since the connection began."""

    total: int = 0
    """Both ways."""
    received: int = 0
    """Without headers."""
    inbound: int = 0
    """What was received, with its headers and the bare segments that acknowledged it."""


def traffic_of(sock: socket.socket) -> Traffic | None:
    """None once the socket is closed."""
    try:
        info = TCP_INFO.unpack(sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_INFO.size))
    except OSError, struct.error:
        return None
    received, segments_out, segments_in, data_in, data_out, sent = info
    return Traffic(
        total=received + sent + TCP_IP_HEADER_BYTES * (segments_out + segments_in),
        received=received,
        inbound=received + TCP_IP_HEADER_BYTES * (data_in + segments_out - data_out),
    )
