"""How far one consumer has got with one producer."""

import struct
from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple

from .frames import Fields

NO_WATERMARK = -(1 << 63)

_LAYOUT = "<QHqBQHqQQ"
_merged_fields = attrgetter("ended", "done", "watermark", "barrier", "resolved")


class Kind(IntEnum):
    """The kinds of batch and fragment."""

    RECORDS = 0
    END = 1
    WATERMARK = 2
    IDLE = 3
    ACTIVE = 4
    BARRIER = 5


class Position(NamedTuple):
    """The protocol's position. It only moves forward."""

    incarnation: int
    slot: int  # the protocol's index, a name that tuples have taken
    started: int
    replace: bool = False
    idle: bool = False
    ended: bool = False
    done: bool = False
    next: int = 0
    skip: int = 0
    watermark: int = NO_WATERMARK
    barrier: int = 0
    resolved: int = 0

    @staticmethod
    def read(fields: Fields) -> "Position":
        """Decode a position."""
        incarnation, slot, started, flags, *progress = fields.unpack(_LAYOUT)
        replace, idle, ended, done = (bool(flags & bit) for bit in (1, 2, 4, 8))
        return Position(incarnation, slot, started, replace, idle, ended, done, *progress)

    def pack(self) -> bytes:
        """Encode the position."""
        flags = self.replace | self.idle << 1 | self.ended << 2 | self.done << 3
        progress = (self.next, self.skip, self.watermark, self.barrier, self.resolved)
        return struct.pack(_LAYOUT, self.incarnation, self.slot, self.started, flags, *progress)

    def merge(self, other: "Position") -> "Position":
        """Return the least position that is behind neither."""
        ahead = other if (other.next, other.skip) > (self.next, self.skip) else self
        if _merged_fields(self) == _merged_fields(other):
            return ahead
        return ahead._replace(
            ended=self.ended or other.ended,
            done=self.done or other.done,
            watermark=max(self.watermark, other.watermark),
            barrier=max(self.barrier, other.barrier),
            resolved=max(self.resolved, other.resolved),
        )

    def past(self, seq: int, kind: int, body: bytes) -> "Position":
        """Return the position after a whole batch or fragment."""
        after = self._replace(next=seq + 1, skip=0)
        match kind:
            case Kind.END:
                return after._replace(ended=True)
            case Kind.WATERMARK:
                return after._replace(watermark=max(self.watermark, *Fields(body).unpack("<q")))
            case Kind.IDLE | Kind.ACTIVE:
                return after._replace(idle=kind == Kind.IDLE)
            case Kind.BARRIER:
                return after._replace(barrier=max(self.barrier, *Fields(body).unpack("<Q")))
        return after

    def supersedes(self, other: "Position") -> bool:
        """Report whether this producer takes the index from the other."""
        return self.replace and self.started > other.started
