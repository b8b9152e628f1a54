"""The consumer for asyncio."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from types import TracebackType
from typing import TypeVar

from ._base_consumer import BaseConsumer, Handler
from ._protocol.reader import Pause
from ._protocol.records import Record
from ._tables import ArrowBatch
from ._transport.monitor import deadline_after

T = TypeVar("T")


class AsyncConsumer(BaseConsumer):
    """Consumer for asyncio, with the same arguments. It belongs to one task at a time.

    A read that is cancelled, or times out, has handed out nothing, and the consumer can go
    on. on_event and on_confirm_needed may be coroutine functions; one that is cancelled is
    called again by the next read. Links run in threads, so a busy event loop does not cost
    them their connections.
    """

    _awaits_handlers = True
    _unfinished: Handler | None = None  # the handler that is running, or was cancelled

    async def __aenter__(self) -> "AsyncConsumer":
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None and self._unfinished is None:
            self._confirm_at_exit()
        self._prepare_exit(error)
        try:
            await self.close()
        finally:
            self._leave()  # nobody will finish a handover that was cancelled
        self._check_abort_at_exit()

    def __aiter__(self) -> "AsyncConsumer":
        return self

    async def __anext__(self) -> Record:
        delivery = self._session.delivery
        if delivery and (at := delivery.handed) < delivery.stop:
            delivery.handed = at + 1
            return delivery.records[at]
        if records := await self._read(None, one_by_one=True):
            return records[0]
        raise StopAsyncIteration

    async def next_batch(self, *, timeout: float | None = None) -> list[Record]:
        """Return records as Consumer.next_batch does, or none at the end of input."""
        return await self._read(timeout, one_by_one=False)

    def batches(self) -> AsyncIterator[list[Record]]:
        """Yield what next_batch returns, until the end of input. It is the fastest way to read."""

        async def next_() -> list[Record]:
            if batch := await self.next_batch():
                return batch
            raise StopAsyncIteration

        return _Calls(next_)

    def arrow_batches(self) -> AsyncIterator[ArrowBatch]:
        """Yield this consumer's rows of what send_table sent, as pyarrow record batches."""
        read = self._arrow_reader()

        async def next_() -> ArrowBatch:
            return read(await anext(self))

        return _Calls(next_)

    async def schema(self, *, timeout: float | None = None) -> str:
        """Return the exchange's schema, waiting for a producer to declare it."""
        if not await self._monitor.wait_async(self._is_declared, deadline_after(timeout)):
            raise self._timed_out()
        return self._schema()

    async def close(self) -> None:
        """Leave the exchange without confirming the last record or batch handed out.

        A member first hands over, as in Consumer.close. If that is cancelled, call it again.
        """
        await self._close(None)

    async def leave(self, *, timeout: float | None = None) -> None:
        """Close a member, and raise if that was not clean, as Consumer.leave does."""
        member = self._member("leave")
        await self._close(timeout)
        member.check_left()

    async def abort(self, reason: str = "aborted") -> None:
        """Close, and fail the run at once for all its clients, as Consumer.abort does."""
        self._abort(reason)
        await self.close()
        self._check_abort()

    async def _close(self, timeout: float | None) -> None:
        has_steps = self._begin_handover(asyncio.current_task(), timeout)
        if has_steps is None:
            return
        if has_steps:
            await self._take_leave()
        self._leave()
        await self._monitor.join_async()

    async def _take_leave(self) -> None:
        while not self._reading.acquire(blocking=False):
            await self._monitor.wait_async(self._is_free, deadline_after(None))
            if self._session.over:
                return
        with self._reading_as(asyncio.current_task()):
            while (item := self._unfinished or self._leave_step()) is not Pause.OVER:
                if callable(item):
                    await self._call(item)
                else:
                    await self._monitor.wait_async(self._can_step, deadline_after(None))

    async def _read(self, timeout: float | None, *, one_by_one: bool) -> list[Record]:
        deadline = deadline_after(timeout)
        with self._sole_reader(asyncio.current_task()):
            while True:
                item = self._unfinished or self._step(one_by_one=one_by_one)
                if isinstance(item, list):
                    return item
                if item is Pause.OVER:
                    await self._monitor.join_async()
                    return []
                if callable(item):
                    await self._call(item)
                elif not await self._monitor.wait_async(self._can_step, deadline):
                    raise self._timed_out()

    async def _call(self, handler: Handler) -> None:
        self._unfinished = handler
        with self._closing_on_error(asyncio.CancelledError):
            if inspect.isawaitable(result := handler()):
                await result
        self._unfinished = None


class _Calls(AsyncIterator[T]):
    """Iterates over a function's results. A generator, once cancelled, would seem to have ended."""

    def __init__(self, next_: Callable[[], Awaitable[T]]) -> None:
        self._next = next_

    async def __anext__(self) -> T:
        return await self._next()
