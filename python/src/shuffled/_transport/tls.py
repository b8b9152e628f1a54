"""TLS over a connected socket, and which of its failures are worth another try."""

import socket
import ssl

from .._errors import Code, LinkError, UnauthorizedError
from .._protocol.frames import Splitter, Type
from .._protocol.messages import Close

_READ_BYTES = 64 << 10
# What OpenSSL's name for a failure contains, if another try would end the same way.
_REFUSALS = ("CERTIFICATE", "UNKNOWN_CA", "ACCESS_DENIED", "HANDSHAKE_FAILURE", "PROTOCOL")


class PlainDaemonError(LinkError):
    """The daemon answered a TLS handshake by saying, in plain text, that it has no TLS."""


class Tls:
    """One connection's encryption. It works in memory, so that a plain answer can be read."""

    def __init__(self, context: ssl.SSLContext, host: str) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)

    def handshake(self, sock: socket.socket) -> None:
        """Do the handshake on a socket that blocks."""
        answered = False
        while not self._advance(sock):
            data = receive(sock)
            if not answered and data[0] == Type.CLOSE:  # no TLS record starts so
                raise _plain_answer(sock, data)
            answered = True
            self._incoming.write(data)

    def encrypt(self, data: bytes) -> bytes:
        """Return what to send for data."""
        self._tls.write(data)
        return self._outgoing.read()

    def decrypt(self, data: bytes) -> bytes:
        """Take bytes that have arrived, and return all that can now be read."""
        self._incoming.write(data)
        parts = []
        try:
            while part := self._tls.read(_READ_BYTES):
                parts.append(part)
        except (ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            pass
        return b"".join(parts)

    def _advance(self, sock: socket.socket) -> bool:
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            sock.sendall(self._outgoing.read())
            return False
        sock.sendall(self._outgoing.read())
        return True


def raise_if_refused(error: OSError, daemon: str, *, has_worked: bool) -> None:
    """Raise if error says that one end has rejected the other's certificate or settings."""
    reason = getattr(error, "reason", None) or ""
    refused = isinstance(error, ssl.SSLError) and any(word in reason for word in _REFUSALS)
    # Anyone can send plain text, so that cannot end a link on which TLS has worked.
    if refused or (isinstance(error, PlainDaemonError) and not has_worked):
        raise UnauthorizedError(
            f"TLS with daemon {daemon} failed: {error}; "
            "check that it serves TLS, and both ends' certificates"
        ) from error


def receive(sock: socket.socket) -> bytes:
    """Wait for bytes from a socket that blocks."""
    if data := sock.recv(_READ_BYTES):
        return data
    raise LinkError("the daemon hung up in the handshake")


def _plain_answer(sock: socket.socket, data: bytes) -> LinkError:
    """Read a Close sent before TLS began. Even a daemon with TLS sends one if kept waiting."""
    splitter = Splitter()
    while not (frames := list(splitter.feed(data))):
        data = receive(sock)
    close = Close.read(frames[0][1])
    refused = close.code == Code.UNAUTHORIZED and not close.retry
    return (PlainDaemonError if refused else LinkError)(close.message)
