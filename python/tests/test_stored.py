"""Stored exchanges, against real daemons."""

import asyncio
import gc
import struct
import threading
import tracemalloc
from pathlib import Path

import ledger
import pyarrow as pa
import pytest
from harness import until

import shuffled
from shuffled import AsyncConsumer, AsyncProducer, Consumer, Producer

PAIRS = [ledger.record(0, n) for n in range(1, 3001)]


@pytest.fixture
def new_store(new_daemon, tmp_path):
    def start(*flags, name="data"):
        daemon = new_daemon(f"--data-dir={tmp_path / name}", *flags)
        daemon.directory = tmp_path / name
        return daemon

    return start


@pytest.fixture
def daemon(new_store):
    return new_store()


def store(daemon, pairs=PAIRS, exchange="x", **settings):
    settings = {"addr": daemon.addr, "consumers": 1, **settings}
    with Producer(exchange, store=True, **settings) as producer:
        producer.send_batch(pairs)


def read(daemon, exchange="x", **settings):
    with Consumer(exchange, **{"addr": daemon.addr, **settings}) as consumer:
        return [(record.key, record.value) for record in consumer]


def file_of(daemon, producer=0) -> Path:
    [path] = daemon.directory.glob(f"*-*-{producer}-*.data")
    return path


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def test_channels_are_read_after_a_restart_and_again(daemon, consumer):
    store(daemon, consumers=5, schema="words")
    daemon.restart()
    shares = [[p for p in PAIRS if shuffled.consumer_of(p[0], 5) == i] for i in range(5)]
    assert [read(daemon, index=i) for i in (0, 4, 4)] == [shares[0], shares[4], shares[4]]
    assert consumer(fresh=True).schema() == "words"
    c = consumer(index=range(1, 4))
    records = [next(c), *c.next_batch(), *c]
    for i in range(5):
        expected = shares[i] if 1 <= i < 4 else []
        assert [(r.key, r.value) for r in records if r.partition == i] == expected


@pytest.mark.parametrize(
    "partitioner",
    ["rebalance", "rescale", "shuffle", "broadcast", "forward", "global", lambda k, n: len(k) % n],
)
def test_every_partitioner_can_be_rerun_and_read(daemon, partitioner):
    consumers = 2 if partitioner == "forward" else 4
    settings = {"producers": 2, "consumers": consumers, "partitioner": partitioner}
    for index, buffer_bytes in (0, None), (1, None), (1, 20_000):
        store(daemon, index=index, buffer_bytes=buffer_bytes, **settings)
    shares = [read(daemon, index=i) for i in range(consumers)]
    whole = sorted(2 * PAIRS)
    assert sorted(read(daemon, index=range(consumers))) == sorted(p for s in shares for p in s)
    for got in shares if partitioner == "broadcast" else [[p for s in shares for p in s]]:
        assert sorted(got) == whole


def test_tables_with_two_daemons_and_a_rerun(new_store):
    daemons = [new_store(name="a"), new_store(name="b")]
    table = pa.table({"k": [f"k{n % 50}" if n % 7 else None for n in range(999)], "n": range(999)})
    settings = {"producers": 2, "consumers": 3, "schema": table, "key": "k", "store": True}
    for index, daemon in (0, 0), (1, 1), (1, 0):
        with Producer("x", index=index, addr=daemons[daemon].addr, **settings) as producer:
            producer.send_table(table)
    with Consumer("x", index=range(3), addr=[d.addr for d in daemons]) as consumer:
        got = pa.Table.from_batches(consumer.arrow_batches())
    assert got.sort_by("n") == pa.concat_tables([table, table]).sort_by("n")


def test_early_consumer_waits_through_a_failed_attempt(new_store, daemon, producer, consumer):
    idle = new_store(name="idle")
    c = consumer(addr=[daemon.addr, f"127.0.0.1:{daemon.port}", idle.addr])
    until(lambda: c.waiting_for() == "a producer to declare the exchange")
    failed = producer(store=True)
    failed.send("lost", b"")
    failed.flush()
    until(lambda: c.waiting_for() == "a producer to commit")
    failed.abort()
    with pytest.raises(TimeoutError, match="a producer to commit"):
        c.next_batch(timeout=0.05)
    until(lambda: not list(daemon.directory.iterdir()))
    store(daemon)
    assert [(r.key, r.value) for r in c] == PAIRS


def test_slow_reader_holds_little_and_keeps_its_link(daemon, new_proxy, consumer):
    store(daemon, [("k", bytes(50_000))] * 600, compression="zstd")
    proxy = new_proxy(daemon)
    tracemalloc.start()
    try:
        c = consumer(index=range(1), addr=proxy.addr, compression="zstd", timeout=0.3)
        next(c)
        threading.Event().wait(0.7)
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()
    assert (sum(1 for _ in c), proxy.connections) == (599, 1)


def test_records_larger_than_the_buffers(daemon):
    pairs = [(str(n), bytes([n]) * (n % 3 * 700_000)) for n in range(9)]
    store(daemon, pairs, buffer_bytes=1, max_record_bytes=2 << 20)
    assert read(daemon, buffer_bytes=1) == pairs


def test_manual_consumer_is_asked_to_commit_before_the_end(daemon, consumer):
    store(daemon)
    got, commits = [], []
    got.extend(consumer(manual_confirm=True, on_confirm_needed=lambda: commits.append(len(got))))
    assert commits == [len(PAIRS)]


def test_failed_consumers_leave_the_run_alone(daemon, consumer):
    store(daemon)
    consumer().abort()
    c = consumer()
    next(c)
    c.abort()
    with pytest.raises(shuffled.ClosedError):
        next(c)
    assert read(daemon) == PAIRS


def test_dropped_consumer_leaves_no_thread(daemon):
    store(daemon)
    before = set(threading.enumerate())
    next(Consumer("x", addr=daemon.addr))
    gc.collect()
    until(lambda: set(threading.enumerate()) <= before)


def test_any_await_may_be_cancelled(daemon):
    async def persist(call):
        """Cancel a call wherever it waits, and make it again."""
        while True:
            task = asyncio.ensure_future(call())
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            if not task.cancelled():
                return task.result()
            cancelled.add(call.__name__)
            await asyncio.sleep(0.001)

    async def main():
        settings = {"addr": daemon.addr, "buffer_bytes": 50_000}
        got = []
        async with AsyncConsumer("x", **settings) as consumer:
            async with AsyncProducer("x", consumers=1, store=True, **settings) as producer:
                pairs = iter(PAIRS)
                await persist(lambda: producer.send_batch(pairs))
                await persist(producer.flush)
                await persist(producer.close)
            while batch := await persist(consumer.next_batch):
                got += [(r.key, r.value) for r in batch]
        return got

    cancelled = set()
    assert asyncio.run(main()) == PAIRS
    assert {"<lambda>", "close"} <= cancelled


def test_cancel_removes_the_run_and_fails_its_clients(daemon, producer, consumer):
    store(daemon, run="r", producers=2)
    p, c = producer(store=True, run="r", producers=2, index=1), consumer(run="r")
    p.send("k", b"")
    p.flush()
    until(lambda: c.waiting_for() == "producer 1 to commit")
    shuffled.cancel("x", run="r", addr=daemon.addr)
    for call in (p.close, c.next_batch, lambda: read(daemon, run="r")):
        with pytest.raises(shuffled.CancelledError):
            call()
    until(lambda: not list(daemon.directory.iterdir()))


def test_other_data_never_passes_for_the_winners(new_store, daemon):
    store(daemon)
    with pytest.raises(shuffled.ConflictError):
        store(daemon, PAIRS[1:])
    other = new_store(name="other")
    store(other, PAIRS[1:])
    with pytest.raises(shuffled.ConflictError, match="different records") as raised:
        read(daemon, addr=[daemon.addr, other.addr])
    assert all(d.addr in str(raised.value) for d in (daemon, other))
    assert read(daemon) == PAIRS


def test_a_name_is_in_memory_or_stored(daemon, producer):
    store(daemon)
    with pytest.raises(shuffled.ConflictError, match="stored"):
        producer().close()
    live = producer("y")
    until(lambda: live.waiting_for() == "consumer 0")
    with pytest.raises(shuffled.ConflictError, match="memory"):
        store(daemon, exchange="y")


def test_reader_needs_every_daemon(daemon, tmp_path):
    store(daemon)
    with pytest.raises(shuffled.UnavailableError, match="absent"):
        read(daemon, addr=[daemon.addr, f"unix:{daemon.path}.absent"], grace=0.3)


def test_full_disk_fails_only_the_writer(new_store):
    daemon = new_store("--disk=2MiB")
    store(daemon)
    with pytest.raises(shuffled.DiskFullError, match="--disk"):
        store(daemon, PAIRS * 20, "y")
    assert read(daemon) == PAIRS


def flip(path):
    middle = path.stat().st_size // 2
    overwrite(path, middle, bytes([path.read_bytes()[middle] ^ 4]))


def truncate(path):
    path.write_bytes(path.read_bytes()[:200_000])


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("harm", [flip, truncate, Path.unlink])
def test_damage_names_the_producers_and_a_rerun_mends_it(daemon, consumer, harm, restart):
    store(daemon, exchange="other")
    bystander = file_of(daemon)
    for index in range(3):
        store(daemon, producers=3, index=index)
    for path in daemon.directory.glob("*-*-[02]-*.data"):
        if path != bystander:
            harm(path)
    if restart:
        daemon.restart()
    got = []
    with pytest.raises(shuffled.DamagedError, match=r"producers 0, 2 of .* again") as raised:
        got.extend(consumer())
    assert raised.value.producers == (0, 2)
    assert [(r.key, r.value) for r in got] == PAIRS[: len(got)]
    assert read(daemon, "other") == PAIRS
    for index in raised.value.producers:
        store(daemon, producers=3, index=index)
    assert read(daemon) == PAIRS * 3


def test_file_of_a_later_version(daemon):
    store(daemon)
    daemon.kill()
    overwrite(file_of(daemon), 8, struct.pack("<I", 2))
    daemon.start()
    with pytest.raises(shuffled.DamagedError, match=r"version 2.*Upgrade"):
        read(daemon)


def test_daemon_without_a_directory(new_daemon):
    daemon = new_daemon()
    for call in (lambda: store(daemon), lambda: read(daemon, index=range(2))):
        with pytest.raises(shuffled.UnsupportedError, match="--data-dir"):
            call()


@pytest.mark.parametrize("names", [{"exchange": "../x"}, {"run": "../x"}])
def test_name_that_reads_as_a_path(daemon, names):
    with pytest.raises(shuffled.InvalidError, match=r"\.\./x"):
        store(daemon, **names)


def test_settings_that_make_no_sense(daemon, producer, consumer):
    with pytest.raises(shuffled.InvalidError, match="cannot be stored"):
        producer(store=True, open=True)
    with pytest.raises(shuffled.InvalidError, match="no watermarks"):
        producer("y", store=True).watermark(1)
    for index in (range(0), range(0, 4, 2), range(-1, 2), range(40_000)):
        with pytest.raises(shuffled.InvalidError, match="index is range"):
            consumer(index=index)
    store(daemon, consumers=2)
    for index in (2, range(1, 3)):
        with pytest.raises(shuffled.InvalidError, match="consumers 0 to 1"):
            read(daemon, index=index)


@pytest.mark.usefixtures("on_path")
def test_private_daemon_keeps_its_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with shuffled.Daemon(data_dir="data", disk="1GiB", keep=600) as daemon:
        store(daemon)
        with pytest.raises(shuffled.DaemonError, match="another daemon"):
            shuffled.Daemon(data_dir="data")
    with shuffled.Daemon(data_dir=tmp_path / "data") as daemon:
        assert read(daemon) == PAIRS
    for settings in ({"disk": "1GiB"}, {"keep": 1}, {"data_dir": ""}):
        with pytest.raises(shuffled.InvalidError, match="data_dir"):
            shuffled.Daemon(**settings)
