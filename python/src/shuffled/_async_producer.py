"""The producer for asyncio."""

from collections.abc import Iterable, Iterator
from types import TracebackType

from ._base_producer import BaseProducer, Gathered, Steps
from ._protocol.position import Kind
from ._protocol.records import Key, Value
from ._tables import TableLike
from ._transport.monitor import deadline_after


class AsyncProducer(BaseProducer):
    """Producer for asyncio, with the same arguments. Tasks may share it.

    A call that is cancelled, or times out, has sent nothing, and the producer can go on. Its
    link runs in a thread, so a busy event loop does not cost it the connection.
    """

    async def __aenter__(self) -> "AsyncProducer":
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            await self.abort(repr(error))
        elif not self._aborted:
            try:
                await self.close()
            except BaseException as interruption:
                await self.abort(repr(interruption))
                raise

    async def send(self, key: Key, value: Value, *, timeout: float | None = None) -> None:
        """Copy a record into the buffer, as Producer.send does."""
        record = self._encode(key, value)
        if not self._outbox.offer((record,), len(record)):
            await self._run(self._put((record,), len(record)), timeout)
        elif self._outbox.closed or not self._bell.rung:
            self._announce(record)

    async def send_batch(self, records: Iterable[tuple[Key, Value]]) -> None:
        """Send (key, value) pairs, as Producer.send_batch does.

        A list or other collection waits for room once, and then enters the buffer whole. An
        iterator is read as there is room: if the call is cancelled, the pairs taken from it
        have been sent, and it can be passed again for the rest.
        """
        groups = self._gather(records)
        lazy = isinstance(records, Iterator)
        await self._run(self._feed(([g] for g in groups) if lazy else [groups], lazy=lazy), None)

    async def send_table(self, table: TableLike) -> None:
        """Send a table's rows by key, as Producer.send_table does.

        A table or frame waits for room once, and then enters the buffer whole. A batch reader
        is read as there is room, and after a cancellation can be passed again for the rest.
        """
        tables, is_reader = self._split(table)
        await self._run(self._admitted(), None)
        await self._run(self._feed(map(self._gather, tables), lazy=is_reader), None)

    async def watermark(self, time: int, *, timeout: float | None = None) -> None:
        """Promise that later records have times after this one, in any unit."""
        await self._run(self._control(Kind.WATERMARK, time), timeout)

    async def idle(self, *, timeout: float | None = None) -> None:
        """Stop holding consumers' watermarks back."""
        await self._run(self._control(Kind.IDLE), timeout)

    async def active(self, *, timeout: float | None = None) -> None:
        """Undo idle. So does the next record or watermark."""
        await self._run(self._control(Kind.ACTIVE), timeout)

    async def barrier(self, id: int, *, timeout: float | None = None) -> None:
        """Mark a point for consumers to align on, as Producer.barrier does."""
        await self._run(self._control(Kind.BARRIER, id), timeout)

    async def flush(self, *, timeout: float | None = None) -> None:
        """Wait until consumers have confirmed all that was sent. Records leave without it."""
        await self._run(self._flush(), timeout)

    async def close(self, *, timeout: float | None = None) -> None:
        """End this producer's input, and return once consumers have confirmed all of it.

        If the wait is cut short, delivery goes on: call close again, or abort.
        """
        await self._run(self._close(), timeout)
        await self._monitor.join_async()

    async def abort(self, reason: str = "aborted") -> None:
        """Give up without an end of input, as Producer.abort does."""
        self._abort(reason)
        await self._monitor.join_async()

    def _feed(self, parts: Iterable[Iterable[Gathered]], *, lazy: bool) -> Steps:
        """Send each part whole, never waiting while one is taken but not accepted.

        Unless they are lazy there is only one, and so no wait once it is accepted.
        """
        yield from self._make_room(self._gather_bytes)
        for part in parts:
            for records, size in part:
                self._offer(records, size, force=True)
            if lazy:
                yield from self._make_room(self._gather_bytes)

    async def _run(self, steps: Steps, timeout: float | None) -> None:
        deadline = deadline_after(timeout)
        for condition in steps:
            with self._blocked(condition) as ready:
                if not await self._monitor.wait_async(ready, deadline):
                    raise self._timed_out(timeout)
