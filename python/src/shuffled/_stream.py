"""One connection's bytes, moved without blocking."""

import contextlib
import socket
import ssl
import time

_READ_BYTES = 256 << 10
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Stream:
    """A socket with a queue of bytes to write, and the times of its last traffic."""

    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        self.sock = sock
        self.unwritten = memoryview(b"")
        self.heard_at = self.spoke_at = time.monotonic()

    def write(self, data: bytes = b"") -> None:
        """Queue data, and write as much of the queue as the socket takes."""
        if data:
            self.unwritten = memoryview(bytes(self.unwritten) + data)
            self.spoke_at = time.monotonic()
        try:
            while self.unwritten:
                self.unwritten = self.unwritten[self.sock.send(self.unwritten) :]
        except _WOULD_BLOCK:
            pass
        except OSError:
            # Reading finds the break too, but only after any Close that explains it.
            self.unwritten = memoryview(b"")
            with contextlib.suppress(OSError):
                socket.socket.shutdown(self.sock, socket.SHUT_WR)

    def read(self) -> bytes:
        """Return bytes that have arrived, if any. The end of the stream raises OSError."""
        try:
            # This exceeds a TLS record, so no bytes stay behind where poll cannot see them.
            data = self.sock.recv(_READ_BYTES)
        except _WOULD_BLOCK:
            return b""
        if not data:
            raise ConnectionError("the daemon hung up")
        self.heard_at = time.monotonic()
        return data
