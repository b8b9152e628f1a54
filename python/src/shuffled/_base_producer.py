"""What the blocking and the asyncio producer share, which is all but how they wait."""

import contextlib
import functools
import ssl
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NoReturn

from . import _checks, _tables
from ._errors import ClosedError, InvalidError
from ._options import DEFAULT_ADDR, DEFAULT_BUFFER_BYTES, Compression, new_settings
from ._protocol.declaration import (
    KEY_TYPES,
    MAX_PARALLELISM,
    MAX_SCHEMA_BYTES,
    Declaration,
    KeyType,
    Partitioner,
    partitioner_number,
)
from ._protocol.frames import MAX_RECORD_BYTES
from ._protocol.messages import MAX_BATCH_BYTES
from ._protocol.outbox import BATCH_OVERHEAD_BYTES, Control, Entry
from ._protocol.position import NO_WATERMARK, Kind
from ._protocol.producer_session import ProducerSession
from ._protocol.records import Key, Partition, Value, encoder
from ._protocol.sender import Sender
from ._protocol.stored.producer_session import StoredProducerSession
from ._tables import TableLike
from ._transport import lifetime
from ._transport.address import Address
from ._transport.link_thread import LinkThread
from ._transport.monitor import Monitor, Ready

if TYPE_CHECKING:
    from ._tables.splitter import Splitter

# A call, as a generator that yields each condition that it has to wait for.
Steps = Iterator[Ready]
Gathered = tuple[list[bytes], int]  # encoded records, and their size


class BaseProducer:
    """A producer's settings, and its calls as steps between waits."""

    def __init__(
        self,
        exchange: str,
        *,
        consumers: int,
        producers: int = 1,
        open: bool = False,
        store: bool = False,
        partitioner: Partitioner | Partition = "hash",
        key_type: KeyType | None = None,
        key_groups: int = MAX_PARALLELISM,
        max_record_bytes: int = 1 << 20,
        unbounded: bool = False,
        schema: str | TableLike = "",
        key: str | Sequence[str] | None = None,
        run: str = "",
        addr: str = DEFAULT_ADDR,
        index: int = 0,
        replace: bool = False,
        token: str = "",
        tls: ssl.SSLContext | None = None,
        checksum: bool | None = None,
        compression: Compression = "none",
        timeout: float | None = None,
        grace: float = 60,
        buffer_bytes: int | None = None,
        label: str | None = None,
    ) -> None:
        if open and producers != 1:
            raise InvalidError(f"an open exchange has no number of producers, but got {producers}")
        if open and store:
            raise InvalidError(
                "an open exchange never ends, so it cannot be stored: give producers"
            )
        self._splitter = _new_splitter(schema, key, key_type, partitioner)
        if self._splitter:
            schema, key_type = self._splitter.describe(), self._splitter.key_type
        declaration = Declaration(
            partitioner=partitioner_number(partitioner),
            key_type=_checks.choice("key_type", key_type or "string", KEY_TYPES),
            unbounded=bool(unbounded),
            producers=0 if open else _checks.integer("producers", producers, 1, MAX_PARALLELISM),
            consumers=_checks.integer("consumers", consumers, 1, MAX_PARALLELISM),
            key_groups=_checks.integer("key_groups", key_groups, 1, MAX_PARALLELISM),
            max_record_bytes=_checks.integer(
                "max_record_bytes", max_record_bytes, 1, MAX_RECORD_BYTES
            ),
            schema=_checks.text("schema", schema, 0, MAX_SCHEMA_BYTES),
        )
        declaration.check()
        if buffer_bytes is None:
            buffer_bytes = _default_buffer_bytes(
                consumers, tables=bool(self._splitter), store=store
            )
        settings = new_settings(
            exchange=exchange,
            run=run,
            index=_checks.integer("index", index, 0, (MAX_PARALLELISM if open else producers) - 1),
            token=token,
            tls=tls,
            checksum=checksum,
            compression=compression,
            timeout=timeout,
            grace=grace,
            buffer_bytes=buffer_bytes,
            label=label,
        )
        address = Address.parse(addr)
        self._declaration = declaration
        self._gather_bytes = min(MAX_BATCH_BYTES, settings.buffer_bytes)
        self._encode = encoder(declaration, partitioner if callable(partitioner) else None)
        self._aborted = False
        self._barrier = 0
        self._stores = bool(store)
        self._session: Sender = (StoredProducerSession if store else ProducerSession)(
            addr, settings, declaration, replace=bool(replace), now=time.monotonic()
        )
        self._outbox = self._session.outbox
        self._monitor = Monitor(self._session)
        self._bell = LinkThread(self._monitor, self._session.link, address, tls).bell
        name = f"producer {index} of {settings.title}"
        abandon = functools.partial(_abandon, self._monitor, self._session, name)
        self._abandoner = lifetime.track(self, self._monitor, abandon)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a producer cannot be copied or sent to another process: make one there")

    def waiting_for(self) -> str:
        """Say who is absent, such as "consumers 2, 3", for a person. Empty if nobody is."""
        with self._monitor.lock:
            return "" if self._session.over else self._session.waiting_for()

    def _offer(self, entries: Sequence[Entry], size: int, *, force: bool = False) -> bool:
        """Accept all of entries and return True, or none of them."""
        if not self._outbox.offer(entries, size, force):
            self._check_usable()
            return False
        self._announce(entries[-1])
        return True

    def _announce(self, entry: Entry) -> None:
        """Follow an entry into the outbox: raise if it was too late, and wake the link."""
        with self._monitor.lock:
            if self._outbox.closed and (self._session.error or self._outbox.is_late(entry)):
                self._check_usable()
            self._monitor.wake_links()

    def _put(self, entries: Sequence[Entry], size: int) -> Steps:
        while not self._offer(entries, size):
            yield from self._make_room(size)

    def _make_room(self, size: int) -> Steps:
        outbox = self._outbox
        if not outbox.has_room(size):
            yield lambda: outbox.has_room(size) or outbox.closed
        self._check_usable()

    def _gather(self, pairs: Iterable[tuple[Key, Value]]) -> Iterator[Gathered]:
        """Yield pairs as records, about a batch at a time.

        Every pair taken has been yielded by the time that the next is taken, or this raises.
        """
        encode, limit = self._encode, self._gather_bytes
        records: list[bytes] = []
        size = 0
        try:
            for key, value in pairs:
                record = encode(key, value)
                records.append(record)
                size += len(record)
                if size >= limit:
                    yield records, size
                    records, size = [], 0
        except Exception:
            if records:
                yield records, size
            raise
        if records:
            yield records, size

    def _split(self, table: TableLike) -> tuple[Iterator[Iterator[tuple[Key, Value]]], bool]:
        if self._splitter is None:
            raise InvalidError("to send tables, give the producer schema=table and key=COLUMN")
        return self._splitter.split(table, self._declaration)

    def _admitted(self) -> Steps:
        """Wait until the daemon has compared this producer's declaration with the others'."""
        link = self._session.link
        if not link.welcomed:
            yield lambda: link.welcomed
        self._check_usable()

    def _control(self, kind: Kind, value: int = 0) -> Steps:
        if self._stores or not self._declaration.producers:
            which = "a stored" if self._stores else "an open"
            raise InvalidError(f"{which} exchange has no watermarks, idleness or barriers")
        while True:
            with self._monitor.lock:
                if kind == Kind.BARRIER:
                    value = _checks.integer(
                        "the barrier id", value, self._barrier + 1, (1 << 64) - 1
                    )
                elif kind == Kind.WATERMARK:
                    value = _checks.integer("a watermark", value, NO_WATERMARK, (1 << 63) - 1)
                if self._offer([Control(kind, value)], BATCH_OVERHEAD_BYTES):
                    if kind == Kind.BARRIER:
                        self._barrier = value
                    return
            yield from self._make_room(BATCH_OVERHEAD_BYTES)

    def _flush(self) -> Steps:
        with self._monitor.lock:
            self._check_usable()
            entries = self._outbox.entries_accepted()
        yield lambda: self._outbox.entries_confirmed() >= entries

    def _close(self) -> Steps:
        self._outbox.close()
        yield lambda: False

    def _abort(self, reason: str) -> None:
        with self._monitor.lock:
            self._aborted = True
            self._abandoner.detach()
            self._session.abort(str(reason))

    def _check_usable(self) -> None:
        if error := self._session.error:
            self._abandoner.detach()  # the application knows, so it needs no warning
            raise error
        if self._outbox.closed:
            raise ClosedError("the producer is closed")

    @contextlib.contextmanager
    def _blocked(self, ready: Ready) -> Iterator[Ready]:
        """Surround a wait for ready. Yield what ends it, and then raise the session's error."""
        session = self._session
        with self._monitor.lock:
            session.add_waiter()
        try:
            self._monitor.wake_links()
            yield lambda: session.over or ready()
        finally:
            with self._monitor.lock:
                session.remove_waiter()
        if session.error:
            self._check_usable()

    def _timed_out(self, timeout: float | None) -> TimeoutError:
        what = "the daemon to write to its disk" if self._stores else "consumers to confirm"
        return TimeoutError(f"waited {timeout:g} s for {self.waiting_for() or what}")


def _default_buffer_bytes(consumers: int, *, tables: bool, store: bool) -> int:
    per_consumer = 2 << 20 if tables else 128 << 10 if store else 32 << 10
    return min(max(DEFAULT_BUFFER_BYTES, consumers * per_consumer), (64 if store else 16) << 20)


def _new_splitter(
    schema: str | TableLike,
    key: str | Sequence[str] | None,
    key_type: KeyType | None,
    partitioner: Partitioner | Partition,
) -> "Splitter | None":
    """Return what cuts this producer's tables into records, if it sends tables."""
    if isinstance(schema, str | bytes | None):
        if key is not None:
            raise InvalidError("key names a table's columns, so it needs schema=table")
        return None
    if callable(partitioner) or (key is None) == (partitioner == "hash"):
        raise InvalidError(
            "tables need either key=COLUMN, or the name of a partitioner other than 'hash'"
        )
    with _tables.importing():
        from ._tables.splitter import Splitter
    return Splitter(schema, key, key_type)


def _abandon(monitor: Monitor, session: Sender, name: str) -> None:
    with monitor.lock:
        error = session.error
        session.abort("its program dropped it, or exited, without calling close")
        monitor.announce_end()
    if session.error:
        outcome = f"had failed ({error})" if error else "has aborted"
        warnings.warn(
            f"{name} was never closed and {outcome}, so its last records may not have been "
            "delivered: call close, or use a with block",
            RuntimeWarning,
            stacklevel=1,
        )
