"""Checkpoint tokens, which applications store, and the parcels that carry one to a new owner.

Version 1 of a token is frozen: every later release must read it.
"""

import struct
from typing import NamedTuple
from zlib import crc32

from .._errors import BadCheckpointError, Error
from .frames import Fields, pack_bytes
from .position import NO_WATERMARK, Position
from .settings import title

_MAGIC = b"shck"
_VERSION = 1
_CHECK = struct.Struct("<I")
_MAX_MARK = 1 << 62
_PARCEL_HEAD = struct.Struct("<BQI")  # up to the state's length


class Row(NamedTuple):
    """How far a token has got with one producer."""

    position: Position
    suspect: int  # batches before this one may have been seen beyond the position
    grace_ms: int


class Token(NamedTuple):
    """All that the holders of one channel have been handed."""

    exchange: bytes
    run: bytes
    partition: int
    mark: int = 0
    watermark: int = NO_WATERMARK
    barrier: int = 0
    rows: tuple[Row, ...] = ()

    @staticmethod
    def read(data: bytes, exchange: bytes, run: bytes, partition: int) -> "Token":
        """Decode a token, and check that it is one of that partition of that run."""
        token = _decode(data)
        if token[:3] != (exchange, run, partition):
            raise BadCheckpointError(
                f"the token is from partition {token.partition} of "
                f"{title(token.exchange, token.run)}, and was given to partition {partition} of "
                f"{title(exchange, run)}: keep one token for each partition of each run, and "
                "start a new run without one"
            )
        return token

    def pack(self) -> bytes:
        """Encode the token."""
        numbers = (self.partition, self.mark, self.watermark, self.barrier, len(self.rows))
        parts = [_MAGIC, bytes([_VERSION]), pack_bytes(self.exchange), pack_bytes(self.run)]
        parts.append(struct.pack("<HQqQI", *numbers))
        parts += (r.position.pack() + struct.pack("<QI", r.suspect, r.grace_ms) for r in self.rows)
        body = b"".join(parts)
        return body + _CHECK.pack(crc32(body))


def _decode(data: bytes) -> Token:
    advice = "store the bytes that checkpoint() returned, unchanged"
    if len(data) <= len(_MAGIC) + _CHECK.size or not data.startswith(_MAGIC):
        raise BadCheckpointError(f"these {len(data)} bytes are not a token: {advice}")
    damaged = BadCheckpointError(
        f"the token of {len(data)} bytes is damaged or cut short: {advice}"
    )
    body = data[: -_CHECK.size]
    if _CHECK.pack(crc32(body)) != data[len(body) :]:
        raise damaged
    if (version := body[len(_MAGIC)]) != _VERSION:
        raise BadCheckpointError(
            f"the token has version {version}, and this client reads version {_VERSION}: "
            "upgrade the client"
        )
    fields = Fields(body[len(_MAGIC) + 1 :])
    try:
        exchange, run = fields.read_bytes(), fields.read_bytes()
        partition, mark, watermark, barrier, count = fields.unpack("<HQqQI")
        rows = tuple(Row(Position.read(fields), *fields.unpack("<QI")) for _ in range(count))
    except Error:
        raise damaged from None
    if fields.remaining() or mark > _MAX_MARK:
        raise damaged
    return Token(exchange, run, partition, mark, watermark, barrier, rows)


class Parcel(NamedTuple):
    """What the owner of a partition leaves to the next. It is never stored."""

    since: int  # the first epoch of the unbroken line of handovers that this one continues
    doubt: bool  # an End may have been forgotten
    state: bytes | None
    token: bytes

    @staticmethod
    def read(data: bytes) -> "Parcel":
        """Decode a parcel."""
        fields = Fields(data)
        flags, since = fields.unpack("<BQ")
        state, token = fields.read_bytes(), fields.read_bytes()
        return Parcel(since, bool(flags & 2), state if flags & 1 else None, token)

    @staticmethod
    def state_bytes(start: bytes) -> int:
        """Return the size of the state in a parcel that starts so."""
        return int(Fields(start).unpack(_PARCEL_HEAD.format)[-1])

    def pack(self) -> bytes:
        """Encode the parcel."""
        flags, state = (self.state is not None) | self.doubt << 1, self.state or b""
        head = _PARCEL_HEAD.pack(flags, self.since, len(state))
        return b"".join((head, state, pack_bytes(self.token)))
