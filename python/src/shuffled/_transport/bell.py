"""How other threads interrupt a link's wait for its socket."""

import contextlib
import select
import socket


class Bell:
    """A socket pair that is written to at most once for each wait."""

    def __init__(self) -> None:
        self.rung = False
        self._heard, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)

    def ring(self) -> None:
        """End the current wait, or the next. The caller holds the lock."""
        if not self.rung:
            self.rung = True
            with contextlib.suppress(OSError):  # a signal handler has just closed the client
                self._ringer.send(b"!")

    def wait(
        self,
        timeout: float,
        sock: socket.socket | None = None,
        *,
        read: bool = True,
        write: bool = False,
    ) -> None:
        """Wait for a ring, or until sock can be read or written, as asked."""
        poller = select.poll()
        poller.register(self._heard, select.POLLIN)
        if sock and (read or write):
            poller.register(sock, (select.POLLIN if read else 0) | (select.POLLOUT if write else 0))
        if self._heard.fileno() in dict(poller.poll(timeout * 1000)):
            self._heard.recv(64)
        self.rung = False

    def close(self) -> None:
        """Release the sockets. The caller holds the lock."""
        self._heard.close()
        self._ringer.close()
