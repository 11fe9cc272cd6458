"""How many bytes a connection has cost, by the kernel's count, including headers, TLS and retransmissions."""

import socket
import struct
from typing import NamedTuple

TCP_IP_HEADER_BYTES = 52
"""Each segment carries this many bytes of IPv4 and TCP headers, including TCP's timestamp option."""
TCP_INFO = struct.Struct("=128xQII8xII40xQ")
"""This picks six fields out of Linux's `struct tcp_info`.

They are the bytes received, the segments out and in, the data segments in and out, and the bytes sent.
"""


class Traffic(NamedTuple):
    """The bytes that a connection has carried since it began."""

    total: int = 0
    """The total counts both directions, with headers."""
    received: int = 0
    """This counts the bytes that were received, without TCP/IP headers."""
    inbound: int = 0
    """This counts the bytes that were received, their headers, and the empty segments sent to acknowledge them."""


def traffic_of(sock: socket.socket) -> Traffic | None:
    """Return the kernel's counts for a socket, or None if the socket is closed."""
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
