"""The consumer whose reads block."""

from collections.abc import Iterator
from types import TracebackType

from . import _handlers
from ._base_consumer import BaseConsumer
from ._protocol.reader import Pause
from ._protocol.records import Record
from ._tables import ArrowBatch
from ._transport.monitor import deadline_after


class Consumer(BaseConsumer):
    """Reads one channel of an exchange. Iterating yields records until the end of input.

    It connects in the background, so a daemon's refusal comes from the first read. Asking
    for more confirms what was handed out before. So does leaving a with block, unless the
    block raised. It belongs to one thread at a time, except for close, abort and waiting_for.
    A read that begins during another raises ClosedError, and closes the consumer.

    Args:
        exchange: The exchange's name.
        index: This consumer's place among the consumers, from 0. A new consumer takes it
            over from any earlier one, with all that was not confirmed. In a stored exchange
            any number may read one index, or a range of them, and each reads all of it.
        run: The run id: up to 64 bytes that are new for each launch of a job, and the same
            for all its clients. It keeps the job apart from others of the exchange's name.
        fresh: Raise ConflictError rather than take over from an earlier consumer.
        abort_on_error: Abort when an Exception leaves the with block or a handler. By default
            the run goes on, and waits for a replacement.
        addr: The daemon or daemons that the producers use, each host:port or unix:PATH. A
            host name stands for all its addresses, and is looked up every few seconds.
        on_event: Called from within a read, between the records before an event and those
            after. If it raises, the consumer is closed and the event is not confirmed.
            Only AsyncConsumer takes async handlers.
        manual_confirm: Leave all confirmation to the confirm method.
        on_confirm_needed: With manual_confirm, called from within a read when producers
            cannot go on, or input cannot end, until the application confirms. Without it
            the read raises ConfirmNeededError, after which the consumer can go on.
        token: The daemons' token, if they have one.
        tls: Turns TLS on for TCP addresses.
        checksum: Whether records carry a CRC-32. By default they do on plain links that
            leave the machine.
        compression: "zstd" compresses records on these links. It needs the zstd extra.
        timeout: The seconds that a link may be silent before it is made again. The default
            is a third of grace, from 2 to 10.
        grace: The seconds to wait for a daemon.
        buffer_bytes: The limit on reading ahead. Each daemon may send one larger record.
        label: A name for errors and status. The default is the host name and process id.
    """

    def __enter__(self) -> "Consumer":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self._confirm_at_exit()
        self._abort_for(error)
        self.close()
        self._check_abort_at_exit()

    def __iter__(self) -> "Consumer":
        return self

    def __next__(self) -> Record:
        delivery = self._session.delivery
        if delivery and (at := delivery.handed) < delivery.stop:
            delivery.handed = at + 1
            return delivery.records[at]
        if records := self._read(None, one_by_one=True):
            return records[0]
        raise StopIteration

    def next_batch(self, *, timeout: float | None = None) -> list[Record]:
        """Return at least one record and more that are at hand, or none at the end of input.

        A batch is confirmed as a whole. If timeout seconds pass first this raises
        TimeoutError, after which the consumer can go on.
        """
        return self._read(timeout, one_by_one=False)

    def batches(self) -> Iterator[list[Record]]:
        """Yield what next_batch returns, until the end of input. It is the fastest way to read."""
        return iter(self.next_batch, [])

    def arrow_batches(self) -> Iterator[ArrowBatch]:
        """Yield this consumer's rows of what send_table sent, as pyarrow record batches.

        Each is one record, and is confirmed as one.
        """
        return map(self._arrow_reader(), self)

    def schema(self, *, timeout: float | None = None) -> str:
        """Return the exchange's schema, waiting for a producer to declare it."""
        if not self._monitor.wait(self._is_declared, deadline_after(timeout)):
            raise self._timed_out()
        return self._schema()

    def close(self) -> None:
        """Leave the exchange without confirming the last record or batch handed out.

        Earlier confirmations get out first. A read in another thread raises ClosedError.
        """
        if self._leave():
            self._monitor.join()

    def abort(self, reason: str = "aborted") -> None:
        """Close, and fail the run at once for all its clients, with ConsumerLostError and reason.

        In a stored exchange, and after close, a failure or the end of input, this only closes.
        UnavailableError and UnsupportedError say that no daemon took the word, so that producers
        will find out only after their grace period. The consumer is closed all the same.
        """
        self._abort(reason)
        self.close()
        self._check_abort()

    def _read(self, timeout: float | None, *, one_by_one: bool) -> list[Record]:
        deadline = deadline_after(timeout)
        with self._sole_reader():
            while not isinstance(item := self._step(one_by_one=one_by_one), list):
                if item is Pause.OVER:
                    self._monitor.join()
                    return []
                if callable(item):
                    with self._closing_on_error():
                        _handlers.check_result(item())
                elif not self._monitor.wait(self._can_step, deadline):
                    raise self._timed_out()
            return item
