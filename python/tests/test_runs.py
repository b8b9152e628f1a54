"""Reruns of one name, cancelling and aborting, with real daemons."""

import asyncio
import contextlib
import subprocess

import ledger
import pytest
from harness import PATIENCE, background, until

from shuffled import (
    AlreadyFinishedError,
    AsyncConsumer,
    AsyncProducer,
    CancelledError,
    ClosedError,
    ConflictError,
    ConsumerLostError,
    InvalidError,
    ProducerLostError,
    UnavailableError,
    cancel,
)

with_and_without_id = pytest.mark.parametrize("run", ["monday", ""])


def values(c):
    return sorted(record.value for record in c)


def finish(p, value):
    with p:
        p.send("k", value)


def read_until_closed(c, p, value):
    """Have c confirm a record and the End of p, and nothing else."""
    closed = background(finish, p, value)
    assert next(c).value == value
    while not closed.done():
        with contextlib.suppress(TimeoutError):
            c.next_batch(timeout=0.01)
    closed.result()


def join(p, c):
    """Get a first record from p to c."""
    p.send("k", b"first")
    assert next(c).value == b"first"


@pytest.mark.parametrize("ids", [("1", "2"), ("", "")])
def test_rerun_after_a_failure_counts_no_end_of_the_run_before(new_daemon, producer, consumer, ids):
    addrs = [new_daemon().addr for _ in range(3)]

    def sender(i, run):
        return producer(producers=2, index=i, addr=addrs[i], run=run)

    c = consumer(addr=addrs, run=ids[0])
    read_until_closed(c, sender(0, ids[0]), b"old")
    c.close()  # so that only one daemon hears of the failure
    failing = sender(1, ids[0])
    until(lambda: failing.waiting_for().startswith("consumer 0"))
    failing.abort("bad line")

    second = sender(1, ids[1])
    read = background(values, consumer(addr=addrs, run=ids[1]))
    closed = background(finish, second, b"new 1")
    finish(sender(0, ids[1]), b"new 0")
    closed.result(PATIENCE)
    assert read.result(PATIENCE) == [b"new 0", b"new 1"]


@pytest.mark.parametrize("ids", [("1", "2"), ("", "")])
def test_rerun_of_an_unfinished_run_is_separate_or_told(producer, consumer, ids):
    c, events = consumer(run=ids[0]), []
    read_until_closed(c, producer(producers=2, run=ids[0]), b"old")
    c.close()

    second = producer(producers=2, index=1, run=ids[1])
    read = background(values, consumer(run=ids[1], on_event=events.append))
    finish(second, b"new 1")
    if ids[1]:
        finish(producer(producers=2, run=ids[1]), b"new 0")
        assert (read.result(PATIENCE), events) == ([b"new 0", b"new 1"], [])
    else:
        assert read.result(PATIENCE) == [b"new 1"]
        assert ("inherited", 0, True) in [(e.kind, e.producer, e.ended) for e in events]


def test_jobs_without_an_id_follow_each_other(daemon, new_daemon, producer, consumer):
    addrs = [daemon.addr, new_daemon().addr]
    for n in range(10):
        read = background(values, consumer(addr=addrs))
        finish(producer(addr=addrs[n % 2]), b"%d" % n)
        assert read.result(PATIENCE) == [b"%d" % n]


def test_runs_side_by_side_say_why_they_wait(producer, consumer):
    p, c = producer(run="monday"), consumer(run="tuesday")
    until(lambda: "tuesday" in p.waiting_for() and "monday" in c.waiting_for())
    reads = background(values, c), background(values, consumer(run="monday"))
    finish(p, b"1")
    finish(producer(run="tuesday"), b"2")
    assert [read.result(PATIENCE) for read in reads] == [[b"2"], [b"1"]]


def test_client_after_its_run_has_finished(producer, consumer):
    read = background(values, consumer(run="1"))
    finish(producer(run="1"), b"")
    read.result(PATIENCE)
    with pytest.raises(AlreadyFinishedError):
        next(consumer(run="1"))
    with pytest.raises(AlreadyFinishedError):
        producer(run="1").close()


@with_and_without_id
def test_fresh_consumer_displaces_nobody(producer, consumer, run):
    p, c = producer(run=run), consumer(run=run, fresh=True)
    join(p, c)
    with pytest.raises(ConflictError, match="fresh"):
        next(consumer(run=run, fresh=True))
    join(p, c)


def test_run_id_has_a_limit(producer, consumer, daemon):
    for call in (producer, consumer, cancel):
        with pytest.raises(InvalidError, match="run has 66 bytes; it must have 0 to 64"):
            call("x", run="é" * 33, addr=daemon.addr)


def test_go_and_python_share_a_run(binaries, daemon, spawn):
    records, settings = 2000, {"addr": daemon.addr, "run": "mönday"}
    peer = [binaries / "peer", f"-addr={daemon.addr}", "-run=mönday"]
    sender = spawn(*peer, f"-records={records}", "-producers=2", "-consumers=2")
    reader = spawn(*peer, stdout=subprocess.PIPE)
    printed = background(reader.communicate)
    log = background(asyncio.run, ledger.consume_async(1, **settings))
    ledger.produce(1, records, producers=2, consumers=2, **settings)
    ledger.audit([printed.result(PATIENCE)[0].splitlines(), log.result(PATIENCE)], 2, records)
    assert (sender.wait(), reader.wait()) == (0, 0)


@with_and_without_id
def test_cancel_reaches_every_client(daemon, new_daemon, producer, consumer, run):
    other, unused = new_daemon(), new_daemon()
    c = consumer(addr=[daemon.addr, other.addr], run=run)
    senders = [
        producer(producers=2, index=i, addr=d.addr, run=run) for i, d in enumerate((daemon, other))
    ]
    for p in senders:
        join(p, c)
    cancel("x", run=run, addr=[unused.addr, f"127.0.0.1:{daemon.port}"])
    for call in (senders[0].close, senders[1].close, c.next_batch):
        with pytest.raises(CancelledError):
            call()


def test_cancel_that_cancels_nothing_says_why(daemon, new_daemon, producer, consumer):
    p, dead = producer(run="monday"), new_daemon()
    dead.kill()
    join(p, consumer(run="monday"))
    with pytest.raises(InvalidError, match="monday"):
        cancel("x", run="tuesday", addr=daemon.addr)
    with pytest.raises(UnavailableError, match=f"{dead.path} was not told"):
        cancel("x", run="monday", addr=[dead.addr, daemon.addr])
    with pytest.raises(CancelledError):
        p.close()
    with pytest.raises(AlreadyFinishedError):
        cancel("x", run="monday", addr=daemon.addr)


@with_and_without_id
def test_abort_fails_the_run_at_every_daemon(daemon, new_daemon, producer, consumer, run):
    addrs = [daemon.addr, new_daemon().addr]
    shape = {"producers": 2, "consumers": 2, "partitioner": "global", "run": run}
    senders = [producer(index=i, addr=addr, **shape) for i, addr in enumerate(addrs)]
    c, sibling = (consumer(index=i, addr=addrs, run=run) for i in range(2))
    for p in senders:
        join(p, c)
    until(lambda: not sibling.waiting_for())
    c.abort("disk full " + "é" * 1000)
    for call in (senders[0].close, senders[1].close, sibling.next_batch):
        with pytest.raises(ConsumerLostError, match=r"consumer 0 .* failed: disk full é+(\W|$)"):
            call()
    with pytest.raises(ClosedError, match="aborted"):
        next(c)


@with_and_without_id
def test_abort_before_connecting_reaches_a_go_producer(binaries, daemon, spawn, consumer, run):
    flags = [f"-addr={daemon.addr}", f"-run={run}", "-records=100", "-consumers=2"]
    sender = spawn(binaries / "peer", *flags, stderr=subprocess.PIPE)
    next(consumer(ledger.EXCHANGE, index=1, run=run))
    consumer(ledger.EXCHANGE, run=run).abort("no database")
    assert "no database" in sender.communicate()[1]
    assert sender.returncode == 1


def test_abort_that_no_daemon_hears_says_so(daemon, consumer):
    daemon.kill()
    with pytest.raises(UnavailableError, match="no daemon could be told"):
        consumer().abort()
    with (
        pytest.warns(RuntimeWarning, match="no daemon could be told"),
        pytest.raises(KeyError),
        consumer(abort_on_error=True),
    ):
        raise KeyError


@pytest.mark.parametrize(
    ("settings", "error"), [({}, KeyError), ({"abort_on_error": True}, KeyboardInterrupt)]
)
def test_block_that_raises_can_be_replaced(producer, consumer, settings, error):
    p, c = producer(), consumer(**settings)
    join(p, c)
    with pytest.raises(error), c:
        raise error
    read = background(values, consumer())
    p.close()
    assert read.result(PATIENCE) == [b"first"]


@pytest.mark.parametrize("where", ["block", "handler"])
def test_abort_on_error(producer, consumer, where):
    def fail(_):
        raise KeyError("half way")

    p, c = producer(), consumer(abort_on_error=True, on_event=fail)
    join(p, c)
    p.watermark(1)
    with pytest.raises(KeyError), c:
        (fail if where == "block" else next)(c)
    with pytest.raises(ConsumerLostError, match="half way"):
        p.close()


def test_abort_after_a_failure_keeps_its_cause(producer, consumer):
    p, c = producer(), consumer()
    join(p, c)
    p.abort("bad input")
    with pytest.raises(ProducerLostError):
        next(c)
    c.abort()
    with pytest.raises(ProducerLostError, match="bad input"):
        next(c)


@pytest.mark.parametrize("explicit", [True, False])
def test_abort_under_asyncio(daemon, explicit):
    settings = {"addr": daemon.addr, "run": "1"}

    async def work():
        async with AsyncConsumer("x", abort_on_error=not explicit, **settings) as c:
            await anext(c)
            if explicit:
                await c.abort("half way")
            raise KeyError("half way")

    async def send():
        async with AsyncProducer("x", consumers=1, **settings) as p:
            await p.send("k", b"")

    async def main():
        return await asyncio.gather(work(), send(), return_exceptions=True)

    errors = asyncio.run(main())
    assert list(map(type, errors)) == [KeyError, ConsumerLostError]
    assert "half way" in str(errors[1])


def test_daemon_that_shuts_down_is_given_up(daemon, consumer):
    c = consumer(grace=1)
    until(lambda: c.waiting_for() == "a producer to declare the exchange")
    daemon.terminate()
    with pytest.raises(UnavailableError):
        next(c)
