"""A producer's batches, from the first record until they are confirmed."""

from collections import deque
from itertools import islice

from ._messages import MAX_BATCH_BYTES, MAX_BATCH_RECORDS, Batch
from ._position import Kind, Position

# What a batch holds besides its body, so that events and tiny batches are bounded too.
_BATCH_OVERHEAD_BYTES = 256


class Outbox:
    """Gathers records into batches, and keeps those unchanged for replay."""

    def __init__(self, position: Position) -> None:
        self.confirmed = position  # the producer's state as of its last confirmed batch
        self.held_bytes = 0
        self.sealed = 0  # batches ever
        self.ended = False
        self._batches: deque[Batch] = deque()
        self._first = 0
        self._body = bytearray()
        self._records = 0

    def add(self, body: bytes, records: int) -> None:
        """Append encoded records that fit in one batch."""
        size = len(body)
        if len(self._body) + size > MAX_BATCH_BYTES or self._records + records > MAX_BATCH_RECORDS:
            self.seal()
        self._body += body
        self._records += records
        self.held_bytes += size

    def add_event(self, kind: Kind, value: int = 0) -> None:
        """Append an event."""
        self.seal()
        body = value.to_bytes(8, "little", signed=kind == Kind.WATERMARK)
        self._append(Batch(kind, 0, self.sealed, self._first, body), len(body))

    def seal(self) -> None:
        """Make a batch of the records gathered so far, if any."""
        if self._records:
            body = bytes(self._body)
            self._append(Batch(Kind.RECORDS, self._records, self.sealed, self._first, body), 0)

    def _append(self, batch: Batch, new_bytes: int) -> None:
        # The only call comes last, so that Ctrl-C cannot land between these steps.
        self._body[:] = b""
        self._records = 0
        self._first += batch.records
        self.ended = batch.kind == Kind.END
        self.sealed += 1
        self.held_bytes += new_bytes + _BATCH_OVERHEAD_BYTES
        self._batches.append(batch)

    def get(self, seq: int) -> Batch | None:
        """Return an unconfirmed batch, sealing it if it is still being gathered."""
        if seq == self.sealed:
            self.seal()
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
        return sum(len(batch.body) + _BATCH_OVERHEAD_BYTES for batch in later) + len(self._body)

    def first_held(self) -> int:
        """Return the number of records that are confirmed and dropped."""
        return self._batches[0].first if self._batches else self._first

    def confirm(self, batches: int) -> None:
        """Drop the batches numbered below batches."""
        while self.confirmed.next < batches:
            batch = self._batches.popleft()
            self.confirmed = self.confirmed.past(batch.seq, batch.kind, batch.body)
            self.held_bytes -= len(batch.body) + _BATCH_OVERHEAD_BYTES
