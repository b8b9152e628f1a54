"""The frames of groups and checkpoints."""

import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum, IntFlag
from typing import NamedTuple

from .frames import Fields, Type, frame, pack_bytes, pack_list
from .messages import MAX_MESSAGE_BYTES, clip
from .position import Position

CHUNK_BYTES = 32 << 10

_MAX_CONFIRMS = 64  # in one frame
_NOTE = "<HQBQ"
_CHUNK = "<HQII"


class Holds(IntEnum):
    """The kinds of Holding."""

    NOTHING = 0
    RUNNING = 1
    ENDED = 2
    PARCEL = 3


class Order(IntEnum):
    """The kinds of Order."""

    START = 1
    ADOPT = 2
    RESUME = 3
    REVOKE = 4
    FETCH = 5
    FORGET = 6
    DROP = 7


class Phase(IntFlag):
    """The flags of Phase."""

    LEAVING = 1
    ENDED = 2
    DISMISSED = 4
    LATE = 8

    def frame(self) -> bytes:
        """Encode the frame."""
        return frame(Type.PHASE, bytes([self]))


class Note(NamedTuple):
    """The payload of each frame that is about one epoch of one partition."""

    partition: int
    epoch: int
    kind: int = 0
    value: int = 0

    @staticmethod
    def read(fields: Fields) -> "Note":
        """Decode the payload."""
        return Note(*fields.unpack(_NOTE))

    def frame(self, type_: Type) -> bytes:
        """Encode a frame of that type."""
        return frame(type_, struct.pack(_NOTE, *self))


class Chunk(NamedTuple):
    """Part of a parcel."""

    partition: int
    epoch: int
    total: int
    offset: int
    data: bytes

    @staticmethod
    def read(fields: Fields) -> "Chunk":
        """Decode the payload."""
        partition, epoch, total, offset = fields.unpack(_CHUNK)
        return Chunk(partition, epoch, total, offset, fields.read_bytes())

    def frame(self) -> bytes:
        """Encode the frame."""
        return frame(Type.CHUNK, struct.pack(_CHUNK, *self[:-1]) + pack_bytes(self.data))


class Confirmation(NamedTuple):
    """A confirmed position, with its channel and that channel's mark."""

    partition: int
    position: Position
    mark: int

    def pack(self) -> bytes:
        """Encode the payload of a fixed consumer's Confirm."""
        return self.position.pack() + struct.pack("<Q", self.mark)


def confirms_frames(confirmations: Sequence[Confirmation]) -> Iterator[bytes]:
    """Yield a member's Confirms frames."""
    for i in range(0, len(confirmations), _MAX_CONFIRMS):
        some = confirmations[i : i + _MAX_CONFIRMS]
        yield frame(
            Type.CONFIRMS, pack_list([struct.pack("<H", c.partition) + c.pack() for c in some])
        )


def join_frame(coordinator: str, *, here: bool) -> bytes:
    """Return a Join frame."""
    return frame(Type.JOIN, bytes([here]) + pack_bytes(clip(coordinator, MAX_MESSAGE_BYTES)))


def read_layout(fields: Fields) -> list[tuple[int, int]]:
    """Decode a Layout, as partitions with their bytes."""
    [count] = fields.unpack("<H")
    return list(struct.iter_unpack("<HI", fields.take(count * struct.calcsize("<HI"))))
