"""One connection's bytes, moved without blocking."""

import contextlib
import socket

from .tls import Tls

_READ_BYTES = 256 << 10


class Stream:
    """A socket, perhaps under TLS, with a queue of bytes to write."""

    def __init__(self, sock: socket.socket, tls: Tls | None) -> None:
        sock.setblocking(False)
        self.sock = sock
        self.unwritten = memoryview(b"")
        self._tls = tls

    def write(self, data: bytes = b"") -> None:
        """Queue data, and write as much of the queue as the socket takes."""
        if data:
            data = self._tls.encrypt(data) if self._tls else data
            self.unwritten = memoryview(bytes(self.unwritten) + data)
        try:
            while self.unwritten:
                self.unwritten = self.unwritten[self.sock.send(self.unwritten) :]
        except BlockingIOError:
            pass
        except OSError:
            # Reading finds the break too, but only after any Close that explains it.
            self.unwritten = memoryview(b"")
            with contextlib.suppress(OSError):
                self.sock.shutdown(socket.SHUT_WR)

    def read(self) -> bytes:
        """Return bytes that have arrived, if any. The end of the stream raises OSError."""
        try:
            data = self.sock.recv(_READ_BYTES)
        except BlockingIOError:
            return b""
        if not data:
            raise ConnectionError("the daemon hung up")
        return self._tls.decrypt(data) if self._tls else data
