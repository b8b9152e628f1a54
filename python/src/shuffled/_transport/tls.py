"""TLS over a connected socket, and which of its failures are worth another try."""

import socket
import ssl

from .._errors import Code, LinkError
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
            data = _receive(sock)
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


def is_refusal(error: OSError) -> bool:
    """Report whether one end has rejected the other's certificate or settings."""
    reason = getattr(error, "reason", None) or ""
    return isinstance(error, ssl.SSLError) and any(word in reason for word in _REFUSALS)


def _receive(sock: socket.socket) -> bytes:
    if data := sock.recv(_READ_BYTES):
        return data
    raise LinkError("the daemon hung up in the TLS handshake")


def _plain_answer(sock: socket.socket, data: bytes) -> LinkError:
    """Read a Close sent before TLS began. Even a daemon with TLS sends one if kept waiting."""
    splitter = Splitter()
    while not (frames := list(splitter.feed(data))):
        data = _receive(sock)
    close = Close.read(frames[0][1])
    refused = close.code == Code.UNAUTHORIZED and not close.retry
    return (PlainDaemonError if refused else LinkError)(close.message)
