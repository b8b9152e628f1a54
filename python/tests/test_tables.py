"""Tables, from each library and with each kind of column."""

import asyncio
import datetime
import decimal
import random
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from harness import PATIENCE, background, until

from shuffled import (
    AsyncConsumer,
    AsyncProducer,
    ConflictError,
    InvalidError,
    TooLargeError,
    consumer_of,
)

CONSUMERS = 3
ROWS = 600
PLAIN = pa.table({"n": range(ROWS), "k": [f"é{n % 41}" if n % 9 else None for n in range(ROWS)]})


@pytest.fixture
def shuffle(producer, consumer):
    """Send tables, and return the batches that each consumer got."""

    def run(*tables, **settings):
        consumers = [consumer(index=i) for i in range(CONSUMERS)]
        reads = [background(list, c.arrow_batches()) for c in consumers]
        with producer(consumers=CONSUMERS, schema=tables[0], **settings) as p:
            for table in tables:
                p.send_table(table)
        return [read.result(PATIENCE) for read in reads]

    return run


def rows_of(shares):
    return [[row for batch in share for row in batch.to_pylist()] for share in shares]


def one_by_one(rows, key):
    return [[r for r in rows if consumer_of(key(r), CONSUMERS) == i] for i in range(CONSUMERS)]


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t,
        lambda t: t.to_batches()[0],
        lambda t: t.to_reader(7),
        lambda t: pa.Table.from_batches([t.to_batches()[0][:0], *t.to_batches(7)]),
        lambda t: t.to_pandas(),
        lambda t: t.to_pandas().set_index("k"),
        lambda t: t.to_pandas().set_axis(range(5, ROWS + 5)),
        lambda t: t.to_pandas().astype({"k": "category"}),
        pl.from_arrow,
        lambda t: pl.from_arrow(t).cast({"k": pl.Categorical}),
        lambda t: pa.table(pl.from_arrow(t)),
    ],
)
def test_any_librarys_rows_reach_their_keys_consumer_in_order(shuffle, convert):
    got = rows_of(shuffle(convert(PLAIN), key="k"))
    assert got == one_by_one(PLAIN.to_pylist(), lambda row: row["k"])


def random_keys():
    rng = random.Random(0)

    def text():
        return "".join(rng.choices("ab\0é€😀", k=rng.randrange(12)))

    def numbers(bits):
        return [rng.randrange(-(1 << bits - 1), 1 << bits - 1) for _ in range(200)]

    texts, blobs = [text() for _ in range(200)], [rng.randbytes(n % 13) for n in range(200)]
    spans = [datetime.timedelta(seconds=n) for n in numbers(32)]
    moments = [datetime.datetime(1970, 1, 1) + span for span in spans]
    days = [moment.date() for moment in moments]
    return {
        pa.string(): texts,
        pa.string_view(): texts,
        pa.dictionary(pa.int16(), pa.string()): texts,
        pa.binary(): blobs,
        pa.binary(2): [rng.randbytes(2) for _ in range(200)],
        pa.int8(): numbers(8),
        pa.int32(): numbers(32),
        pa.int64(): numbers(64),
        pa.uint32(): [abs(n) for n in numbers(32)],
        pa.bool_(): [True, False],
        pa.date32(): days,
        pa.date64(): days,
        pa.timestamp("s"): moments,
        pa.timestamp("ms", "UTC"): [m.replace(tzinfo=datetime.timezone.max) for m in moments],
        pa.timestamp("ns"): [pd.Timestamp(n) for n in numbers(60)],
        pa.time32("s"): [m.time() for m in moments],
        pa.time64("ns"): [m.time().replace(microsecond=7) for m in moments],
        pa.duration("ms"): spans,
        pa.duration("ns"): [pd.Timedelta(n) for n in numbers(60)],
        pa.null(): [],
    }


@pytest.mark.parametrize("composite", [False, True])
@pytest.mark.parametrize(("type_", "keys"), random_keys().items(), ids=lambda x: str(x)[:20])
def test_key_column_routes_as_its_rows_would(shuffle, producer, consumer, type_, keys, composite):
    keys = [*keys, None]
    table = pa.table({"k": pa.array([None, *keys], type_)[1:], "n": range(len(keys))})
    got = shuffle(table, key=["k", "n"] if composite else "k")
    if composite:
        keys, key_type = list(zip(keys, range(len(keys)), strict=True)), "string"
    else:
        key_type = {bytes: "bytes", str: "string", type(None): "string"}.get(type(keys[0]), "int64")
        keys[-1] = 0 if key_type == "int64" else None
    reads = [background(list, consumer("rows", index=i)) for i in range(CONSUMERS)]
    with producer("rows", consumers=CONSUMERS, key_type=key_type) as p:
        p.send_batch((key, b"%d" % n) for n, key in enumerate(keys))
    want = [[int(r.value) for r in read.result(PATIENCE)] for read in reads]
    assert [[n for batch in share for n in batch["n"].to_pylist()] for share in got] == want
    assert all(consumer_of(keys[n], CONSUMERS, key_type=key_type) == 0 for n in want[0])


@pytest.mark.parametrize("composite", [False, True])
@pytest.mark.parametrize(
    "keys",
    [
        np.arange(50, dtype="uint64") + np.uint64(1 << 63),
        np.array([True, False]),
        *(np.array([*range(-2500, 2500, 99), "NaT"], t) for t in ("M8[D]", "M8[ns]", "m8[s]")),
        pd.Series([pd.Timestamp(0, tz="Asia/Tokyo"), pd.NaT]),
        pd.Series([1, pd.NA], dtype="Int64"),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_other_librarys_scalars_route_as_their_column_does(shuffle, keys, composite):
    table = pa.table({"k": keys, "n": range(len(keys))})
    got = rows_of(shuffle(table, key=["k", "n"] if composite else "k"))
    assert {row["n"]: i for i, rows in enumerate(got) for row in rows} == {
        n: consumer_of((key, n) if composite else key, CONSUMERS) for n, key in enumerate(keys)
    }


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["x", "y"], name="k"),
        pd.RangeIndex(5, 7, name="k"),
        pd.Index(["x", "y"]),
        pd.date_range("2020", periods=2),
        pd.MultiIndex.from_arrays([["x", "y"], [8, 3]], names=["k", None]),
    ],
)
def test_index_that_cannot_be_a_named_column_arrives_as_the_index(shuffle, index):
    frame = pd.DataFrame({"k": [1, 1]}, index=index)
    [batch] = [batch for share in shuffle(frame, key="k") for batch in share]
    pd.testing.assert_frame_equal(batch.to_pandas(), frame, check_freq=False)


def test_later_frames_index_is_kept_or_refused(shuffle, producer):
    ranged = pd.DataFrame({"k": [1] * 4})
    filtered = ranged.iloc[[0, 1, 3]]
    parts = [batch.to_pandas() for share in shuffle(filtered, ranged, key="k") for batch in share]
    assert list(pd.concat(parts).index) == [0, 1, 3, 0, 1, 2, 3]
    with pytest.raises(ConflictError, match=r"reset_index\(drop=True\)"):
        producer("other", schema=ranged, key="k").send_table(filtered)


def test_nested_columns_and_large_dictionaries_cross_small_records(shuffle):
    words = pa.array([f"{n:0100}" if n % 7 else None for n in range(ROWS)]).dictionary_encode()
    offsets = pa.array(range(ROWS + 1), pa.int32())
    nulls = pa.array([n % 5 == 0 for n in range(ROWS)])
    table = pa.table(
        {
            "k": PLAIN["k"],
            "word": words,
            "list": pa.ListArray.from_arrays(offsets, words, mask=nulls),
            "struct": pa.StructArray.from_arrays([words, nulls], ["word", "flag"], mask=nulls),
            "map": pa.MapArray.from_arrays(offsets, pa.array(range(ROWS)), words),
            "pair": pa.FixedSizeListArray.from_arrays(words, 1),
            "deep": [[{"a": [n, None]}] * (n % 3) for n in range(ROWS)],
            "money": [decimal.Decimal(n) / 4 for n in range(ROWS)],
            "day": [datetime.date.fromordinal(n + 1) for n in range(ROWS)],
        }
    )
    got = shuffle(table, key="k", max_record_bytes=20_000)
    assert rows_of(got) == one_by_one(table.to_pylist(), lambda row: row["k"])
    assert {batch.schema for share in got for batch in share} == {table.schema}


def test_categories_keep_their_order(shuffle):
    sizes = pd.Categorical(["small", "large"] * 9, ["small", "medium", "large"], ordered=True)
    frame = pd.DataFrame({"k": range(18), "size": sizes, "gaps": pd.array([1, None] * 9, "Int64")})
    parts = [batch.to_pandas() for share in shuffle(frame, key="k") for batch in share]
    pd.testing.assert_frame_equal(pd.concat(parts).sort_values("k", ignore_index=True), frame)


def test_pandas_own_types_and_numbered_columns(shuffle):
    frame = pd.DataFrame({0: [1, 1], 1: pd.period_range("2020", periods=2), 2: pd.cut([1, 2], 2)})
    [batch] = [batch for share in shuffle(frame, key=0) for batch in share]
    assert batch.to_pandas().to_numpy().tolist() == frame.to_numpy().tolist()


def test_categories_that_outgrow_the_schema_are_named(shuffle):
    few, many = (pd.DataFrame({"k": pd.Categorical(map(str, range(n)))}) for n in (2, 300))
    with pytest.raises(ConflictError, match="column 'k' does not fit"):
        shuffle(few, many, key="k")


def test_table_larger_than_a_record_and_the_buffer_with_uneven_rows(shuffle):
    table = pa.table({"k": range(5000), "v": [bytes(900_000 * (n < 9) + 99) for n in range(5000)]})
    got = rows_of(shuffle(table, key="k", buffer_bytes=100_000))
    assert got == one_by_one(table.to_pylist(), lambda row: row["k"])


def test_row_larger_than_a_record_is_refused(shuffle):
    with pytest.raises(TooLargeError, match=r"one row takes \d+ bytes.*raise max_record_bytes"):
        shuffle(pa.table({"k": [1], "v": [bytes(1 << 20)]}), key="k")


def test_empty_table_ends_the_input(shuffle):
    assert shuffle(PLAIN[:0], key="k") == [[]] * CONSUMERS


def test_table_without_a_key_can_be_broadcast(shuffle):
    assert rows_of(shuffle(PLAIN, partitioner="broadcast")) == [PLAIN.to_pylist()] * CONSUMERS


def test_later_table_may_differ_in_layout_and_order_only(shuffle):
    later = [pl.from_arrow(PLAIN).select("k", "n"), pa.table({"n": [1], "k": [None]})]
    rows = [*PLAIN.to_pylist() * 2, {"n": 1, "k": None}]
    assert rows_of(shuffle(PLAIN, *later, key="k")) == one_by_one(rows, lambda row: row["k"])


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"key": "K"}, InvalidError, r"no key column 'K'; its columns are \['k', 'x', 'l'\]"),
        ({"key": ["k", "z"]}, InvalidError, "no key column 'z'"),
        ({"key": []}, InvalidError, "key is empty"),
        ({"key": "x"}, TypeError, "'x' is of type double.*Int64"),
        ({"key": ["k", "l"]}, TypeError, "'l' is of type list"),
        ({"key": len}, TypeError, "a column's name"),
        ({"key": "k", "key_type": "string"}, TypeError, "cannot have key_type='string'"),
        ({}, InvalidError, "key=COLUMN"),
        ({"key": "k", "partitioner": "rebalance"}, InvalidError, "key=COLUMN"),
        ({"key": "k", "schema": "k,x"}, InvalidError, "needs schema=table"),
        ({"key": "k", "schema": pl.LazyFrame({"k": [1]})}, TypeError, r"\.collect\(\)"),
        ({"key": "k", "schema": pa.chunked_array([[1]])}, TypeError, "one column"),
        ({"key": "k", "schema": [1]}, TypeError, "pandas or Polars frame, not list"),
        ({"key": "k", "schema": pa.schema([("k", "int8")] * 2)}, InvalidError, "named 'k'"),
    ],
)
def test_bad_key_or_schema_is_refused_at_the_start(producer, settings, error, words):
    with pytest.raises(error, match=words):
        producer(**{"schema": pa.table({"k": [1], "x": [1.5], "l": [[1]]}), **settings})


def test_key_that_does_not_fit_its_type_is_refused(shuffle):
    with pytest.raises(InvalidError, match="'k' does not fit key_type='int32'"):
        shuffle(pa.table({"k": [1 << 40]}), key="k", key_type="int32")


def test_table_that_differs_from_the_schema_is_refused_whole(producer, consumer):
    p = producer(schema=PLAIN.schema, key="k")
    words = "'k' is missing; column 'j' is extra; column 'n' is double, not int64"
    with pytest.raises(ConflictError, match=words):
        p.send_table(pa.table({"n": [1.5], "j": [1]}))
    background(p.close)
    assert list(consumer()) == []


@pytest.mark.parametrize("columns", [0, 100])
def test_producers_schemas_must_agree(producer, consumer, columns):
    def table(last):
        return pa.table({"k": [1], **{f"c{n}": [n] for n in range(columns)}, "price": [last]})

    first = producer(producers=2, schema=table(1), key="k")
    until(lambda: first.waiting_for() == "consumer 0")
    second = producer(producers=2, index=1, schema=table(1.5), key="k")
    with pytest.raises(ConflictError, match="price: double"):
        second.send_table(table(1.5))
    first.send_table(table(1))
    assert next(consumer()).producer == 0


def test_schemas_at_two_daemons_are_shown_where_they_differ(daemon, new_daemon, producer, consumer):
    addrs = [daemon.addr, new_daemon().addr]
    for i, last in enumerate(["int64", "double"]):
        schema = pa.schema([*((f"c{n}", "int8") for n in range(100)), ("price", last)])
        producer(producers=2, index=i, addr=addrs[i], schema=schema, key="c0")
    with pytest.raises(ConflictError, match="price: int64") as raised:
        next(consumer(addr=addrs))
    assert "price: double" in str(raised.value)


def test_record_that_is_no_table_is_an_error_and_stays_unconfirmed(producer, consumer):
    producer().send("k", b"text")
    with pytest.raises(InvalidError, match="send_table"), consumer() as c:
        next(c.arrow_batches())
    assert next(consumer()).value == b"text"


def test_tables_name_their_extra(monkeypatch, producer):
    monkeypatch.setitem(sys.modules, "numpy", None)
    monkeypatch.delitem(sys.modules, "shuffled._tables.splitter", raising=False)
    with pytest.raises(ModuleNotFoundError, match=r"shuffled\[tables\]"):
        producer(schema=PLAIN, key="k")


@pytest.mark.parametrize("reader", [False, True])
def test_cancelled_table_is_sent_once(daemon, reader):
    async def main():
        settings = {"schema": PLAIN, "key": "k", "buffer_bytes": 1}
        async with (
            AsyncProducer("x", consumers=1, addr=daemon.addr, **settings) as p,
            AsyncConsumer("x", addr=daemon.addr) as c,
        ):

            async def read():
                return [batch async for batch in c.arrow_batches()]

            if not reader:
                await p.send_table(PLAIN[:100])
            rest = PLAIN.to_reader(100) if reader else PLAIN[100:]
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(p.send_table(rest), 0.2)
            batches = asyncio.create_task(read())
            await p.send_table(rest)
            await p.close()
            return await batches

    assert pa.Table.from_batches(asyncio.run(main())) == PLAIN
