"""The asyncio clients, cancelled wherever they can be."""

import asyncio
import random
import time
from collections import Counter

import pytest

from shuffled import AsyncConsumer, AsyncProducer, ClosedError, Event, ProducerLostError

CANCELLED = object()


async def cancel_after(call, pause):
    """Return call's result, or CANCELLED if that comes later than the end of pause."""
    task = asyncio.ensure_future(call)
    await pause
    task.cancel()
    await asyncio.wait([task])
    return CANCELLED if task.cancelled() else task.result()


async def keys_of(consumer):
    return [record.key async for record in consumer]


@pytest.mark.parametrize("seed", range(2))
def test_cancelling_at_random_loses_nothing_and_repeats_nothing(daemon, seed):
    total, rng, cancelled = 100_000, random.Random(seed), Counter()

    async def pause():
        for _ in range(rng.randrange(4)):
            await asyncio.sleep(rng.choice([0, 0, 0, 0, 0, 0.001]))

    async def persist(name, call, *args):
        while (result := await cancel_after(call(*args), pause())) is CANCELLED:
            cancelled[name] += 1
        return result

    async def produce(p):
        sent = 0
        while sent < total:
            way = rng.choice(["send", "send", "list", "iterator"])
            count = 1 if way == "send" else min(rng.randrange(1, 400), total - sent)
            pairs = [(n, bytes(50)) for n in range(sent, sent + count)]
            if way == "send":
                await persist(way, p.send, *pairs[0])
            else:
                await persist(way, p.send_batch, pairs if way == "list" else iter(pairs))
            sent += count
            await persist("watermark", p.watermark, sent)
            if rng.random() < 0.05:
                await persist("flush", p.flush)
        await persist("close", p.close)

    async def consume(c):
        keys, batches = [], c.batches()
        while True:
            if rng.random() < 0.7:
                record = await persist("record", anext, c, None)
                records = [record] if record else []
            else:
                records = await persist("batch", anext, batches, [])
            if not records:
                return keys
            keys += [r.key for r in records]

    async def main():
        settings = {"consumers": 1, "key_type": "int32", "buffer_bytes": 8000}
        async with (
            AsyncProducer("x", addr=daemon.addr, **settings) as p,
            AsyncConsumer("x", addr=daemon.addr) as c,
        ):
            return (await asyncio.gather(produce(p), consume(c)))[1]

    assert asyncio.run(main()) == list(range(total))
    assert cancelled.keys() >= {"send", "list", "iterator", "flush", "record", "batch"}


def test_cancelled_handler_is_called_again_before_its_barrier_is_confirmed(daemon, producer):
    async def main():
        calls, entered = [], asyncio.Event()

        async def on_event(event):
            calls.append(event)
            if not entered.is_set():
                entered.set()
                await asyncio.Future()

        async with AsyncConsumer("x", addr=daemon.addr, on_event=on_event) as c:
            assert await cancel_after(anext(c), entered.wait()) is CANCELLED
            with pytest.raises(TimeoutError):
                p.flush(timeout=0.1)
            assert (await anext(c)).value == b"after"
        assert calls == [Event("barrier", barrier=1)] * 2

    p = producer()
    p.barrier(1)
    p.send("k", b"after")
    asyncio.run(main())


def test_cancelled_block_aborts_its_producer(daemon, consumer):
    async def produce():
        async with AsyncProducer("x", consumers=1, addr=daemon.addr) as p:
            await p.send("k", b"")

    assert asyncio.run(cancel_after(produce(), asyncio.sleep(0.05))) is CANCELLED
    with pytest.raises(ProducerLostError, match="CancelledError"):
        list(consumer())


def test_timeouts_leave_both_clients_usable(daemon):
    async def main():
        async with (
            AsyncProducer("x", consumers=1, addr=daemon.addr, schema="s", buffer_bytes=1) as p,
            AsyncConsumer("x", addr=daemon.addr) as c,
        ):
            assert await c.schema() == "s"
            with pytest.raises(TimeoutError):
                await c.next_batch(timeout=0.01)
            await p.send("first", b"")
            with pytest.raises(TimeoutError):
                await p.send("refused", b"", timeout=0.01)
            with pytest.raises(TimeoutError):
                await p.close(timeout=0.01)
            assert await keys_of(c) == ["first"]

    asyncio.run(main())


def test_manual_confirmation_by_a_coroutine(daemon):
    async def main():
        async def commit():
            await asyncio.sleep(0)
            c.confirm()

        c = AsyncConsumer("x", addr=daemon.addr, manual_confirm=True, on_confirm_needed=commit)
        read = asyncio.create_task(keys_of(c))
        async with AsyncProducer("x", consumers=1, addr=daemon.addr) as p:
            await p.send("k", b"")
        assert await read == ["k"]

    asyncio.run(main())


def test_second_reader_is_an_error(daemon):
    async def main():
        c = AsyncConsumer("x", addr=daemon.addr)
        errors = await asyncio.gather(anext(c), anext(c), return_exceptions=True)
        assert [type(error) for error in errors] == [ClosedError] * 2

    asyncio.run(main())


def test_blocked_event_loop_does_not_cost_the_run(daemon):
    async def main():
        settings = {"addr": daemon.addr, "timeout": 0.5, "grace": 1}
        async with AsyncConsumer("x", **settings) as c:
            read = asyncio.create_task(keys_of(c))
            async with AsyncProducer("x", consumers=1, **settings) as p:
                await p.send("k", b"")
                time.sleep(2)
            assert await read == ["k"]

    asyncio.run(main())
