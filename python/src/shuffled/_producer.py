"""The producer whose calls block."""

from collections.abc import Iterable
from types import TracebackType

from ._base_producer import BaseProducer, Steps
from ._protocol.position import Kind
from ._protocol.records import Key, Value
from ._tables import TableLike
from ._transport.monitor import deadline_after


class Producer(BaseProducer):
    """Sends records to one exchange, which it declares. Threads may share it.

    It connects in the background, so a daemon's refusal comes from a later call. Leaving a
    with block closes it, or aborts it if the block raised. Every producer of an exchange
    must give the same values for consumers through key. One that is dropped, or still open
    when the program exits, aborts with a RuntimeWarning.

    A method's timeout is in seconds. When that passes it raises TimeoutError; None waits
    without limit, like a pipe.

    Args:
        exchange: The exchange's name, in up to 255 bytes.
        consumers: The number of consumers, up to 32768.
        producers: The number of producers. Input ends when all have closed.
        open: Declare no number of producers: they come and go, and input never ends.
        store: Have the daemon keep the records on its disk, for consumers that come later.
            "Confirmed" then means written, and close returns once that is synced and committed.
            The producer may be run again: the first to close wins its index, and a later one
            raises ConflictError if its records differ. It excludes open and events.
        partitioner: What picks each record's consumer: a name, or a function of the key
            and the number of consumers that returns an index.
        key_type: What keys are, and how they are hashed. The default is "string", or what
            suits a table's key.
        key_groups: Flink's max parallelism.
        max_record_bytes: The limit on a key plus its value, up to 64 MiB.
        unbounded: Let the exchange borrow all the memory that the daemon can lend.
        schema: Any text up to 64 KiB, such as a CSV header, for Consumer.schema. For
            send_table, an Arrow schema or a table that has it.
        key: For send_table, the name of the key column, or a list of several.
        run: The run id: up to 64 bytes that are new for each launch of a job, and the same
            for all its clients. It keeps the job apart from others of the exchange's name.
        addr: The daemon's host:port or unix:PATH.
        index: This producer's place among the producers, from 0.
        replace: Take index over from an earlier producer that did not finish.
        token: The daemon's token, if it has one.
        tls: Turns TLS on for TCP addresses.
        checksum: Whether records carry a CRC-32. By default they do on plain links that
            leave the machine.
        compression: "zstd" compresses records on this link. It needs the zstd extra.
        timeout: The seconds that a link may be silent before it is made again. The default
            is a third of grace, from 2 to 10.
        grace: The seconds to wait for a daemon or a lost consumer, and to be waited for.
        buffer_bytes: The limit on unconfirmed records; a larger record passes alone. The
            default is 32 KiB per consumer, or 2 MiB for tables, from 2 to 16 MiB. With
            store, records get 128 KiB per consumer, and the most is 64 MiB.
        label: A name for errors and status. The default is the host name and process id.
    """

    def __enter__(self) -> "Producer":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            self.abort(repr(error))
        elif not self._aborted:
            self.close()

    def send(self, key: Key, value: Value, *, timeout: float | None = None) -> None:
        """Copy a record into the buffer, from where it leaves as soon as the link is free.

        The key is a str, int or bytes according to key_type, a tuple for a composite key, or
        None for no key. This waits only while the buffer is full. If it raises an Exception,
        the record was not sent.
        """
        record = self._encode(key, value)
        if not self._outbox.offer((record,), len(record)):
            self._run(self._put((record,), len(record)), timeout)
        elif self._outbox.closed or not self._bell.rung:
            self._announce(record)

    def send_batch(self, records: Iterable[tuple[Key, Value]]) -> None:
        """Send (key, value) pairs. It is the fastest way to send records.

        Pairs are gathered 64 KiB at a time, so use send for a source that pauses. If a pair
        is refused, those before it have been sent, and none after it has been taken.
        """
        for gathered, size in self._gather(records):
            self._run(self._put(gathered, size), None)

    def send_table(self, table: TableLike) -> None:
        """Send each row of a table to the consumer of its key, for Consumer.arrow_batches.

        The table may be a pyarrow table, batch or batch reader, or a pandas or Polars frame,
        of any size. Columns that differ from the producer's schema, or from another
        producer's, raise ConflictError before anything is sent.
        """
        tables, _ = self._split(table)
        self._run(self._admitted(), None)
        for records in tables:
            self.send_batch(records)

    def watermark(self, time: int, *, timeout: float | None = None) -> None:
        """Promise that later records have times after this one, in any unit."""
        self._run(self._control(Kind.WATERMARK, time), timeout)

    def idle(self, *, timeout: float | None = None) -> None:
        """Stop holding consumers' watermarks back."""
        self._run(self._control(Kind.IDLE), timeout)

    def active(self, *, timeout: float | None = None) -> None:
        """Undo idle. So does the next record or watermark."""
        self._run(self._control(Kind.ACTIVE), timeout)

    def barrier(self, id: int, *, timeout: float | None = None) -> None:
        """Mark a point that each consumer sees once all its producers have reached it.

        Ids rise from 1. Later records stay in the buffer until every consumer has confirmed
        the barrier.
        """
        self._run(self._control(Kind.BARRIER, id), timeout)

    def flush(self, *, timeout: float | None = None) -> None:
        """Wait until consumers have confirmed all that was sent. Records leave without it."""
        self._run(self._flush(), timeout)

    def close(self, *, timeout: float | None = None) -> None:
        """End this producer's input, and return once consumers have confirmed all of it.

        If the wait is cut short, the producer is aborted. Closing on a path that failed
        would pass partial input off as complete: call abort there.
        """
        try:
            self._run(self._close(), timeout)
        except BaseException as error:
            self.abort(repr(error))
            raise
        self._monitor.join()

    def abort(self, reason: str = "aborted") -> None:
        """Give up without an end of input, and drop what is unconfirmed.

        The exchange fails for all its clients with ProducerLostError and the reason; an
        open exchange carries on, and a stored one waits for another attempt. After close
        this does nothing.
        """
        self._abort(reason)
        self._monitor.join()

    def _run(self, steps: Steps, timeout: float | None) -> None:
        deadline = deadline_after(timeout)
        for condition in steps:
            with self._blocked(condition) as ready:
                if not self._monitor.wait(ready, deadline):
                    raise self._timed_out(timeout)
