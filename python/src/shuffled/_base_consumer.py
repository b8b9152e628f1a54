"""What the blocking and the asyncio consumer share, which is all but how they wait."""

import contextlib
import functools
import ssl
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NoReturn

from . import _checks, _handlers, _membership, _tables
from ._errors import ClosedError, Code, ConfirmNeededError, Error, InvalidError
from ._events import Event
from ._options import DEFAULT_ADDR, DEFAULT_BUFFER_BYTES, Compression, new_settings
from ._protocol.consumer_session import ConsumerSession
from ._protocol.declaration import MAX_PARALLELISM
from ._protocol.member_reader import MemberReader
from ._protocol.messages import Close
from ._protocol.reader import Pause, Reader
from ._protocol.records import Record, Value, as_bytes
from ._protocol.stored.consumer_session import StoredConsumerSession
from ._protocol.stored.reader import StoredReader
from ._tables import ArrowBatch
from ._transport import lifetime
from ._transport.address import Address
from ._transport.discovery import Discovery
from ._transport.monitor import Monitor, deadline_after

Handler = Callable[[], object]

# While reads return records, confirmations gather for this long, or until the link's next tick.
_WAKE_SECONDS = 0.005


class BaseConsumer:
    """A consumer's settings, and its reads as steps between waits."""

    _awaits_handlers = False
    _session: ConsumerSession | StoredConsumerSession
    _reader: Reader | StoredReader

    def __init__(
        self,
        exchange: str,
        *,
        index: int | range = 0,
        run: str = "",
        fresh: bool = False,
        checkpoint: Value | None = None,
        group: bool = False,
        coordinator: str | None = None,
        member_timeout: float | None = None,
        max_state_bytes: int | None = None,
        abort_on_error: bool = False,
        addr: str | Iterable[str] = DEFAULT_ADDR,
        on_event: Callable[[Event], object] | None = None,
        manual_confirm: bool = False,
        on_confirm_needed: Callable[[], object] | None = None,
        token: str = "",
        tls: ssl.SSLContext | None = None,
        checksum: bool | None = None,
        compression: Compression = "none",
        timeout: float | None = None,
        grace: float = 60,
        buffer_bytes: int = DEFAULT_BUFFER_BYTES,
        label: str | None = None,
    ) -> None:
        channels = _channels(index)
        settings = new_settings(
            exchange=exchange,
            run=run,
            fresh=fresh,
            index=channels[0],
            token=token,
            tls=tls,
            checksum=checksum,
            compression=compression,
            timeout=timeout,
            grace=grace,
            buffer_bytes=buffer_bytes,
            label=label,
        )
        names = Address.parse_all(addr)
        if on_confirm_needed and not manual_confirm:
            raise InvalidError("on_confirm_needed is called only with manual_confirm=True")
        for name, handler in (("on_event", on_event), ("on_confirm_needed", on_confirm_needed)):
            if handler:
                _handlers.check(name, handler, awaited=self._awaits_handlers)
        self._on_event = on_event or (lambda event: None)
        self._on_confirm_needed = on_confirm_needed
        self._abort_on_error = bool(abort_on_error)
        self._abort_unchecked = False
        self._reading = threading.Lock()
        self._read_by: object = None  # the thread or task of the read that is going on
        self._in_hand = False  # the application has not asked for more since its last records
        self._busy = False
        self._wake_due = 0.0
        self._channels, self._names, self._tls = channels, names, tls
        membership = _membership.Membership(coordinator, member_timeout, max_state_bytes)
        _membership.check(membership, group=group, index=index, fresh=fresh, checkpoint=checkpoint)
        session: ConsumerSession
        if group:
            session = _membership.member_session(settings, names, membership, bool(manual_confirm))
            self._session, self._reader = session, MemberReader(session)
        else:
            session = _membership.fixed_session(settings, checkpoint, bool(manual_confirm))
            self._session, self._reader = session, Reader(session)
        self._monitor = Monitor(session)
        if isinstance(index, range):
            self._read_stored()
        else:
            # The links must not keep a consumer alive that the application has dropped.
            method = weakref.WeakMethod(self._read_stored)
            if not group and checkpoint is None:
                session.on_stored = lambda: (read_stored := method()) and read_stored()
            Discovery(self._monitor, session, names, tls)
        lifetime.track(self, self._monitor, functools.partial(_leave, self._monitor))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a consumer cannot be copied or sent to another process: make one there")

    def confirm(self) -> None:
        """Tell producers that all handed out so far is consumed. This does not wait."""
        with self._exclusive():
            self._raise_if_failed()
            self._session.confirm()
            self._monitor.wake_links()

    def checkpoint(self, partition: int | None = None) -> bytes:
        """Return a token for all that has been handed out. It needs manual_confirm.

        Store it in the same transaction as the state that those records led to, and then
        confirm. A successor that restores it is not given those records again. A member has a
        token for each partition, and confirm covers them all, so it stores one for each
        partition that has had records.
        """
        with self._exclusive():
            self._raise_if_failed()
            if isinstance(self._session, StoredConsumerSession):
                raise InvalidError(
                    "a stored exchange has no checkpoints: a consumer that fails reads its share "
                    "again from the start"
                )
            return self._session.checkpoint(partition)

    def forfeit(self, partition: int) -> None:
        """Give up one of a member's partitions at once, and confirm no more of it.

        Call it before confirm when a store has refused this member's epoch. The lost event
        follows. It does nothing if the member does not own the partition.
        """
        with self._exclusive():
            self._member("forfeit").session.forfeit(partition)
            self._monitor.wake_links()

    def stop(self) -> None:
        """Make a member's next read hand its partitions over, and end as at the end of input.

        This does not wait, and is safe in a signal handler, and in any thread or task.
        """
        with self._monitor.lock:
            self._member("stop").stop()
            self._monitor.notify()

    def waiting_for(self) -> str:
        """Say who is absent, such as "producer 1", or that a confirmation is due, for a person."""
        with self._monitor.lock:
            return "" if self._session.over else self._session.waiting_for()

    def _member(self, call: str) -> MemberReader:
        if not isinstance(self._reader, MemberReader):
            raise InvalidError(f"{call} is for the members of a group: use close, or set group")
        return self._reader

    def _hand_over(self, event: Event, state: Value) -> None:
        data = state if type(state) is bytes else as_bytes("a state", state)
        with self._exclusive():
            self._member("hand_over").session.ownership.hand_over(event, data)

    def _restore(self, event: Event, token: Value | None) -> None:
        session = self._member("restore").session
        with self._exclusive():
            channel = session.ownership.handled(event)
            if token is not None:
                session.restore(channel, as_bytes("a token", token), time.monotonic())

    def _read_stored(self) -> None:
        """Start again as the reader of a stored exchange, under the same lock."""
        settings, manual = self._session.settings, self._session.manual
        session = StoredConsumerSession(
            settings, self._channels, manual=manual, now=time.monotonic()
        )
        self._session, self._reader = session, StoredReader(session)
        self._monitor.session = session
        Discovery(self._monitor, session, self._names, self._tls)

    @contextlib.contextmanager
    def _sole_reader(self, reader: object) -> Iterator[None]:
        """Surround a read by a thread or a task.

        An earlier read that is still going on may have been given up, as by a timeout around
        a thread. Nobody would see what it returns, so it must not be left to return anything.
        """
        self._raise_if_failed()
        if not self._reading.acquire(blocking=False):
            error = ClosedError(
                "a read began while another was going on, so the consumer was closed: read from "
                "one place at a time, and limit a wait with next_batch(timeout=...)"
            )
            self._abort_for(error)
            self._leave(error)
            raise error
        self._in_hand = False
        with self._reading_as(reader):
            yield

    @contextlib.contextmanager
    def _reading_as(self, reader: object) -> Iterator[None]:
        """Surround the steps of a thread or a task that has acquired the right to read."""
        try:
            self._read_by = reader
            yield
        finally:
            self._read_by = None
            self._reading.release()

    def _begin_handover(self, closer: object, timeout: float | None = None) -> bool | None:
        """Have a member leave. Report whether the closer has steps to take for that.

        None means that it is inside a read of its own, which will take them.
        """
        with self._monitor.lock:
            if self._session.over or not isinstance(self._reader, MemberReader):
                return False
            self._reader.close(deadline_after(timeout))
            self._monitor.notify()
            return None if self._read_by == closer else True

    def _is_free(self) -> bool:
        return self._session.over or not self._reading.locked()

    def _leave_step(self) -> Handler | Pause:
        """Return a handler to call before a member's next step of leaving, WAIT or OVER."""
        with self._closing_on_error(), self._exclusive():
            item = self._member("leave").leave_step(time.monotonic())
            self._monitor.wake_links()
        return self._handler_of(item) if isinstance(item, Event) else item

    def _handler_of(self, event: Event) -> Handler:
        if event.kind in ("assigned", "revoked"):
            self._wake_due = 0  # the next step has frames that others are waiting for
            event = replace(event, _member=self)
        return functools.partial(self._on_event, event)

    def _step(self, *, one_by_one: bool) -> list[Record] | Handler | Pause:
        """Return records, a handler to call before the next step, WAIT or OVER."""
        with self._closing_on_error(), self._exclusive():
            now = time.monotonic()
            item = self._reader.step(one_by_one=one_by_one, now=now)
            self._in_hand = isinstance(item, list)
            if now >= self._wake_due or not self._in_hand:
                self._wake_due = now + _WAKE_SECONDS
                self._monitor.wake_links()
        self._raise_if_failed()
        if isinstance(item, Event):
            return self._handler_of(item)
        if item is not Pause.CONFIRM_NEEDED:
            return item
        if self._on_confirm_needed is None:
            raise ConfirmNeededError("producers cannot go on until this consumer calls confirm()")
        return self._on_confirm_needed

    def _arrow_reader(self) -> Callable[[Record], ArrowBatch]:
        """Return a function that decodes a record. One that it cannot stays unconfirmed."""
        with _tables.importing():
            from ._tables import ipc

        def read(record: Record) -> ArrowBatch:
            with self._closing_on_error():
                return ipc.read(record.value)

        return read

    def _can_step(self) -> bool:
        return self._session.over or self._reader.is_ready(time.monotonic())

    def _is_declared(self) -> bool:
        session = self._session
        declaration = session.declaration
        has_schema = declaration is not None and not declaration.awaits_header()
        return session.over or session.input_ended() or has_schema

    def _schema(self) -> str:
        self._raise_if_failed()
        declaration = self._session.declaration
        return declaration.schema.decode(errors="surrogateescape") if declaration else ""

    def _timed_out(self) -> TimeoutError:
        return TimeoutError(f"timed out waiting for {self.waiting_for() or 'records'}")

    def _confirm_at_exit(self) -> None:
        """Confirm as a with block ends well, unless what was handed out may be unseen."""
        with self._exclusive():
            if not (self._session.manual or self._session.over or self._reading.locked()):
                self._session.confirm()

    def _prepare_exit(self, error: BaseException | None) -> None:
        """Act on the error that ends a with block, if there is one."""
        self._abort_for(error)
        if error is not None and self._in_hand:  # a member's state may lack what is in hand
            self._leave()

    def _leave(self, error: Error | None = None) -> bool:
        """End the session, and report whether it is safe to wait for the links to say so."""
        with self._monitor.lock:
            _leave(self._monitor, error)
            return not self._busy

    def _abort(self, reason: object) -> None:
        with self._monitor.lock:
            if not self._session.over:
                self._session.abort(str(reason))
                self._abort_unchecked = True

    def _abort_for(self, error: BaseException | None) -> None:
        """Abort if that is the choice for errors. Ctrl-C, exit and cancellation are not errors."""
        if self._abort_on_error and isinstance(error, Exception):
            self._abort(repr(error))

    def _check_abort(self) -> None:
        """Once the links have left, raise if an abort has not failed the run."""
        with self._monitor.lock:
            unchecked, self._abort_unchecked = self._abort_unchecked, False
            if unchecked and not self._busy:
                self._session.check_aborted()

    def _check_abort_at_exit(self) -> None:
        """Warn where _check_abort would raise, which would hide the block's own exception."""
        try:
            self._check_abort()
        except Error as error:
            warnings.warn(str(error), RuntimeWarning, stacklevel=3)

    def _raise_if_failed(self) -> None:
        if self._session.error:
            raise self._session.error

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Surround a change to the session. The lock alone would let a signal handler in."""
        with self._monitor.lock:
            if self._busy:
                raise Error("a signal handler cannot confirm in the middle of a read: set a flag")
            try:
                self._busy = True
                yield
            finally:
                self._busy = False

    @contextlib.contextmanager
    def _closing_on_error(self, *harmless: type[BaseException]) -> Iterator[None]:
        """Guard a step that, if cut short, leaves things seen that nobody has handled."""
        try:
            yield
        except harmless:
            raise
        except BaseException as error:
            closed = ClosedError(f"the consumer was closed by {error!r}")
            self._abort_for(error)
            self._leave(closed)
            # A loop would take these for the end of input.
            if isinstance(error, StopIteration | StopAsyncIteration):
                raise closed from error
            raise


def _channels(index: int | range) -> range:
    if not isinstance(index, range):
        index = _checks.integer("index", index, 0, MAX_PARALLELISM - 1)
        return range(index, index + 1)
    if index.step != 1 or not 0 <= index.start < index.stop <= MAX_PARALLELISM:
        raise InvalidError(
            f"index is {index}; it must rise by 1, over some of 0 to {MAX_PARALLELISM - 1}"
        )
    return index


def _leave(monitor: Monitor, error: Error | None = None) -> None:
    with monitor.lock:
        monitor.session.end(error or ClosedError("the consumer is closed"), Close(Code.LEAVING))
        monitor.announce_end()
