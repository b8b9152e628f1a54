"""The partitions that a member keeps between two owners."""

from collections.abc import Callable
from typing import NamedTuple

from .._errors import TooLargeError
from .._events import Event
from .coordinator import Coordinator
from .frames import Type, numbers
from .group_messages import CHUNK_BYTES, Chunk, Holds, Note
from .tokens import Parcel

_MAX_TOKEN_BYTES = 16 << 20  # above what the rows of any exchange need


class _Kept(NamedTuple):
    epoch: int
    data: bytes


class _Arriving(NamedTuple):
    epoch: int
    total: int
    data: bytearray


class Parcels:
    """Keeps each parcel until the coordinator says what is to become of it, and relays it."""

    def __init__(
        self, coordinator: Coordinator, max_state_bytes: int, emit: Callable[[Event], None]
    ) -> None:
        self.received_any = False
        self._coordinator = coordinator
        self._max_state_bytes = max_state_bytes
        self._emit = emit
        self._kept: dict[int, _Kept] = {}  # by partition
        self._arriving: dict[int, _Arriving] = {}
        self._closed = False

    def __bool__(self) -> bool:
        return bool(self._kept)

    def check_size(self, partition: int, size: int) -> None:
        """Raise if a state of this size is over the member's limit."""
        if size > self._max_state_bytes:
            raise TooLargeError(
                f"the state of partition {partition} has {size} bytes; the limit is "
                f"{self._max_state_bytes}: raise max_state_bytes for all members, or use more "
                "partitions"
            )

    def keep(self, partition: int, epoch: int, data: bytes) -> None:
        """Keep a complete parcel, in place of any other of that partition."""
        self.take(partition, epoch)
        self._kept[partition] = _Kept(epoch, data)
        if self._closed:
            self.take(partition, None)
        else:
            self._tell(partition)

    def take(self, partition: int, epoch: int | None) -> bytes | None:
        """Remove a partition's parcel. Return it if it is that epoch's, or else give it up."""
        kept = self._kept.pop(partition, None)
        if kept and kept.epoch != epoch:
            self.not_taken(partition, kept.epoch, Parcel.read(kept.data).state)
            return None
        return kept.data if kept else None

    def not_taken(self, partition: int, epoch: int, state: bytes | None) -> None:
        """Give a state, if there is one, back to the application."""
        if state is not None:
            self._emit(Event("state_not_taken", partition=partition, epoch=epoch, state=state))

    def drop(self, partition: int, epoch: int, *, taken: bool) -> None:
        """Drop what there is of an epoch's parcel, which another member may have taken."""
        self._arriving.pop(partition, None)
        if self._get(partition, epoch):
            self.take(partition, epoch if taken else None)

    def close(self) -> None:
        """Give up every parcel, and any that comes later."""
        self._closed = True
        for partition in sorted(self._kept):
            self.take(partition, None)

    def report(self) -> None:
        """Tell a new link to the coordinator of the complete parcels, and drop the others."""
        self._arriving.clear()
        for partition in self._kept:
            self._tell(partition)

    def send_chunk(self, partition: int, epoch: int, offset: int) -> None:
        """Send the chunk at an offset, if that parcel is here."""
        data = self._get(partition, epoch)
        if part := data[offset : offset + CHUNK_BYTES]:
            self._coordinator.send(Chunk(partition, epoch, len(data), offset, part).frame())

    def on_chunk(self, chunk: Chunk) -> None:
        """Gather a parcel. One that is over the limit fails the member, and stays where it is."""
        partition, epoch, total, offset, part = chunk
        self._coordinator.send(numbers(Type.STORED, len(part)))
        if offset == 0:
            self.check_size(partition, max(Parcel.state_bytes(part), total - _MAX_TOKEN_BYTES))
            self._arriving[partition] = _Arriving(epoch, total, bytearray())
        so_far = self._arriving.get(partition)
        if so_far is None or (so_far.epoch, so_far.total, len(so_far.data)) != chunk[1:4]:
            return
        so_far.data.extend(part)
        if len(so_far.data) >= total:
            del self._arriving[partition]
            self.received_any = True
            self.keep(partition, epoch, bytes(so_far.data))

    def _get(self, partition: int, epoch: int) -> bytes:
        kept = self._kept.get(partition)
        return kept.data if kept and kept.epoch == epoch else b""

    def _tell(self, partition: int) -> None:
        epoch, data = self._kept[partition]
        self._coordinator.send(Note(partition, epoch, Holds.PARCEL, len(data)).frame(Type.HOLDING))
