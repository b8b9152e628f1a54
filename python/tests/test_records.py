"""Records on a healthy link."""

import array
import ctypes

import numpy as np
import pandas as pd
import pytest
from harness import PATIENCE, background, until

from shuffled import ClosedError, InvalidError, Record, TooLargeError


def values(records):
    return [r.value for r in records]


def test_lone_record_leaves_without_flush(producer, consumer):
    p, c = producer(index=1, producers=2), consumer()
    for n in range(3):
        p.send("k", b"%d" % n)
        assert next(c) == Record("k", b"%d" % n, producer=1, redelivered=False)


def test_input_ends_once_after_every_producer(producer, consumer):
    c = consumer()
    closed = background(producer(producers=2).close)
    until(lambda: c.waiting_for() == "producer 1")
    with pytest.raises(TimeoutError, match="producer 1"):
        c.next_batch(timeout=0.05)
    read = background(list, c)
    closed.result(PATIENCE)
    with producer(producers=2, index=1) as late:
        late.send(None, b"late")
    assert values(read.result(PATIENCE)) == [b"late"]
    assert list(c) == c.next_batch() == []
    late.close()
    with pytest.raises(ClosedError):
        late.send("k", b"")


def test_records_of_every_size_cross_small_buffers(producer, consumer):
    sizes = [
        0,
        1,
        127,
        128,
        2047,
        2048,
        16_383,
        16_384,
        65_499,
        65_500,
        65_501,
        3 << 20,
        5,
        3 << 20,
    ]
    sent = [bytes([n]) * size for n, size in enumerate(sizes)]
    read = background(list, consumer(buffer_bytes=1))
    with producer(max_record_bytes=3 << 20, buffer_bytes=1000, checksum=True) as p:
        p.send_batch(("", value) for value in sent)
    assert values(read.result(PATIENCE)) == sent


def test_more_empty_records_than_a_batch_holds(producer, consumer):
    read = background(list, consumer())
    with producer() as p:
        p.send_batch([(None, b"")] * 10_000)
    assert len(read.result(PATIENCE)) == 10_000


def test_any_buffer_is_copied_as_its_bytes(producer, consumer):
    read = background(list, consumer())
    numbers, reused = array.array("I", [1, 2]), bytearray(b"before")
    with producer(key_type="bytes") as p:
        p.send(reused, memoryview(numbers))
        reused[:] = b"after!"
    assert [(r.key, r.value) for r in read.result(PATIENCE)] == [(b"before", numbers.tobytes())]


@pytest.mark.parametrize(
    "buffer",
    [
        pd.DataFrame({"name": ["ann"], "age": [3]}).to_numpy()[0],
        np.array([("ann", 3)], dtype=[("name", object), ("age", int)]),
        memoryview(np.array([None])),
        np.array(["2020"], dtype="datetime64[D]"),
        np.str_("text"),
        (ctypes.c_char_p * 1)(b"ann"),
        (ctypes.c_wchar_p * 1)("ann"),
        (ctypes.c_void_p * 1)(),
        ctypes.pointer(ctypes.c_int()),
    ],
    ids=lambda buffer: type(buffer).__name__,
)
def test_buffer_that_is_not_its_data_is_refused(producer, buffer):
    p = producer(key_type="bytes")
    for key, value in ((b"k", buffer), (buffer, b"v")):
        with pytest.raises(TypeError, match="must be bytes"):
            p.send(key, value)


def test_arrays_of_plain_numbers_are_sent(producer, consumer):
    arrays = [np.array([1j]), np.array([(1, 2.0)], dtype=[("OP", int), ("z", float)]), np.eye(3).T]
    producer().send_batch(("k", a) for a in arrays)
    c = consumer()
    assert [next(c).value for _ in arrays] == [a.tobytes() for a in arrays]


@pytest.mark.parametrize(
    ("key_type", "key", "back"),
    [
        ("string", None, ""),
        ("int64", None, None),
        ("bytes", None, b""),
        ("string", "\udcff", "\udcff"),
    ],
)
def test_missing_and_undecodable_keys(producer, consumer, key_type, key, back):
    producer(key_type=key_type, partitioner="rebalance").send(key, b"")
    assert next(consumer()).key == back


@pytest.mark.parametrize(
    ("key_type", "key", "value", "error", "words"),
    [
        ("string", b"k", b"", TypeError, "must be a str, not bytes"),
        ("string", "k", "v", TypeError, "value must be bytes, not str"),
        ("string", "k", 5, TypeError, "value must be bytes, not int"),
        ("string", "k", bytes(100), TooLargeError, "101 bytes; the limit is 100"),
        ("bytes", "k", b"", TypeError, "must be bytes, not str"),
        ("int32", 1 << 31, b"", InvalidError, "2147483648; it must be from -2147483648 to"),
        ("int64", -(1 << 63) - 1, b"", InvalidError, "-9223372036854775809"),
        ("int64", 1.0, b"", TypeError, "must be an int, not float"),
        ("int64", None, b"", TypeError, "must be an int, not NoneType"),
    ],
)
def test_bad_record_is_refused_and_the_rest_go_on(
    producer, consumer, key_type, key, value, error, words
):
    good = {"string": "k", "bytes": b"k"}.get(key_type, 1)
    records = iter([(good, b"before"), (key, value), (good, b"after")])
    read = background(list, consumer())
    with producer(key_type=key_type, max_record_bytes=100) as p:
        with pytest.raises(error, match=words):
            p.send_batch(records)
        p.send_batch(records)
    assert values(read.result(PATIENCE)) == [b"before", b"after"]


def test_custom_partitioner(producer, consumer):
    reads = [background(list, consumer(index=i)) for i in range(2)]
    with producer(consumers=2, key_type="int32", partitioner=lambda key, n: key // n) as p:
        p.send_batch((key, b"") for key in range(4))
        with pytest.raises(InvalidError, match="is 2; it must be from 0 to 1"):
            p.send(4, b"")
    assert [[r.key for r in read.result(PATIENCE)] for read in reads] == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("partitioner", "senders"),
    [("broadcast", [[0, 1], [0, 1]]), ("forward", [[0], [1]]), ("global", [[0, 1], []])],
)
def test_consumers_read_the_producers_wired_to_them(producer, consumer, partitioner, senders):
    reads = [background(list, consumer(index=i)) for i in range(2)]
    for i in range(2):
        with producer(producers=2, consumers=2, index=i, partitioner=partitioner) as p:
            p.send(None, b"")
    assert [[r.producer for r in read.result(PATIENCE)] for read in reads] == senders


def test_threads_share_a_producer(producer, consumer):
    read = background(list, consumer())
    sent = [b"%d" % n for n in range(3000)]
    with producer(buffer_bytes=10_000) as p:
        for thread in [background(lambda k=k: [p.send(k, v) for v in sent]) for k in "abc"]:
            thread.result(PATIENCE)
    for key in "abc":
        assert values(r for r in read.result(PATIENCE) if r.key == key) == sent


def test_full_buffer_blocks_until_a_consumer_reads(producer, consumer):
    p = producer(buffer_bytes=100_000)
    for _ in range(9):
        p.send("k", bytes(10_000))
    with pytest.raises(TimeoutError):
        p.send("k", bytes(10_000), timeout=0.05)
    read = background(list, consumer())
    p.close()
    assert len(read.result(PATIENCE)) == 9
