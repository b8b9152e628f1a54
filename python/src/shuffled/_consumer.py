"""The consumer, as applications use it."""

import contextlib
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from types import TracebackType

from . import _checks
from ._address import Address
from ._consumer_session import ConsumerSession, Cursor
from ._declaration import MAX_PARALLELISM
from ._discovery import Discovery
from ._errors import ClosedError, Code, ConfirmNeededError, InvalidError
from ._events import Event
from ._messages import MAX_BATCH_RECORDS, Close
from ._monitor import Monitor, deadline_after
from ._options import DEFAULT_ADDR, DEFAULT_BUFFER_BYTES, Options
from ._records import Record


class Consumer:
    """Reads one channel of an exchange. Iterating yields records until the end of input.

    It connects in the background, so a daemon's refusal comes from the first read. Asking
    for more confirms what was handed out before. So does leaving a with block, unless the
    block raised. It belongs to one thread at a time, except for close and waiting_for.

    Args:
        exchange: The exchange's name.
        index: This consumer's place among the consumers, from 0. A new consumer takes it
            over from any earlier one, with all that was not confirmed.
        addr: The daemon or daemons that the producers use, each host:port or unix:PATH. A
            host name stands for all its addresses, and is looked up every few seconds.
        on_event: Called from within a read, between the records before an event and those
            after. If it raises, the consumer is closed and the event is not confirmed.
        manual_confirm: Leave all confirmation to the confirm method.
        on_confirm_needed: With manual_confirm, called from within a read when producers
            cannot go on, or input cannot end, until the application confirms. Without it
            the read raises ConfirmNeededError, after which the consumer can go on.
        token: The daemons' token, if they have one.
        tls: Turns TLS on for TCP addresses.
        checksum: Whether records carry a CRC-32. By default they do on plain links that
            leave the machine.
        timeout: The seconds that a link may be silent before it is made again.
        grace: The seconds to wait for a daemon.
        buffer_bytes: The limit on reading ahead. Each daemon may send one larger record.
        label: A name for errors and status. The default is the host name and process id.
    """

    def __init__(
        self,
        exchange: str,
        *,
        index: int = 0,
        addr: str | Iterable[str] = DEFAULT_ADDR,
        on_event: Callable[[Event], object] | None = None,
        manual_confirm: bool = False,
        on_confirm_needed: Callable[[], object] | None = None,
        token: str = "",
        tls: ssl.SSLContext | None = None,
        checksum: bool | None = None,
        timeout: float = 10,
        grace: float = 60,
        buffer_bytes: int = DEFAULT_BUFFER_BYTES,
        label: str | None = None,
    ) -> None:
        options = Options(
            exchange=exchange,
            index=_checks.integer("index", index, 0, MAX_PARALLELISM - 1),
            token=token,
            tls=tls,
            checksum=checksum,
            timeout=timeout,
            grace=grace,
            buffer_bytes=buffer_bytes,
            label=label,
        )
        names = [Address.parse(a) for a in ([addr] if isinstance(addr, str) else addr)]
        if not names:
            raise InvalidError("addr is empty; it needs at least one host:port or unix:PATH")
        if on_confirm_needed and not manual_confirm:
            raise InvalidError("on_confirm_needed is called only with manual_confirm=True")
        self._options = options
        self._manual = bool(manual_confirm)
        self._on_event = on_event
        self._on_confirm_needed = on_confirm_needed
        self._asked_at_end = False
        self._session = ConsumerSession(options, manual=self._manual, now=time.monotonic())
        self._monitor = Monitor(self._session)
        self._discovery = Discovery(self._monitor, self._session, names, options)

    def __enter__(self) -> "Consumer":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._monitor.lock:
            if error is None and not (self._manual or self._session.over):
                self._session.confirm()
        self.close()

    def __iter__(self) -> "Consumer":
        return self

    def __next__(self) -> Record:
        cursor = self._session.cursor
        if cursor is None or cursor.handed >= cursor.stop:
            self._session.one_by_one = True
            cursor = self._read(None)
            if cursor is None:
                raise StopIteration
        cursor.handed += 1
        return cursor.records[cursor.handed - 1]

    def next_batch(self, *, timeout: float | None = None) -> list[Record]:
        """Return at least one record and more that are at hand, or none at the end of input.

        A batch is confirmed as a whole. If timeout seconds pass first this raises
        TimeoutError, after which the consumer can go on.
        """
        session = self._session
        session.one_by_one = False
        cursor = self._read(timeout)
        batch: list[Record] = []
        size = 0
        with self._closing_on_error(), self._monitor.lock:
            while cursor:
                batch += cursor.records[cursor.handed :]
                size += cursor.size
                cursor.handed = len(cursor.records)
                session.put_down()
                room = len(batch) < MAX_BATCH_RECORDS and size < self._options.buffer_bytes // 8
                cursor = session.take_records() if room else None
            self._monitor.wake()
        return batch

    def batches(self) -> Iterator[list[Record]]:
        """Yield what next_batch returns, until the end of input. It is the fastest way to read."""
        return iter(self.next_batch, [])

    def confirm(self) -> None:
        """Tell producers that all handed out so far is consumed. This does not wait."""
        with self._monitor.lock:
            if self._session.error:
                raise self._session.error
            self._session.confirm()
            self._monitor.wake()

    def schema(self, *, timeout: float | None = None) -> str:
        """Return the exchange's schema, waiting for a producer to declare it."""
        table = self._session.table
        with self._monitor.lock:
            self._wait(
                lambda: table.declaration or self._session.input_ended(), deadline_after(timeout)
            )
        return (
            table.declaration.schema.decode(errors="surrogateescape") if table.declaration else ""
        )

    def waiting_for(self) -> str:
        """Say who is absent, such as "producer 1", for a person. Empty if nobody is."""
        with self._monitor.lock:
            return "" if self._session.over else self._session.watch.waiting_for()

    def close(self) -> None:
        """Leave the exchange without confirming the last record or batch handed out.

        Earlier confirmations get out first. A read in another thread raises ClosedError.
        """
        self._end(ClosedError("the consumer is closed"), Code.LEAVING)

    def _read(self, timeout: float | None) -> Cursor | None:
        """Return a cursor with records left in it, or None at the end of input."""
        session = self._session
        deadline = deadline_after(timeout)
        while not session.over:
            with self._closing_on_error():
                item = self._take()
                if isinstance(item, Cursor):
                    return item
                if item and self._on_event:
                    self._on_event(item)
            if item is None:
                self._await_more(deadline)
        if session.error:
            raise session.error
        return None

    def _take(self) -> Cursor | Event | None:
        session = self._session
        with self._monitor.lock:
            session.put_down()
            if not self._manual:
                session.confirm()
            item = session.take()
            if not session.holding:
                session.confirm()
            self._monitor.wake()
            return item

    def _await_more(self, deadline: float) -> None:
        """With nothing to hand out, wait for more, ask for confirmation, or finish."""
        session = self._session

        def stuck() -> bool:
            at_end = session.input_ended() and not self._asked_at_end
            return session.holding and (session.producers_blocked or at_end)

        def ended() -> bool:
            return session.input_ended() and not session.holding

        with self._monitor.lock:
            session.producers_blocked &= session.holding
            self._wait(lambda: session.has_more() or stuck() or ended(), deadline)
            if session.has_more():
                return
            finish = ended()
            session.producers_blocked = False
            self._asked_at_end = session.input_ended()
        if finish:
            self._finish()
        elif self._on_confirm_needed:
            with self._closing_on_error():
                self._on_confirm_needed()
        else:
            raise ConfirmNeededError("producers cannot go on until this consumer calls confirm()")

    def _finish(self) -> None:
        session = self._session
        with self._monitor.lock:
            session.confirm()
            self._monitor.wake()
            # Until it is done, a producer that loses its daemon needs the confirmation again.
            ended_at = time.monotonic()
            self._monitor.wait(
                lambda: session.may_leave(ended_at),
                ended_at + self._options.grace,
            )
        self._end(None, Code.FINISHED)

    def _wait(self, ready: Callable[[], object], deadline: float) -> None:
        if not self._monitor.wait(ready, deadline):
            raise TimeoutError(f"timed out waiting for {self.waiting_for() or 'records'}")
        if self._session.error:
            raise self._session.error

    def _end(self, error: ClosedError | None, code: Code) -> None:
        with self._monitor.lock:
            self._session.end(error, Close(code))
        self._discovery.stop()
        self._monitor.join()

    @contextlib.contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        """Guard a step that, if cut short, leaves things seen that nobody has handled."""
        try:
            yield
        except BaseException as error:
            closed = ClosedError(f"the consumer was closed by {error!r}")
            self._end(closed, Code.LEAVING)
            if isinstance(error, StopIteration):  # which a loop would take for the end of input
                raise closed from error
            raise
