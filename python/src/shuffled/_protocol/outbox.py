"""A producer's records and events, from when they are accepted until they are confirmed."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from .messages import MAX_BATCH_BYTES, MAX_BATCH_RECORDS, Batch
from .position import Kind, Position

# What a batch holds besides its body, so that events and tiny batches are bounded too.
BATCH_OVERHEAD_BYTES = 256


@dataclass(eq=False, frozen=True, slots=True)
class Control:
    """An event that a producer sends."""

    kind: Kind
    value: int = 0


Entry = bytes | Control  # bytes are one encoded record


class Outbox:
    """Queues entries, seals them into batches, and keeps those unchanged for replay.

    The application only ever appends to the queue, in one atomic step and without the lock.
    So neither another thread, a signal handler nor Ctrl-C can find an entry half added.
    """

    def __init__(self, position: Position, limit_bytes: int) -> None:
        self.confirmed = position  # the producer's state as of its last confirmed batch
        self.limit_bytes = limit_bytes
        self.closed = False  # no more is accepted
        self.sealed = 0  # batches ever
        self.ended = False  # the End is sealed
        self._queue: deque[Entry] = deque()
        self._queued_bytes = 0  # racing updates can skew it, until the queue is next empty
        self._end = Control(Kind.END)
        self._taken = 0  # entries that have left the queue
        self._batches: deque[Batch] = deque()
        self._taken_before: deque[int] = deque()  # for each batch
        self._batch_bytes = 0
        self._first = 0
        self._idle = False

    def offer(self, entries: Sequence[Entry], size: int, force: bool = False) -> bool:
        """Queue entries if the outbox is open, and has room or is forced. It needs no lock.

        Should it be closed when this returns True, ask is_late about the last entry.
        """
        held = self._queued_bytes + self._batch_bytes
        if self.closed or (held + size > self.limit_bytes and held > 0 and not force):
            return False
        self._queue.extend(entries)
        self._queued_bytes += size
        return True

    def has_room(self, size: int) -> bool:
        """Report whether size bytes fit. More than the limit fit an empty outbox."""
        held = self._queued_bytes + self._batch_bytes
        return held + size <= self.limit_bytes or held <= 0

    def close(self) -> None:
        """Queue the End, unless the outbox is closed. It needs no lock."""
        if not self.closed:
            self.closed = True
            self._queue.append(self._end)

    def is_late(self, entry: Entry) -> bool:
        """Report whether an entry was queued behind the End, and so will never be sent."""
        behind = self.ended
        for queued in self._queue.copy():
            if queued is entry:
                return behind
            behind |= queued is self._end
        return False

    def is_empty(self) -> bool:
        """Report whether all that was accepted is confirmed."""
        return not (self._batches or self._queue)

    def entries_accepted(self) -> int:
        """Return the number of entries ever queued."""
        return self._taken + len(self._queue)

    def entries_confirmed(self) -> int:
        """Return the number of them that are confirmed."""
        return self._taken_before[0] if self._batches else self._taken

    def get(self, seq: int) -> Batch | None:
        """Return an unconfirmed batch, sealing it from the queue if it is the next."""
        while seq == self.sealed and self._queue and not self.ended:
            self._seal()
        if not self._queue:
            self._queued_bytes = 0
        return self._batches[seq - self.confirmed.next] if seq < self.sealed else None

    def barrier_before(self, seq: int) -> int:
        """Return the id of the last barrier before a batch, or 0."""
        position = self.confirmed
        for batch in islice(self._batches, seq - position.next):
            position = position.past(batch.seq, batch.kind, batch.body)
        return position.barrier

    def bytes_from(self, seq: int) -> int:
        """Return the size of a batch and of everything after it."""
        later = islice(self._batches, seq - self.confirmed.next, None)
        return sum(len(b.body) + BATCH_OVERHEAD_BYTES for b in later) + max(self._queued_bytes, 0)

    def first_held(self) -> int:
        """Return the number of records that are confirmed and dropped."""
        return self._batches[0].first if self._batches else self._first

    def confirm(self, batches: int) -> None:
        """Drop the batches numbered below batches."""
        while self.confirmed.next < batches:
            batch = self._batches.popleft()
            self._taken_before.popleft()
            self.confirmed = self.confirmed.past(batch.seq, batch.kind, batch.body)
            self._batch_bytes -= len(batch.body) + BATCH_OVERHEAD_BYTES

    def _seal(self) -> None:
        """Make at most one batch from the head of the queue."""
        head = self._queue[0]
        if self._idle and (isinstance(head, bytes) or head.kind == Kind.WATERMARK):
            self._seal_control(Control(Kind.ACTIVE))
        elif isinstance(head, bytes):
            self._seal_records()
        else:
            self._queue.popleft()
            self._seal_control(head)
            self._taken += 1
            self._queued_bytes -= BATCH_OVERHEAD_BYTES

    def _seal_records(self) -> None:
        popleft = self._queue.popleft
        records: list[bytes] = []
        room = MAX_BATCH_BYTES
        for _ in range(min(len(self._queue), MAX_BATCH_RECORDS)):
            entry = popleft()
            if type(entry) is not bytes or ((room := room - len(entry)) < 0 and records):
                self._queue.appendleft(entry)
                break
            records.append(entry)
        body = b"".join(records)
        self._append(Kind.RECORDS, len(records), body)
        self._taken += len(records)
        self._queued_bytes -= len(body)

    def _seal_control(self, control: Control) -> None:
        kind = control.kind
        if kind in (Kind.IDLE, Kind.ACTIVE):
            if self._idle == (kind == Kind.IDLE):
                return
            self._idle = not self._idle
        self._append(kind, 0, control.value.to_bytes(8, "little", signed=kind == Kind.WATERMARK))
        self.ended = kind == Kind.END

    def _append(self, kind: Kind, records: int, body: bytes) -> None:
        self._batches.append(Batch(kind, records, self.sealed, self._first, body))
        self._taken_before.append(self._taken)
        self._batch_bytes += len(body) + BATCH_OVERHEAD_BYTES
        self._first += records
        self.sealed += 1
