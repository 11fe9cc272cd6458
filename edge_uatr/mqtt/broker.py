"""Where a broker is, and how to log in to it."""

import ipaddress
import ssl
from typing import Annotated, Literal
from urllib.parse import SplitResult, unquote, urlsplit

from msgspec import Meta, Struct

from edge_uatr.common.errors import UatrError
from edge_uatr.common.secrets_file import read_password
from edge_uatr.core.messages import doc

PORTS = {"mqtt": 1883, "mqtts": 8883}


class Broker(Struct, frozen=True, forbid_unknown_fields=True):
    """A broker's address and credentials. The `repr` shows only the address, and never a secret."""

    url: Annotated[str, doc("`mqtts://HOST[:PORT]` with TLS, or `mqtt://HOST[:PORT]` without.")]
    username: Annotated[str | None, doc("The name to log in with. It may also stand in the URL.")] = None
    password: Annotated[str | None, doc("The password itself. `password_file` is safer.")] = None
    password_file: Annotated[str | None, doc("A file that holds the password.")] = None
    ca_file: Annotated[
        str | None, doc("The authority that signed the broker's certificate. By default, any that the system trusts.")
    ] = None
    cert_file: Annotated[str | None, doc("A certificate by which the node proves who it is.")] = None
    key_file: Annotated[
        str | None, doc("The key of that certificate, without a passphrase. Leave it out if `cert_file` holds both.")
    ] = None
    protocol: Annotated[Literal["auto", "5", "3.1.1"], doc("The version of MQTT. `auto` tries 5, and then 3.1.1.")] = (
        "auto"
    )
    keepalive_s: Annotated[
        Annotated[int, Meta(ge=2, le=65_535)] | None,
        doc("How often an idle link is tested. By default it is 60, or 1200 under a budget."),
    ] = None
    client_id: Annotated[
        Annotated[str, Meta(pattern=r"^[!-~]{1,100}$(?!\n)")] | None,
        doc("Set this if the broker ties rights to it. By default it comes from the node's name and board."),
    ] = None
    retain: Annotated[bool, doc("Set it to false for a broker that forbids retained messages and cannot say so.")] = (
        True
    )
    password_in_clear: Annotated[bool, doc("Allow a password without TLS beyond loopback, as in a VPN.")] = False

    def __post_init__(self) -> None:
        try:
            parts = self._parts
            is_valid = parts.scheme in PORTS and parts.hostname and parts.port != 0 and parts.path in ("", "/")
            is_valid = is_valid and not (parts.query or parts.fragment) and bool(self.host.encode("idna"))
        except ValueError:
            is_valid = False
        # No message here repeats the URL, which may hold a password.
        if not is_valid:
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
        """Whether the broker is on this machine, or is reached over TLS with a password or a client certificate."""
        return self.is_loopback or (self.uses_tls and bool(self._has_password or self.cert_file))

    def check_files(self) -> None:
        """Raise `UatrError` if the password file or a certificate cannot be read."""
        self.login()
        self.tls()

    def login(self) -> tuple[str | None, str | None]:
        """Return the username and the password. A password file takes precedence over any other password."""
        password = self.password or unquote(self._parts.password or "") or None
        if self.password_file:
            password = read_password(self.password_file)
        return self.username or unquote(self._parts.username or "") or None, password

    def tls(self) -> ssl.SSLContext | None:
        if not self.uses_tls:
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            # Python's strict check rejects a CA certificate without keyUsage, and the recipe in mosquitto-tls(7) makes
            # such certificates.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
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


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
