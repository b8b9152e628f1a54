"""Daemons' addresses: parsing, looking up and connecting."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from typing import NamedTuple

from .._errors import InvalidError

_HOST_PORT = re.compile(r"(?:\[([^\[\]]+)\]|([^\s:,/\[\]]+)):([0-9]{1,5})")


class Address(NamedTuple):
    """A host and port or, with port 0, a Unix socket's path."""

    host: str
    port: int
    ip: str = ""  # one of the host's, once looked up

    @staticmethod
    def parse(text: object) -> "Address":
        """Read host:port or unix:PATH."""
        if not isinstance(text, str):
            raise TypeError(f"an address must be a str, not {type(text).__name__}")
        if text.startswith("unix:") and text != "unix:":
            return Address(text.removeprefix("unix:"), 0)
        match = _HOST_PORT.fullmatch(text)
        if not match or not 0 < int(match[3]) < 1 << 16:
            raise InvalidError(f"address {text!r} must be host:port or unix:PATH")
        host = match[1] or match[2]
        try:
            host.encode("idna")
        except UnicodeError as error:
            raise InvalidError(f"address {text!r} has no valid host name: {error}") from None
        return Address(host, int(match[3]))

    @staticmethod
    def parse_all(addr: str | Iterable[str]) -> list["Address"]:
        """Read one address, or several."""
        names = [Address.parse(a) for a in ([addr] if isinstance(addr, str) else addr)]
        if not names:
            raise InvalidError("addr is empty; it needs at least one host:port or unix:PATH")
        return names

    def __str__(self) -> str:
        if not self.port:
            return f"unix:{self.host}"
        host = self.ip or self.host
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

    def resolve(self) -> list["Address"]:
        """Return an address for each of the host's IP addresses."""
        if not self.port:
            return [self]
        found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        return [self._replace(ip=ip) for ip in dict.fromkeys(str(info[4][0]) for info in found)]

    def connect(self, timeout: float) -> socket.socket:
        """Return a connected socket."""
        if self.port:
            sock = socket.create_connection((self.ip or self.host, self.port), timeout)
        else:
            sock = socket.socket(socket.AF_UNIX)
        try:
            if self.port:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            else:
                sock.settimeout(timeout)
                sock.connect(self.host)
        except OSError:
            sock.close()
            raise
        return sock


def leaves_machine(sock: socket.socket) -> bool:
    """Report whether a connection leaves the machine."""
    if sock.family == socket.AF_UNIX:
        return False
    return not ipaddress.ip_address(sock.getpeername()[0]).is_loopback
