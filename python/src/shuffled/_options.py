"""Checks the arguments that producers and consumers share."""

import os
import secrets
import socket
import ssl
import time
from typing import Literal

from . import _checks
from ._protocol.compression import Zstd
from ._protocol.messages import Feature, Hello, clip
from ._protocol.position import Position
from ._protocol.settings import Settings

Compression = Literal["none", "zstd"]

DEFAULT_ADDR = "127.0.0.1:7337"
DEFAULT_BUFFER_BYTES = 2 << 20
MIN_TIMEOUT_SECONDS = 0.05
MAX_TIMEOUT_SECONDS = 3600
MAX_GRACE_SECONDS = 24 * 3600

_MAX_LABEL_BYTES = 64
_MAX_RUN_BYTES = 64


def new_settings(
    *,
    exchange: str,
    run: str,
    token: str,
    tls: ssl.SSLContext | None,
    timeout: float | None,
    index: int = 0,
    fresh: bool = False,
    checksum: bool | None = None,
    compression: Compression = "none",
    grace: float = 60,
    buffer_bytes: int = DEFAULT_BUFFER_BYTES,
    label: str | None = None,
) -> Settings:
    """Return the settings of a new incarnation."""
    if not isinstance(tls, ssl.SSLContext | None):
        raise TypeError("tls must be an ssl.SSLContext, such as ssl.create_default_context()")
    if label is None:
        pid = f" pid {os.getpid()}"
        label = clip(socket.gethostname(), _MAX_LABEL_BYTES - len(pid)).decode() + pid
    grace = _checks.seconds("grace", grace, 0.05, MAX_GRACE_SECONDS)
    if timeout is None:
        timeout = min(max(grace / 3, 2), 10)
    timeout = _checks.seconds("timeout", timeout, MIN_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS)
    codec = None
    if _checks.choice("compression", compression, ("none", "zstd")):
        with _checks.extra("zstd", "compression='zstd'"):
            codec = Zstd()
    hello = Hello(
        timeout_ms=round(timeout * 1000),
        grace_ms=round(grace * 1000),
        exchange=_checks.text("exchange", exchange, 1, 255),
        label=_checks.text("label", label, 0, _MAX_LABEL_BYTES),
        token=_checks.text("token", token, 0, 4096),
        position=Position(1 + secrets.randbelow((1 << 64) - 1), index, time.time_ns()),
        features=Feature.EVENTS | Feature.RUNS | (Feature.ZSTD if codec else 0),
        run=_checks.text("run", run, 0, _MAX_RUN_BYTES),
        fresh=bool(fresh),
    )
    buffer_bytes = _checks.integer("buffer_bytes", buffer_bytes, 1, 1 << 40)
    return Settings(hello, timeout, grace, buffer_bytes, checksum, codec)
