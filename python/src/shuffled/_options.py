"""The settings that producers and consumers share."""

import os
import secrets
import socket
import ssl
import time

from . import _checks
from ._messages import Hello, clip
from ._position import Position

DEFAULT_ADDR = "127.0.0.1:7337"
DEFAULT_BUFFER_BYTES = 2 << 20

_MAX_LABEL_BYTES = 64


class Options:
    """Checked settings, and the Hello that they make for a new incarnation."""

    def __init__(
        self,
        *,
        exchange: str,
        index: int,
        token: str,
        tls: ssl.SSLContext | None,
        checksum: bool | None,
        timeout: float,
        grace: float,
        buffer_bytes: int,
        label: str | None,
    ) -> None:
        if not isinstance(tls, ssl.SSLContext | None):
            raise TypeError("tls must be an ssl.SSLContext, such as ssl.create_default_context()")
        if label is None:
            pid = f" pid {os.getpid()}"
            label = clip(socket.gethostname(), _MAX_LABEL_BYTES - len(pid)).decode() + pid
        self.index = index
        self.tls = tls
        self.checksum = checksum
        self.timeout = _checks.seconds("timeout", timeout, 0.05, 3600)
        self.grace = _checks.seconds("grace", grace, 0.05, 24 * 3600)
        self.buffer_bytes = _checks.integer("buffer_bytes", buffer_bytes, 1, 1 << 40)
        self.hello = Hello(
            timeout_ms=round(timeout * 1000),
            grace_ms=round(grace * 1000),
            exchange=_checks.text("exchange", exchange, 1, 255),
            label=_checks.text("label", label, 0, _MAX_LABEL_BYTES),
            token=_checks.text("token", token, 0, 4096),
            position=Position(1 + secrets.randbelow((1 << 64) - 1), index, time.time_ns()),
        )
