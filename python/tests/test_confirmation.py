"""What is confirmed when, and what a replacement gets."""

import contextlib
import subprocess
import sys

import pytest
from harness import PATIENCE, background

from shuffled import ConfirmNeededError, ConsumerLostError, FencedError
from shuffled._protocol.consumer_session import ConsumerSession


def send_numbers(p, count=5):
    p.send_batch((n, b"") for n in range(count))


@pytest.fixture
def p(producer):
    client = producer(key_type="int32")
    send_numbers(client)
    return client


def rest(p, c):
    closed = background(p.close)
    records = list(c)
    closed.result(PATIENCE)
    return records


def test_flush_waits_until_the_application_asks_for_more(p, consumer):
    c = consumer()
    assert len(c.next_batch()) == 5
    with pytest.raises(TimeoutError):
        p.flush(timeout=0.1)
    with pytest.raises(TimeoutError):
        c.next_batch(timeout=0)
    p.flush()


@pytest.mark.parametrize(("raises", "again"), [(True, [2, 3, 4]), (False, [3, 4])])
def test_block_that_raises_leaves_its_last_record_unconfirmed(p, consumer, raises, again):
    with contextlib.suppress(KeyError), consumer() as c:
        assert [next(c).key for _ in range(3)] == [0, 1, 2]
        if raises:
            raise KeyError
    assert [(r.key, r.redelivered) for r in rest(p, consumer())] == [(n, True) for n in again]


def test_close_leaves_the_last_batch_unconfirmed(p, consumer):
    c = consumer()
    next(c)
    assert [r.key for r in c.next_batch()] == [1, 2, 3, 4]
    c.close()
    assert [r.key for r in rest(p, consumer())] == [1, 2, 3, 4]


def test_ctrl_c_while_a_batch_is_gathered_confirms_none_of_it(monkeypatch, p, consumer):
    def interrupt(session):
        if session.delivery and session.delivery.handed:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ConsumerSession, "put_down", interrupt)
        with pytest.raises(KeyboardInterrupt):
            consumer().next_batch()
    assert [r.key for r in rest(p, consumer())] == [0, 1, 2, 3, 4]


def test_killed_consumer_loses_nothing(p, daemon, spawn, consumer):
    script = f"""
import shuffled, signal
for record in shuffled.Consumer("x", addr={daemon.addr!r}):
    if record.key == 2:
        print("stuck", flush=True)
        signal.pause()
"""
    process = spawn(sys.executable, "-c", script, stdout=subprocess.PIPE)
    assert process.stdout.readline() == "stuck\n"
    process.kill()
    assert [(r.key, r.redelivered) for r in rest(p, consumer())][-3:] == [
        (n, True) for n in (2, 3, 4)
    ]


def test_replacement_fences_its_predecessor(p, consumer):
    old = consumer(manual_confirm=True, on_confirm_needed=lambda: None)
    assert len(old.next_batch()) == 5
    new = consumer()
    assert len(new.next_batch()) == 5
    with pytest.raises(FencedError):
        next(old)
    p.send(5, b"")
    assert [(r.key, r.redelivered) for r in rest(p, new)] == [(5, False)]


def test_manual_confirmation_covers_only_what_was_handed_out(p, consumer):
    with consumer(manual_confirm=True) as c:
        next(c), next(c)
        c.confirm()
        next(c), next(c)
    assert [r.key for r in rest(p, consumer())] == [2, 3, 4]


@pytest.mark.parametrize("wait", ["flush", "close"])
def test_manual_consumer_is_told_that_a_producer_waits(p, consumer, wait):
    c = consumer(manual_confirm=True)
    waited = background(getattr(p, wait))
    assert len(c.next_batch()) == 5
    with pytest.raises(ConfirmNeededError):
        c.next_batch()
    assert not waited.done()
    c.confirm()
    read = background(list, c)
    waited.result(PATIENCE)
    p.close()
    assert read.result(PATIENCE) == []


@pytest.mark.parametrize("wait", ["flush", "close"])
def test_handler_that_does_not_confirm_is_named_as_the_hold_up(p, consumer, wait):
    asked = []
    c = consumer(manual_confirm=True, on_confirm_needed=lambda: asked.append(True))
    assert len(c.next_batch()) == 5
    assert c.waiting_for() == ""
    waited = background(getattr(p, wait))
    while not asked:
        with pytest.raises(TimeoutError) as raised:
            c.next_batch(timeout=0.05)
    assert "producers are waiting for a confirmation" in str(raised.value)
    assert "confirm()" in c.waiting_for()
    c.confirm()
    assert "confirm()" not in c.waiting_for()
    background(list, c)
    waited.result(PATIENCE)


def test_manual_consumer_gets_past_a_full_buffer(producer, consumer):
    uncommitted, committed = [], []

    def commit():
        committed.extend(uncommitted)
        uncommitted.clear()
        c.confirm()

    def send():
        with producer(key_type="int32", buffer_bytes=20_000) as p:
            send_numbers(p, 20_000)

    c = consumer(manual_confirm=True, on_confirm_needed=commit)
    sent = background(send)
    for record in c:
        uncommitted.append(record.key)
    sent.result(PATIENCE)
    assert committed == list(range(20_000))


def test_producer_gives_up_on_a_consumer_that_left(producer, consumer):
    p, c = producer(grace=1), consumer()
    p.send("k", b"")
    next(c)
    c.close()
    with pytest.raises(ConsumerLostError, match="consumer 0"):
        p.close()
