"""Watermarks, barriers, and producers that come and go."""

import contextlib
from unittest.mock import ANY

import pytest
from harness import PATIENCE, background

from shuffled import ClosedError, ConfirmNeededError, Event, InvalidError

INHERITED = Event("inherited", label=ANY)


class Log(list):
    """A consumer's events and values, in the order that it was given them."""

    def __init__(self, consumer, **settings):
        self.consumer = consumer(on_event=self.append, **settings)

    def read_until(self, condition):
        while not condition():
            with contextlib.suppress(TimeoutError):
                self.extend([r.value for r in self.consumer.next_batch(timeout=0.01)])

    def expect(self, *items):
        self.read_until(lambda: len(self) >= len(items))
        assert self == list(items)
        self.clear()


@pytest.fixture
def pair(producer):
    return [producer(producers=2, index=i) for i in range(2)]


def test_watermark_is_the_least_of_the_active_producers(pair, consumer):
    (a, b), log = pair, Log(consumer)
    a.watermark(10)
    b.watermark(-5)
    log.expect(Event("watermark", -5))
    b.idle()
    log.expect(Event("watermark", 10))
    a.idle()
    log.expect(Event("idle"))
    b.send("k", b"awake")
    b.watermark(20)
    log.expect(Event("active"), b"awake", Event("watermark", 20))


def test_barrier_holds_later_records_until_every_producer_reaches_it(pair, consumer):
    (a, b), log = pair, Log(consumer)
    a.send("k", b"a before")
    a.barrier(7)
    a.send("k", b"a after")
    log.expect(b"a before")
    b.send_batch([("k", bytes(100_000))] * 10)
    b.barrier(7)
    log.expect(*[bytes(100_000)] * 10, Event("barrier", barrier=7), b"a after")


def test_skipped_barrier_is_aborted_and_an_ended_producer_is_aligned(pair, consumer):
    (a, b), log = pair, Log(consumer)
    a.barrier(1)
    b.barrier(2)
    log.expect(Event("barrier_aborted", barrier=1))
    background(a.close)
    log.expect(Event("barrier", barrier=2))


def test_replacement_inherits_the_watermark(producer, consumer):
    p, first = producer(), Log(consumer)
    p.watermark(3)
    p.send("k", b"after")
    first.expect(Event("watermark", 3), b"after")
    first.consumer.close()
    Log(consumer).expect(INHERITED, Event("watermark", 3), b"after")


def test_barrier_whose_handler_raises_comes_again(producer, consumer):
    def fail(event):
        raise OSError("disk full")

    p, c = producer(), consumer(on_event=fail)
    p.barrier(1)
    p.send("k", b"after")
    with pytest.raises(OSError, match="disk full"):
        next(c)
    with pytest.raises(ClosedError, match="disk full"):
        next(c)
    Log(consumer).expect(INHERITED, Event("barrier", barrier=1), b"after")


def test_handler_cannot_pass_for_the_end_of_input(producer, consumer):
    producer().watermark(1)
    with pytest.raises(ClosedError, match="StopIteration"):
        list(consumer(on_event=lambda event: next(iter([]))))


async def async_handler(*_):
    raise AssertionError


def generator_handler(*_):
    yield


class AsyncCallable:
    __call__ = async_handler


@pytest.mark.parametrize("name", ["on_event", "on_confirm_needed"])
@pytest.mark.parametrize("handler", [async_handler, AsyncCallable(), generator_handler, "text"])
def test_handler_that_would_not_run_is_refused(consumer, name, handler):
    with pytest.raises(TypeError, match=name):
        consumer(manual_confirm=True, **{name: handler})


def test_barrier_whose_handler_returns_a_coroutine_comes_again(producer, consumer):
    producer().barrier(1)
    with pytest.raises(TypeError, match="AsyncConsumer"):
        next(consumer(on_event=lambda event: async_handler()))
    log = Log(consumer)
    log.read_until(lambda: Event("barrier", barrier=1) in log)


def test_manual_consumer_must_confirm_a_barrier(producer, consumer):
    p, events = producer(), []
    c = consumer(manual_confirm=True, on_event=events.append)
    p.barrier(1)
    p.send("k", b"after")
    with pytest.raises(ConfirmNeededError):
        next(c)
    assert events == [Event("barrier", barrier=1)]
    c.confirm()
    assert next(c).value == b"after"


def test_barrier_ids_must_rise(producer):
    p = producer()
    p.barrier(5)
    with pytest.raises(InvalidError, match="is 5; it must be from 6"):
        p.barrier(5)


def test_replacing_producer_is_announced_and_ends_the_input(producer, consumer):
    log = Log(consumer)
    producer().send("k", b"old")
    log.expect(b"old")
    new = producer(replace=True, label="second")
    new.send("k", b"new")
    log.expect(Event("producer_replaced", producer=0, label="second"), b"new")
    closed = background(new.close)
    assert list(log.consumer) == []
    closed.result(PATIENCE)


def test_open_exchange_outlives_its_producers(producer, consumer):
    log = Log(consumer)
    first = producer(open=True)
    first.send("k", b"first")
    closed = background(first.close)
    log.read_until(closed.done)
    log.expect(b"first")
    second = producer(open=True, index=9, label="second")
    second.send("k", b"second")
    log.expect(b"second")
    with pytest.raises(InvalidError, match="open exchange"):
        second.watermark(1)
    second.abort()
    log.expect(Event("producer_lost", producer=9, label="second"))
    closed.result(PATIENCE)


def test_open_exchange_reports_a_producer_lost_with_its_daemon(daemon, producer, consumer):
    log = Log(consumer)
    producer(open=True, timeout=1, grace=1, label="doomed").send("k", b"only")
    log.expect(b"only")
    daemon.kill()
    log.expect(Event("producer_lost", label="doomed"))
