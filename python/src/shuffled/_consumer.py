"""The consumer whose reads block."""

import threading
from collections.abc import Iterator
from types import TracebackType

from . import _handlers
from ._base_consumer import BaseConsumer, Handler
from ._protocol.reader import Pause
from ._protocol.records import Record
from ._tables import ArrowBatch
from ._transport.monitor import deadline_after


class Consumer(BaseConsumer):
    """Reads an index of an exchange, or partitions. Iterating yields records until input ends.

    It connects in the background, so a daemon's refusal comes from the first read. Asking
    for more confirms what was handed out before. So does leaving a with block, unless the
    block raised. It belongs to one thread at a time, except for stop, abort, waiting_for and a
    fixed consumer's close. A read that begins during another raises ClosedError, and closes the
    consumer.

    Args:
        exchange: The exchange's name.
        index: This consumer's place among the consumers, from 0. A new consumer takes it
            over from any earlier one, with all that was not confirmed. In a stored exchange
            any number may read one index, or a range of them, and each reads all of it.
        run: The run id: up to 64 bytes that are new for each launch of a job, and the same
            for all its clients. It keeps the job apart from others of the exchange's name.
        fresh: Raise ConflictError rather than take over from an earlier consumer.
        checkpoint: A token from the checkpoint method. What it covers is not handed out again.
        group: Be a member of the exchange's group, in place of reading one index. The indexes are
            then partitions, which move between members with their state: see Event.
        coordinator: The daemon that shares the partitions out, which all members must agree on.
            It may be left out if addr is one daemon.
        member_timeout: The seconds that a member may be away, or frozen, before it loses its
            partitions. The default is 3.
        max_state_bytes: The limit on the state that a member gives or takes with one partition.
            The default is 16 MiB.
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
        self._prepare_exit(error)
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

        A member first hands its partitions over, and calls on_event for that. State that it gives
        confirms what was handed out, so it must include the last record. A with block that raises
        in the middle of a record or batch therefore hands nothing over.
        """
        self._close(None)

    def leave(self, *, timeout: float | None = None) -> None:
        """Close a member, and raise its failure, or StateNotTakenError if nobody took some state.

        It waits for others to take its partitions until timeout seconds have passed, or nothing
        has moved for the grace period.
        """
        member = self._member("leave")
        self._close(timeout)
        member.check_left()

    def abort(self, reason: str = "aborted") -> None:
        """Close, and fail the run at once for all its clients, with ConsumerLostError and reason.

        In a stored exchange, and after close, a failure or the end of input, this only closes.
        UnavailableError and UnsupportedError say that no daemon took the word, so that producers
        will find out only after their grace period. The consumer is closed all the same.
        """
        self._abort(reason)
        self.close()
        self._check_abort()

    def _close(self, timeout: float | None) -> None:
        has_steps = self._begin_handover(threading.get_ident(), timeout)
        if has_steps is None:
            return
        try:
            if has_steps:
                self._take_leave()
        finally:
            if self._leave():
                self._monitor.join()

    def _take_leave(self) -> None:
        while not self._reading.acquire(blocking=False):
            self._monitor.wait(self._is_free, deadline_after(None))
            if self._session.over:
                return
        with self._reading_as(threading.get_ident()):
            while (item := self._leave_step()) is not Pause.OVER:
                if callable(item):
                    self._call(item)
                else:
                    self._monitor.wait(self._can_step, deadline_after(None))

    def _call(self, handler: Handler) -> None:
        with self._closing_on_error():
            _handlers.check_result(handler())

    def _read(self, timeout: float | None, *, one_by_one: bool) -> list[Record]:
        deadline = deadline_after(timeout)
        with self._sole_reader(threading.get_ident()):
            while not isinstance(item := self._step(one_by_one=one_by_one), list):
                if item is Pause.OVER:
                    self._monitor.join()
                    return []
                if callable(item):
                    self._call(item)
                elif not self._monitor.wait(self._can_step, deadline):
                    raise self._timed_out()
            return item
