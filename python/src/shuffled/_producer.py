"""The producer, as applications use it."""

import ssl
import time
from collections.abc import Callable, Iterable
from types import TracebackType

from . import _checks, _records
from ._address import Address
from ._declaration import (
    KEY_TYPES,
    MAX_PARALLELISM,
    Declaration,
    KeyType,
    Partitioner,
    partitioner_number,
)
from ._errors import ClosedError, Code, InvalidError
from ._frames import MAX_RECORD_BYTES
from ._link import Link
from ._messages import MAX_BATCH_BYTES, MAX_BATCH_RECORDS, Close
from ._monitor import Monitor, deadline_after
from ._options import DEFAULT_ADDR, DEFAULT_BUFFER_BYTES, Options
from ._position import NO_WATERMARK, Kind
from ._producer_session import ProducerSession
from ._records import Key, Partition, Value


class Producer:
    """Sends records to one exchange, which it declares. Threads may share it.

    It connects in the background, so a daemon's refusal comes from a later call. Leaving a
    with block closes it, or aborts it if the block raised. Every producer of an exchange
    must give the same values for consumers through schema.

    A method's timeout is in seconds. When that passes it raises TimeoutError; None waits
    without limit, like a pipe.

    Args:
        exchange: The exchange's name, in up to 255 bytes.
        consumers: The number of consumers, up to 32768.
        producers: The number of producers. Input ends when all have closed.
        open: Declare no number of producers: they come and go, and input never ends.
        partitioner: What picks each record's consumer: a name, or a function of the key
            and the number of consumers that returns an index.
        key_type: What keys are, and how they are hashed.
        key_groups: Flink's max parallelism.
        max_record_bytes: The limit on a key plus its value, up to 64 MiB.
        unbounded: Let the exchange borrow all the memory that the daemon can lend.
        schema: Any text up to 64 KiB, such as a CSV header, for Consumer.schema.
        addr: The daemon's host:port or unix:PATH.
        index: This producer's place among the producers, from 0.
        replace: Take index over from an earlier producer that did not finish.
        token: The daemon's token, if it has one.
        tls: Turns TLS on for TCP addresses.
        checksum: Whether records carry a CRC-32. By default they do on plain links that
            leave the machine.
        timeout: The seconds that a link may be silent before it is made again.
        grace: The seconds to wait for a daemon or a lost consumer, and to be waited for.
        buffer_bytes: The limit on unconfirmed records; a larger record passes alone. The
            default is 2 MiB, or 32 KiB per consumer up to 16 MiB.
        label: A name for errors and status. The default is the host name and process id.
    """

    def __init__(
        self,
        exchange: str,
        *,
        consumers: int,
        producers: int = 1,
        open: bool = False,
        partitioner: Partitioner | Partition = "hash",
        key_type: KeyType = "string",
        key_groups: int = MAX_PARALLELISM,
        max_record_bytes: int = 1 << 20,
        unbounded: bool = False,
        schema: str = "",
        addr: str = DEFAULT_ADDR,
        index: int = 0,
        replace: bool = False,
        token: str = "",
        tls: ssl.SSLContext | None = None,
        checksum: bool | None = None,
        timeout: float = 10,
        grace: float = 60,
        buffer_bytes: int | None = None,
        label: str | None = None,
    ) -> None:
        if open and producers != 1:
            raise InvalidError(f"an open exchange has no number of producers, but got {producers}")
        declaration = Declaration(
            partitioner=partitioner_number(partitioner),
            key_type=_checks.choice("key_type", key_type, KEY_TYPES),
            unbounded=bool(unbounded),
            producers=0 if open else _checks.integer("producers", producers, 1, MAX_PARALLELISM),
            consumers=_checks.integer("consumers", consumers, 1, MAX_PARALLELISM),
            key_groups=_checks.integer("key_groups", key_groups, 1, MAX_PARALLELISM),
            max_record_bytes=_checks.integer(
                "max_record_bytes", max_record_bytes, 1, MAX_RECORD_BYTES
            ),
            schema=_checks.text("schema", schema, 0, 64 << 10),
        )
        declaration.check()
        if buffer_bytes is None:
            buffer_bytes = min(max(DEFAULT_BUFFER_BYTES, consumers * (32 << 10)), 16 << 20)
        options = Options(
            exchange=exchange,
            index=_checks.integer("index", index, 0, (MAX_PARALLELISM if open else producers) - 1),
            token=token,
            tls=tls,
            checksum=checksum,
            timeout=timeout,
            grace=grace,
            buffer_bytes=buffer_bytes,
            label=label,
        )
        address = Address.parse(addr)
        self._open = open
        self._buffer_bytes = options.buffer_bytes
        self._encode = _records.encoder(declaration, partitioner if callable(partitioner) else None)
        self._idle = False
        self._barrier = 0
        self._session = ProducerSession(
            addr, options, declaration, replace=bool(replace), now=time.monotonic()
        )
        self._outbox = self._session.outbox
        self._monitor = Monitor(self._session)
        self._link = Link(self._monitor, self._session, address, options)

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
        elif not isinstance(self._session.error, ClosedError):
            self.close()

    def send(self, key: Key, value: Value, *, timeout: float | None = None) -> None:
        """Copy a record into the buffer, from where it leaves as soon as the link is free.

        The key is a str, int or bytes according to key_type, or None for no key. This waits
        only while the buffer is full. If it raises an Exception, the record was not sent.
        """
        self._put(self._encode(key, value), 1, timeout)

    def send_batch(self, records: Iterable[tuple[Key, Value]]) -> None:
        """Send (key, value) pairs. It is the fastest way to send.

        Pairs are gathered 64 KiB at a time, so use send for a source that pauses. If a pair
        is refused, those before it have been sent, and none after it has been taken.
        """
        encode = self._encode
        limit = min(MAX_BATCH_BYTES, self._buffer_bytes)
        gathered: list[bytes] = []
        size = 0
        try:
            for key, value in records:
                record = encode(key, value)
                size += len(record)
                if size > limit or len(gathered) == MAX_BATCH_RECORDS:
                    full, gathered, size = gathered, [], len(record)
                    self._put_all(full)
                gathered.append(record)
        except Exception:
            self._put_all(gathered)
            raise
        self._put_all(gathered)

    def watermark(self, time: int, *, timeout: float | None = None) -> None:
        """Promise that later records have times after this one, in any unit."""
        time = _checks.integer("a watermark", time, NO_WATERMARK, (1 << 63) - 1)
        with self._monitor.lock:
            self._admit_event(timeout)
            self._set_idle(False)
            self._outbox.add_event(Kind.WATERMARK, time)

    def idle(self, *, timeout: float | None = None) -> None:
        """Stop holding consumers' watermarks back."""
        with self._monitor.lock:
            self._admit_event(timeout)
            self._set_idle(True)

    def active(self, *, timeout: float | None = None) -> None:
        """Undo idle. So does the next record or watermark."""
        with self._monitor.lock:
            self._admit_event(timeout)
            self._set_idle(False)

    def barrier(self, id: int, *, timeout: float | None = None) -> None:
        """Mark a point that each consumer sees once all its producers have reached it.

        Ids rise from 1. Later records stay in the buffer until every consumer has confirmed
        the barrier.
        """
        with self._monitor.lock:
            self._admit_event(timeout)
            self._barrier = _checks.integer("the barrier id", id, self._barrier + 1, (1 << 64) - 1)
            self._outbox.add_event(Kind.BARRIER, self._barrier)

    def flush(self, *, timeout: float | None = None) -> None:
        """Wait until consumers have confirmed all that was sent. Records leave without it."""
        with self._monitor.lock:
            self._check_usable()
            self._outbox.seal()
            batches = self._outbox.sealed
            self._wait(lambda: self._outbox.confirmed.next >= batches, timeout)

    def close(self, *, timeout: float | None = None) -> None:
        """End this producer's input, and return once consumers have confirmed all of it.

        If the wait is cut short, the producer is aborted. Closing on a path that failed
        would pass partial input off as complete: call abort there.
        """
        try:
            with self._monitor.lock:
                if not (self._outbox.ended or self._session.over):
                    self._outbox.add_event(Kind.END)
                self._wait(lambda: False, timeout)
        except BaseException as error:
            self.abort(repr(error))
            raise
        self._monitor.join()

    def abort(self, reason: str = "aborted") -> None:
        """Give up without an end of input, and drop what is unconfirmed.

        The exchange fails for all its clients with ProducerLostError and the reason; an
        open exchange carries on. After close this does nothing.
        """
        with self._monitor.lock:
            farewell = Close(Code.PRODUCER_LOST, str(reason))
            self._session.end(ClosedError("the producer was aborted"), farewell)
        self._monitor.join()

    def waiting_for(self) -> str:
        """Say who is absent, such as "consumers 2, 3", for a person. Empty if nobody is."""
        with self._monitor.lock:
            return "" if self._session.over else self._session.waiting_for()

    def _put_all(self, records: list[bytes]) -> None:
        if records:
            self._put(b"".join(records), len(records), None)

    def _put(self, body: bytes, records: int, timeout: float | None) -> None:
        with self._monitor.lock:
            self._admit(len(body), timeout)
            if self._idle:
                self._set_idle(False)
            self._outbox.add(body, records)

    def _admit(self, size: int, timeout: float | None) -> None:
        """Wait for room. The link will see whatever is added before the lock is released."""
        outbox = self._outbox
        if outbox.held_bytes + size > self._buffer_bytes:
            most = max(self._buffer_bytes - size, 0)
            self._wait(lambda: outbox.held_bytes <= most or outbox.ended, timeout)
        self._check_usable()
        self._link.wake()

    def _admit_event(self, timeout: float | None) -> None:
        if self._open:
            raise InvalidError("an open exchange has no watermarks, idleness or barriers")
        self._admit(8, timeout)

    def _set_idle(self, idle: bool) -> None:
        if idle != self._idle:
            self._outbox.add_event(Kind.IDLE if idle else Kind.ACTIVE)
            self._idle = idle

    def _check_usable(self) -> None:
        if self._session.over or self._outbox.ended:
            raise self._session.error or ClosedError("the producer is closed")

    def _wait(self, ready: Callable[[], bool], timeout: float | None) -> None:
        session = self._session
        session.waiters += 1
        try:
            session.waiting_due = 0
            self._monitor.wake()
            if not self._monitor.wait(ready, deadline_after(timeout)):
                who = session.waiting_for() or "consumers to confirm"
                raise TimeoutError(f"waited {timeout:g} s for {who}")
        finally:
            session.waiters -= 1
        if session.error:
            raise session.error
